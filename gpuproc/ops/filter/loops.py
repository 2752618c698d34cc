"""The native loops of filter. They add in the same order as filter.cu."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.np.numpy_support import carray

from gpuproc.core.intrinsics import fma
from gpuproc.core.spec import Array

_inlined = njit(forceinline=True, error_model="numpy")


def make_correlate() -> Callable[..., None]:
    def correlate(
        pixels: Any,
        responses: Any,
        height: int,
        length: int,
        channels: int,
        rows: Any,
        elements: Any,
        outside: float,
        weights: Any,
        kernel_height: int,
        kernel_width: int,
        patch_height: int,
        patch_width: int,
        run: int,
        ring_buffer: Any,
        work: Any,
    ) -> None:
        """Go down the image in strips of `run` values. A ring buffer holds the rows under the kernel.

        `length` is the number of values in a row. `rows` and `elements` are the source indices of the
        padded image, with -1 for `outside`. `work` has room for two rows of sums.
        """
        source, result = carray(pixels, (height, length)), carray(responses, (height, length))
        taps, patch = carray(weights, (kernel_height, kernel_width)), (patch_height, patch_width)
        halo = (kernel_width - 1) * channels
        ring, indices = carray(ring_buffer, (kernel_height, run + halo)), carray(elements, length + halo)
        lines = carray(work, (2, run))
        sums, column = lines[0], lines[1]
        for strip in range((length + run - 1) // run):
            left = strip * run
            count = min(run, length - left)
            wanted = indices[left : left + count + halo]
            for position in range(height + kernel_height - 1):
                _gather(ring[position % kernel_height], source, rows[position], wanted, outside)
                y = position - (kernel_height - 1)
                if y >= 0:
                    totals = result[y, left : left + count]
                    _sum_patches(totals, sums[:count], column[:count], ring, y, taps, channels, patch)

    return correlate


def make_keep_greater() -> Callable[..., None]:
    def keep_greater(best: Array, winners: Array, response: Array, count: int, index: int) -> None:
        for i in range(count):
            if not (response[i] <= best[i] or np.isnan(best[i])):
                best[i], winners[i] = response[i], index

    return keep_greater


@_inlined
def _clear(values: Array) -> None:
    for i in range(len(values)):
        values[i] = 0


@_inlined
def _gather(line: Array, source: Array, y: int, elements: Array, outside: float) -> None:
    row, value = source[max(y, 0)], line.dtype.type(outside)
    for i in range(len(elements)):
        line[i] = value if y < 0 or elements[i] < 0 else row[np.uint64(elements[i])]


@_inlined
def _sum_patches(
    totals: Array,
    sums: Array,
    column: Array,
    ring: Array,
    y: int,
    taps: Array,
    channels: int,
    patch: tuple[int, int],
) -> None:
    height, width = taps.shape
    _clear(totals)
    _clear(sums)
    # A `range` with a variable step could raise, which a native loop must not.
    for down in range((height + patch[0] - 1) // patch[0]):
        for across in range((width + patch[1] - 1) // patch[1]):
            top, left = down * patch[0], across * patch[1]
            if top or left:
                _carry(totals, sums)
            for x in range(left, min(left + patch[1], width)):
                _sum_column(column, ring, y, x * channels, taps[:, x], top, min(top + patch[0], height))
                for i in range(len(sums)):
                    sums[i] += column[i]
    for i in range(len(sums)):
        totals[i] += sums[i]


@_inlined
def _sum_column(column: Array, ring: Array, y: int, start: int, taps: Array, top: int, bottom: int) -> None:
    """Add four taps at a time where possible, which saves most loads and stores of `column`."""
    height = len(ring)
    _clear(column)
    while top + 4 <= bottom:
        a, b = ring[(y + top) % height, start:], ring[(y + top + 1) % height, start:]
        c, d = ring[(y + top + 2) % height, start:], ring[(y + top + 3) % height, start:]
        tap_a, tap_b, tap_c, tap_d = taps[top], taps[top + 1], taps[top + 2], taps[top + 3]
        for i in range(len(column)):
            half = fma(tap_b, b[i], fma(tap_a, a[i], column[i]))
            column[i] = fma(tap_d, d[i], fma(tap_c, c[i], half))
        top += 4
    for row in range(top, bottom):
        line, tap = ring[(y + row) % height, start:], taps[row]
        for i in range(len(column)):
            column[i] = fma(tap, line[i], column[i])


@_inlined
def _carry(totals: Array, sums: Array) -> None:
    for i in range(len(sums)):
        rounded = totals[i] + sums[i]
        lost = (totals[i] - rounded) + sums[i]
        totals[i] = rounded
        sums[i] = lost if np.isfinite(rounded) else 0
