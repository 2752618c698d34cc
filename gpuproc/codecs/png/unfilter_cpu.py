"""PNG's five row filters, undone. `pixel` is a tuple as long as a pixel, so that its length is a constant."""

import numpy as np

from gpuproc.core.jit import jit
from gpuproc.core.spec import Array


@jit
def _paeth(left: np.int64, up: np.int64, corner: np.int64) -> np.int64:
    """The standard's three distances, solved for one threshold. This form compiles to no branches."""
    low, high = min(left, up), max(left, up)
    threshold = 3 * corner - up - left
    guess = low if high <= threshold else corner
    return high if threshold <= low else guess


@jit
def unfilter_rows(filtered: Array, rows: Array, pixel: tuple[int, ...]) -> None:
    step = len(pixel)
    size = rows.shape[1]
    above = np.zeros(size, np.uint8)
    for y in range(len(rows)):
        kind, source, row = filtered[y, 0], filtered[y, 1:], rows[y]
        if kind == 0:
            for i in range(size):
                row[i] = source[i]
        elif kind == 2:
            for i in range(size):
                row[i] = source[i] + above[i]
        elif kind == 1:
            row[:step] = source[:step]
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
