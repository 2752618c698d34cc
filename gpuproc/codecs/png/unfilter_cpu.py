"""PNG's five row filters, undone by a native loop."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.np.numpy_support import carray


@njit(inline="always")
def _paeth(left: np.int64, up: np.int64, corner: np.int64) -> np.int64:
    """The standard's three distances, solved for one threshold. This form compiles to no branches."""
    low, high = min(left, up), max(left, up)
    threshold = 3 * corner - up - left
    guess = low if high <= threshold else corner
    return high if threshold <= low else guess


def make_unfilter(step: int) -> Callable[..., None]:
    """`step` is a pixel's bytes."""

    def unfilter(filtered_bytes: Any, row_bytes: Any, zeros: Any, height: int, size: int) -> None:
        filtered, rows = carray(filtered_bytes, (height, size + 1)), carray(row_bytes, (height, size))
        above = carray(zeros, size)
        for y in range(len(rows)):
            kind, source, row = filtered[y, 0], filtered[y, 1:], rows[y]
            if kind == 0:
                for i in range(size):
                    row[i] = source[i]
            elif kind == 2:
                for i in range(size):
                    row[i] = source[i] + above[i]
            elif kind == 1:
                for i in range(step):
                    row[i] = source[i]
                for i in range(size - step):
                    row[i + step] = source[i + step] + row[i]
            elif kind == 3:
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
            above = row

    return unfilter
