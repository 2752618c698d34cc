"""The engine's own steps: Warp, which makes any member follow a geometry, and MarkHoles."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuproc import Encoding, InputError
from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.geometry.warp import Warp
from gpuproc.ops.holes.marking import MarkHoles
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DEPTH, DISPARITY, MASK, Kind
from tests.ops.resizing import windowed
from tests.support import apply

HALF = Geometry(xx=2, yy=2)


def warped(image, kind, geometry, size, device):
    step = Warp(geometry, size).bind(ImageInfo.of(Spec.of(image), kind))
    (outcome,) = apply(step, [image], device)
    return outcome.images[0], outcome.findings().warnings


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2", "u4", "i8", "f8"])
@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_a_batch_of_any_type_follows_shifts_mirrors_turns_and_scales(device, dtype, channels):
    image = np.random.default_rng(0).integers(0, 3, (9, 140, *channels)).astype(dtype)
    cases = [
        (Geometry(x0=-3, y0=2), windowed(image, -3, 2, 150, 10, 1)),
        (Geometry(xx=-1, x0=139), image[:, ::-1]),
        (Geometry(0, -1, 139, 1, 0, 0), np.rot90(image)),
        (HALF, image[::2, ::2]),
        (Geometry(0.5, 0, -0.25, 0, 0.5, -0.25), image.repeat(2, 0).repeat(2, 1)),
        (Geometry(kept=(1.5, 4.5, -0.5, 2.5)), windowed(image[:3, 2:5], -2, 0, 8, 5, 1)),
    ]
    steps = [Warp(geometry, expected.shape[1::-1], fill=1) for geometry, expected in cases]
    for outcome, (_, expected) in zip(apply(steps, [image] * len(cases), device), cases, strict=True):
        assert_array_equal(outcome.images[0], expected)


def test_both_devices_choose_the_same_pixels_for_any_matrix(gpu):
    random, image = np.random.default_rng(1), np.arange(37 * 50, dtype="i4").reshape(37, 50)
    # Thirds and tenths put many positions halfway between two pixels.
    matrices = [random.integers(-9, 10, 6) / parts for parts in (3, 6, 10, 7) for _ in range(10)]
    steps = [Warp(Geometry(*matrix.tolist()), (60, 300), fill=-1) for matrix in matrices]
    on_cpu, on_gpu = (apply(steps, [image] * len(steps), device) for device in ("cpu", "cuda"))
    assert_array_equal([each.images for each in on_cpu], [each.images for each in on_gpu])


@pytest.mark.parametrize(
    ("encoding", "dtype", "stored", "expected"),
    [
        ("kitti", "u2", [512, 0, 1], [256, 0, 1, 0]),
        ("cityscapes", "u2", [513, 0, 1], [257, 0, 1, 0]),
        ("sgbm", "i2", [160, -16, 0], [80, -16, 0, -16]),
        ("raw", "f4", [5, np.nan, -3], [2.5, np.inf, -1.5, np.inf]),
        (Encoding(1, -1), "f8", [5, -1, 0], [2.5, -1, 0, -1]),
    ],
)
def test_disparities_are_halved_with_the_width_and_holes_stay(device, encoding, dtype, stored, expected):
    image = np.array([stored], dtype).repeat(2, axis=1)
    made, warnings = warped(image, Kind.named(DISPARITY, encoding), HALF, (4, 1), device)
    assert_array_equal(made, [expected])
    assert not warnings


def test_disparities_of_three_channels(device):
    sintel, _ = warped(np.uint8([[[3, 1, 2]] * 2]), Kind.named(DISPARITY, "sintel"), HALF, (1, 1), device)
    assert sintel.tolist() == [[[1, 128, 129]]]
    kind = Kind.named(DISPARITY, Encoding(4, 0))
    assert warped(np.full((1, 2, 3), 40, "u1"), kind, HALF, (2, 1), device)[0].tolist() == [[20, 0]]
    with pytest.raises(InputError, match="colour picture"):
        warped(np.uint8([[[1, 2, 3]] * 2]), kind, HALF, (1, 1), device)


def test_a_disparity_that_no_longer_fits_becomes_a_hole_and_is_counted(device):
    double = Geometry(xx=0.5, x0=-0.25)
    made, warnings = warped(np.uint16([[40000, 9]]), Kind.named(DISPARITY, "kitti"), double, (4, 1), device)
    assert made.tolist() == [[0, 0, 18, 18]]
    assert warnings[0].startswith("2 values do not fit")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (Kind.named(DEPTH), [8, 0]),
        (Kind(MASK, fill=255), [8, 255]),
        (Kind(MASK, tags=Tags(nodata=99)), [8, 99]),
        (Kind(MASK, tags=Tags(nodata=-9999)), [8, 0]),
        (Kind(DISPARITY, Encoding.named("raw"), tags=Tags(nodata=99)), [4, 99]),
    ],
)
def test_the_border_is_the_kinds_own(device, kind, expected):
    assert warped(np.uint16([[8, 8]]), kind, HALF, (2, 1), device)[0].tolist() == [expected]


def test_disparities_cannot_be_turned_or_scaled_without_their_encoding():
    with pytest.raises(InputError, match="cannot be turned"):
        warped(np.ones((2, 2), "f4"), Kind(DISPARITY), Geometry(0, 1, 0, 1, 0, 0), (2, 2), "cpu")
    with pytest.raises(InputError, match="needs a scale"):
        warped(np.ones((2, 2), "u2"), Kind(DISPARITY), HALF, (1, 1), "cpu")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_minus_one_is_marked_as_a_hole_only_where_it_is_the_one_negative_value(device, dtype):
    maps = [np.array([values], dtype) for values in ([-1, 0.1, np.nan], [-1, -2, -np.inf])]
    first, second = (outcome.images[0] for outcome in apply(MarkHoles(), maps, device))
    assert_array_equal(first, np.array([[np.inf, 0.1, np.inf]], dtype))
    assert_array_equal(second, [[-1, -2, np.inf]])


@pytest.mark.parametrize(("shift", "expected"), [(2, [0, 0, 2, 3, 4]), (9, [0] * 5)])
def test_a_later_geometry_that_has_cut_the_image_keeps_its_cut(device, shift, expected):
    image = np.uint8([[4, 3, 2, 5, 6]])
    spec, mirror = Spec.of(image), Geometry(xx=-1, x0=4)
    there_and_back = Geometry(x0=shift).then(Geometry(x0=-shift), spec, spec)
    assert there_and_back.is_identity and there_and_back.has_border(spec, spec)
    geometry = mirror.then(there_and_back, spec, spec)
    assert warped(image, Kind(MASK), geometry, (5, 1), device)[0].tolist() == [expected]
