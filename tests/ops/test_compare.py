"""compare on arrays, against scikit-image."""

import math

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import gpuproc
from gpuproc import InputError, UsageError
from tests.support import SAMPLE_DATA, apply, upload

WANG = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}


def random_pair(shape, dtype=np.uint8, seed=0):
    """A third of the values differ."""
    random, white = np.random.default_rng(seed), white_of(dtype)
    image = random.uniform(-0.8 * (np.dtype(dtype).kind != "u"), 0.8, shape)
    other = image + random.uniform(0, 0.2, shape) * (random.random(shape) < 0.33)
    return (image * white).astype(dtype), (other * white).astype(dtype)


def white_of(dtype):
    return np.iinfo(dtype).max if np.dtype(dtype).kind in "iu" else 1


def expected_of(image, reference, window="uniform", data_range=None):
    ours, theirs = (np.atleast_3d(each).astype(float) for each in (image, reference))
    options = {"data_range": float(data_range or white_of(image.dtype))}
    return (
        peak_signal_noise_ratio(theirs, ours, **options),
        structural_similarity(
            ours, theirs, channel_axis=2, **options, **(WANG if window == "gaussian" else {})
        ),
        np.abs(ours - theirs).max(),
        np.count_nonzero((ours != theirs).any(axis=2)),
    )


def check(found, *pair, **options):
    psnr, ssim, most, differing = expected_of(*pair, **options)
    assert found[:2] == pytest.approx((psnr, ssim), abs=1e-6)
    assert found[2:4] == (pytest.approx(most, rel=1e-14), differing)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"])
def test_every_type(dtype, device):
    pair = random_pair((9, 13), dtype)
    check(gpuproc.compare(*pair, device=device), *pair)


@pytest.mark.parametrize(
    ("channels", "window", "sizes"),
    [
        # One window, the most that one tile holds, one more, and a last tile that is full.
        (1, "uniform", [(7, 7), (112, 256), (113, 257), (218, 8)]),
        (2, "uniform", [(8, 128), (8, 129)]),
        (3, "uniform", [(9, 85), (113, 86), (8, 164), (8, 165)]),
        (3, "gaussian", [(11, 11), (176, 12), (177, 86)]),
        (4, "gaussian", [(12, 64), (12, 65), (23, 118)]),
    ],
)
def test_a_batch_of_sizes_around_the_seams_of_tiles(channels, window, sizes, device):
    pairs = [random_pair((*size, channels), seed=seed) for seed, size in enumerate(sizes)]
    images, references = zip(*pairs, strict=True)
    outcomes = apply(gpuproc.Compare(None, window=window), images, device, references)
    for outcome, pair in zip(outcomes, pairs, strict=True):
        check(outcome.findings().value, *pair, window=window)


@pytest.mark.parametrize("window", ["uniform", "gaussian"])
def test_bright_flat_areas_and_the_greatest_sums_lose_no_digits(window, device):
    white = np.full((20, 30), 255, np.uint8)
    board = (np.indices(white.shape).sum(axis=0) % 2 * 255).astype(np.uint8)
    for pair in (white, white - (board > 0)), (white, ~white), (board, ~board), (board, white):
        check(gpuproc.compare(*pair, window=window, device=device), *pair, window=window)


def test_a_resident_photograph_gives_the_figures_of_the_cpu(gpu):
    image = gpuproc.imread(SAMPLE_DATA / "stereo/left.png")[100:140, 200:300]
    found, on_cpu = (
        gpuproc.compare(upload(image), upload(image & 0xF8)),
        gpuproc.compare(image, image & 0xF8, device="cpu"),
    )
    assert found[:4] == pytest.approx(on_cpu[:4], rel=1e-13)
    assert found.ssim == pytest.approx(structural_similarity(image, image & 0xF8, channel_axis=2), abs=1e-6)


@pytest.mark.parametrize("data_range", [100, 1e12])
def test_a_stated_range(data_range, device):
    pair = random_pair((9, 13))
    check(gpuproc.compare(*pair, data_range=data_range, device=device), *pair, data_range=data_range)


def test_equal_and_tiny_images(device):
    image = np.uint8([[1, 2, 3]])
    assert gpuproc.compare(image, image, device=device)[:4] == (math.inf, 1, 0, 0)
    assert gpuproc.compare(image, image[:, ::-1], device=device)[1:4] == (None, 2, 2)
    assert gpuproc.compare(image > 1, image > 2, device=device)[:4] == (
        pytest.approx(10 * math.log10(3)),
        None,
        1,
        1,
    )
    huge = np.array([[2**63 - 1, -(2**63)]])
    assert gpuproc.compare(huge, huge - [1, 0], device=device)[2:4] == (1, 1)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_holes_must_lie_in_the_same_places(dtype, device):
    image, reference = random_pair((9, 13), dtype)
    image[0, :3] = reference[0, :3] = np.nan, np.inf, -np.inf
    finite = [np.where(np.isfinite(each), each, 0) for each in (image, reference)]
    check(gpuproc.compare(image, reference, device=device), *finite)
    reference[:] = image
    reference[0, :3], reference[5, 5] = (0, -np.inf, -np.inf), np.nan
    found = gpuproc.compare(image, reference, device=device)
    assert (found.psnr, found.max_diff, found.differing) == (-math.inf, math.inf, 3)


def test_the_picture_is_black_where_equal_and_its_steps_double(device):
    image = np.zeros((1, 7, 3), np.uint8)
    image[0, :, 1] = 0, 1, 2, 3, 4, 128, 255
    colours = [
        (0, 0, 0),
        (69, 117, 180),
        *[(116, 173, 209)] * 2,
        (171, 217, 233),
        (215, 48, 39),
        (165, 0, 38),
    ]
    np.testing.assert_array_equal(
        gpuproc.compare(image, 0 * image, pictures=True, device=device).picture, [colours]
    )
    picture = gpuproc.compare(
        np.array([[1e-300, np.nan]]), np.zeros((1, 2)), pictures=True, device=device
    ).picture
    np.testing.assert_array_equal(picture, [[(49, 54, 149), (165, 0, 38)]])


ONES = np.ones((4, 6), np.uint8)


@pytest.mark.parametrize(
    ("other", "options", "error", "message"),
    [
        (ONES[1:], {}, InputError, "it is 6 x 4, 1-channel uint8, but its reference is 6 x 3"),
        (ONES.astype("u2"), {}, InputError, "start with convert"),
        (None, {}, UsageError, "needs a reference"),
        (ONES, {"window": "box"}, UsageError, "unknown window"),
        (ONES, {"data_range": 1e-30}, UsageError, "the range must be from"),
    ],
)
def test_what_cannot_be_compared(other, options, error, message):
    with pytest.raises(error, match=message):
        gpuproc.compare(ONES, other, **options)
