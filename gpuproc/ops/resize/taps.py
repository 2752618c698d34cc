"""Which source pixels make each new pixel, and with what weights. weights.cu does the same, bit for bit."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.ops.geometry.window import Axis
from gpuproc.ops.resize.step import SUPPORTS, Resize

# The bits after the point of a fixed weight, as in Pillow.
FRACTION = 22
_PI_REST = 1.2246467991473532e-16
# So many weights are computed at once, and a table of no more is remembered.
_FEW_WEIGHTS = 1 << 14


class Taps(NamedTuple):
    """For each pixel along an axis: its source pixels (first, end, nearest), and their weights."""

    spans: Array
    weights: Array

    def part(self, pixels: slice) -> "Taps":
        return Taps(self.spans[pixels], self.weights[pixels])

    @property
    def reach(self) -> slice:
        return slice(self.spans.item(0, 0), self.spans.item(-1, 1))


def taps_of(step: Resize, axis: Axis, is_fixed: bool) -> Taps:
    """The taps of the pixels from `axis.low` up to `axis.high`. They are only to be read."""
    low, high, most = axis.offset + axis.low, axis.offset + axis.high, step.taps(axis)
    compute = _remembered if (high - low) * most <= _FEW_WEIGHTS else _computed
    return compute(step.chosen_filter, axis.length, axis.scaled, low, high, most, is_fixed)


def _computed(filter: str, length: int, scaled: int, low: int, high: int, most: int, is_fixed: bool) -> Taps:
    step = length / scaled
    stretch = max(step, 1.0)
    pixels, reach = np.arange(low, high), 0.5 * SUPPORTS[filter] * stretch
    centres = (pixels + 0.5) * step
    spans = np.empty((high - low, 3), np.int64)
    spans[:, 0] = pixels if length == scaled else np.maximum(centres - reach + 0.5, 0.0)
    spans[:, 1] = np.minimum(centres + reach + 0.5, np.minimum(spans[:, 0] + most, length))
    # Pillow finds the nearest pixel by adding the step again and again, with all the rounding of that.
    positions = np.full(high, step)
    positions[0] *= 0.5
    spans[:, 2] = np.minimum(positions.cumsum()[low:], length - 1)
    weights, count = (
        np.empty((high - low, most), np.int32 if is_fixed else np.float64),
        _FEW_WEIGHTS // most + 1,
    )
    for part in (slice(start, start + count) for start in range(0, high - low, count)):
        sources = spans[part, 0] + np.arange(most)[:, None]
        found = _response(filter, (sources - centres[part] + 0.5) * (1 / stretch))
        found[sources >= spans[part, 1]] = 0
        totals = found.cumsum(axis=0)[-1]  # Unlike `sum`, this always adds in order.
        found /= totals + (totals == 0)
        weights[part] = (found * (1 << FRACTION) + np.copysign(0.5, found) if is_fixed else found).T
    return Taps(spans, weights)


_remembered = lru_cache(256)(_computed)


def _response(filter: str, x: Array) -> Array:
    far = np.abs(x)
    if filter == "bilinear":
        return np.maximum(1 - far, 0.0)
    if filter == "bicubic":
        outer = np.where(far < 2, (((far - 5) * far + 8) * far - 4) * -0.5, 0.0)
        return np.where(far < 1, (1.5 * far - 2.5) * far * far + 1, outer)
    if filter == "lanczos":
        return np.where((x >= -3) & (x < 3), _sinc(x) * _sinc(x / 3), 0.0)
    return np.where((x > -0.5) & (x <= 0.5), 1.0, 0.0)


def _sinc(x: Array) -> Array:
    """By Taylor's series, because the sines of CUDA and of the C library differ in their last bits."""
    angle, turns = x * np.pi, np.rint(x)
    rest = angle - turns * np.pi - turns * _PI_REST
    square, series = rest * rest, np.ones_like(x)
    for n in range(22, 0, -2):
        series = 1 - square * (1 / (n * (n + 1))) * series
    return np.divide(np.where(turns % 2, -rest, rest) * series, angle, out=np.ones_like(x), where=x != 0)
