"""The measures of a picture, as native loops. measure.cu explains them, and gives the same numbers."""

from collections.abc import Callable
from typing import Any

from numba import int32, njit, uint64

STRAIGHT, PREMULTIPLIED = 1, 2
TILE = 16

_inlined: Any = njit(inline="always", error_model="numpy")


@_inlined
def _mixed(word: Any, place: int) -> Any:
    z = word + uint64(place) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> uint64(27)) * uint64(0x94D049BB133111EB)
    return z ^ z >> uint64(31)


@_inlined
def _word(data: Any, first: int, count: int) -> Any:
    word = uint64(0)
    for at in range(count):
        word |= uint64(data[first + at]) << uint64(8 * at)
    return word


def make_digest() -> Callable[..., None]:
    def digest(data: Any, row_bytes: int, height: int, width: int, found: Any) -> None:
        total, words = _mixed(uint64(row_bytes << 32 | width), 0), (row_bytes + 7) // 8
        for y in range(height):
            for x in range(words - 1):
                total += _mixed(_word(data, y * row_bytes + 8 * x, 8), y * words + x + 1)
            done = 8 * (words - 1)
            total += _mixed(_word(data, y * row_bytes + done, row_bytes - done), (y + 1) * words)
        found[0] = total

    return digest


def make_grey(channels: int, alpha: int, ground: int) -> Callable[..., None]:
    green, blue = (1, 2) if channels > 2 else (0, 0)

    @_inlined
    def laid_over(value: Any, opacity: Any) -> Any:
        if alpha == STRAIGHT:
            value = (value * opacity + 127) // 255
        return min(value + (255 - opacity if ground else 0), 255) if alpha else value

    def grey(pixels: Any, count: int, made: Any, found: Any) -> None:
        total, color = 0, int32(0)
        for at in range(count):
            opacity = int32(pixels[at * channels + channels - 1])
            r = int32(laid_over(int32(pixels[at * channels]), opacity))
            g = int32(laid_over(int32(pixels[at * channels + green]), opacity))
            b = int32(laid_over(int32(pixels[at * channels + blue]), opacity))
            made[at] = level = int32(19595 * r + 38470 * g + 7471 * b + 32768) >> 16
            total += level
            color = max(color, int32(max(r, g, b) - min(r, g, b)))
        found[0], found[1] = total, color

    return grey


def make_detail() -> Callable[..., None]:
    def detail(grey: Any, width: int, height: int, found: Any) -> None:
        count = 0
        for y in range(height - 1):
            for at in range(y * width, (y + 1) * width - 1):
                count += int32(grey[at] + grey[at + width + 1]) != int32(grey[at + 1] + grey[at + width])
        found[0] = count

    return detail


@njit(error_model="numpy")
def _energies(grey: Any, width: int, step: int, left: int, top: int, right: int, bottom: int) -> Any:
    slopes = bends = 0
    for y in range(top, bottom):
        for at in range(y * width + left, y * width + right):
            before, after = int32(grey[at - step]), int32(grey[at + step])
            slope, bend = after - before, after + before - 2 * int32(grey[at])
            slopes += slope * slope
            bends += bend * bend
    return slopes, bends


@njit(error_model="numpy")
def _edges(grey: Any, width: int, height: int, step: int) -> Any:
    """Along one axis: the sharpest tile's value, and the energy of all the slopes."""
    total, count = _energies(grey, width, step, 1, 1, width - 1, height - 1)[0], (width - 2) * (height - 2)
    best = 0
    for row in range((height - 2 + TILE - 1) // TILE):
        for column in range((width - 2 + TILE - 1) // TILE):
            left, top = 1 + column * TILE, 1 + row * TILE
            right, bottom = min(left + TILE, width - 1), min(top + TILE, height - 1)
            slopes, bends = _energies(grey, width, step, left, top, right, bottom)
            floor = min(TILE * TILE, count) * (total + 8 * count) // (2 * count)
            best = max(best, (bends << 16) // (slopes + bends + floor))
    return best, total


def make_measure() -> Callable[..., None]:
    def measure(grey: Any, width: int, height: int, counts: Any, found: Any) -> None:
        """`found` gets the fields of a record from `edges` to `greatest`."""
        across, across_total = _edges(grey, width, height, 1)
        down, down_total = _edges(grey, width, height, width)
        if 64 * across_total < down_total or 64 * down_total < across_total:
            found[0] = across if across_total > down_total else down
        else:
            found[0] = min(across, down)
        pixels, below = width * height, 0
        for at in range(pixels):
            counts[grey[at]] += 1
        for level in range(256):
            for place, rank in enumerate((0, pixels // 100, pixels - 1 - pixels // 100, pixels - 1)):
                if below <= rank < below + counts[level]:
                    found[1 + place] = level
            below += counts[level]

    return measure
