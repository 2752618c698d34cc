import json
import pickle

import cv2
import numpy as np
import pytest
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.testing import assert_allclose, assert_array_equal

from gpuproc.codecs.files import imread
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.lane import Lane
from gpuproc.ops.reproject.step import Reproject
from gpuproc.ops.step import Operands
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import Kind
from gpuproc.stereo.calibration import Calibration, Rig
from gpuproc.stereo.encoding import Encoding
from tests.support import SAMPLE_DATA, apply

MOTORCYCLE = Calibration.from_rig(994.978, 193.001, 311.193, 254.877, 31.086)
SIMPLE = Calibration.from_rig(500, 0.1, 0, 0)  # Z = 50 / d
GENERAL = np.random.default_rng(0).uniform(-1, 1, (4, 4))
TYPES = ["u1", "u2", "i2", "i4", "f4", "f8"]
SHAPES = [(1, 1), (70, 2), (3, 255), (9, 257), (5, 1030)]
SCALED = Encoding(3, invalid=7)
NAN = np.nan


def run(op, image, device, color=None):
    (outcome,) = apply(op, [image], device, None if color is None else [color])
    return outcome.images[0], outcome.findings().warnings


def reference(disparity, q):
    y, x = np.indices(disparity.shape)
    with np.errstate(all="ignore"):
        sums = np.stack([x, y, disparity, np.ones_like(x)], axis=-1, dtype=np.float64) @ np.asarray(q).T
        points = sums[..., :3] / sums[..., 3:]
    points[~np.isfinite(points).all(axis=-1)] = NAN
    return points


def assert_points(found, expected):
    assert found.dtype == np.float32
    assert_array_equal(np.isnan(found), np.isnan(expected))
    error = np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert not (error > 2e-7).any()


def fields(cloud, names=("x", "y", "z")):
    return structured_to_unstructured(cloud[0][list(names)]) if cloud.size else np.empty((0, 3), np.float32)


def random_maps(seed):
    """Stored images in SCALED, from whole to nearly empty, each with its disparities."""
    rng = np.random.default_rng(seed)
    images = [
        rng.uniform(0 if dtype[0] == "u" else -40, 250, shape).astype(dtype)
        for dtype in TYPES
        for shape in SHAPES
    ]
    for image in images:
        image[rng.random(image.shape) < rng.choice([0, 0.3, 0.99])] = 7
        if image.dtype.kind == "f" and image.size > 1:
            image.flat[3:6] = NAN, np.inf, -np.inf
    return images, [np.where(image == 7, NAN, image.astype(np.float64) / 3) for image in images]


def test_motorcycle_check_values(device):
    from skimage.data import stereo_motorcycle

    disparity = stereo_motorcycle()[2].copy()
    disparity[50, 100] = 20
    points, warnings = run(Reproject(MOTORCYCLE, form="dense"), disparity, device)
    assert_allclose(points[50, 100], [-797.879, -774.018, 3758.990], atol=1e-3)
    assert_allclose([np.nanmin(points[..., 2]), np.nanmax(points[..., 2])], [2110.356, 5016.85], atol=1e-2)
    assert np.isnan(points).all(axis=-1).sum() == 27226
    assert not warnings


def test_the_sample_scene_comes_back_on_its_planes_and_spheres(device):
    folder = SAMPLE_DATA / "stereo"
    scene = json.loads((folder / "scene.json").read_text())
    disparity = imread(folder / "disparity.pfm")
    points = fields(run(Reproject(folder / "calib.txt"), disparity, device)[0]).astype(np.float64)
    gaps = [points @ plane["normal"] - plane["offset"] for plane in scene["planes"].values()]
    gaps += [
        np.linalg.norm(points - ball["centre"], axis=1) - ball["radius"] for ball in scene["spheres"].values()
    ]
    on_surface = np.abs(gaps) < 1e-6 * points[:, 2]
    assert len(points) == np.isfinite(disparity).sum()
    assert on_surface.any(axis=0).all() and on_surface.sum(axis=1).min() > 1000


def test_agrees_with_opencv(device):
    disparity = np.random.default_rng(3).uniform(1, 64, (30, 300)).astype(np.float32)
    points, _ = run(Reproject(MOTORCYCLE, form="dense"), disparity, device)
    assert_allclose(points, cv2.reprojectImageTo3D(disparity, MOTORCYCLE.matrix), rtol=1e-6)


@pytest.mark.parametrize(("q", "stride", "homogeneous"), [(GENERAL, 1, False), (MOTORCYCLE, 3, True)])
def test_dense_mixed_batch(device, q, stride, homogeneous):
    images, disparities = random_maps(4)
    op = Reproject(q, encoding=SCALED, form="dense", stride=stride, homogeneous=homogeneous)
    for disparity, outcome in zip(disparities, apply(op, images, device), strict=True):
        points, expected = outcome.images[0], reference(disparity, q)[::stride, ::stride]
        assert_points(points[..., :3], expected)
        if homogeneous:
            assert_array_equal(points[..., 3], expected[..., 0] * 0 + 1)


@pytest.mark.parametrize(("colored", "stride"), [(False, 1), (True, 1), (True, 2)])
def test_cloud_mixed_batch(device, colored, stride):
    rng = np.random.default_rng(5)
    images, disparities = random_maps(6)
    kinds = [(channels, dtype) for channels in (1, 2, 3, 4) for dtype in (np.uint8, np.uint16)] * 4
    colors = [
        rng.integers(0, np.iinfo(dtype).max, (*image.shape, channels), dtype)
        for image, (channels, dtype) in zip(images, kinds, strict=False)
    ]
    companions = [color[..., 0] if color.shape[2] == 1 else color for color in colors] if colored else None
    outcomes = apply(Reproject(GENERAL, encoding=SCALED, stride=stride), images, device, companions)
    for disparity, color, outcome in zip(disparities, colors, outcomes, strict=True):
        expected = reference(disparity, GENERAL)[::stride, ::stride]
        kept = ~np.isnan(expected[..., 0])
        cloud = outcome.images[0]
        assert cloud.shape == (1, kept.sum()) and cloud.itemsize == (15 if colored else 12)
        assert_points(fields(cloud), expected[kept])
        if colored:
            rgb = color[::stride, ::stride, [0, 1, 2] if color.shape[2] > 2 else [0, 0, 0]][kept]
            assert_array_equal(fields(cloud, ("red", "green", "blue")), rgb // 256 ** (color.itemsize - 1))


@pytest.mark.parametrize("seed", range(12))
def test_random_sizes_and_options(device, seed):
    rng = np.random.default_rng(seed)
    q, stride = rng.normal(size=(4, 4)), int(rng.choice([1, 1, 2, 7, 1000]))
    near, far = np.sort(rng.normal(size=2) * 3)
    images = [
        rng.uniform(0, 99, (rng.integers(1, 12), rng.integers(1, 800))).astype(dtype) for dtype in TYPES
    ]
    options = {"encoding": SCALED, "stride": stride, "min_depth": near, "max_depth": far}
    forms = [
        apply(Reproject(q, form=form, **options), images, device) for form in ("dense", "cloud", "depth")
    ]
    for image, dense, cloud, depth in zip(images, *forms, strict=True):
        expected = reference(np.where(image == 7, NAN, image.astype(np.float64) / 3), q)[::stride, ::stride]
        kept = (near <= expected[..., 2]) & (expected[..., 2] <= far)
        expected[~kept] = NAN
        assert_points(dense.images[0], expected)
        assert_points(fields(cloud.images[0]), expected[kept])
        assert_allclose(depth.images[0], expected[..., 2], rtol=2e-7)


@pytest.mark.real_gpu
@pytest.mark.parametrize("shape", [(3, 200_000), (200_000, 3)])
def test_no_side_is_limited_by_the_grid(gpu, shape):
    disparity = np.random.default_rng(10).integers(0, 9, shape, np.uint8)
    expected = reference(disparity, SIMPLE)
    assert_points(run(Reproject(SIMPLE, form="dense"), disparity, "cuda")[0], expected)
    assert_points(fields(run(Reproject(SIMPLE), disparity, "cuda")[0]), expected[disparity > 0])


@pytest.mark.real_gpu
@pytest.mark.parametrize("form", ["dense", "cloud"])
def test_an_output_beyond_four_gibibytes(lane, form):
    side = 19_200  # rows of 12-byte points then have no padding
    if lane.gpu.free_bytes() < 6 << 30:
        pytest.skip("needs 6 GiB of GPU memory")
    op, spec = Reproject(SIMPLE, form=form), Spec(side, side, 1, np.dtype(np.uint8))
    lane = Lane(lane.gpu, lane.stream, lane.gpu.allocate(5 << 30))
    source = lane.image(spec)
    lane.gpu.fill(source.ptr, 25, spec.device_bytes, lane.stream)
    (points,) = op.cuda(lane, Operands(source._as_table(), np.array([op.values(spec)]))).images
    last = lane.download(Buffer(points.ptr + 12 * (spec.pixels - 1), 12, points), np.float32)
    assert_allclose(last, [(side - 1) / 250, (side - 1) / 250, 2], rtol=2e-7)


def test_a_cloud_of_more_tiles_than_one_scan_takes(gpu):
    disparity = np.random.default_rng(7).integers(0, 3, (8300, 2), np.uint8)
    cloud, _ = run(Reproject(SIMPLE), disparity, "cuda")
    assert_points(fields(cloud), reference(disparity, SIMPLE)[disparity > 0])


@pytest.mark.parametrize(
    "options",
    [
        {"form": "cloud", "axes": "ros", "min_depth": 0, "max_depth": 2},
        {"form": "dense", "axes": "opengl", "max_depth": 1},
        {"form": "depth", "depth_scale": 1e38},
        {"form": "depth", "depth_dtype": "uint16", "depth_scale": 3e4},
    ],
)
def test_devices_agree_to_the_bit(gpu, options):
    images, _ = random_maps(8)
    op = Reproject(GENERAL, encoding=SCALED, **options)
    for host, device in zip(apply(op, images, "cpu"), apply(op, images, "cuda"), strict=True):
        assert host.images[0].tobytes() == device.images[0].tobytes()
        assert host.findings() == device.findings()


def test_accurate_where_terms_cancel(device):
    wide = Calibration.from_rig(1e-3, 0.2, 4000.0004, 1.0003, doffs=-100.00001)
    disparity = (100 + np.random.default_rng(9).uniform(1e-4, 1e-2, (3, 4010))).astype(np.float32)
    assert_points(run(Reproject(wide, form="dense"), disparity, device)[0], reference(disparity, wide))


def test_extreme_values(device):
    points, _ = run(Reproject(SIMPLE, form="dense"), np.float64([[1e42, 1e-42, -2, 0]]), device)
    assert_array_equal(points[0, :, 2], np.float32([5e-41, NAN, -25, NAN]))


@pytest.mark.parametrize("baseline", [0.1, 0.54, 193.001, 7])
def test_a_disparity_of_minus_doffs_is_at_infinity(device, baseline):
    cloud, _ = run(Reproject(Rig(700, baseline, doffs=-13)), np.uint8([[13, 14]]), device)
    assert_allclose(fields(cloud), [[0.5 * baseline, 0, 700 * baseline]], rtol=1e-6)


@pytest.mark.parametrize(
    ("axes", "turn"),
    [
        ("opencv", lambda x, y, z: (x, y, z)),
        ("opengl", lambda x, y, z: (x, -y, -z)),
        ("ros", lambda x, y, z: (z, -x, -y)),
    ],
)
def test_limits_and_depth_mean_opencvs_z_on_any_axes(device, axes, turn):
    disparity = np.uint8([[1, 1, 1, 1, 1], [4, 5, 10, 25, 26]])
    options = {"axes": axes, "min_depth": 2, "max_depth": 10}
    cloud, warnings = run(Reproject(SIMPLE, **options), disparity, device)
    assert_points(fields(cloud), np.stack(turn(*reference(disparity, SIMPLE)[1, 1:4].T), axis=-1))
    assert not warnings
    depth, _ = run(Reproject(SIMPLE, form="depth", depth_scale=100, **options), disparity, device)
    assert_array_equal(depth[1], np.float32([NAN, 1000, 500, 200, NAN]))


def test_16_bit_depth_never_wraps(device):
    disparity = np.float64([[50 / 65.535, 50 / 65.536, 3, 1e6, -2, 0, NAN]])
    depth, warnings = run(
        Reproject(SIMPLE, form="depth", depth_dtype="uint16", depth_scale=1000), disparity, device
    )
    assert_array_equal(depth, np.uint16([[65535, 0, 16667, 0, 0, 0, 0]]), strict=True)
    assert len(warnings) == 1 and warnings[0].startswith("3 depths do not fit")


@pytest.mark.parametrize("form", ["cloud", "dense", "depth"])
def test_warns_when_most_points_are_behind(device, form):
    mostly, half = np.full((20, 300), -4, np.float32), np.float32([[-4, 4, NAN]])
    mostly[:2], mostly[2] = 4, np.inf
    first, second = apply(Reproject(SIMPLE, form=form), [mostly, half], device)
    assert first.findings().warnings[0].startswith("5,100 of 5,700 points are behind the camera")
    assert not second.findings().warnings


def test_an_empty_cloud_says_why(device):
    cloud, warnings = run(Reproject(SIMPLE, max_depth=1), np.uint8([[1, 2, 0]]), device)
    assert cloud.shape == (1, 0)
    assert warnings == ("the cloud is empty: all 2 points are outside the depth limits",)


@pytest.mark.parametrize(
    "options", [{"form": "dense"}, {"form": "depth"}, {"form": "depth", "depth_dtype": np.uint16}]
)
def test_so_does_an_image_that_the_depth_limits_have_emptied(device, options):
    disparity = np.uint8([[1, 2, 0]])
    _, warnings = run(Reproject(SIMPLE, max_depth=1, **options), disparity, device)
    assert warnings == ("the image is empty: all 2 points are outside the depth limits",)
    assert not run(Reproject(SIMPLE, max_depth=30, **options), disparity, device)[1]


def test_three_channels(device):
    sintel = np.uint8([[[2, 128, 0], [6, 64, 0]]])
    assert run(Reproject(SIMPLE, encoding="sintel", form="depth"), sintel, device)[0].tolist() == [[5, 2]]
    assert run(Reproject(SIMPLE, form="depth"), np.uint8([[[10] * 3, [25] * 3]]), device)[0].tolist() == [
        [5, 2]
    ]
    with pytest.raises(InputError, match="colour picture"):
        run(Reproject(SIMPLE), sintel, device)


def test_a_rig_is_centred_on_each_image(device):
    images = [np.ones((3, 5), np.uint8), np.ones((7, 9), np.uint8)]
    small, large = apply(Reproject(Rig(10, 1), form="dense"), images, device)
    assert small.images[0][1, 2].tolist() == large.images[0][3, 4].tolist() == [0, 0, 10]


def test_each_frame_has_its_own_calibration_and_colour(lane, tmp_path):
    for folder in ("calib", "image_2"):
        (tmp_path / folder).mkdir()
    for frame in range(30):
        np.savetxt(tmp_path / f"calib/{frame:06}.txt", Calibration.from_rig(100, frame + 1, 0, 0).matrix)
    (tmp_path / "image_2/000003_10.png").touch()
    op = pickle.loads(pickle.dumps(Reproject(tmp_path / "calib", color=tmp_path / "image_2")))
    names = [(str(tmp_path / f"disp/{frame:06}_10.png"), f"{frame:06}_10.png") for frame in range(31)]
    camera, color = op.needs
    image = ImageInfo.of(Spec(1, 1, 1, np.dtype(np.uint8)), op.takes(Kind()))
    settled = [op.bind(image, camera.load(camera.find(*name))) for name in names[:30]]
    assert op.notice is None and "baseline 4" in settled[3].notice
    assert color.find(*names[3]).path == str(tmp_path / "image_2/000003_10.png")
    assert camera.find(*names[3]).path == str(tmp_path / "calib/000003.txt")
    (shared,) = Reproject(tmp_path / "calib/000007.txt").needs
    assert set(shared.files) == {str(tmp_path / "calib/000007.txt")}
    with pytest.raises(InputError, match="no calibration"):
        camera.find(*names[30])

    disparity = np.uint8([[10]])
    outcomes = apply(settled, [disparity] * len(settled), "cuda")
    assert not any(outcome.findings().warnings for outcome in outcomes)
    expected = [10 * (frame + 1) for frame in range(30)]
    assert [outcome.images[0]["z"].item() for outcome in outcomes] == expected
    assert [frame.cpu(disparity).images[0]["z"].item() for frame in settled] == expected


@pytest.mark.parametrize(
    ("disparity", "calibration", "color", "encoding", "count"),
    [
        (
            "middlebury/MotorcycleQ/disp0GT.pfm",
            "middlebury/MotorcycleQ/calib.txt",
            "middlebury/MotorcycleQ/im0.png",
            None,
            360593,
        ),
        (
            "kitti2015/disp_occ_0/000046_10.png",
            "kitti_object/000001.txt",
            "kitti2015/image_2/000046_10.png",
            "kitti",
            55068,
        ),
    ],
)
def test_public_frames(device, public_data, disparity, calibration, color, encoding, count):
    stored, picture = imread(public_data / disparity), imread(public_data / color)
    cloud, warnings = run(Reproject(public_data / calibration, encoding=encoding), stored, device, picture)
    assert cloud.shape == (1, count) and not warnings
    assert_array_equal(fields(cloud, ("red", "green", "blue")), picture[np.isfinite(stored) & (stored > 0)])


@pytest.mark.parametrize(
    ("source", "color", "cause"),
    [
        ((8, 6, 1, "u2"), None, "needs a scale"),
        ((4, 3, 1, "f4"), None, "the calibration is for 8 x 6"),
        ((8, 6, 1, "f4"), (4, 3, 3, "u1"), "the colour image is 4 x 3"),
        ((8, 6, 1, "f4"), (8, 6, 3, "f4"), "uint8 or uint16"),
    ],
)
def test_unfit_inputs(source, color, cause):
    specs = [spec and Spec(*spec[:3], np.dtype(spec[3])) for spec in (source, color)]
    with pytest.raises(InputError, match=cause):
        Reproject(Calibration(SIMPLE.q, (8, 6))).outputs(*specs)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"calibration": np.eye(2)}, "4 x 4"),
        ({"calibration": "no/such/calib.txt"}, "no such file"),
        ({"calibration": __file__}, "calibration"),
        ({"cameras": (0, 1)}, "KITTI"),
        ({"stride": 0}, "stride"),
        ({"stride": 1.5}, "stride"),
        ({"min_depth": 2, "max_depth": 1}, "above the greatest"),
        ({"max_depth": NAN}, "must be a number"),
        ({"form": "depth", "depth_scale": 0}, "positive"),
        ({"depth_scale": 1000}, "needs --depth"),
        ({"homogeneous": True}, "for dense points"),
        ({"form": "dense", "color": "."}, "for clouds"),
        ({"axes": "unity"}, "opencv, opengl, ros"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(UsageError, match=cause):
        Reproject(**{"calibration": SIMPLE, **options})
