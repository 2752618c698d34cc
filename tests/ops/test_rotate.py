"""rotate on arrays: against NumPy for exact turns, against Pillow for 8 bits, and SciPy for other types."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

import gpuproc
from gpuproc import Rotate, rotate
from gpuproc.core.spec import Spec
from tests.support import apply

FLIPS = {None: lambda image: image, "horizontal": np.fliplr, "vertical": np.flipud}


def noise(shape, dtype="u1", seed=0):
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return random.normal(size=shape).astype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def pillows(image, degrees, filter, **options):
    return np.asarray(Image.fromarray(image).rotate(degrees, Image.Resampling[filter.upper()], **options))


def turned(step, images, device):
    return [outcome.images[0] for outcome in apply(step, images, device)]


@pytest.mark.parametrize("flip", FLIPS)
@pytest.mark.parametrize("quarters", [-1, 0, 1, 2, 7])
def test_quarter_turns_and_flips_are_exact_and_say_where_pixels_went(device, quarters, flip):
    types = ["?", "u1", "i1", "u2", "f2", "i4", "f4", "i8", "f8"]
    images = [noise((5 + at, 37 - at, 1 + at % 4), dtype).squeeze() for at, dtype in enumerate(types)]
    step = Rotate(90 * quarters, flip)
    for image, made in zip(images, turned(step, images, device), strict=True):
        assert_array_equal(made, FLIPS[flip](np.rot90(image, quarters)), strict=True)
        x, y = step.geometry(Spec.of(image))[0].position(*np.indices(made.shape[:2])[::-1])
        assert_array_equal(made, image[y, x])


@pytest.mark.parametrize("filter", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
def test_eight_bits_are_pillows(device, filter, channels):
    images = [noise((*shape, *channels)) for shape in ((1, 1), (2, 9), (41, 30), (24, 300))]
    for degrees, expand in (30, False), (-1.5, True), (45, True), (135, False), (723.3, True):
        made = turned(Rotate(degrees, expand=expand, filter=filter), images, device)
        for image, result in zip(images, made, strict=True):
            assert_array_equal(result, pillows(image, degrees, filter, expand=expand))


@pytest.mark.parametrize("flip", ["horizontal", "vertical"])
def test_the_flip_comes_after_the_turn_and_the_default_is_bicubic(device, flip):
    image = noise((20, 33, 3))
    expected = pillows(image, 17, "bicubic", expand=True, fillcolor=(1, 2, 3))
    assert_array_equal(rotate(image, 17, flip, True, fill=(1, 2, 3), device=device), FLIPS[flip](expected))


@pytest.mark.parametrize("flip", FLIPS)
@pytest.mark.parametrize("dtype", ["i1", "u2", "i2", "i4", "f4", "f8"])
def test_other_types_are_interpolated_at_the_stated_geometry(device, dtype, flip):
    image, step = noise((19, 26), dtype), Rotate(-70, flip, True, "bilinear", fill=7)
    (made,) = turned(step, [image], device)
    x, y = step.geometry(Spec.of(image))[0].position(*np.indices(made.shape)[::-1])
    expected = ndimage.map_coordinates(image.astype(float), (y, x), order=1, mode="nearest")
    expected[(x < -0.5) | (x >= 25.5) | (y < -0.5) | (y >= 18.5)] = 7
    assert_allclose(made, expected, atol=1e-6 if image.dtype.kind == "f" else 0.5001, rtol=0)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "f4", "f8"])
def test_both_devices_give_the_same_values(gpu, dtype):
    image = noise((23, 31, 4), dtype)
    image[5:9, 7:12] = 3
    if image.dtype.kind == "f":
        image[12:15, 9:14, 3], image[14:17, 12:20, 0] = np.nan, -np.inf
    for step in Rotate(33, fill=2), Rotate(33, nodata=3):
        assert_array_equal(*(turned(step, [image], device)[0] for device in ("cpu", "cuda")))


@pytest.mark.parametrize("dtype", ["?", "f2", "u4", "i8"])
def test_labels_of_any_type_take_pillows_nearest_pixel(device, dtype):
    image, numbers = noise((30, 41), dtype), np.arange(1, 30 * 41 + 1, dtype="i4").reshape(30, 41)
    chosen = pillows(numbers, 25, "nearest")
    expected = np.where(chosen, image.ravel()[chosen - 1], image.dtype.type(1))
    assert_array_equal(rotate(image, 25, labels=True, fill=1, device=device), expected, strict=True)


@pytest.mark.parametrize(("dtype", "opaque"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_the_colour_of_transparent_pixels_does_not_show(device, dtype, opaque):
    image = np.zeros((20, 20, 4), dtype)
    image[:, :10], image[:, 10:] = (opaque, 0, 0, opaque), (0, opaque, 0, 0)
    assert not rotate(image, 30, alpha=True, device=device)[..., 1].any()
    assert rotate(image, 30, no_alpha=True, device=device)[..., 1].any()


@pytest.mark.parametrize(
    ("dtype", "hole", "nodata"),
    [
        ("u1", 255, 255),
        ("i2", -9999, -9999),
        ("f4", -9999, -9999),
        ("f4", np.nan, None),
        ("f8", np.inf, None),
    ],
)
def test_holes_neither_grow_nor_leak(device, dtype, hole, nodata):
    is_hole = np.random.default_rng(0).random((25, 30)) < 0.2
    made = rotate(np.where(is_hole, hole, 50).astype(dtype), 20, nodata=nodata, fill=hole, device=device)
    x, y = Rotate(20).geometry(Spec.of(is_hole))[0].position(*np.indices(made.shape)[::-1])
    expected = ndimage.map_coordinates(is_hole.astype(int), (y, x), order=0, mode="grid-constant", cval=1)
    assert_allclose(made, np.where(expected, hole, 50), rtol=1e-12)


def test_a_mean_of_valid_values_does_not_become_a_hole(device):
    image = np.where(np.indices((20, 20)).sum(axis=0) % 2, 1, -1).astype("i2")
    assert set(np.unique(rotate(image, 10, nodata=0, device=device)[4:-4, 4:-4])) == {-1, 1}


def test_large_floats_do_not_overflow(device):
    for dtype in "f4", "f8":
        image = np.where(noise((12, 12), "?"), 1, -1).astype(dtype) * np.finfo(dtype).max
        assert np.isfinite(rotate(image, 30, device=device)).all()


def test_no_turn_gives_a_copy():
    image = noise((3, 4))
    assert not np.shares_memory(rotate(image, 360), image)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, gpuproc.UsageError, "give --degrees or --flip"),
        ({"degrees": np.inf}, gpuproc.UsageError, "degrees must be finite"),
        ({"degrees": np.nan}, gpuproc.UsageError, "degrees must be a number"),
        ({"flip": "both"}, gpuproc.UsageError, "unknown flip"),
        ({"degrees": 5, "labels": True, "filter": "bilinear"}, gpuproc.UsageError, "would blend the ids"),
        ({"degrees": 5, "nodata": 0, "filter": "bicubic"}, gpuproc.UsageError, "beside holes"),
        ({"degrees": 5, "fill": 256}, gpuproc.InputError, "does not fit"),
        ({"degrees": 45, "expand": True, "max_pixels": 999}, gpuproc.InputError, "over the limit"),
    ],
)
def test_options_that_cannot_work(options, error, message):
    with pytest.raises(error, match=message):
        rotate(noise((2, 400)), **options)
