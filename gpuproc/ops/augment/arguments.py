"""Checks of the random steps' arguments, which have torchvision's forms. They raise UsageError."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.ops.interface.shared_options import Fill, checked_fill, checked_pair

# The numbers of Pillow's `Image.Resampling`, which torchvision takes too.
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box"}
SCALING_FILTERS = "nearest", "bilinear", "bicubic", "box", "lanczos"


def probability(p: Any) -> float:
    if not (isinstance(p, Real) and 0 <= float(p) <= 1):
        raise UsageError(f"p is a probability, from 0 to 1; got {p!r}")
    return float(p)


def whole_number(name: str, value: Any, least: int = 1, most: int = MAX_SIDE) -> int:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise UsageError(f"{name} must be a whole number from {least} to {most}; got {value!r}")
    return int(value)


def sides(name: str, value: Any) -> tuple[int, int]:
    """(width, height), or the side of a square."""
    return checked_pair(name, (value, value) if isinstance(value, Integral) else value)


def numbers(value: Any, least: float = -1e9, most: float = 1e9) -> tuple[float, ...]:
    """The numbers of a sequence. It is empty for anything else, or if one of them is out of bounds."""
    found: tuple[Any, ...] = tuple(value) if isinstance(value, Iterable) else ()
    fits = all(isinstance(each, Real) and least <= float(each) <= most for each in found)
    return tuple(map(float, found)) if fits else ()


def bounds(
    name: str, value: Any, example: str, least: float = 1e-9, most: float = 1e9
) -> tuple[float, float]:
    pair = numbers(value, least, most)
    if len(pair) != 2 or pair[0] > pair[1]:
        raise UsageError(
            f"{name} is (least, greatest), from {least:g} to {most:g}, such as {example}; got {value!r}"
        )
    return pair[0], pair[1]


def angles(name: str, value: Any, most: float = 1e6) -> tuple[float, float]:
    """(least, greatest) in degrees. One number d stands for (-d, d)."""
    return bounds(name, (-value, value) if isinstance(value, Real) else value, "(-10, 10)", -most, most)


def point(name: str, value: Any) -> tuple[float, float]:
    if len(pair := numbers(value)) != 2:
        raise UsageError(f"{name} is (x, y), in pixels; got {value!r}")
    return pair[0], pair[1]


def filter_name(interpolation: Any, choices: tuple[str, ...]) -> str:
    """The filter's name. torchvision's `InterpolationMode` and Pillow's numbers are understood too."""
    value = getattr(interpolation, "value", interpolation)
    name = _PILLOW_FILTERS.get(value) if isinstance(value, int) else value
    if not isinstance(name, str) or name not in choices:
        raise UsageError(f"unknown interpolation {interpolation!r}: choose from {', '.join(choices)}")
    return name


def check_antialias(antialias: Any) -> None:
    if antialias is False:
        raise UsageError("antialias=False is not possible: as in Pillow, a filter widens as it shrinks")


def picture_fill(fill: Any) -> Fill | None:
    if isinstance(fill, Mapping):
        raise UsageError("fill is for pictures: give a number or a colour, and give mask_fill for the masks")
    return checked_fill(fill)


def finite(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise UsageError(f"{name} must be a finite number; got {value!r}")
    return float(value)
