import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuproc
from gpuproc import Encoding, InputError, MinMax, Stats, UsageError
from gpuproc.ops.measure.units import THREADS, WORDS_PER_THREAD
from gpuproc.ops.pixels.elements import ELEMENT_TYPES
from gpuproc.ops.stats.cuda import LOADS_PER_TILE
from tests.support import apply

TILE_BYTES = 16 * THREADS * WORDS_PER_THREAD * LOADS_PER_TILE


def noise(random, shape, dtype):
    if np.dtype(dtype).kind == "f":
        image = random.normal(50, 1000, shape).astype(dtype)
        holes = random.random(shape) < 0.1
        image[holes] = random.choice([np.nan, np.inf, -np.inf], holes.sum())
        return image
    # Short of the type's ends, so that rubbish in the row padding would show.
    limits = np.iinfo(dtype)
    return random.integers(limits.min // 2 + 3, limits.max // 4 * 3, shape, dtype)


def measured(step, images, device, masks=None):
    return [outcome.findings().value for outcome in apply(step, images, device, masks)]


def assert_matches(channels, image, selected=True):
    image = np.atleast_3d(image)
    counted = selected & np.isfinite(image)
    assert len(channels) == image.shape[2]
    for index, found in enumerate(channels):
        values = image[..., index][counted[..., index]]
        assert found.count == len(values)
        if not len(values):
            assert (found.min, found.max, found.mean, found.std) == (None,) * 4
            continue
        assert (found.min, found.max) == (values.min(), values.max())
        wide = values.astype(np.longdouble)
        assert (found.mean, found.std) == pytest.approx((float(wide.mean()), float(wide.std())), rel=1e-11)
        if values.dtype.itemsize <= 2:
            assert (found.total, found.squares) == (wide.sum(), (wide * wide).sum())


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_a_mixed_batch_equals_numpy(device, dtype, channels):
    random = np.random.default_rng(channels)
    rows = TILE_BYTES // (128 * channels * dtype.itemsize) + 3
    sizes = [(1, 1), (3, 17), (rows, 128), (rows, 125), (300, 1)]
    images = [noise(random, (*size, channels), dtype) for size in sizes]
    for image, found in zip(images, measured(Stats(), images, device), strict=True):
        assert_matches(found, image)
        assert (found.height, found.width, found.type) == (*image.shape[:2], dtype.name)


@pytest.mark.parametrize(
    ("dtype", "channels"), [("u1", 1), ("u1", 3), ("i1", 2), ("u2", 1), ("i2", 3), ("i4", 1), ("f4", 4)]
)
def test_a_mask_an_ignored_value_and_a_histogram(device, dtype, channels):
    random = np.random.default_rng(2)
    images = [random.integers(0, 50, (*size, channels)).astype(dtype) for size in [(70, 131), (2, 3), (4, 4)]]
    masks = [random.choice(np.uint8([0, 128, 255]), image.shape[:2]) for image in images]
    masks[2][:] = 128
    step = Stats(mask_value=255, ignore=7, histogram=40, range=(0, 39))
    for image, mask, found in zip(images, masks, measured(step, images, device, masks), strict=True):
        selected = (mask == 255)[..., None] & (image != 7)
        assert_matches(found, image, selected)
        for index, channel in enumerate(found):
            values = image[..., index][selected[..., index]].astype(int)
            assert_array_equal(channel.histogram, np.bincount(values, minlength=50)[:40])


@pytest.mark.parametrize("step", [MinMax, Stats])
@pytest.mark.parametrize(
    ("mask", "value", "count"),
    [
        (np.uint8([[0, 128, 255, 255, 254]]), 255, 2),
        (np.uint8([[0, 128, 255, 255, 254]]), 0, 1),
        (np.uint8([[0, 128, 255, 255, 254]]), None, 4),
        (np.array([[True, False, False, False, True]]), 0, 3),
        (np.int8([[-1, 1, -1, 127, -128]]), -1, 2),
        (np.uint16([[255, 511, 65280, 0, 255]]), 255, 2),
        (np.int64([[-2, 2, -2, -2, 2**32 - 2]]), -2, 3),
        (np.float32([[0.1, -0.1, 0.1, np.nan, 0]]), 0.1, 2),
        (np.float32([[-0.0, 0, 1, np.nan, 0]]), 0, 3),
        (np.uint8([[[9, 9, 9], [9, 9, 0], [0, 9, 9], [9, 9, 9], [0, 0, 0]]]), 9, 2),
        (np.uint8([[[9, 9], [9, 0], [1, 9], [9, 9], [0, 0]]]), 9, 2),
    ],
)
def test_a_mask_value_selects_only_its_pixels(device, step, mask, value, count):
    for dtype in "u1", "f8":
        (found,) = measured(step(mask_value=value), [np.ones((1, 5), dtype)], device, [mask])
        assert found[0].count == count


@pytest.mark.parametrize("function", [gpuproc.minmax, gpuproc.stats])
def test_a_mask_value_that_can_select_nothing_is_refused(function):
    image = np.ones((2, 2), np.uint8)
    with pytest.raises(InputError, match="uint8, so it cannot hold the mask value 256"):
        function(image, image, mask_value=256)
    with pytest.raises(InputError, match="needs a mask"):
        function(image, mask_value=1)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
def test_sums_at_the_ends_of_a_type_are_exact(device, dtype):
    limits = np.iinfo(dtype)
    images = [np.full((520, 512), value, dtype) for value in (limits.min, limits.max)]
    for image, found in zip(images, measured(Stats(), images, device), strict=True):
        assert_matches(found, image)
        assert found[0].std == 0


@pytest.mark.parametrize(("dtype", "mean"), [("f8", 1e9), ("f8", -1e14), ("i4", 2e9), ("f4", 1.6e7)])
def test_a_large_mean_keeps_a_small_deviation(device, dtype, mean):
    image = (mean + np.resize([-1, 1], (300, 256))).astype(dtype)
    found = gpuproc.stats(image, device=device)
    assert found.mean == pytest.approx(mean, rel=1e-15)
    assert found.std == pytest.approx(1, rel=1e-9 if abs(mean) < 1e10 else 1e-3)


def test_a_constant_image_has_no_deviation(device):
    found = gpuproc.stats(np.full((33, 77), 0.1), device=device)
    assert (found.mean, found.std) == (0.1, 0)


def test_more_tiles_than_a_block_has_threads(gpu):
    """A column has one pixel in each 16 bytes, so it has many tiles for its size."""
    image = np.random.default_rng(3).integers(0, 256, ((THREADS + 2) * TILE_BYTES // 16, 1), np.uint8)
    assert_matches(gpuproc.stats(image, device="cuda"), image)


def test_hundreds_of_small_images_take_two_launches(gpu, monkeypatch):
    random, launches, launch = np.random.default_rng(4), [], gpu.launch
    monkeypatch.setattr(gpu, "launch", lambda *arguments: (launches.append(1), launch(*arguments)))
    images = [noise(random, (*random.integers(1, 20, 2), 3), "u1") for _ in range(200)]
    for image, found in zip(images, measured(Stats(), images, "cuda"), strict=True):
        assert_matches(found, image)
    assert len(launches) == 2


@pytest.mark.real_gpu
@pytest.mark.parametrize(("dtype", "channels"), [("u1", 3), ("u2", 1), ("f4", 1)])
def test_a_large_resident_image(dtype, channels):
    import cupy

    image = noise(np.random.default_rng(5), (4096, 4096, channels), dtype)
    assert_matches(gpuproc.stats(cupy.asarray(image)), image)


@pytest.mark.parametrize(
    ("dtype", "bins", "given", "edges"),
    [
        ("u1", 256, None, (0, 256)),
        ("u1", 10, None, (0, 256)),
        ("i1", 16, None, (-128, 128)),
        ("u2", 65536, None, (0, 65536)),
        ("i2", 7, (-100, 599), (-100, 600)),
        ("f4", 3000, (-500, 1000), (-500, 1000)),
    ],
)
def test_histograms_equal_numpys(device, dtype, bins, given, edges):
    image = noise(np.random.default_rng(6), (150, 240), dtype)
    image[0, :2] = given or (edges[0], edges[1] - 1)
    values = image[np.isfinite(image) & (image <= (given or edges)[1])].astype(np.float64)
    found = gpuproc.stats(image, histogram=bins, range=given, device=device)
    assert_array_equal(found.histogram, np.histogram(values, bins, edges)[0])


def test_floats_outside_the_default_bins_are_counted_in_a_warning(device):
    image = np.float32([[0, 0.5, 1, 2, -1]])
    with pytest.warns(RuntimeWarning, match="2 values are outside 0 to 1"):
        assert gpuproc.stats(image, histogram=2, device=device).histogram.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("encoding", "stored", "disparities"),
    [
        ("kitti", np.uint16([[0, 256, 640, 0]]), [1, 2.5]),
        ("cityscapes", np.uint16([[0, 1, 257, 769]]), [0, 1, 3]),
        ("sgbm", np.int16([[-16, -1, 0, 24]]), [0, 1.5]),
        ("sgbm", np.int16([[-16, -1, 0, 24]]).view(np.uint16), [0, 1.5]),
        ("sintel", np.uint8([[[0, 64, 0], [0, 160, 0]]]), [1, 2.5]),
        ("raw", np.float32([[[2] * 3, [np.inf] * 3, [0.5] * 3]]), [2, 0.5]),
        (Encoding(-4, 0), np.float32([[-4, 0, -14]]), [1, 3.5]),
        (Encoding(10, 255), np.uint8([[255, 5, 30]]), [0.5, 3]),
    ],
)
def test_disparities_are_decoded_and_holes_left_out(device, encoding, stored, disparities):
    found = gpuproc.stats(stored, encoding=encoding, histogram=4, range=(0, 4), device=device)
    assert_matches(found, np.float64([disparities]))
    assert_array_equal(found.histogram, np.histogram(disparities, 4, (0, 4))[0])


def test_a_colour_picture_is_no_disparity_map(device):
    with pytest.raises(InputError, match="colour picture"):
        gpuproc.stats(np.uint8([[[1, 2, 3]]]), encoding="raw", histogram=2, range=(0, 4), device=device)[0]


def test_a_summary_pools_pixels_and_is_the_same_in_any_order():
    random = np.random.default_rng(7)
    images = [1e9 + random.normal(index, 1, (2 + 5 * index, 3)) for index in range(4)]
    findings, results = measured(Stats(), images, "cpu"), set()
    for order in itertools.permutations(findings):
        first, second = Stats().summary(), Stats().summary()
        for index, finding in enumerate(order):
            (first if index % 3 else second).add(index, "a.npy", finding)
        first.merge(pickle.loads(pickle.dumps(second)))
        results.add((first.files, first.channels[0].mean, first.channels[0].std))
    pixels = np.concatenate(images).astype(np.longdouble)
    assert list(results) == [pytest.approx((4, float(pixels.mean()), float(pixels.std())), rel=1e-7)]


def test_a_result_has_a_field_for_each_channel_and_can_be_pickled(device):
    found = pickle.loads(pickle.dumps(gpuproc.stats(np.uint8([[[1, 2, 3], [3, 2, 9]]]), device=device)))
    assert (found.mean, found.std, found[2].max, len(found)) == ((2, 2, 6), (1, 0, 3), 9, 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"histogram": 0}, "from 1 to 65536"),
        ({"range": (0, 1)}, "needs --histogram"),
        ({"histogram": 2, "range": (1, 1)}, "from low to high"),
        ({"histogram": 2, "range": "01"}, "two numbers"),
        ({"histogram": 2, "encoding": "kitti"}, "needs a range"),
    ],
)
def test_options_that_cannot_work(options, cause):
    with pytest.raises(UsageError, match=cause):
        Stats(**options)


def test_the_motorcycle(public_data, device):
    found = gpuproc.stats(gpuproc.imread(public_data / "middlebury/MotorcycleQ/im0.png"), device=device)
    assert found.mean == pytest.approx((128.468101, 101.245522, 92.575488), abs=1e-6)
    assert found.std == pytest.approx((61.914389, 59.899820, 61.260458), abs=1e-6)
