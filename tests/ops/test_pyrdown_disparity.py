import cv2
import numpy as np
import pytest
from scipy import ndimage

import gpuproc
from gpuproc import Encoding, InputError, PyrDown
from tests.support import apply

SCIPY_MODES = {"reflect101": "mirror", "replicate": "nearest", "reflect": "reflect", "wrap": "wrap"}
TAPS = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
SIZES = [(1, 1), (2, 2), (1, 9), (9, 2), (16, 64), (17, 65), (35, 130)]


def halved_mean(values, valid, mode="mirror"):
    """NaN where no valid pixel lies under the kernel. A constant border is all holes."""
    total, weight = (
        ndimage.correlate(plane.astype(np.float64), TAPS, mode=mode)[::2, ::2]
        for plane in (np.where(valid, values, 0), valid)
    )
    with np.errstate(invalid="ignore"):
        return total / weight / 2


@pytest.mark.parametrize("border", [*SCIPY_MODES, "constant"])
@pytest.mark.parametrize(
    ("encoding", "dtype", "hole", "offset"),
    [
        ("kitti", "u2", 0, 0),
        ("kitti", "i4", 0, 0),
        ("cityscapes", "u2", 0, 1),
        ("sgbm", "i2", -16, 0),
        ("sgbm", "u2", 65520, 0),
        (Encoding(4, 255), "u1", 255, 0),
        ("raw", "f4", np.inf, 0),
        (Encoding(-1, -1), "f8", -1, 0),
    ],
)
def test_holes_carry_no_weight(device, border, encoding, dtype, hole, offset):
    random = np.random.default_rng(1)
    images = [
        np.where(random.random(size) < share, random.uniform(2, 250 if dtype == "u1" else 30000, size), hole)
        for size in SIZES
        for share in (0.05, 0.7)
    ]
    op = PyrDown(border=border, border_value=hole if border == "constant" else 0, encoding=encoding)
    images = [image.astype(dtype) for image in images]
    for image, outcome in zip(images, apply(op, images, device), strict=True):
        mean = offset + halved_mean(image - float(offset), image != hole, SCIPY_MODES.get(border, border))
        expected = np.where(np.isnan(mean), hole, mean if dtype[0] == "f" else np.rint(mean))
        np.testing.assert_allclose(outcome.images[0], expected, rtol=1e-6 if dtype[0] == "f" else 0)


def test_a_valid_constant_border_counts(device):
    # Only the centre tap, 36 of 256, lies on the image.
    half = gpuproc.pyrdown(
        np.uint16([[256]]), 1, "constant", border_value=512, encoding="kitti", device=device
    )
    assert half.tolist() == [[(36 * 256 + 220 * 512) // 512]]


def test_sintel_is_averaged_as_one_number(device):
    stored = np.random.default_rng(2).integers(0, 1 << 24, (21, 70))
    image = np.dstack([stored >> 16, stored >> 8 & 255, stored & 255]).astype(np.uint8)
    half = gpuproc.pyrdown(image, encoding="sintel", device=device)
    np.testing.assert_array_equal(half @ [65536, 256, 1], np.rint(halved_mean(stored, stored >= 0)))


def test_each_level_halves_the_values(device):
    image = np.full((20, 20), 64, np.float32)
    image[::3] = np.nan
    (outcome,) = apply(PyrDown(levels=3, all_levels=True, encoding="raw"), [image], device)
    assert [np.unique(level).tolist() for level in outcome.images] == [[32], [16], [8]]


@pytest.mark.parametrize(
    ("value", "encoding", "expected"),
    [
        (np.uint16(1), "kitti", 1),
        (np.uint8(200), Encoding(1, 100), 101),
        (np.float32(8), Encoding(1, 4), np.nextafter(np.float32(4), np.float32(5))),
        (np.float64(8), Encoding(1, 4), np.nextafter(4, 5)),
    ],
)
def test_a_valid_pixel_never_becomes_a_hole(device, value, encoding, expected):
    assert (gpuproc.pyrdown(np.full((5, 5), value), encoding=encoding, device=device) == expected).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_greatest_floats_do_not_overflow(device, dtype):
    greatest = np.finfo(dtype).max
    image = np.full((6, 6), greatest)
    image[2, 2] = np.nan
    np.testing.assert_allclose(gpuproc.pyrdown(image, encoding="raw", device=device), greatest / 2, rtol=1e-6)


def test_three_equal_channels_are_one(device):
    grey = np.random.default_rng(3).integers(0, 200, (9, 11), np.uint8)
    half = gpuproc.pyrdown(np.dstack([grey] * 3), encoding="raw", device=device)
    np.testing.assert_array_equal(half, np.rint(halved_mean(grey, grey >= 0)))


def test_a_colour_picture_is_refused(device):
    image = np.zeros((9, 11, 3), np.uint8)
    image[8, 9, 1] = 1
    with pytest.raises(InputError, match="colour picture"):
        gpuproc.pyrdown(image, levels=2, encoding="raw", device=device)


def test_a_colour_picture_on_the_device_is_refused(gpu):
    image = gpuproc.DeviceImage.from_host(np.uint8([[[1, 2, 3]]]))
    with pytest.raises(InputError, match="colour picture"):
        gpuproc.pyrdown(image, encoding="raw")


def test_a_sparse_kitti_map_keeps_its_values(device, public_data):
    image = cv2.imread(str(public_data / "kitti2015/disp_occ_0/000046_10.png"), cv2.IMREAD_UNCHANGED)
    half = gpuproc.pyrdown(image, encoding="kitti", device=device)
    np.testing.assert_array_equal(half, np.rint(np.nan_to_num(halved_mean(image, image > 0))))
