"""Sums and histograms, as native loops. `low`, `high`, `hole` and `ignored` are a `Counted`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit


@njit(inline="always")
def _passes(value: Any, low: float, high: float, hole: float, ignored: float) -> Any:
    return (low <= value) & (value <= high) & (value != hole) & (value != ignored)


def make_sums(channels: int, masked: bool, filtered: bool) -> Callable[..., None]:
    def sums(
        pixels: Any,
        length: int,
        channel: int,
        selected: Any,
        low: float,
        high: float,
        hole: float,
        ignored: float,
        found: Any,
    ) -> None:
        """The loop has no branch on a value, so that the compiler can vectorise it."""
        count = total = squares = 0
        least, greatest = np.int32(65536), np.int32(-65536)
        for position in range(length):
            value = np.int32(pixels[position * channels + channel])
            counts = True
            if masked:
                counts = selected[position] != 0
            if filtered:
                counts &= _passes(value, low, high, hole, ignored)
            least = min(least, value if counts else np.int32(65536))
            greatest = max(greatest, value if counts else np.int32(-65536))
            term = int(value) if counts else 0
            count += counts
            total += term
            squares += term * term
        found[0], found[1], found[2], found[3], found[4] = count, least, greatest, total, squares

    return sums


def make_spread(channels: int, masked: bool) -> Callable[..., None]:
    def spread(
        pixels: Any,
        length: int,
        channel: int,
        selected: Any,
        low: float,
        high: float,
        hole: float,
        ignored: float,
        found: Any,
    ) -> None:
        """Two passes: the second sums the distances from the first one's mean, and so corrects it."""
        count, total, least, greatest = 0, 0.0, math.inf, -math.inf
        for position in range(length):
            value = np.float64(pixels[position * channels + channel])
            if (not masked or selected[position]) and _passes(value, low, high, hole, ignored):
                count += 1
                total += value
                least, greatest = min(least, value), max(greatest, value)
        mean, drift, squares = total / count, 0.0, 0.0
        for position in range(length):
            value = np.float64(pixels[position * channels + channel])
            if (not masked or selected[position]) and _passes(value, low, high, hole, ignored):
                drift += value - mean
                squares += (value - mean) * (value - mean)
        found[0], found[1], found[2] = count, least, greatest
        found[3], found[4] = mean + drift / count, max(squares - drift * (drift / count), 0.0)

    return spread


def make_bins(channels: int, masked: bool) -> Callable[..., None]:
    def bins(
        pixels: Any,
        length: int,
        selected: Any,
        low: float,
        high: float,
        hole: float,
        ignored: float,
        offset: float,
        scale: float,
        first: float,
        last: float,
        span: float,
        number: float,
        counts: Any,
    ) -> None:
        """As `Binning` of histogram.cu, bit for bit."""
        for position in range(length):
            if masked and not selected[position]:
                continue
            for channel in range(channels):
                stored = np.float64(pixels[position * channels + channel])
                value = stored if scale == 1 else (stored - offset) / scale
                if _passes(stored, low, high, hole, ignored) and first <= value <= last:
                    place = min(int((value - first) * number / span), int(number) - 1)
                    counts[channel * int(number) + place] += 1

    return bins
