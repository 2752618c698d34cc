import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gpuproc
from gpuproc import InputError, Resize, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.geometry.window import Axis, Window
from gpuproc.ops.resize import cpu, cuda
from gpuproc.ops.resize.taps import taps_of
from tests.ops.resizing import BLENDING, by_pillow, lanczos_weights, noise, weight_matrix, windowed
from tests.support import apply

SIDES = strategies.integers(1, 12) | strategies.integers(1, 150)


def stretched(image, size, filter, device, **options):
    (outcome,) = apply(Resize(size, "stretch", filter=filter, **options), [image], device)
    return outcome.images[0]


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ("box", [15, 107, 0]),
        ("bilinear", [19, 84, 54]),
        ("bicubic", [11, 95, 52]),
        (None, [11, 95, 52]),
        ("lanczos", [3, 99, 56]),
        ("nearest", [20, 40, 0]),
        ("mode", [10, 30, 0]),
    ],
)
def test_check_values(device, filter, expected):
    row = np.uint8([[10, 20, 30, 40, 250, 0, 0]])
    assert gpuproc.resize(row, (3, 1), "stretch", filter=filter, device=device).tolist() == [expected]
    assert gpuproc.resize(row.T, (1, 3), "stretch", filter=filter, device=device).T.tolist() == [expected]


@pytest.mark.parametrize("filter", [*BLENDING, "nearest"])
@settings(
    max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck), derandomize=True
)
@given(
    source=strategies.tuples(SIDES, SIDES, strategies.integers(1, 4)), size=strategies.tuples(SIDES, SIDES)
)
def test_bytes_equal_pillows(device, filter, source, size):
    image = noise(*source)
    assert_array_equal(stretched(image, size, filter, device), by_pillow(image, size, filter))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("filter", BLENDING)
def test_a_mixed_batch_equals_one_call_of_pillow(device, filter, channels):
    """Results of several tiles, from sources up to and past what shared memory holds."""
    size = 131, 67
    sources = [(131, 67), (131, 30), (50, 67), (262, 134), (437, 200), (590, 290), (850, 420), (3001, 70)]
    images = [noise(*source, channels) for source in sources]
    outcomes = apply(Resize(size, "stretch", filter=filter), images, device)
    for image, outcome in zip(images, outcomes, strict=True):
        assert_array_equal(
            outcome.images[0], Image.fromarray(image).resize(size, Image.Resampling[filter.upper()])
        )


def test_ordinary_factors_need_no_image_between_the_passes():
    source = Spec(16384, 16384, 3, np.dtype("u1"))
    for filter in BLENDING:
        for factor in 0.5, 0.3 if filter != "lanczos" else 0.4, 2:
            assert cuda.scratch_bytes(Resize(factor=factor, filter=filter), source) < 4 << 20


def test_more_images_than_a_launch_holds(device):
    images = [noise(5 + index % 23, 4 + index // 23, 3) for index in range(330)]
    for image, outcome in zip(images, apply(Resize((7, 5), "stretch"), images, device), strict=True):
        assert_array_equal(outcome.images[0], by_pillow(image, (7, 5), "bicubic"))


@pytest.mark.parametrize("filter", ["bilinear", "nearest"])
@pytest.mark.parametrize(
    ("source", "size"),
    [((3, 200_000), (2, 70_001)), ((200_000, 3), (70_001, 2)), ((20_000, 2), (1, 1)), ((2, 2), (3, 70_001))],
)
def test_no_side_is_limited(device, filter, source, size):
    image = noise(*source)
    assert_array_equal(stretched(image, size, filter, device), by_pillow(image, size, filter))


def test_our_sine_gives_the_c_librarys_weights():
    step = Resize(factor=1, filter="lanczos")
    for length, scaled in np.random.default_rng(0).integers(1, 300, (100, 2)).tolist():
        taps = taps_of(step, Axis.scaling(length, scaled), is_fixed=True)
        for index in range(scaled * (length != scaled)):
            expected = lanczos_weights(length, scaled, index)
            assert taps.weights[index, : len(expected)].tolist() == expected


@pytest.mark.parametrize("filter", BLENDING)
@pytest.mark.parametrize("size", [(17, 40), (150, 9)])
def test_wider_types_agree_with_pillow(device, filter, size):
    floats, words = noise(61, 23, dtype="f4"), noise(61, 23, dtype="u2") // 2 + 16384
    assert_allclose(stretched(floats, size, filter, device), by_pillow(floats, size, filter), atol=3e-7)
    assert_allclose(
        stretched(words, size, filter, device).astype(int), by_pillow(words, size, filter), atol=1
    )


@pytest.mark.parametrize(
    ("dtype", "channels"), [("i1", 3), ("u2", 4), ("i2", 2), ("i4", 1), ("f4", 3), ("f8", 2)]
)
def test_each_pass_rounds_and_saturates(device, dtype, channels):
    image, size = noise(37, 11, channels, dtype), (20, 26)
    expected = np.atleast_3d(image).astype(float)
    for matrix, sums in (
        (weight_matrix(37, 20, "bicubic"), "xi,yic"),
        (weight_matrix(11, 26, "bicubic"), "yi,ixc"),
    ):
        expected = np.einsum(f"{sums}->yxc", matrix, expected)
        if dtype[0] != "f":
            expected = np.floor(expected + 0.5).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    made = np.atleast_3d(stretched(image, size, "bicubic", device, no_alpha=True))
    # The reference's weights have 24 bits.
    assert_allclose(made, expected, atol=1e-6 * float(image.max()) + (dtype[0] != "f"))
    assert dtype[1] > "2" or np.mean(made == expected) > 0.95


@pytest.mark.parametrize(("dtype", "channels"), [("i1", 2), ("u2", 4), ("i2", 2), ("i4", 4), ("f4", 4)])
def test_the_devices_agree_to_the_bit(gpu, dtype, channels):
    image = noise(40, 30, channels, dtype)
    for filter in BLENDING:
        for size in (20, 15), (53, 11):
            assert_array_equal(*(stretched(image, size, filter, device) for device in ("cpu", "cuda")))


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_transparent_pixels_do_not_show(device, dtype, white):
    image = np.zeros((20, 20, 4), dtype)
    image[5:12, 7:15] = white
    made = gpuproc.resize(image, factor=0.35, filter="bilinear", alpha=dtype == "f4", device=device)
    assert ((made[..., 3] > 0) & (made[..., 3] < white)).any()
    assert (made[made[..., 3] > 0][:, :3] == white).all()


def test_a_last_channel_of_data_weighs_nothing(device):
    image = noise(30, 20, 4)
    expected = np.dstack([by_pillow(image[..., c].copy(), (11, 13), "bicubic") for c in range(4)])
    assert_array_equal(stretched(image, (11, 13), "bicubic", device, no_alpha=True), expected)


@pytest.mark.parametrize(
    ("options", "source", "expected"),
    [
        ({"shorter": 256}, (741, 497), (381, 256)),
        ({"shorter": np.uint8(200)}, (497, 741), (200, 298)),
        ({"longer": 256}, (741, 497), (256, 172)),
        ({"longer": 10}, (1, 500), (1, 10)),
        ({"factor": 0.5}, (741, 498), (371, 249)),
        ({"factor": 1e-9}, (741, 497), (1, 1)),
        ({"size": (100, 100)}, (741, 497), (100, 67)),
        ({"size": [100, 50]}, (741, 497), (75, 50)),
        ({"size": (100, 100), "fit": "cover"}, (741, 497), (100, 100)),
        ({"size": (100, 100), "no_enlarge": True}, (40, 30), (40, 30)),
        ({"size": (100, 100), "no_enlarge": True, "fit": "pad"}, (40, 30), (100, 100)),
        ({"size": (100, 100), "no_enlarge": True, "fit": "cover"}, (400, 30), (100, 30)),
        ({"size": (100, 100), "no_enlarge": True, "fit": "stretch"}, (400, 30), (100, 30)),
        ({"shorter": 256, "no_enlarge": True}, (400, 30), (400, 30)),
        ({"shorter": 15, "no_enlarge": True}, (400, 30), (200, 15)),
    ],
)
def test_sizes(options, source, expected):
    assert gpuproc.resize(np.zeros(source[::-1], np.uint8), **options).shape[::-1] == expected


@pytest.mark.parametrize("filter", ["bicubic", "nearest"])
def test_cover_cuts_and_pad_fills(device, filter):
    image = noise(90, 40, 3)
    covered = gpuproc.resize(image, (20, 20), "cover", filter=filter, device=device)
    assert_array_equal(covered, by_pillow(image, (45, 20), filter)[:, 12:32])
    for fill in None, 114, (1, 2, 3):
        padded = gpuproc.resize(image, (20, 20), "pad", filter=filter, fill=fill, device=device)
        assert_array_equal(padded, windowed(by_pillow(image, (20, 9), filter), 0, -5, 20, 20, fill or 0))


@dataclass(frozen=True)
class Chosen(Resize):
    chosen: Window = None

    def window(self, source):
        return self.chosen


@pytest.mark.parametrize(
    ("dtype", "channels", "filter"), [("u1", 3, "bicubic"), ("f4", 1, "box"), ("u1", 3, "nearest")]
)
def test_each_image_has_its_own_box_window_and_flip(device, dtype, channels, filter):
    random, image = np.random.default_rng(5), noise(300, 90, channels, dtype)
    steps, expected = [], []
    for flip in [False, True] * 8:
        left, top, width, height, across, down, x, y = random.integers(
            [0, 0, 1, 1, 1, 1, -20, -9], [60, 30, 240, 60, 260, 50, 30, 9]
        ).tolist()
        axes = Axis.scaling(width, across, left).cut(x, 140), Axis.scaling(height, down, top).cut(y, 20)
        steps.append(Chosen(factor=1, filter=filter, chosen=Window(*axes, flip)))
        scaled = by_pillow(image[top : top + height, left : left + width], (across, down), filter)
        expected.append(windowed(scaled, x, y, 140, 20)[:, :: -1 if flip else 1])
    for outcome, wanted in zip(apply(steps, [image] * len(steps), device), expected, strict=True):
        assert_allclose(outcome.images[0], wanted, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"filter": "mode"}, {"nodata": 0}])
def test_the_cpu_works_in_parts(monkeypatch, options):
    image = noise(70, 50, 4)
    whole = gpuproc.resize(image, factor=0.7, **options)
    monkeypatch.setattr(cpu, "PART_BYTES", 700)
    assert_array_equal(gpuproc.resize(image, factor=0.7, **options), whole)


@pytest.mark.parametrize(
    ("source", "size"), [((4000, 3000), (90, 70)), ((9, 7), (4000, 3000)), ((3, 5000), (5000, 3))]
)
def test_the_cpu_takes_little_memory_beyond_the_result(source, size):
    image = np.full((*source[::-1], 4), 255, np.uint8)
    gpuproc.resize(image[:2, :2], factor=2)
    tracemalloc.start()
    try:
        made = gpuproc.resize(image, size, "stretch")
        assert tracemalloc.get_traced_memory()[1] < made.nbytes + 4 * cpu.PART_BYTES
    finally:
        tracemalloc.stop()


def test_a_device_image_stays_on_the_device(gpu):
    image = noise(50, 40, 3)
    made = gpuproc.resize(gpuproc.DeviceImage.from_host(image), shorter=20)
    assert_array_equal(made.to_host(), by_pillow(image, (25, 20), "bicubic"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give one of --size"),
        ({"shorter": 3, "factor": 2}, "give one of --size"),
        ({"size": (0, 3)}, r"size must be \(width, height\)"),
        ({"size": 224}, r"size must be \(width, height\)"),
        ({"size": (2.5, 3)}, "size must be"),
        ({"shorter": 0}, "shorter must be"),
        ({"factor": float("nan")}, "factor must be"),
        ({"factor": 2, "fit": "pad"}, "--fit needs --size"),
        ({"size": (3, 3), "fill": 0}, "fill needs fit='pad'"),
        ({"size": (3, 3), "fit": "pad", "fill": "red"}, "fill must be"),
        ({"factor": 2, "filter": "cubic"}, "unknown filter"),
        ({"size": (20_000, 20_000)}, "--size asks for 20000 x 20000 pixels, over the limit"),
        ({"shorter": 11, "max_pixels": 120}, "--shorter asks for"),
    ],
)
def test_options_that_cannot_work(options, message):
    with pytest.raises(UsageError, match=message):
        gpuproc.resize(noise(4, 4), **options)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (noise(4, 4), {"factor": 1e4}, "--factor asks for 40000 x 40000 pixels, over the limit"),
        (noise(4, 4), {"factor": 1e308}, "--factor asks for"),
        (noise(400, 1), {"shorter": 3000, "max_pixels": 1 << 40}, "--shorter .* a side must be"),
        (noise(4, 2), {"size": (4, 4), "fit": "pad", "fill": 256}, "--fill 256 does not fit uint8"),
        (noise(4, 2), {"size": (4, 4), "fit": "pad", "fill": (1, 2, 3)}, "--fill has 3 values"),
        (np.zeros((2, 2), np.int64), {"factor": 2}, "resize takes uint8"),
        (np.zeros((0, 2), np.uint8), {"factor": 2}, "not empty"),
    ],
)
def test_images_that_do_not_suit(image, options, message):
    with pytest.raises(InputError, match=message):
        gpuproc.resize(image, **options)
