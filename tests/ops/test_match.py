"""`gpuproc.match` and its step, on arrays."""

from functools import cache
from itertools import pairwise

import cv2
import numpy as np
import pytest

import gpuproc
from gpuproc import InputError, Match, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.match import cpu
from gpuproc.ops.step import device_bytes
from tests.ops import match_reference as reference
from tests.ops.match_reference import scene
from tests.support import apply


def noisy(view, channels, dtype, seed):
    """The view with noise in each channel, a blank band, a patch that the other view lacks, and borders."""
    random = np.random.default_rng(seed)
    pixels = view[..., None] + random.normal(0, 9, (*view.shape, channels))
    pixels[-16:-5] = 200
    pixels[2:12, 8 * seed : 8 * seed + 14] = random.integers(0, 255, channels)
    pixels[20:23, : 3 * seed] = pixels[17, -seed:] = pixels[:seed, 9:11] = pixels[-2:, 20] = pixels[
        14, 15
    ] = 0
    return (pixels.clip(0, 255) * (np.iinfo(dtype).max // 255)).astype(dtype).squeeze()


# The size, the scene's two disparities, the two views' channels and types, and the options.
CASES = {
    "grey": ((70, 45), (3.4, 9), (1, "u1", 1, "u1"), {"ndisp": 16}),
    "colour": ((67, 38), (3, 19), (3, "u1", 4, "u1"), {"ndisp": 41, "fill": True}),
    "16 bits": ((45, 41), (-4.5, 2), (3, "u2", 2, "u2"), {"ndisp": 20, "min_disp": -7, "paths": 4}),
    "mixed": ((33, 50), (6, 8), (1, "u2", 3, "u1"), {"ndisp": 4, "min_disp": 5, "fill": True}),
    "widest search": ((40, 30), (2, 5), (1, "u1", 1, "u1"), {"ndisp": 512, "min_disp": -502}),
    "one disparity": ((30, 30), (2, 2), (1, "u1", 1, "u1"), {"ndisp": 1, "min_disp": 2}),
}


@cache
def case(name):
    size, disparities, types, options = CASES[name]
    left, right, _ = scene(*size, *disparities)
    views = noisy(left, *types[:2], 1), noisy(right, *types[2:], 2)
    expected = reference.match(*views, **options)
    assert np.isfinite(expected).mean() > 0.3
    return views, options, expected


@pytest.mark.parametrize("name", CASES)
def test_equals_the_reference(name, device):
    views, options, expected = case(name)
    found = gpuproc.match(*views, **options, unchecked=True, device=device)
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", ["colour", "16 bits", "mixed"])
def test_bands_give_the_same_map(name, device, monkeypatch):
    """`apply` gives the GPU only the memory that the step declares, which is less than the volumes."""
    monkeypatch.setattr(cpu, "BAND_BYTES", 1)
    (left, right), options, expected = case(name)
    (outcome,) = apply(Match(**options), [left], device, [right])
    np.testing.assert_array_equal(outcome.images[0], expected)


def test_a_batch_of_sizes_and_searches_gives_the_cpu_s_maps_and_findings(gpu):
    sizes = (1, 1), (70, 1), (1, 70), (3, 40), (64, 33), (29, 9), (31, 12), (130, 20), (32, 17)
    lefts, rights, _ = zip(*(scene(*size, 0 if size[0] < 5 else 2, 2) for size in sizes), strict=True)
    steps = [Match(ndisp=ndisp, fill=True) for ndisp in (5, 16, 3, 17, 96, 8, 8, 70, 33)]
    ours, theirs = (apply(steps, lefts, device, rights) for device in ("cuda", "cpu"))
    for on_gpu, on_cpu in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(on_gpu.images[0], on_cpu.images[0])
        assert on_gpu.findings() == on_cpu.findings()
    assert np.isfinite(theirs[1].images[0]).all() and np.isfinite(theirs[2].images[0]).all()


@pytest.mark.parametrize("far", [3.0, 3.25, 3.5, 3.75])
def test_finds_a_scene_to_a_fraction_of_a_pixel(far):
    left, right, truth = scene(160, 120, far, 14)
    found = gpuproc.match(left, right, 24)
    assert abs(np.mean(found[:20, 20:]) - far) < 0.06
    assert (np.abs(found - truth) < 0.5).mean() > 0.9
    assert np.isinf(found[:, :2]).all()


def test_what_the_right_view_hides_is_a_hole_and_is_filled_from_the_background():
    left, right, _ = scene(160, 120, 3, 19)
    hidden = np.s_[40:80, 42:50]
    assert np.isinf(gpuproc.match(left, right, 24)[hidden]).mean() > 0.9
    filled = gpuproc.match(left, right, 24, fill=True)
    assert np.isfinite(filled).all() and np.median(np.abs(filled[hidden] - 3)) < 0.5


def test_the_black_border_of_rectified_views_gives_no_points(device):
    left, right, _ = scene(160, 120, far=9, near=9)
    y, x = np.mgrid[:120, :160]
    seen = [np.hypot(x - centre, 1.3 * (y - 60)) < 72 for centre in (78, 76)]
    found = gpuproc.match(left * seen[0], right * seen[1], 16, device=device)
    in_both, has_point = seen[0] & np.roll(seen[1], 9, axis=1), np.isfinite(found)
    assert not has_point[~in_both].any() and has_point[in_both].mean() > 0.75
    assert abs(found[has_point] - 9).max() < 1


def test_black_dots_in_the_scene_are_no_border():
    dots = 255 * np.random.default_rng(0).integers(0, 2, (80, 125), np.uint8)
    found = gpuproc.match(dots[:, :120], dots[:, 5:], 16, device="cpu")
    assert (found[12:-12, 17:-12].round() == 5).mean() > 0.98


def test_the_exposure_and_the_depth_in_bits_do_not_matter():
    left, right, _ = scene(96, 64)
    usual = gpuproc.match(left, right, 16)
    np.testing.assert_array_equal(gpuproc.match(left, right.astype(np.uint16) * 3 + 500, 16), usual)
    twelve_bits = gpuproc.match(*(view.astype(np.uint16) * 16 + 30000 for view in (left, right)), 16)
    assert (twelve_bits == usual).mean() > 0.97


@pytest.mark.parametrize(
    ("views", "cause"),
    [
        (lambda: scene(96, 64)[1::-1], "look swapped"),
        (lambda: scene(96, 64, 1, 1)[1::-1], "look swapped"),
        (lambda: scene(96, 64, rows_apart=6)[:2], "not rectified, since their rows differ by 6 pixels"),
        (lambda: scene(96, 64, rows_apart=-25)[:2], "do not match"),
        (lambda: (scene(96, 64)[0], scene(96, 64, seed=1)[1]), "do not match"),
        (lambda: (scene(96, 64)[0], np.zeros((64, 96), np.uint8)), "do not match"),
        (lambda: scene(160, 64, 30, 34)[:2], "most of the scene lies outside the disparities 0 to 15"),
    ],
)
def test_a_pair_that_would_give_a_false_map_is_refused(views, cause, device):
    with pytest.raises(InputError, match=cause):
        gpuproc.match(*views(), 16, device=device)


def test_small_unrelated_views_never_match_by_chance():
    views = [scene(96, 64, seed=seed)[0] for seed in range(26)]
    for left, right in pairwise(views):
        with pytest.raises(InputError, match="do not match"):
            gpuproc.match(left, right, 64)


@pytest.mark.parametrize("rows", [1, -1])
def test_views_that_are_one_row_apart_get_a_warning(rows, device):
    """The texture is stretched downwards, so that a patch's own row matches too."""
    left, right, _ = scene(160, 64)
    left, right = (cv2.resize(view, (160, 200), interpolation=cv2.INTER_CUBIC) for view in (left, right))
    gpuproc.match(left, right, 16, device=device)
    with pytest.warns(RuntimeWarning, match="not rectified"):
        gpuproc.match(left, np.roll(right, rows, 0), 16, device=device)


@pytest.mark.filterwarnings("error")
def test_patches_with_no_match_are_not_taken_for_rows_that_differ():
    left, right, _ = scene(240, 160)
    right[:, 70:] = scene(240, 160, seed=1)[1][:, 70:]
    assert abs(np.median(gpuproc.match(left, right, 16)[:, 10:60]) - 3) < 0.1


def test_blank_and_equal_views_get_a_warning():
    blank, (left, *_) = np.full((64, 96), 7, np.uint8), scene(96, 64)
    with pytest.warns(RuntimeWarning, match="no texture"):
        assert np.isinf(gpuproc.match(blank, blank, 16, fill=True)).all()
    with pytest.warns(RuntimeWarning, match="the same picture"):
        gpuproc.match(left, left, 16)


@pytest.mark.parametrize(
    ("right", "options", "error", "message"),
    [
        (np.zeros((8, 9), "u1"), {}, InputError, "the left view is 8 x 8, but the right view is 9 x 8"),
        (np.zeros((8, 8), "f4"), {}, InputError, "the right view is .*float32.* 8 or 16 bits"),
        (None, {}, UsageError, "needs a right view"),
        (np.zeros((8, 8), "u1"), {"ndisp": 513}, UsageError, "from 1 to 512"),
        (np.zeros((8, 8), "u1"), {"paths": 5}, UsageError, "8 or 4"),
    ],
)
def test_refusals(right, options, error, message):
    with pytest.raises(error, match=message):
        gpuproc.match(np.zeros((8, 8), "u1"), right, **options)


def test_a_full_size_middlebury_pair_declares_under_a_gigabyte():
    step, view = Match(ndisp=512), Spec(2964, 2000, 3, np.dtype("u1"))
    assert device_bytes(step, view, step.outputs(view, view)) < 1 << 30
