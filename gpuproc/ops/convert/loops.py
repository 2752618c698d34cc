"""A change of element type and channels, as a native loop. pixels.cu is the same, bit for bit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit


@njit(inline="always")
def _mapped(value: float, black: float, white: float, low: float, high: float, to_float: bool) -> float:
    if value != value:
        return value if to_float else low
    scaled = (min(max(value, black), white) - black) * (high - low) / (white - black)
    return scaled if to_float else np.rint(scaled) + low


@njit(inline="always")
def _laid_over(value: float, weight: float, under: float, cover: float, span: float, to_float: bool) -> float:
    mixed = (value * weight + under * (span - cover)) / span
    return mixed if to_float else np.rint(mixed)


@njit(inline="always")
def _is_hole(stored: float, nodata: float) -> bool:
    return stored == nodata or stored != stored


@njit(inline="always")
def _marked(value: float, is_hole: bool, marker: float, beside_marker: float) -> float:
    return marker if is_hole else beside_marker if value == marker else value


def make_change(
    before: int, after: int, maps: bool, counts: bool, to_float: bool, with_holes: int, checks_ids: bool
) -> Callable[..., None]:
    is_color, has_alpha = before >= 3, before % 2 == 0
    flattens = has_alpha and after % 2 == 1

    def change(
        source: Any,
        target: Any,
        length: int,
        black: float,
        white: float,
        clear: float,
        opaque: float,
        low: float,
        high: float,
        least_weight: float,
        under_red: float,
        under_green: float,
        under_blue: float,
        nodata: float,
        marker: float,
        beside_marker: float,
        tally: Any,
    ) -> None:
        outside = nans = 0
        for position in range(length):
            first = position * before
            red: Any = np.float64(source[first])
            green = blue = red
            if is_color:
                green, blue = np.float64(source[first + 1]), np.float64(source[first + 2])
            alpha = np.float64(source[first + before - 1]) if has_alpha else high
            no_red, no_green, no_blue = _is_hole(red, nodata), _is_hole(green, nodata), _is_hole(blue, nodata)
            no_last = _is_hole(alpha, nodata)
            for channel in range(before if counts else 0):
                value = source[first + channel]
                if checks_ids:
                    held = np.float64(np.float32(value)) if to_float else min(max(np.rint(value), low), high)
                    outside += (held != value) & ((value == value) | (not to_float))
                    continue
                if channel < with_holes and _is_hole(value, nodata):
                    continue
                outside += ((value < clear) | (value > opaque)) & (maps or np.isfinite(value))
                nans += value != value
            if maps:
                red = _mapped(red, black, white, low, high, to_float)
                green = _mapped(green, black, white, low, high, to_float)
                blue = _mapped(blue, black, white, low, high, to_float)
                if has_alpha:
                    alpha = _mapped(alpha, clear, opaque, low, high, to_float)
            if flattens:
                cover = min(max(alpha, low), high) - low
                weight = least_weight if cover < least_weight else cover
                red = _laid_over(red, weight, under_red, cover, high - low, to_float)
                green = _laid_over(green, weight, under_green, cover, high - low, to_float)
                blue = _laid_over(blue, weight, under_blue, cover, high - low, to_float)
            if after < 3 and (is_color or flattens):
                gray = (19595 * red + 38470 * green + 7471 * blue) / 65536
                red = gray if to_float else np.floor(gray + 0.5)
            if with_holes:
                red = _marked(red, no_red or (after < 3 and (no_green or no_blue)), marker, beside_marker)
                green = _marked(green, no_green, marker, beside_marker)
                blue = _marked(blue, no_blue, marker, beside_marker)
                if has_alpha and with_holes == before:
                    alpha = _marked(alpha, no_last, marker, beside_marker)
            first = position * after
            target[first] = red
            if after >= 3:
                target[first + 1], target[first + 2] = green, blue
            if after % 2 == 0:
                target[first + after - 1] = alpha
        tally[0], tally[1] = outside, nans

    return change
