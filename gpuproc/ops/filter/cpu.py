"""Correlation on the CPU. It rounds where filter.cu does, so that both devices give the same bits."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array
from gpuproc.ops.filter.cuda import patch_height, patch_width
from gpuproc.ops.filter.step import Filter, real_type
from gpuproc.ops.pixels.border import border_indices
from gpuproc.ops.step import Outcome

_CORRELATE = Loop("gpuproc.ops.filter.loops", "make_correlate")
_KEEP_GREATER = Loop("gpuproc.ops.filter.loops", "make_keep_greater")
# The width of a strip, in values. Its sums fit in the first-level cache.
_RUN = 768
_CACHE_LINE = 64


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
    """Correlate a contiguous float image with one kernel. The result has the same type."""
    height, width = image.shape[:2]
    channels = image.size // (height * width)
    pixels = _padded_indices(width, taps.shape[1], border)[:, None]
    elements = np.where(pixels < 0, -1, pixels * channels + np.arange(channels)).ravel()
    result = np.empty_like(image)
    with np.errstate(over="ignore"):
        weights, outside = np.ascontiguousarray(taps, image.dtype), image.dtype.type(border_value)
    rows = _padded_indices(height, taps.shape[0], border)
    patch = patch_height(image.dtype), patch_width(channels)
    length = width * channels
    strip = min(_RUN, length)
    ring = _aligned(len(taps) * (strip + (taps.shape[1] - 1) * channels), image.dtype)
    work = _aligned(2 * strip, image.dtype)
    borders = rows, elements, float(outside)
    _CORRELATE(
        (), image, result, height, length, channels, *borders, weights, *taps.shape, *patch, strip, ring, work
    )
    return result


def reduce(responses: Iterator[Array], how: str) -> Array:
    """Keep the greatest response, or its index. A tie goes to the first kernel. NaN is the greatest."""
    if how == "max-abs":
        responses = (np.abs(response, out=response) for response in responses)
    best = next(responses)
    winners = np.zeros(best.shape, np.uint16)
    for index, response in enumerate(responses, 1):
        _KEEP_GREATER((), best, winners, response, best.size, index)
    return winners if how == "argmax" else best


def narrow(values: Array, dtype: np.dtype[Any]) -> Array:
    """Integers round half to even and saturate; NaN becomes 0. `values` is overwritten."""
    if dtype.kind != "f" and values.dtype.kind == "f":
        np.clip(np.rint(values, out=values), np.iinfo(dtype).min, np.iinfo(dtype).max, out=values)
        values[np.isnan(values)] = 0
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)


def _aligned(count: int, dtype: np.dtype[Any]) -> Array:
    """An empty array that starts on a cache line, so that vector loads do not cross lines."""
    memory = np.empty(count * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.frombuffer(memory, dtype, count, -memory.ctypes.data % _CACHE_LINE)


def _padded_indices(size: int, side: int, border: str) -> Array:
    return border_indices(size, side // 2, (side - 1) // 2, border)
