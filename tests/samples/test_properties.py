"""Random samples through random chains.

Each depth is the number of its own pixel, so the depths that come out say where every pixel came from.
"""

import os
import tempfile
from typing import NamedTuple

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings, strategies as st

import gpuproc
from tests.samples.data_sets import decoded, read, write

IDS, MARKER_ID, FILL = (3, 7, 20), 100, 120
DISPARITY, MARKER_DISPARITY = 4, 8
MARKER_SIDE = 9


class Sample(NamedTuple):
    width: int
    height: int
    marker: tuple[int, int]
    seed: int


class Types(NamedTuple):
    picture: tuple[str, type, int]
    mask: tuple[str, type]
    depth: tuple[str, type]
    disparity: tuple[str, str]


@st.composite
def samples(draw):
    width, height = draw(st.integers(24, 64)), draw(st.integers(24, 64))
    marker = tuple(side // 2 + draw(st.integers(-5, 5)) for side in (width, height))
    return Sample(width, height, marker, draw(st.integers(0, 9)))


types = st.builds(
    Types,
    st.sampled_from(
        [("png", np.uint8, 3), ("png", np.uint16, 1), ("tif", np.float32, 1), ("png", np.uint8, 1)]
    ),
    st.sampled_from([("png", np.uint8), ("png", np.uint16), ("npy", np.int32)]),
    st.sampled_from([("png", np.uint16), ("npy", np.float32)]),
    st.sampled_from([("png", "kitti"), ("npy", "raw")]),
)
sizes = st.tuples(st.integers(16, 70), st.integers(16, 70))
places = st.sampled_from(["center", "top-left", "bottom-right"])
steps = st.one_of(
    st.builds(gpuproc.Resize, size=sizes, fit=st.sampled_from(["inside", "cover", "pad", "stretch"])),
    st.builds(
        gpuproc.Resize, shorter=st.integers(16, 50), filter=st.sampled_from(["bilinear", "box", "lanczos"])
    ),
    st.builds(gpuproc.Crop, sizes, at=places),
    st.builds(gpuproc.Crop, sizes, at=st.tuples(st.integers(0, 5), st.integers(0, 5)), fill=st.just(0)),
    st.just(gpuproc.PyrDown()),
    st.just(gpuproc.PyrDown(levels=2, all_levels=True)),
    st.builds(gpuproc.RandomFlip, st.sampled_from([0.5, 1])),
    st.builds(gpuproc.RandomResizedCrop, sizes, st.just((0.5, 1))),
    st.sampled_from([gpuproc.Stats(), gpuproc.MinMax()]),
)


def once_only(step):
    """A chain may have one random step of each class. One pyramid keeps the images large enough."""
    return (
        type(step)
        if isinstance(step, gpuproc.RandomFlip | gpuproc.RandomResizedCrop | gpuproc.PyrDown)
        else id(step)
    )


def moves(step):
    return not isinstance(step, gpuproc.Stats | gpuproc.MinMax)


chains = st.lists(steps, min_size=2, max_size=5, unique_by=once_only).filter(
    lambda chain: any(map(moves, chain))
)


def files_of(sample, types):
    """The members by field. The marker is a square that stands out in the picture, mask and disparities."""
    y, x = np.indices((sample.height, sample.width))
    random = np.random.default_rng(sample.seed)
    marked = np.maximum(abs(x - sample.marker[0]), abs(y - sample.marker[1])) <= MARKER_SIDE // 2
    extension, dtype, channels = types.picture
    disparities = np.where(marked, MARKER_DISPARITY, DISPARITY)
    return {
        extension: np.dstack([marked * 200] * channels).astype(dtype),
        f"seg.{types.mask[0]}": np.where(marked, MARKER_ID, random.choice(IDS, x.shape)).astype(
            types.mask[1]
        ),
        f"z.{types.depth[0]}": (1 + x + y * sample.width).astype(types.depth[1]),
        f"d.{types.disparity[0]}": (disparities * 256).astype(np.uint16)
        if types.disparity[1] == "kitti"
        else disparities.astype(np.float32),
        "bin": random.bytes(20),
    }


def slack_of(chain, sample):
    """A step that scales takes the nearest pixel, and so may be off by half a pixel of its own input."""
    size, pixel, slack = np.array([sample.width, sample.height]), np.ones(2), np.full(2, 1e-6)
    for step in chain:
        if isinstance(step, gpuproc.Crop):
            size = np.array(step.size)
        elif isinstance(step, gpuproc.Resize | gpuproc.RandomResizedCrop | gpuproc.PyrDown):
            scaled, made = sizes_after(step, size)
            size, pixel, slack = made, pixel * size / scaled, slack + pixel / 2
    return slack


def sizes_after(step, size):
    """The size to which the step scales the whole image, at the least, and the size of its output."""
    if isinstance(step, gpuproc.PyrDown):
        return size / 2**step.levels, np.ceil(size / 2**step.levels)
    if isinstance(step, gpuproc.RandomResizedCrop) or step.fit == "stretch":
        return np.array(step.size), np.array(step.size)
    factors = (step.size or step.shorter) / size
    scaled = np.round(size * (max(factors) if step.shorter or step.fit == "cover" else min(factors)))
    return scaled, np.array(step.size) if step.fit in ("cover", "pad") else scaled


def applied(matrix, x, y):
    return (matrix[row][0] * x + matrix[row][1] * y + matrix[row][2] for row in range(2))


def check(sample, given, made, matrix, slack, is_kitti, is_blurred):
    """`slack` is how many of the input's pixels a nearest pixel may lie from the exact position."""
    picture, mask, depth, disparity = (decoded(data) for data in made[:4])
    assert made[4] == given[4]
    assert picture.shape[:2] == mask.shape == depth.shape == disparity.shape
    assert [each.dtype for each in (picture, mask, depth, disparity)] == [each.dtype for each in given[:4]]
    assert set(np.unique(mask)) <= {*IDS, MARKER_ID, FILL}

    inside = mask != FILL
    assert np.array_equal(np.isfinite(depth) & (depth != 0), inside)
    assert np.isin(depth[inside], given[2]).all()
    source_y, source_x = np.divmod(depth[inside].astype(int) - 1, sample.width)
    assert np.array_equal(mask[inside], given[1][source_y, source_x])
    exact_x, exact_y = applied(np.linalg.inv(matrix), *(np.indices(mask.shape)[::-1] + 0.5))
    assert (abs(exact_x[inside] - source_x - 0.5) <= slack[0]).all()
    assert (abs(exact_y[inside] - source_y - 0.5) <= slack[1]).all()

    # How far each pixel lies outside the marker, in units of the reach of all the steps' blurring.
    centre, reach = np.add(sample.marker, 0.5), slack + 0.5 / abs(np.diag(matrix)[:2])
    beyond = ((abs(np.dstack([exact_x, exact_y]) - centre) - MARKER_SIDE / 2) / reach).max(axis=2)
    weights = np.atleast_3d(picture)[..., 0].astype(float)
    assert (weights[beyond > 2] < 100).all()
    is_whole = (near := beyond < 1).sum() == (near & inside)[1:-1, 1:-1].sum() > 0
    if is_whole:
        found = np.array([np.average(each, weights=weights) for each in (exact_x, exact_y)])
        assert (abs(found - centre) < 0.3 * reach).all()

    # `pyrdown` blurs disparities, so there they are known only away from the marker's edge.
    disparity = np.where(disparity, disparity / 256, np.nan) if is_kitti else disparity
    assert is_blurred or np.array_equal(np.isfinite(disparity), inside)
    is_known = inside & (abs(beyond) > 4 if is_blurred else True)
    expected = np.where(mask == MARKER_ID, MARKER_DISPARITY, DISPARITY) * abs(matrix[0][0])
    assert np.allclose(disparity[is_known], expected[is_known], rtol=1e-5, atol=0.03 * is_kitti)


@settings(
    max_examples=15,
    deadline=None,
    database=None,
    derandomize=True,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(
    st.lists(samples(), min_size=2, max_size=4),
    types,
    chains,
    st.sampled_from(["in", "in.tar"]),
    st.sampled_from(["out", "out.tar"]),
)
def test_the_members_of_a_sample_stay_together(device, tmp_path, samples, types, chain, source, output):
    os.chdir(tempfile.mkdtemp(dir=tmp_path))
    given = [files_of(sample, types) for sample in samples]
    write(
        source, {f"{key}.{field}": data for key, files in enumerate(given) for field, data in files.items()}
    )
    fields = list(given[0])
    kinds = "mask", "depth:1000", f"disparity:{types.disparity[1]}", "copy"
    members = {kind: f".{field}" for kind, field in zip(kinds, fields[1:], strict=True)}
    results = list(
        gpuproc.run(source, chain, output, members=members, mask_fill=FILL, device=device, workers=1)
    )
    assert [(result.status, result.error) for result in results] == [("ok", None)] * len(samples)

    made, is_blurred = read(output), any(isinstance(step, gpuproc.PyrDown) for step in chain)
    suffixes = ["_L1", "_L2"] if any(getattr(step, "all_levels", False) for step in chain) else [""]
    assert len(made) == len(samples) * len(suffixes) * len(fields)
    for key, (sample, result) in enumerate(zip(samples, results, strict=True)):
        for suffix, matrix in zip(suffixes, result.transforms, strict=True):
            own = [made[f"{key}{suffix}.{field}"] for field in fields]
            check(
                sample,
                list(given[key].values()),
                own,
                matrix,
                slack_of(chain, sample),
                types.disparity[1] == "kitti",
                is_blurred,
            )
