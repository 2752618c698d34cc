from dataclasses import astuple

import cv2
import numpy as np
import pytest

import gpuproc
from gpuproc import Encoding, InputError, MinMax, UsageError
from gpuproc.ops.measure.units import THREADS, WORDS_PER_THREAD
from gpuproc.ops.pixels.elements import ELEMENT_TYPES
from tests.support import apply, narrowed

NOTHING = (None, None, None, None, 0)
TILE_BYTES = 16 * THREADS * WORDS_PER_THREAD


def noise(random, height, width, channels, dtype):
    shape = (height, width, channels)
    if np.dtype(dtype).kind == "f":
        image = random.normal(0, 1000, shape).astype(dtype)
        image[random.random(shape) < 0.1] = np.nan
        return image
    # Short of the type's ends, so that rubbish in the row padding would win.
    limits = np.iinfo(dtype)
    return random.integers(limits.min // 2 + 3, limits.max // 2, shape, dtype)


def expected(image, selected=True):
    """For each channel, by NumPy's first occurrences. `selected` broadcasts to (height, width, channels)."""
    image = np.atleast_3d(image)
    channels = []
    for plane, counts in zip(image.T, (selected & (image == image)).T, strict=True):
        y, x = np.nonzero(counts.T)
        values = plane.T[y, x]
        if not len(values):
            channels.append(NOTHING)
            continue
        low, high = values.argmin(), values.argmax()
        channels.append((values[low], values[high], (x[low], y[low]), (x[high], y[high]), len(values)))
    return channels


def found(op, images, device, masks=None):
    return [list(map(astuple, outcome.findings().value)) for outcome in apply(op, images, device, masks)]


def first(image, device, mask=None, **options):
    return astuple(gpuproc.minmax(image, mask, device=device, **options)[0])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_sizes_masks_and_an_ignored_value(device, dtype, channels):
    random = np.random.default_rng([ord(dtype.char), channels])
    tile = TILE_BYTES // (dtype.itemsize * channels)
    sizes = [(1, 1), (2, 3), (5 * tile // 256 + 1, 128), (2, tile + 1), tuple(random.integers(20, 120, 2))]
    images = [noise(random, *size, channels, dtype) for size in sizes]
    assert found(MinMax(), images, device) == [expected(image) for image in images]

    images = images[2:]
    masks = [random.random((*image.shape[:2], 1)) < 0.9 for image in images]
    assert found(MinMax(), images, device, masks) == list(map(expected, images, masks))

    ignored = np.nanmax(images[0]).item()
    wanted = expected(images[0], masks[0] & (images[0] != ignored))
    assert found(MinMax(ignore=ignored), images[:1], device, masks[:1]) == [wanted]


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_every_element_of_a_packed_word_is_ranked(device, dtype, channels):
    random = np.random.default_rng(1)
    images = []
    for start in range(0, 48 // np.dtype(dtype).itemsize // channels, 2):
        image = noise(random, 1, 96, channels, dtype)
        image[0, start], image[0, start + 1] = np.iinfo(dtype).max, np.iinfo(dtype).min
        images.append(image)
    assert found(MinMax(), images, device) == [expected(image) for image in images]


def test_a_mixed_batch_equals_opencv(device):
    random = np.random.default_rng(2)
    images = [
        np.nan_to_num(noise(random, *random.integers(1, 40, 2), 1, dtype)[..., 0])
        for dtype in (*ELEMENT_TYPES, *["u2"] * 50)
    ]
    masks = [np.uint8(image != image.max()) if index % 3 else None for index, image in enumerate(images)]
    for (ours,), image, mask in zip(found(MinMax(), images, device, masks), images, masks, strict=True):
        least, greatest, *_ = cv2.minMaxLoc(image, mask)
        assert ours[:2] == (image.dtype.type(least), image.dtype.type(greatest))
        assert (image[ours[2][::-1]], image[ours[3][::-1]]) == (least, greatest)


@pytest.mark.parametrize("width", [512, 500])
def test_ties_at_tile_seams_go_to_the_first(device, width):
    seam = TILE_BYTES // 512
    image = np.full((3 * seam, width), 100, np.uint8)
    image[seam - 1, -1] = image[seam, 0] = image[-1, -1] = 200
    image[2 * seam, 0] = image[2 * seam, 1] = image[-1, 0] = 7
    assert first(image, device) == (7, 200, (0, 2 * seam), (width - 1, seam - 1), image.size)


@pytest.mark.parametrize("size", [(3, 200_000), (200_000, 3)])
def test_long_thin_images(device, size):
    image = noise(np.random.default_rng(3), *size, 1, "u2")
    image[-1, -1], image[-1, -2] = 65535, 0
    assert [first(image, device)] == expected(image)


@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_the_ends_of_each_type_are_values(device, dtype):
    for value in (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max):
        assert first(np.full((3, 21), value, dtype), device) == (value, value, (0, 0), (0, 0), 63)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_special_floats(device, dtype):
    tiny, large = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
    image = np.array([[np.nan, np.inf, -np.inf, tiny, 2 * tiny, large]], dtype)
    assert first(image, device) == (-np.inf, np.inf, (2, 0), (1, 0), 5)
    assert first(image, device, finite=True) == (tiny, large, (3, 0), (5, 0), 3)
    assert first(image, device, ignore=np.inf) == (-np.inf, large, (2, 0), (5, 0), 4)
    for zeros in ([0.0, -0.0], [-0.0, 0.0]):
        assert repr(first(np.array([zeros], dtype), device)) == repr((zeros[0], zeros[0], (0, 0), (0, 0), 2))


def test_nothing_selected(device):
    ones = np.ones((4, 5), np.uint8)
    assert first(ones, device, mask=0 * ones) == NOTHING
    assert first(ones, device, ignore=1) == NOTHING
    assert first(np.full((4, 5), np.nan, np.float32), device) == NOTHING
    assert first(np.full((4, 5), np.inf, np.float32), device, finite=True) == NOTHING


@pytest.mark.parametrize("ignore", [256, -1, 0.5, np.nan, np.inf])
def test_ignoring_what_no_pixel_can_hold_leaves_nothing_out(device, ignore):
    assert first(np.uint8([[0, 255]]), device, ignore=ignore) == (0, 255, (0, 0), (1, 0), 2)


def test_a_mask_for_each_channel_is_refused(device):
    image = np.uint8([[[10, 200, 0], [200, 10, 0]]])
    with pytest.raises(InputError, match="whole pixels"):
        first(image, device, image > 100)


def test_numbers_are_the_pixels_exact_values(device):
    image = np.float32([[0.1, 0.2, 0.3]])
    assert first(image, device, ignore=0.3)[:2] == cv2.minMaxLoc(image[:, :2])[:2]
    assert repr(first(np.int32([[-5, 2**31 - 1]]), device)[:2]) == "(-5, 2147483647)"


@pytest.mark.parametrize(
    ("off", "on"),
    [
        (np.False_, np.True_),
        (np.uint8(0), np.uint8(128)),
        (np.uint16(0), np.uint16(256)),
        (np.int64(0), np.int64(-(2**63))),
        (np.float16(-0.0), np.float16(0.5)),
        (np.float32(-0.0), np.float32(1e-45)),
        (np.uint8([0, 0, 0]), np.uint8([0, 0, 1])),
        (np.uint8([0, 0]), np.uint8([1, 0])),
        (np.uint8([0, 0, 0, 255]), np.uint8([0, 1, 0, 255])),
        (np.uint8([255, 255, 255, 0]), np.uint8([255, 255, 255, 1])),
    ],
)
def test_masks_of_any_type(device, off, on):
    random = np.random.default_rng(4)
    image, selected = noise(random, 30, 37, 1, "u1"), random.random((30, 37, 1)) < 0.3
    assert [first(image, device, np.where(selected, on, off))] == expected(image, selected)


@pytest.mark.parametrize(
    ("encoding", "dtype", "decode"),
    [
        ("kitti", "u2", lambda stored: np.where(stored == 0, np.nan, stored / 256)),
        ("kitti", "i4", lambda stored: np.where(stored == 0, np.nan, stored / 256)),
        ("cityscapes", "u2", lambda stored: np.where(stored == 0, np.nan, (stored - 1.0) / 256)),
        ("sgbm", "i2", lambda stored: np.where(stored < 0, np.nan, stored / 16)),
        ("sgbm", "i4", lambda stored: np.where(stored < 0, np.nan, stored / 16)),
        ("sgbm", "u2", lambda stored: np.where(stored >= 32768, np.nan, stored / 16)),
        (Encoding(3, 0), "u1", lambda stored: np.where(stored == 0, np.nan, stored / 3)),
        (Encoding(-4, 19), "f4", lambda stored: np.where(stored == 19, np.nan, stored / -4)),
    ],
)
def test_encodings_give_disparities_without_holes(device, encoding, dtype, decode):
    stored = np.random.default_rng(5).integers(-20, 20, (30, 50, 1)).astype(dtype)
    values = decode(stored)
    assert [first(stored, device, encoding=encoding)] == expected(values)
    for ignore in (np.nanmin(values), np.nanmax(values), np.nanmax(values) + 1e-3):
        assert [first(stored, device, encoding=encoding, ignore=ignore)] == expected(values, values != ignore)


def test_infinite_disparities_are_holes(device):
    assert first(np.float32([[np.inf, 3, -np.inf]]), device, encoding="raw") == (3, 3, (1, 0), (1, 0), 1)


def test_a_disparity_that_overflows_is_refused(device):
    with pytest.raises(InputError, match="does not fit float64"):
        first(np.float64([[1e308]]), device, encoding=Encoding(0.1))


def test_disparities_in_three_channels(device):
    image = np.uint8([[[9, 9, 9], [2, 2, 2], [1, 64, 128]]])
    assert first(image[:, :2], device, encoding="raw") == (2, 9, (1, 0), (0, 0), 2)
    sintel = (4 + 1 + 128 / 16384, 36 + 9 / 64 + 9 / 16384, (2, 0), (0, 0), 3)
    assert first(image, device, encoding="sintel") == sintel
    with pytest.raises(InputError, match="colour picture"):
        first(image, device, encoding="raw")


@pytest.mark.parametrize(
    ("name", "options", "answer"),
    [
        (
            "middlebury/MotorcycleQ/disp0GT.pfm",
            {"finite": True},
            {"count": 360_593, "min": 9.177551, "min_loc": (5, 123), "max": 62.87735, "max_loc": (472, 184)},
        ),
        (
            "sceneflow/dmb_left_0.pfm",
            {"finite": True},
            {"count": 518_400, "min": 1.153944, "min_loc": (455, 268), "max": 75.883354, "max_loc": (541, 0)},
        ),
        (
            "kitti2015/disp_occ_0/000046_10.png",
            {"encoding": "kitti"},
            {"count": 55_068, "min": 4.87109375, "max": 65.73828125, "max_loc": (991, 372)},
        ),
    ],
)
def test_known_answers(device, public_data, name, options, answer):
    image = gpuproc.imread(public_data / name)
    result = gpuproc.minmax(image, device=device, **options)
    as_stored = {end: float(np.float32(answer[end])) for end in ("min", "max")}
    assert {field: getattr(result, field) for field in answer} == answer | as_stored


def test_the_result_of_several_channels(device):
    result = gpuproc.minmax(np.uint8([[[1, 9], [5, 3]]]), device=device)
    assert (result.min, result.max_loc, result.count) == ((1, 3), ((1, 0), (0, 0)), (2, 2))
    assert len(result) == 2 and [channel.max for channel in result] == [5, 9]


def test_a_narrowed_device_image_keeps_to_its_own_columns(gpu):
    image = np.tile(np.arange(512, dtype=np.uint16), (100, 1))
    result = gpuproc.minmax(narrowed(gpuproc.DeviceImage.from_host(image), 101))
    assert (result.max, result.max_loc, result.count) == (100, (100, 0), 10_100)


@pytest.mark.real_gpu
def test_an_image_of_more_than_four_gigapixels():
    import cupy

    image = cupy.ones((66_000, 66_000), "u1")
    image[65_999, 65_998], image[65_500, 7] = 2, 0
    assert first(image, None) == (0, 2, (7, 65_500), (65_998, 65_999), 66_000**2)


def test_unfit_input_is_refused(device):
    with pytest.raises(InputError, match="the mask is 4 x 5 but the image is 5 x 4"):
        first(np.zeros((4, 5), "u1"), device, np.ones((5, 4), "u1"))
    with pytest.raises(InputError, match="minmax takes uint8"):
        first(np.zeros((4, 5), "i8"), device)
    with pytest.raises(InputError, match="kitti disparity is 16-bit"):
        first(np.zeros((4, 5), "u1"), device, encoding="kitti")
    with pytest.raises(UsageError, match="must be a number"):
        MinMax(ignore="0")
