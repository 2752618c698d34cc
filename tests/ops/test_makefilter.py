import itertools
import math

import cv2
import numpy as np
import pytest
from scipy import ndimage, stats

import gpuproc
from gpuproc import UsageError


@pytest.fixture
def make(device):
    return lambda kind, **parameters: gpuproc.makefilter(kind, device=device, **parameters)


def tap(kernel, x, y):
    return kernel[(len(kernel) - 1) // 2 + y, (kernel.shape[1] - 1) // 2 + x]


def offsets(side):
    return np.meshgrid(*[np.arange(side) - (math.ceil(side / 2) - 1)] * 2)


def assert_close(kernel, expected):
    assert (kernel.dtype, kernel.shape) == (np.float32, expected.shape)
    np.testing.assert_allclose(kernel, expected, rtol=1e-6, atol=1e-12 * max(abs(expected).max(), 1))


def hmax(size, div, gamma, theta):
    (x, y), angle, wavelength = offsets(size), math.radians(theta), 2 * size / div
    u, v = y * np.cos(angle) - x * np.sin(angle), y * np.sin(angle) + x * np.cos(angle)
    envelope = np.exp(-(u**2 + gamma**2 * v**2) / (2 * (0.8 * wavelength) ** 2))
    return np.where(np.hypot(x, y) > size / 2, 0, envelope * np.cos(2 * np.pi * u / wavelength))


def zero_mean_l2(kernel):
    return (kernel - kernel.mean()) / np.linalg.norm(kernel - kernel.mean())


@pytest.mark.parametrize(
    ("kind", "parameters", "shape", "taps"),
    [
        ("gaussian", {"sigma": 1}, (1, 7), {(0, 0): 0.39894228}),
        ("dog", {"sigma": 2}, (13, 13), {(0, 0): -0.25, (3, 0): 0.10145390, (0, 3): -0.08116312}),
        (
            "gabor",
            {"major": 3, "minor": 2, "period": 6, "phase": 90, "theta": 30},
            (21, 21),
            {(1, 0): -0.73221197, (0, 1): -0.44897590},
        ),
        ("hmax", {"size": 7, "div": 4}, (7, 7), {(0, 0): 1, (1, 0): 0.99427665, (0, 1): -0.20877261}),
        (
            "hmax",
            {"size": 7, "div": 4, "normalize": "zero-mean-l2"},
            (7, 7),
            {(0, 0): 0.28462659, (3, 3): 0.00466845},
        ),
    ],
)
def test_known_taps(make, kind, parameters, shape, taps):
    kernel = make(kind, **parameters)
    assert kernel.shape == shape
    assert {at: tap(kernel, *at) for at in taps} == pytest.approx(taps, abs=6e-8)


def test_known_totals(make):
    assert make("gaussian", sigma=1).sum(dtype="f8") == pytest.approx(0.99972936, abs=1e-7)
    assert np.count_nonzero(make("hmax", size=7, div=4)) == 37


@pytest.mark.parametrize(
    ("parameters", "half"),
    [
        ({"sigma": 0.3}, 0),
        ({"sigma": 2.5}, 7),
        ({"sigma": 2.5, "max_half": 3}, 3),
        ({"sigma": 2.5, "max_half": 30}, 7),
        ({"sigma": 2.5, "threshold": 10}, 5),
        ({"sigma": 2.5, "threshold": 100}, 0),
        ({"sigma": 168.5}, 511),
    ],
)
def test_gaussian_is_the_normal_density(make, parameters, half):
    density = stats.norm(scale=parameters["sigma"]).pdf(np.arange(-half, half + 1))[None]
    assert_close(make("gaussian", **parameters), density)
    assert_close(make("gaussian", coeff=-3, **parameters), -3 * density / density.max())
    unit = cv2.getGaussianKernel(2 * half + 1, parameters["sigma"]).T
    assert_close(make("gaussian", normalize="sum", **parameters), unit)


@pytest.mark.parametrize("seed", range(12))
def test_random_parameters_give_the_definitions(make, seed):
    random = np.random.default_rng(seed)
    sigma, minor, period, div, gamma = random.uniform(0.4, 6, 5)
    theta, phase = random.uniform(-400, 400, 2)
    size, angle = int(random.integers(1, 40)), math.radians(theta)

    for half in 0, size:
        x, y = offsets(2 * (half or math.ceil(sigma * math.sqrt(7.4))) + 1)
        u = x * math.cos(angle) + y * math.sin(angle)
        expected = (u**2 / sigma**2 - 1) / sigma**2 * np.exp(-(x**2 + y**2) / (2 * sigma**2))
        assert_close(make("dog", sigma=sigma, theta=theta, half=half), expected)

    for given, half in ("auto", math.ceil(math.sqrt(10) * max(sigma, minor))), (size, size // 2):
        wave = cv2.getGaborKernel(
            (2 * half + 1,) * 2, sigma, angle, period, sigma / minor, -math.radians(phase)
        )
        made = make("gabor", major=sigma, minor=minor, period=period, phase=phase, theta=theta, size=given)
        assert_close(made, wave - wave.mean())

    expected = hmax(size, div, gamma, theta)
    parameters = {"size": size, "div": div, "gamma": gamma, "theta": theta}
    assert_close(make("hmax", **parameters), expected)
    assert_close(make("hmax", normalize="l2", **parameters), expected / np.linalg.norm(expected))
    assert_close(make("hmax", normalize="sum", **parameters), expected / expected.sum())


@pytest.mark.parametrize(("parameters", "wide", "half"), [({}, 2.4, 10), ({"sigma2": 4}, 4, 16)])
def test_diff_of_gaussians_agrees_with_scipy(make, parameters, wide, half):
    impulse = np.pad([[1.0]], half)
    narrow, broad = (ndimage.gaussian_filter(impulse, s, mode="constant", radius=half) for s in (1.5, wide))
    assert_close(make("diff-of-gaussians", sigma=1.5, **parameters), narrow - broad)


def test_hmax_s1(make):
    bank = make("hmax-s1")
    scales = zip(range(7, 38, 2), np.linspace(4, 3.25, 16), strict=True)
    expected = {
        f"hmax_size={size}_div={div:.3g}_gamma=0.3_theta={theta}": zero_mean_l2(hmax(size, div, 0.3, theta))
        for size, div in scales
        for theta in (0, 45, 90, 135)
    }
    assert list(bank) == list(expected)
    for name, kernel in bank.items():
        assert_close(kernel, expected[name])


def test_a_bank_is_every_combination(make):
    bank = make("hmax", theta=np.array([0, 22.5]), size=range(4, 6), div=3)
    combinations = list(itertools.product((4, 5), (0, 22.5)))
    assert list(bank) == [f"hmax_size={size}_div=3_theta={theta}" for size, theta in combinations]
    for kernel, (size, theta) in zip(bank.values(), combinations, strict=True):
        assert_close(kernel, hmax(size, 3, 0.3, theta))
    assert list(make("gaussian", sigma=[1], max_half=2)) == ["gaussian_sigma=1_max-half=2"]


@pytest.mark.parametrize(
    ("kind", "parameters", "cause"),
    [
        ("gabor", {"major": 3, "minor": 2, "period": 6, "normalize": "sum"}, "sums to 0"),
        ("diff-of-gaussians", {"sigma": 1, "normalize": "sum"}, "sums to 0"),
        ("hmax", {"size": [3, 1], "div": 4, "normalize": "zero-mean-l2"}, "size=1_div=4 is flat"),
    ],
)
def test_rounding_noise_is_not_normalised(make, kind, parameters, cause):
    with pytest.raises(UsageError, match=cause):
        make(kind, **parameters)


@pytest.mark.parametrize(
    ("kind", "parameters", "cause"),
    [
        ("sobel", {}, "unknown kind"),
        ("gaussian", {}, "gaussian needs sigma"),
        ("gaussian", {"sigma": 1, "theta": 3}, "takes no theta"),
        ("gaussian", {"sigma": 1, "normalize": "l1"}, "unknown normalization"),
        ("gaussian", {"sigma": 0}, "sigma must be between"),
        ("gaussian", {"sigma": math.nan}, "sigma must be between"),
        ("gaussian", {"sigma": 10**400}, "sigma must be between"),
        ("gaussian", {"sigma": "2"}, "must be a number"),
        ("gaussian", {"sigma": [[1, 2]]}, "must be a number"),
        ("gaussian", {"sigma": []}, "empty list"),
        ("gaussian", {"sigma": [1, 1.0]}, "twice"),
        ("gaussian", {"sigma": 1, "threshold": 101}, "at most 100"),
        ("gaussian", {"sigma": 1, "coeff": 1e-60}, "too small for float32"),
        ("gaussian", {"sigma": 169}, "1025 taps wide"),
        ("dog", {"sigma": 1, "half": 2.5}, "whole number"),
        ("dog", {"sigma": 1, "half": -1}, "half must be between"),
        ("dog", {"sigma": 1, "theta": itertools.count()}, "more kernels than the limit"),
        ("dog", {"sigma": 1, "half": 511, "theta": range(17)}, "taps; the limit"),
        ("hmax", {"size": "auto", "div": 4}, "size of at least 1"),
        ("hmax-s1", {"theta": 0}, "fixed bank"),
        ("diff-of-gaussians", {"sigma": 2, "sigma2": 1}, "must exceed sigma"),
    ],
)
def test_parameters_that_cannot_work(kind, parameters, cause):
    with pytest.raises(UsageError, match=cause):
        gpuproc.makefilter(kind, **parameters)
