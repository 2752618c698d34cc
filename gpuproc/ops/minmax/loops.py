"""The search that leaves values out, as a native loop."""

from collections.abc import Callable
from typing import Any


def make_scan(channels: int, masked: bool) -> Callable[..., None]:
    def scan(
        pixels: Any,
        size: int,
        channel: int,
        selected: Any,
        low: float,
        high: float,
        hole: float,
        ignored: float,
        found: Any,
    ) -> None:
        """`found` gets the positions of the least and the greatest, and the count."""
        least = greatest = pixels[channel]
        least_at = greatest_at = count = 0
        for position in range(size):
            value = pixels[position * channels + channel]
            if (masked and not selected[position]) or not low <= value <= high or value in (hole, ignored):
                continue
            if value < least or not count:
                least, least_at = value, position
            if value > greatest or not count:
                greatest, greatest_at = value, position
            count += 1
        found[0], found[1], found[2] = least_at, greatest_at, count

    return scan
