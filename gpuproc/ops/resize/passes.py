"""The two passes of a blending filter on the CPU.

Mixing whole rows vectorises, and mixing the pixels of a row does not. So the pass across transposes the
image, mixes its rows, and transposes it back.
"""

from typing import Any

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array
from gpuproc.ops.pixels.elements import loop_range
from gpuproc.ops.resize.taps import FRACTION, Taps

_VALUES_AT_ONCE = 1 << 16


def across(source: Array, made: Array, columns: Taps) -> None:
    """`source` has just the columns that the taps reach."""
    (height, width, channels), dtype = source.shape, source.dtype
    turned, mixed = (
        np.empty((width, height, channels), dtype),
        np.empty((made.shape[1], height, channels), dtype),
    )
    _transpose(source, turned)
    down(turned, mixed, columns)
    _transpose(mixed, made)


def down(source: Array, made: Array, rows: Taps) -> None:
    """`source` is contiguous, and has just the rows that the taps reach."""
    spans, weights = rows
    sums = np.empty(made.shape[1] * made.shape[2], weights.dtype)
    constants = weights.dtype.kind == "i", *loop_range(made.dtype)
    _MIX(constants, source, made, pitch(made), len(made), len(sums), spans, weights, weights.shape[1], sums)


def pitch(image: Array) -> int:
    return image.strides[0] // image.itemsize


def _transpose(source: Array, made: Array) -> None:
    _TRANSPOSE((source.shape[2],), source, pitch(source), made, pitch(made), *source.shape[:2])


def _transpose_by_numpy(_: Any, source: Array, __: int, made: Array, *___: int) -> None:
    made[...] = source.swapaxes(0, 1)


def _mix_by_numpy(constants: tuple[int, ...], source: Array, made: Array, *rest: Any) -> None:
    (is_fixed, is_float, least, greatest), (_, height, length, spans, weights, taps, _) = constants, rest
    firsts, counts, band = spans[:, 0] - spans[0, 0], spans[:, 1] - spans[:, 0], _VALUES_AT_ONCE // length + 1
    for rows in (slice(top, top + band) for top in range(0, height, band)):
        sums = np.full(made[rows].shape, 1 << (FRACTION - 1) if is_fixed else 0, weights.dtype)
        with np.errstate(all="ignore"):
            for tap in range(taps):
                terms = source.take(firsts[rows] + tap, axis=0, mode="clip") * weights[rows, tap, None, None]
                terms[counts[rows] <= tap] = 0  # A weight of 0 would not remove a NaN.
                sums += terms
            if not is_float:
                sums = (sums >> FRACTION if is_fixed else np.floor(sums + 0.5)).clip(least, greatest)
            made[rows] = sums


_TRANSPOSE = Loop("gpuproc.ops.resize.loops", "make_transpose", _transpose_by_numpy)
_MIX = Loop("gpuproc.ops.resize.loops", "make_mix", _mix_by_numpy)
