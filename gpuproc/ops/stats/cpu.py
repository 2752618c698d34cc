"""The statistics of one image on the CPU."""

from functools import partial

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.measure.counted import Counted
from gpuproc.ops.measure.mask import selection
from gpuproc.ops.stats.findings import Bins
from gpuproc.ops.stats.step import Moments, Stats, is_exact
from gpuproc.ops.step import Outcome

_LOOPS = "gpuproc.ops.stats.loops"
_SUMS, _SPREAD, _BINS = (Loop(_LOOPS, name) for name in ("make_sums", "make_spread", "make_bins"))
_NO_MASK = np.empty(0, np.uint8)
# So many squares of 16 bits add up within 64.
_EXACT_PIXELS = 1 << 30


def run(step: Stats, image: Array, mask: Array | None = None) -> Outcome:
    encoding = step.decoded_as
    stored = np.require(encoding.stored(image) if encoding else image, requirements=("C", "A"))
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
