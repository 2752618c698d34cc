"""pyrdown of labels, of images with a no-data value, and of colours with alpha."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gpuproc
from gpuproc import Encoding, InputError, PyrDown, UsageError
from gpuproc.ops.pyrdown.cuda import TILE_ROWS, tile_width
from tests.ops.resizing import noise
from tests.ops.test_pyrdown_disparity import halved_mean
from tests.support import apply


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 1), ("u1", 3), ("u2", 1), ("f8", 4)])
def test_labels_keep_every_second_pixel(device, dtype, channels):
    images = [noise(*size, channels, dtype) for size in [(1, 1), (301, 9), (8, 30)]]
    outcomes = apply(PyrDown(levels=2, all_levels=True, labels=True), images, device)
    for image, outcome in zip(images, outcomes, strict=True):
        assert_array_equal(outcome.images[0], image[::2, ::2])
        assert_array_equal(outcome.images[1], image[::4, ::4])


@pytest.mark.parametrize(
    ("dtype", "channels", "hole"),
    [
        ("u1", 1, 255),
        ("u1", 3, 0),
        ("i1", 2, 127),
        ("u2", 1, 0),
        ("u2", 4, 65535),
        ("i2", 1, -32768),
        ("i4", 1, 2**31 - 1),
        ("f4", 1, -9999),
        ("f4", 3, np.nan),
        ("f8", 1, -np.inf),
    ],
)
def test_nodata_carries_no_weight_across_tiles(device, dtype, channels, hole):
    random, seam = np.random.default_rng(0), tile_width(np.dtype(dtype), channels)
    images = []
    for width, height, share in (
        (1, 1, 1),
        (seam, 3, 0.05),
        (seam + 1, 2 * TILE_ROWS + 1, 0.7),
        (2 * seam - 1, 5, 1),
    ):
        image = np.atleast_3d(noise(width, height, channels, dtype))
        image[random.random(image.shape) >= share] = hole
        images.append(image)
    for image, outcome in zip(images, apply(PyrDown(nodata=hole), images, device), strict=True):
        planes = image.transpose(2, 0, 1)
        mean = 2 * np.dstack([halved_mean(plane, (plane != hole) & (plane == plane)) for plane in planes])
        expected = np.where(np.isnan(mean), hole, mean if dtype[0] == "f" else np.rint(mean))
        assert_allclose(np.atleast_3d(outcome.images[0]), expected, rtol=1e-6 * (dtype[0] == "f"))


def test_an_elevation_keeps_its_two_values(device):
    image = np.full((20, 20), 500, np.int16)
    image[:, :11] = -32768
    assert np.unique(gpuproc.pyrdown(image, 2, nodata=-32768, device=device)).tolist() == [-32768, 500]


@pytest.mark.parametrize(("row", "expected"), [([-1, 1], 1), ([-2, 1], -1), ([-1, 2], 1)])
def test_a_mean_never_becomes_a_hole(device, row, expected):
    assert gpuproc.pyrdown(np.int16([row]), nodata=0, device=device).tolist() == [[expected]]


@pytest.mark.parametrize("invalid", [None, 0.5, -1e30, 1e30])
def test_negative_disparities_where_nothing_marks_a_hole(device, invalid):
    image = noise(40, 9, dtype="i2")
    half = gpuproc.pyrdown(image, encoding=Encoding(1, invalid), device=device)
    assert_array_equal(half, np.rint(halved_mean(image, np.ones(image.shape, bool))))


@pytest.mark.parametrize(("channels", "mode"), [(2, "LA"), (4, "RGBA")])
def test_premultiply_is_pillows_weighting_around_opencvs_blur(device, channels, mode):
    expected = image = noise(75, 41, channels)
    (outcome,) = apply(PyrDown(levels=2, all_levels=True, premultiply=True), [image], device)
    for level in outcome.images:
        half = cv2.pyrDown(np.asarray(Image.fromarray(expected).convert(mode[:-1] + "a")))
        expected = np.asarray(
            Image.frombytes(mode[:-1] + "a", half.shape[1::-1], half.tobytes()).convert(mode)
        )
        assert_array_equal(level, expected)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_white_on_transparent_stays_white(device, dtype, white):
    image = np.zeros((20, 20, 4), dtype)
    image[5:12, 7:15] = white
    half = gpuproc.pyrdown(image, premultiply=True, device=device)
    assert ((half[..., 3] > 0) & (half[..., 3] < white)).any()
    assert (half[half[..., 3] > 0][:, :3] == white).all()


def test_premultiply_leaves_an_image_without_alpha_as_it_is(device):
    image = noise(20, 9, 3)
    assert_array_equal(gpuproc.pyrdown(image, premultiply=True, device=device), cv2.pyrDown(image))


def test_refusals():
    with pytest.raises(UsageError, match="give --labels or --premultiply, not both"):
        PyrDown(labels=True, premultiply=True)
    with pytest.raises(InputError, match="--nodata -1 does not fit uint8"):
        gpuproc.pyrdown(noise(4, 4), nodata=-1)
