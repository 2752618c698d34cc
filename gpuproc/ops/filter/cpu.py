"""Correlation on the CPU. It rounds where filter.cu does, so that both devices give the same bits."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuproc.core.jit import fma, jit
from gpuproc.core.spec import Array
from gpuproc.ops.filter.cuda import patch_height, patch_width
from gpuproc.ops.filter.step import Filter, real_type
from gpuproc.ops.pixels.border import border_indices
from gpuproc.ops.step import Outcome

# Elements in a run of outputs whose sums stay in the first-level cache.
_RUN = 768


def run(step: Filter, image: Array) -> Outcome:
    source = np.ascontiguousarray(image, real_type(image.dtype))
    if holes := step.holes(image.dtype):
        source = np.ascontiguousarray(np.where(holes.valid(source), source, np.nan))

    def responses() -> Iterator[Array]:
        for passes in step.passes:
            response = source
            for taps, border_value in passes:
                response = correlate(response, taps, step.border, border_value)
            yield response

    results = [reduce(responses(), step.reduce)] if step.reduce else responses()
    if holes and step.keep_type:
        exact = (each.astype(np.float64).clip(holes.least, holes.greatest) for each in results)
        return Outcome([holes.settle(each, image.dtype)[0] for each in exact])
    return Outcome([narrow(result, step.output_type(image.dtype)) for result in results])


def correlate(image: Array, taps: Array, border: str, border_value: float) -> Array:
    """One pass over a contiguous float image, into a new one of its type."""
    height, width = image.shape[:2]
    channels = image.size // (height * width)
    pixels = _padded_indices(width, taps.shape[1], border)[:, None]
    elements = np.where(pixels < 0, -1, pixels * channels + np.arange(channels)).ravel()
    result = np.empty_like(image)
    source = image.reshape(height, -1)
    source.flags.writeable = False  # one compiled form serves read-only images too
    with np.errstate(over="ignore"):
        weights, outside = np.ascontiguousarray(taps, image.dtype), image.dtype.type(border_value)
    rows = _padded_indices(height, taps.shape[0], border)
    patch = patch_height(image.dtype), patch_width(channels)
    _correlate(source, rows, elements, outside, weights, channels, patch, result.reshape(height, -1))
    return result


def reduce(responses: Iterator[Array], how: str) -> Array:
    """The first kernel wins a tie, and NaN wins all."""
    if how == "max-abs":
        responses = (np.abs(response, out=response) for response in responses)
    best = next(responses)
    winners = np.zeros(best.shape, np.uint16)
    for index, response in enumerate(responses, 1):
        _keep_greater(best.reshape(-1), winners.reshape(-1), response.reshape(-1), index)
    return winners if how == "argmax" else best


def narrow(values: Array, dtype: np.dtype[Any]) -> Array:
    """Integers round half to even and saturate; NaN becomes 0. `values` is used up."""
    if dtype.kind != "f" and values.dtype.kind == "f":
        np.clip(np.rint(values, out=values), np.iinfo(dtype).min, np.iinfo(dtype).max, out=values)
        values[np.isnan(values)] = 0
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)


def _padded_indices(size: int, side: int, border: str) -> Array:
    return border_indices(size, side // 2, (side - 1) // 2, border)


@jit
def _correlate(
    source: Array,
    rows: Array,
    elements: Array,
    outside: Any,
    taps: Array,
    channels: int,
    patch: tuple[int, int],
    result: Array,
) -> None:
    """Goes down the image in runs, keeping the bordered rows under the kernel in a ring."""
    height, width = taps.shape
    halo = (width - 1) * channels
    ring = np.empty((height, min(_RUN, result.shape[1]) + halo), source.dtype)
    work = np.empty((2, _RUN), source.dtype)
    for left in range(0, result.shape[1], _RUN):
        count = min(_RUN, result.shape[1] - left)
        wanted = elements[left : left + count + halo]
        for position in range(len(rows)):
            _gather(ring[position % height], source, rows[position], wanted, outside)
            y = position - (height - 1)
            if y >= 0:
                totals = result[y, left : left + count]
                _sum_patches(totals, work[0, :count], work[1, :count], ring, y, taps, channels, patch)


@jit
def _gather(line: Array, source: Array, y: int, elements: Array, outside: Any) -> None:
    row = source[max(y, 0)]
    for i in range(len(elements)):
        line[i] = outside if y < 0 or elements[i] < 0 else row[np.uint64(elements[i])]


@jit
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
    totals[:] = 0
    sums[:] = 0
    for top in range(0, height, patch[0]):
        for left in range(0, width, patch[1]):
            if top or left:
                _carry(totals, sums)
            for x in range(left, min(left + patch[1], width)):
                _sum_column(column, ring, y, x * channels, taps[:, x], top, min(top + patch[0], height))
                for i in range(len(sums)):
                    sums[i] += column[i]
    for i in range(len(sums)):
        totals[i] += sums[i]


@jit
def _sum_column(column: Array, ring: Array, y: int, start: int, taps: Array, top: int, bottom: int) -> None:
    """Four taps a sweep while they last, which saves most of the loads and stores of `column`."""
    height = len(ring)
    column[:] = 0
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


@jit
def _carry(totals: Array, sums: Array) -> None:
    for i in range(len(sums)):
        rounded = totals[i] + sums[i]
        lost = (totals[i] - rounded) + sums[i]
        totals[i] = rounded
        sums[i] = lost if np.isfinite(rounded) else 0


@jit
def _keep_greater(best: Array, winners: Array, response: Array, index: int) -> None:
    for i in range(len(best)):
        if not (response[i] <= best[i] or np.isnan(best[i])):
            best[i], winners[i] = response[i], index
