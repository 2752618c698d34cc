"""PNG's five row filters, undone by a native loop.

Under Paeth each byte waits for its left neighbour, so a row cannot be vectorised. But no pixel of a diagonal
waits for another, so a band that has mostly such rows is done a diagonal at a time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, uint8
from numba.np.numpy_support import carray

from gpuproc.core.intrinsics import move
from gpuproc.core.spec import Array

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


@njit(inline="always")
def _paeth(left: np.int64, up: np.int64, corner: np.int64) -> np.int64:
    """The standard's three distances, solved for one threshold. This form compiles to no branches."""
    low, high = min(left, up), max(left, up)
    threshold = 3 * corner - up - left
    guess = low if high <= threshold else corner
    return high if threshold <= low else guess


@njit(inline="always")
def _undo_row(kind: int, source: Array, above: Array, row: Array, step: int) -> None:
    size = len(row)
    if kind == _NONE:
        for i in range(size):
            row[i] = source[i]
    elif kind == _UP:
        for i in range(size):
            row[i] = source[i] + above[i]
    elif kind == _SUB:
        for i in range(step):
            row[i] = source[i]
        for i in range(size - step):
            row[i + step] = source[i + step] + row[i]
    elif kind == _AVERAGE:
        for i in range(step):
            row[i] = source[i] + (above[i] >> 1)
        for i in range(size - step):
            row[i + step] = source[i + step] + ((row[i] + above[i + step]) >> 1)
    else:
        for i in range(step):
            row[i] = source[i] + above[i]
        for i in range(size - step):
            guess = _paeth(np.int64(row[i]), np.int64(above[i + step]), np.int64(above[i]))
            row[i + step] = source[i + step] + guess


@njit(inline="always")
def _distance(a: Any, b: Any) -> Any:
    return uint8(max(a, b) - min(a, b))


@njit(inline="always")
def _guess(kind: Any, left: Any, up: Any, corner: Any) -> Any:
    """Return the prediction of any filter. All values stay within a byte, so 32 fit a vector register."""
    to_left, to_up = _distance(up, corner), _distance(left, corner)
    # Unless the corner lies between the others, it is the furthest from Paeth's estimate.
    to_corner = _distance(to_left, to_up) if (left < corner) != (up < corner) else uint8(255)
    nearer = left if to_left <= to_up else up
    paeth = nearer if min(to_left, to_up) <= to_corner else corner
    guess = paeth if kind == _PAETH else uint8(0)
    guess = uint8((left & up) + ((left ^ up) >> 1)) if kind == _AVERAGE else guess
    guess = up if kind == _UP else guess
    return left if kind == _SUB else guess


def make_unfilter(step: int, band: int) -> Callable[..., None]:
    """`step` is a pixel's bytes, and `band` the rows of a band."""
    line = (band + 1) * step

    @njit(inline="always")
    def by_diagonals(filtered: Any, rows: Any, spare: Any, top: int, count: int, size: int) -> None:
        """`spare` has four lines: three diagonals, each led by the row above the band, and the filters."""
        width, older, old, new, kinds = size // step, 0, line, 2 * line, 3 * line
        for i in range(kinds):
            spare[i] = 0
        for i in range(count * step):
            spare[kinds + i] = filtered[(top + i // step) * (size + 1)]
        for diagonal in range(width + count - 1):
            first, end = max(diagonal - width + 1, 0), min(diagonal + 1, count)
            if top and diagonal < width:
                move(spare, old, rows, (top - 1) * size + diagonal * step, step)
            for y in range(first, end):
                place = (top + y) * (size + 1) + 1 + (diagonal - y) * step
                move(spare, new + (y + 1) * step, filtered, place, step)
            for i in range(first * step, end * step):
                left, up, corner = spare[old + step + i], spare[old + i], spare[older + i]
                spare[new + step + i] += _guess(spare[kinds + i], left, up, corner)
            for y in range(first, end):
                move(rows, (top + y) * size + (diagonal - y) * step, spare, new + (y + 1) * step, step)
            older, old, new = old, new, older

    def unfilter(filtered_bytes: Any, row_bytes: Any, zeros: Any, spare: Any, height: int, size: int) -> None:
        filtered, rows = carray(filtered_bytes, (height, size + 1)), carray(row_bytes, (height, size))
        for top in range(0, height, band):
            end, slow_rows = min(top + band, height), 0
            for y in range(top, end):
                slow_rows += filtered[y, 0] == _PAETH
            # Pixels of three bytes take longer to move than the diagonals save.
            if step != 3 and 2 * slow_rows > band:
                by_diagonals(filtered_bytes, row_bytes, spare, top, end - top, size)
            else:
                for y in range(top, end):
                    above = rows[y - 1] if y else carray(zeros, size)
                    _undo_row(filtered[y, 0], filtered[y, 1:], above, rows[y], step)

    return unfilter
