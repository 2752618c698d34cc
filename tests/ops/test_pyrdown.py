import cv2
import numpy as np
import pytest
from scipy import ndimage

import gpuproc
from gpuproc import InputError, PyrDown, UsageError
from gpuproc.choices import BORDERS
from gpuproc.ops.pixels.elements import ELEMENT_TYPES
from gpuproc.ops.pyrdown.cuda import TILE_ROWS, tile_width
from tests.support import apply, narrowed

SCIPY_MODES = dict(zip(BORDERS, ("mirror", "nearest", "reflect", "wrap", "constant"), strict=True))
OPENCV_BORDERS = {
    "reflect101": cv2.BORDER_REFLECT_101,
    "replicate": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT,
    "wrap": cv2.BORDER_WRAP,
}
TAPS = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])


def noise(random, height, width, channels, dtype):
    shape = (height, width) if channels == 1 else (height, width, channels)
    if np.dtype(dtype).kind == "f":
        return random.normal(0, 1000, shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def sums(image, border, value):
    """In float64, which is exact for every integer type."""
    taps = TAPS if image.ndim == 2 else TAPS[..., None]
    return ndimage.correlate(image.astype(np.float64), taps, mode=SCIPY_MODES[border], cval=value)[::2, ::2]


def assert_is_half_of(half, image, border="reflect101", value=0):
    total = sums(image, border, value)
    assert half.shape == total.shape
    if image.dtype.kind == "f":
        tolerance = 1e-6 if image.dtype == np.float32 else 1e-14
        assert (abs(half - total / 256) <= tolerance * sums(abs(image), border, abs(value)) / 256).all()
    else:
        np.testing.assert_array_equal(half, (total + 128) // 256, f"{image.shape} {border}")


def halves(op, images, device):
    return [outcome.images[0] for outcome in apply(op, images, device)]


@pytest.mark.parametrize(
    ("row", "dtype", "border", "expected"),
    [
        ([10, 20, 30, 40, 50], "u1", "reflect101", [18, 30, 43]),
        ([10, 20, 30, 40, 50], "u1", "replicate", [14, 30, 46]),
        ([10, 20, 30, 40, 50], "u1", "reflect", [14, 30, 46]),
        ([10, 20, 30, 40, 50], "u1", "wrap", [26, 30, 34]),
        ([10, 20, 30, 40, 50], "u1", "constant", [4, 11, 11]),
        ([0, 1], "u1", "reflect101", [1]),
        ([0, 16], "u1", "reflect101", [8]),
        ([-1, -2], "i2", "reflect101", [-1]),
    ],
)
def test_check_values(device, row, dtype, border, expected):
    image = np.array([row], dtype)
    assert gpuproc.pyrdown(image, border=border, device=device).tolist() == [expected]
    assert gpuproc.pyrdown(image.T, border=border, device=device).T.tolist() == [expected]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_every_border_at_tile_seams_and_tiny_sides(device, dtype, channels):
    random = np.random.default_rng([ord(dtype.char), channels])
    tile, rows = tile_width(dtype, channels), 2 * TILE_ROWS
    heights = [1, 2, 3, rows - 1, rows, rows + 1, rows + 2, 2 * rows, 2 * rows + 1, 2 * rows + 2]
    widths = [1, 2, 3, 4, tile - 2, tile - 1, tile, tile + 1, tile + 2, 2 * tile + 1]
    for border in BORDERS:
        sizes = [(1, 1), (2, 2), *zip(random.permutation(heights), widths, strict=True)]
        sizes += [(random.integers(1, 4 * rows), random.integers(1, 100)) for _ in range(3)]
        images = [noise(random, *size, channels, dtype) for size in sizes]
        value = (99 if dtype.kind == "u" else -99) if border == "constant" else 0
        made = halves(PyrDown(border=border, border_value=value), images, device)
        for half, image in zip(made, images, strict=True):
            assert_is_half_of(half, image, border, value)


@pytest.mark.parametrize("border", OPENCV_BORDERS)
def test_a_mixed_batch_equals_opencv(device, border):
    random = np.random.default_rng(1)
    images = [
        noise(random, *random.integers(3, 70, 2), channels, dtype)
        for dtype in ("u1", "u2", "i2", "f4", "f8") * 2
        for channels in (1, 2, 3, 4)
    ]
    for half, image in zip(halves(PyrDown(border=border), images, device), images, strict=True):
        expected = cv2.pyrDown(image, borderType=OPENCV_BORDERS[border])
        np.testing.assert_allclose(half, expected, rtol=0, atol=1e-3)


def test_a_batch_that_needs_several_launches(device):
    random = np.random.default_rng(2)
    images = [noise(random, *random.integers(1, 20, 2), 3, "u1") for _ in range(150)]
    for half, image in zip(halves(PyrDown(), images, device), images, strict=True):
        np.testing.assert_array_equal(half, cv2.pyrDown(image))


@pytest.mark.parametrize("size", [(3, 200_000), (200_000, 3)])
def test_long_thin_images(device, size):
    image = noise(np.random.default_rng(3), *size, 1, "u1")
    np.testing.assert_array_equal(gpuproc.pyrdown(image, device=device), cv2.pyrDown(image))


@pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
def test_the_ends_of_each_type_survive(device, dtype):
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    for value in (limits.min, limits.max):
        half = gpuproc.pyrdown(np.full((7, 9), value, dtype), device=device)
        np.testing.assert_allclose(half, np.full((4, 5), value), rtol=1e-6 if dtype.kind == "f" else 0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_denormals_are_kept(device, dtype):
    tiny = 3 * np.finfo(dtype).smallest_subnormal
    assert (gpuproc.pyrdown(np.full((6, 6), tiny, dtype), device=device) == tiny).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_nan_and_infinity_reach_only_their_neighbours(device, dtype):
    image = np.ones((12, 20), dtype)
    image[4, 4], image[5, 11], image[11, 19] = np.nan, np.inf, -np.inf
    np.testing.assert_array_equal(gpuproc.pyrdown(image, device=device), sums(image, "reflect101", 0) / 256)


def test_levels_repeat_the_rounding(device):
    image = noise(np.random.default_rng(4), 37, 53, 3, "u1")
    expected = [image]
    for _ in range(8):
        expected.append(cv2.pyrDown(expected[-1]))
    op = PyrDown(levels=8, all_levels=True)
    assert op.suffixes(None)[:2] == ("_L1", "_L2")
    for level, wanted in zip(apply(op, [image], device)[0].images, expected[1:], strict=True):
        np.testing.assert_array_equal(level, wanted)
    np.testing.assert_array_equal(halves(PyrDown(levels=3), [image], device)[0], expected[3])


def test_views_and_a_channel_axis_of_one(device):
    image = noise(np.random.default_rng(5), 30, 40, 3, "u2")
    for view in (image[::-1, ::3], image[..., 1], image.astype(">u2"), image.transpose(1, 0, 2)):
        expected = cv2.pyrDown(np.ascontiguousarray(view, "u2"))
        np.testing.assert_array_equal(gpuproc.pyrdown(view, device=device), expected)
    assert gpuproc.pyrdown(image[..., :1], device=device).shape == (15, 20, 1)


def test_a_narrowed_device_image_keeps_to_its_own_columns(gpu):
    image = noise(np.random.default_rng(6), 40, 300, 3, "u1")
    half = gpuproc.pyrdown(narrowed(gpuproc.DeviceImage.from_host(image), 101))
    np.testing.assert_array_equal(half.to_host(), cv2.pyrDown(image[:, :101]))


@pytest.mark.real_gpu
def test_an_image_of_more_than_four_gigabytes():
    import cupy

    corner = noise(np.random.default_rng(7), 64, 64, 1, "u1")
    image = cupy.zeros((66_000, 66_000), "u1")
    image[-64:, -64:] = cupy.asarray(corner)
    np.testing.assert_array_equal(gpuproc.pyrdown(image)[-31:, -31:].get(), cv2.pyrDown(corner)[1:, 1:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": 0}, "levels must be"),
        ({"levels": 21}, "levels must be"),
        ({"levels": 1.5}, "levels must be"),
        ({"border": "mirror"}, "unknown border"),
        ({"border_value": 3}, "needs border='constant'"),
        ({"border": "constant", "border_value": "3"}, "must be a number"),
        ({"border": "constant", "border_value": 10**400}, "too large"),
        ({"encoding": "kiti"}, "unknown encoding"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(UsageError, match=message):
        PyrDown(**options)


@pytest.mark.parametrize(
    ("dtype", "value"), [("u1", 256), ("u1", -1), ("i2", 0.5), ("i4", np.nan), ("f4", 1e39)]
)
def test_a_border_value_is_never_clipped(device, dtype, value):
    with pytest.raises(InputError, match="does not fit"):
        gpuproc.pyrdown(np.zeros((4, 4), dtype), border="constant", border_value=value, device=device)


@pytest.mark.parametrize("dtype", ["?", "u4", "i8", "f2"])
def test_other_types_are_refused(device, dtype):
    with pytest.raises(InputError, match="pyrdown takes uint8"):
        gpuproc.pyrdown(np.zeros((4, 4), dtype), device=device)
