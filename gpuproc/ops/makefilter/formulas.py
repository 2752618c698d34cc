"""Turn a kind of filter and its parameters into formulas: checked numbers that either device evaluates."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_BANK_KERNELS, MAX_BANK_TAPS, MAX_KERNEL_SIDE
from gpuproc.core.options import declared
from gpuproc.ops.makefilter.options import Parameters

_LEAST_COEFF = 1e-30


class Shape(IntEnum):
    GAUSSIAN = 0
    SECOND_DERIVATIVE = 1
    GABOR = 2
    DISC_GABOR = 3
    DIFFERENCE = 4


class Formula(NamedTuple):
    """`Formula` of makefilter.cu. A falloff is 1 / (2 sigma^2); frequency and phase are in radians."""

    shape: Shape
    width: int
    height: int
    amplitude: float = 1.0
    falloff: float = 0.0
    falloff2: float = 0.0
    cosine: float = 1.0
    sine: float = 0.0
    frequency: float = 0.0
    phase: float = 0.0


def _gaussian(sigma: float, coeff: float = 0, max_half: int = 0, threshold: float = 1) -> Formula:
    if threshold > 100:
        raise UsageError(f"threshold is a percentage of the peak, at most 100; got {threshold:g}")
    if 0 < abs(coeff) < _LEAST_COEFF:
        raise UsageError(f"coeff {coeff:g} is too small for float32 taps; the least is {_LEAST_COEFF:g}")
    half = int(sigma * math.sqrt(-2 * math.log(threshold / 100)))
    if max_half:
        half = min(half, max_half)
    peak = coeff or 1 / (sigma * math.sqrt(2 * math.pi))
    return Formula(Shape.GAUSSIAN, 2 * half + 1, 1, peak, _falloff(sigma))


def _dog(sigma: float, theta: float = 0, half: int = 0) -> Formula:
    side = 2 * (half or math.ceil(sigma * math.sqrt(7.4))) + 1
    return Formula(Shape.SECOND_DERIVATIVE, side, side, sigma**-2, _falloff(sigma), 0, *_direction(theta))


def _gabor(
    major: float, minor: float, period: float, phase: float = 0, theta: float = 0, size: int = 0
) -> Formula:
    side = 2 * (size // 2 if size else math.ceil(math.sqrt(10) * max(major, minor))) + 1
    wave = (*_direction(theta), 2 * math.pi / period, math.radians(phase % 360))
    return Formula(Shape.GABOR, side, side, 1, _falloff(major), _falloff(minor), *wave)


def _hmax(size: int, div: float, gamma: float = 0.3, theta: float = 0) -> Formula:
    if size < 1:
        raise UsageError("hmax needs a size of at least 1")
    wavelength = 2 * size / div
    falloff = _falloff(0.8 * wavelength)
    # HMAX gives the direction of the stripes, a quarter turn from that of the wave.
    wave = (*_direction(theta + 90), 2 * math.pi / wavelength)
    return Formula(Shape.DISC_GABOR, size, size, 1, falloff, gamma**2 * falloff, *wave)


def _diff_of_gaussians(sigma: float, sigma2: float = 0) -> Formula:
    sigma2 = sigma2 or 1.6 * sigma
    if sigma2 <= sigma:
        raise UsageError(
            f"sigma2 is the wide Gaussian's, so it must exceed sigma; got {sigma2:g} and {sigma:g}"
        )
    side = 2 * math.ceil(4 * sigma2) + 1
    return Formula(Shape.DIFFERENCE, side, side, 1, _falloff(sigma), _falloff(sigma2))


def _falloff(sigma: float) -> float:
    return 0.5 / sigma**2


def _direction(degrees: float) -> tuple[float, float]:
    angle = math.radians(degrees % 360)
    return math.cos(angle), math.sin(angle)


_KINDS: dict[str, Callable[..., Formula]] = {
    "gaussian": _gaussian,
    "dog": _dog,
    "gabor": _gabor,
    "hmax": _hmax,
    "diff-of-gaussians": _diff_of_gaussians,
}


def is_bank(kind: str, parameters: Mapping[str, Any]) -> bool:
    return kind == "hmax-s1" or any(map(_is_list, parameters.values()))


def formulas_for(kind: str, parameters: Mapping[str, Any]) -> dict[str, Formula]:
    """One formula for each combination of values, the last parameter varying fastest. None is "not given"."""
    given = {name: value for name, value in parameters.items() if value is not None}
    if kind == "hmax-s1":
        if given:
            raise UsageError(
                f"hmax-s1 is a fixed bank and takes no {next(iter(given))}; use hmax for your own"
            )
        kind = "hmax"
        settings: list[dict[str, float]] = [
            {"size": 7 + 2 * step, "div": (400 - 5 * step) / 100, "gamma": 0.3, "theta": theta}
            for step in range(16)
            for theta in (0, 45, 90, 135)
        ]
    else:
        settings = _combinations(kind, given)

    formulas = {_name(kind, setting): _KINDS[kind](**setting) for setting in settings}
    for name, formula in formulas.items():
        if formula.width > MAX_KERNEL_SIDE:
            raise UsageError(f"{name} would be {formula.width} taps wide; the limit is {MAX_KERNEL_SIDE}")
    taps = sum(formula.width * formula.height for formula in formulas.values())
    if taps > MAX_BANK_TAPS:
        raise UsageError(f"the bank would have {taps} taps; the limit is {MAX_BANK_TAPS}")
    return formulas


def _combinations(kind: str, given: Mapping[str, Any]) -> list[dict[str, float]]:
    accepted = inspect.signature(_KINDS[kind]).parameters
    if unknown := [name for name in given if name not in accepted]:
        raise UsageError(f"{kind} takes no {unknown[0]}; its parameters are {', '.join(accepted)}")
    if missing := [name for name, p in accepted.items() if p.default is p.empty and name not in given]:
        raise UsageError(f"{kind} needs {' and '.join(missing)}")
    values = {name: _values(name, given[name]) for name in accepted if name in given}
    if math.prod(map(len, values.values())) > MAX_BANK_KERNELS:
        raise UsageError(f"the bank would have more kernels than the limit of {MAX_BANK_KERNELS}")
    for name, listed in values.items():
        if len(set(listed)) < len(listed):
            raise UsageError(f"{name} lists a value twice")
    return [dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())]


def _is_list(value: Any) -> bool:
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0
    )


def _values(name: str, given: Any) -> list[float]:
    listed = list(itertools.islice(given, MAX_BANK_KERNELS + 1)) if _is_list(given) else [given]
    if not listed:
        raise UsageError(f"{name} is an empty list")
    return [_checked(name, value) for value in listed]


def _checked(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if name == "size" and isinstance(value, str) and value == "auto":
        return 0
    if isinstance(value, bool) or not isinstance(value, Real):
        raise UsageError(f"{name} must be a number or a list of numbers, not {type(value).__name__}")
    parameter = declared(Parameters)[name]
    least, most, is_whole = parameter.minimum, parameter.maximum, parameter.kind is int
    number: Any = value.item() if isinstance(value, np.generic) else value
    if not least <= number <= most:
        raise UsageError(f"{name} must be between {least:g} and {most:g}; got {number}")
    if is_whole and number != int(number):
        raise UsageError(f"{name} must be a whole number; got {number}")
    return int(number) if is_whole else float(number) + 0.0


def _name(kind: str, setting: Mapping[str, float]) -> str:
    """Such as gabor_major=3_minor=2_period=6_theta=22.5."""
    words = (name.replace("_", "-") + "=" + repr(value).removesuffix(".0") for name, value in setting.items())
    return "_".join([kind, *words])
