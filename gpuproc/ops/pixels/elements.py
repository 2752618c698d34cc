"""The element types that the operations take, and pixel values that are given as options."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import FLOAT32_MAX, Spec
from gpuproc.core.tags import Tags

ELEMENT_TYPES = tuple(np.dtype(name) for name in ("u1", "i1", "u2", "i2", "i4", "f4", "f8"))


def check_element_type(operation: str, source: Spec) -> None:
    if source.dtype not in ELEMENT_TYPES:
        names = ", ".join(dtype.name for dtype in ELEMENT_TYPES)
        raise InputError(f"{operation} takes {names}; this is {source}")


@lru_cache(maxsize=256)
def as_element(value: float, dtype: np.dtype[Any]) -> float | None:
    """Return `value` as a pixel of this type, or None if it does not fit. Floats are rounded to the type."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            held = float(dtype.type(value))
        return None if math.isinf(held) and not math.isinf(value) else held
    limits = np.iinfo(dtype)
    return float(value) if limits.min <= value <= limits.max and float(value).is_integer() else None


@lru_cache(maxsize=16)
def whole_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    """Black and white: the ends of an integer type, or 0 and 1."""
    return (0.0, 1.0) if dtype.kind == "f" else (float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))


def loop_range(dtype: np.dtype[Any]) -> tuple[bool, int, int]:
    """As a native loop's constants: whether the type is a float, and its `whole_range`."""
    low, high = whole_range(dtype)
    return dtype.kind == "f", int(low), int(high)


def opaque_value(dtype: np.dtype[Any], white: int | None) -> int:
    """Return the alpha of an opaque pixel. `white` is given for samples that do not fill their type."""
    return white or loop_range(dtype)[2]


def array_has_alpha(image: Any) -> bool:
    """Whether a caller's array is taken to have alpha. Types go by name, as PyTorch's are not NumPy's."""
    return tuple(image.shape)[2:] == (4,) and str(image.dtype).endswith(("uint8", "uint16"))


def as_range(value: Any, noun: str) -> tuple[float, float]:
    try:
        low, high = map(float, () if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"{noun} is two numbers, low and high; got {value!r}") from None
    if not -FLOAT32_MAX <= low < high <= FLOAT32_MAX:
        raise UsageError(f"{noun} runs from low to high, and is finite in float32; got {low:g} to {high:g}")
    return low, high


def finite_nodata(tags: Tags, source: Spec) -> float | None:
    """The file's no-data value, if it is finite and fits the pixels' type."""
    held = None if tags.nodata is None else as_element(tags.nodata, source.dtype)
    return held if held is not None and math.isfinite(held) else None
