"""resize of what is no photograph: labels, no-data values and disparities."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuproc
from gpuproc import Encoding, InputError, Resize, UsageError
from tests.ops.resizing import nearest, noise, weight_matrix
from tests.support import apply

SIZES = [(13, 9), (41, 50), (140, 7), (1, 1)]


def made_by(step, image, device):
    (outcome,) = apply(step, [image], device)
    assert outcome.findings().warnings == ()
    return outcome.images[0]


def valid_mean(values, valid, size, filter):
    """NaN where the nearest pixel is a hole."""
    down, across = (weight_matrix(*sides, filter) for sides in zip(values.shape, size[::-1], strict=True))
    with np.errstate(invalid="ignore"):
        mean = (down @ np.where(valid, values, 0) @ across.T) / (down @ valid @ across.T)
    return np.where(nearest(valid, size), np.where(np.isnan(mean), nearest(values, size), mean), np.nan)


def with_holes(dtype, hole, low=2, high=120):
    random = np.random.default_rng(0)
    valid = random.random((29, 41)) < 0.6
    return np.where(valid, random.uniform(low, high, valid.shape), hole).astype(dtype), valid


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 1), ("u1", 4), ("u2", 3), ("i4", 1), ("f8", 2)])
def test_labels_take_the_nearest_pixel(device, dtype, channels):
    image = noise(41, 29, channels, dtype)
    for size in SIZES:
        assert_array_equal(made_by(Resize(size, "stretch", labels=True), image, device), nearest(image, size))


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 1), ("u1", 3), ("i2", 1), ("f4", 2)])
def test_the_mode_is_the_commonest_whole_pixel_and_then_the_least(device, dtype, channels):
    image = (np.random.default_rng(1).integers(0, 3, (29, 41, channels)) * 7 - 7).astype(dtype)
    for size in SIZES:
        rows, columns = weight_matrix(29, size[1], "box") > 0, weight_matrix(41, size[0], "box") > 0
        counts = [Counter(map(tuple, image[y][:, x].reshape(-1, channels))) for y in rows for x in columns]
        expected = [max(sorted(count), key=count.get) for count in counts]
        made = made_by(Resize(size, "stretch", labels=True, filter="mode"), image, device)
        assert_array_equal(made.reshape(-1, channels), expected)


def test_the_mode_counts_nan_as_one_value_and_holes_as_none(device):
    row = np.float32([[np.nan, 1, np.nan, 2, np.nan, 3, np.nan, 3]])
    options = {"size": (2, 1), "fit": "stretch", "filter": "mode", "device": device}
    assert_array_equal(gpuproc.resize(row, **options), [[np.nan, 3]])
    assert gpuproc.resize(np.uint8([[9, 9, 4, 9, 1, 1, 9, 1]]), nodata=9, **options).tolist() == [[4, 9]]


def test_a_mode_of_too_many_pixels_is_refused():
    image = np.full((300, 300), 7, np.uint8)
    with pytest.raises(InputError, match="use --filter nearest"):
        gpuproc.resize(image, longer=1, labels=True, filter="mode")
    assert gpuproc.resize(image, longer=1, labels=True, filter="nearest").tolist() == [[7]]


@pytest.mark.parametrize("filter", [None, "box"])
@pytest.mark.parametrize(
    ("dtype", "hole"),
    [("u1", 255), ("i1", -128), ("i2", -32768), ("f4", -3.4028235e38), ("f4", np.nan), ("f8", 0)],
)
def test_nodata_stays_a_hole_and_carries_no_weight(device, filter, dtype, hole):
    image, valid = with_holes(dtype, hole)
    for size in SIZES:
        mean = valid_mean(image.astype(float), valid, size, filter or "bilinear")
        made = made_by(Resize(size, "stretch", filter=filter, nodata=hole), image, device)
        expected = np.where(np.isnan(mean), hole, mean)
        assert_allclose(made, expected, rtol=1e-6, atol=0.5 * (dtype[0] != "f"))


def test_each_channel_has_its_own_holes_and_none_is_alpha(device):
    planes = [noise(30, 20, seed=seed) for seed in range(4)]
    step = Resize(factor=0.6, nodata=0)
    expected = np.dstack([made_by(step, plane, device) for plane in planes])
    assert_array_equal(made_by(step, np.dstack(planes), device), expected)


def test_a_mean_never_becomes_a_hole(device):
    assert gpuproc.resize(np.int16([[-1, 1]]), longer=1, nodata=0, device=device).tolist() == [[1]]
    assert gpuproc.resize(np.uint16([[1] * 4]), longer=1, encoding="kitti", device=device).tolist() == [[1]]


@pytest.mark.parametrize("filter", [None, "bilinear"])
@pytest.mark.parametrize(
    ("encoding", "dtype", "hole", "offset"),
    [
        ("kitti", "u2", 0, 0),
        ("cityscapes", "u2", 0, 1),
        ("sgbm", "i2", -16, 0),
        ("sgbm", "u2", 65520, 0),
        ("raw", "f4", np.inf, 0),
        (Encoding(-1, -1), "f8", -1, 0),
    ],
)
def test_disparities_are_scaled_with_the_width(device, filter, encoding, dtype, hole, offset):
    image, valid = with_holes(dtype, hole, 100, 5000)
    for size in SIZES:
        values = image - float(offset)
        mean = (
            valid_mean(values, valid, size, filter)
            if filter
            else nearest(np.where(valid, values, np.nan), size)
        )
        expected = np.where(np.isnan(mean), hole, mean * size[0] / 41 + offset)
        made = made_by(Resize(size, "stretch", filter=filter, encoding=encoding), image, device)
        assert_allclose(made, expected, rtol=1e-6, atol=0.5 * (dtype[0] != "f"))


def test_the_devices_round_alike(gpu):
    image, _ = with_holes("u2", 0)
    for options in {"nodata": 0}, {"encoding": "cityscapes"}:
        for size in [*SIZES, (82, 58)]:
            step = Resize(size, "stretch", filter="bilinear", **options)
            assert_array_equal(made_by(step, image, "cuda"), made_by(step, image, "cpu"))


def test_sintel_is_scaled_as_one_number(device):
    stored = np.random.default_rng(2).integers(0, 1 << 23, (10, 12)) * 2
    image = np.dstack([stored >> 16, stored >> 8 & 255, stored & 255]).astype(np.uint8)
    made = made_by(Resize(factor=0.5, encoding="sintel"), image, device)
    assert_array_equal(made @ [65536, 256, 1], stored[1::2, 1::2] // 2)


def test_three_equal_channels_are_one_and_a_colour_picture_is_refused(device):
    image = np.full((8, 8, 3), 40, np.uint8)
    assert gpuproc.resize(image, longer=2, encoding="raw", device=device).tolist() == [[10, 10]] * 2
    image[0, 0, 1] = 0
    with pytest.raises(InputError, match="colour picture"):
        gpuproc.resize(image, longer=2, encoding="raw", device=device)


@pytest.mark.parametrize(
    ("encoding", "row", "expected"),
    [("kitti", [40000, 9], [0, 0, 18, 18]), ("sgbm", [20000, 9], [65520, 65520, 18, 18])],
)
def test_a_disparity_that_outgrows_its_type_is_counted(device, encoding, row, expected):
    with pytest.warns(RuntimeWarning, match="4 values do not fit"):
        made = gpuproc.resize(np.uint16([row]), (4, 6), "pad", encoding=encoding, device=device)
    assert made[2:4].tolist() == [expected] * 2


def test_the_padding_is_a_hole_unless_it_is_given(device):
    image, options = np.float32([[5, 5]]), {"size": (2, 2), "fit": "pad", "device": device}
    assert gpuproc.resize(image, nodata=-1, **options).tolist() == [[5, 5], [-1, -1]]
    assert gpuproc.resize(image, encoding="raw", **options).tolist() == [[5, 5], [np.inf] * 2]
    assert gpuproc.resize(image, nodata=-1, fill=0, **options).tolist() == [[5, 5], [0, 0]]


def test_content_can_be_set_afterwards():
    image, step = np.uint8([[0, 0, 10, 200]]), Resize((2, 1), "stretch")
    assert made_by(replace(step, labels=True), image, "cpu").tolist() == [[0, 200]]
    assert made_by(replace(step, nodata=0), image, "cpu").tolist() == [[0, 105]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": True, "filter": "box"}, "--filter box would blend the ids of --labels"),
        ({"nodata": 0, "filter": "bicubic"}, "--filter bicubic has negative weights.*--nodata"),
        ({"encoding": "raw", "filter": "lanczos"}, "--filter lanczos has negative weights.*disparity"),
        ({"labels": True, "nodata": 0}, "give --labels or --nodata, not both"),
        ({"nodata": 0, "encoding": "kitti"}, "give --nodata or --encoding, not both"),
    ],
)
def test_what_the_content_forbids(options, message):
    with pytest.raises(UsageError, match=message):
        Resize(factor=0.5, **options)


def test_a_nodata_value_that_cannot_occur_is_refused():
    with pytest.raises(InputError, match="--nodata -32768 does not fit uint16"):
        gpuproc.resize(np.zeros((2, 2), np.uint16), factor=2, nodata=-32768)
