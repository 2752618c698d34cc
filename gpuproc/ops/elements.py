"""The element types that pyrdown and minmax take, and numbers given as options to stand for pixels."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec

ELEMENT_TYPES = tuple(np.dtype(name) for name in ("u1", "i1", "u2", "i2", "i4", "f4", "f8"))


def check_element_type(operation: str, source: Spec) -> None:
    if source.dtype not in ELEMENT_TYPES:
        names = ", ".join(dtype.name for dtype in ELEMENT_TYPES)
        raise InputError(f"{operation} takes {names}; this is {source}")


@lru_cache(maxsize=256)
def as_element(value: float, dtype: np.dtype[Any]) -> float | None:
    """`value` as a pixel of this type holds it, or None if none can. Floats are rounded to the type."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            held = float(dtype.type(value))
        return None if math.isinf(held) and not math.isinf(value) else held
    limits = np.iinfo(dtype)
    return float(value) if limits.min <= value <= limits.max and float(value).is_integer() else None


@lru_cache(maxsize=16)
def loop_range(dtype: np.dtype[Any]) -> tuple[bool, int, int]:
    """For a native loop: whether the type is a float, and its range, which for floats is 0 to 1."""
    return (True, 0, 1) if dtype.kind == "f" else (False, np.iinfo(dtype).min, np.iinfo(dtype).max)
