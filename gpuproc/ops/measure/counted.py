"""Which stored values a measurement counts.

Decoding a disparity keeps or reverses the order of values, so the work is done on the stored ones and only
its results are decoded.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.ops.pixels.elements import as_element
from gpuproc.stereo.encoding import Encoding


class Counted(NamedTuple):
    """The values from `low` to `high`, except `hole` and `ignored`. Both are NaN if none is left out."""

    low: float = -math.inf
    high: float = math.inf
    hole: float = math.nan
    ignored: float = math.nan

    @property
    def is_any_value(self) -> bool:
        return self.low == -math.inf and self.high == math.inf and math.isnan(self.hole)


@lru_cache(maxsize=256)
def counted_values(
    dtype: np.dtype[Any],
    encoding: Encoding | None,
    ignore: float | None,
    finite: bool,
    nodata: float | None = None,
    decodes: bool = True,
) -> Counted:
    """Leave out the holes of `encoding`, `nodata` and `ignore`, a stored value unless it `decodes`."""
    high = float(np.finfo(dtype).max) if dtype.kind == "f" and (finite or encoding) else math.inf
    low = -high
    left_out = [] if ignore is None else [_stored_as(ignore, dtype, encoding if decodes else None)]
    if encoding:
        first_hole, last_hole = encoding.invalid_range(dtype)
        if first_hole == last_hole:
            left_out.append(as_element(first_hole, dtype))
        elif first_hole == -math.inf:
            low = last_hole + 1
        elif last_hole == math.inf:
            high = first_hole - 1
    if nodata is not None:
        left_out.append(as_element(nodata, dtype))
    gaps = [value for value in dict.fromkeys(left_out) if value is not None and not math.isnan(value)]
    if len(gaps) > 2:
        raise InputError(
            f"it has holes of two values, {gaps[1]:g} and {gaps[2]:g}, and a third cannot be left out:"
            " give a --mask in place of --ignore",
            kind="mismatch",
        )
    return Counted(low, high, gaps[-1], gaps[0]) if gaps else Counted(low, high)


def decoded(stored: float, encoding: Encoding) -> float:
    return (stored - encoding.offset) / encoding.scale


def _stored_as(value: float, dtype: np.dtype[Any], encoding: Encoding | None) -> float | None:
    """The stored value that decodes to `value`, or None if there is none."""
    if encoding is None:
        return as_element(value, dtype)
    stored = float(value) * encoding.scale + encoding.offset
    if dtype.kind == "f" or not math.isfinite(stored):
        return as_element(stored, dtype)
    return as_element(round(stored), dtype) if decoded(round(stored), encoding) == value else None
