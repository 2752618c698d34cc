"""The statistics of one image on the CPU."""

from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec, packed
from gpuproc.ops.measure.counted import Counted
from gpuproc.ops.measure.mask import selection
from gpuproc.ops.stats.findings import Bins
from gpuproc.ops.stats.step import Moments, Stats, is_exact
from gpuproc.ops.step import Outcome

_NO_MASK = np.empty(0, np.uint8)
# So many squares of 16 bits add up within 64.
_EXACT_PIXELS = 1 << 30


def run(step: Stats, image: Array, mask: Array | None = None) -> Outcome:
    encoding = step.decoded_as
    stored = packed(encoding.stored(image) if encoding else image)
    spec = Spec.of(stored)
    pixels, counted = stored.reshape(-1, spec.channels), step.counted(spec.dtype)
    selected = (
        _NO_MASK
        if mask is None
        else selection(mask, step.mask_value, step.mask is None).ravel().view(np.uint8)
    )
    measure = _sums if is_exact(spec.dtype) else _spread
    moments = [measure(pixels, channel, selected, counted) for channel in range(spec.channels)]
    bins = step.bins(spec.dtype)
    counts = None if bins is None else _histograms(step, bins, pixels, selected, counted)
    return Outcome([], partial(step.report, moments, counts, (spec.width, spec.height), spec.dtype))


def _sums(pixels: Array, channel: int, selected: Array, counted: Counted) -> Moments:
    parts = []
    constants = pixels.shape[1], len(selected) > 0, not counted.is_any_value
    for start in range(0, len(pixels), _EXACT_PIXELS):
        part, found = pixels[start : start + _EXACT_PIXELS], np.empty(5, np.int64)
        _SUMS(constants, part, len(part), channel, selected[start:], *map(float, counted), found)
        parts.append(found.tolist())
    counts, least, greatest, totals, squares = zip(*parts, strict=True)
    return sum(counts), min(least), max(greatest), sum(totals), sum(squares)


def _spread(pixels: Array, channel: int, selected: Array, counted: Counted) -> Moments:
    found, constants = np.empty(5), (pixels.shape[1], len(selected) > 0)
    _SPREAD(constants, pixels, len(pixels), channel, selected, *map(float, counted), found)
    count, least, greatest, mean, spread = found.tolist()
    return int(count), least, greatest, mean, spread


def _histograms(step: Stats, bins: Bins, pixels: Array, selected: Array, counted: Counted) -> Array:
    counts = np.zeros((pixels.shape[1], bins.number), np.int64)
    constants = pixels.shape[1], len(selected) > 0
    _BINS(constants, pixels, len(pixels), selected, *map(float, counted), *step.binning(bins), counts)
    return counts


def _counted_values(constants: tuple[int, ...], pixels: Array, *rest: Any) -> Array:
    _, channel, selected, low, high, hole, ignored = rest
    values = pixels[:, channel].astype(np.float64)
    counts = (low <= values) & (values <= high) & (values != hole) & (values != ignored)
    return values[counts & (selected[: len(values)] != 0) if constants[1] else counts]


def _sums_by_numpy(*arguments: Any) -> None:
    values, found = _counted_values(*arguments[:-1]).astype(np.int64), arguments[-1]
    found[:] = (
        len(values),
        values.min(initial=65536),
        values.max(initial=-65536),
        values.sum(),
        values @ values,
    )


def _spread_by_numpy(*arguments: Any) -> None:
    def total(terms: Array) -> Any:
        return np.append(0.0, terms).cumsum()[-1]  # Unlike `sum`, this adds in the loop's order.

    values, found = _counted_values(*arguments[:-1]), arguments[-1]
    count = len(values)
    found[:3] = (count, values[values.argmin()], values[values.argmax()]) if count else (0, np.inf, -np.inf)
    with np.errstate(all="ignore"):
        mean = total(values) / count
        drift, squares = total(values - mean), total((values - mean) ** 2)
        found[3:] = mean + drift / count, max(squares - drift * (drift / count), 0.0)


_LOOPS = "gpuproc.ops.stats.loops"
_SUMS, _SPREAD = Loop(_LOOPS, "make_sums", _sums_by_numpy), Loop(_LOOPS, "make_spread", _spread_by_numpy)
_BINS = Loop(_LOOPS, "make_bins")
