"""COCO's run-length masks: the lengths of the runs of 0 and of 1, down one column after another."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import Array
from gpuproc.samples.annotations.placement import Move
from gpuproc.samples.annotations.polygons import Box
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.rounding import ScaledSide

# As for a mask member, a position halfway between two pixels takes the later one.
_HALF = 0.5 + 2.0**-28
_ROWS_AT_ONCE = 256
# The compressed form has five bits of a number in each character, and a flag that says whether more follow.
_FIRST_CHARACTER, _MORE, _SIGN, _MOST_CHARACTERS = 48, 0x20, 0x10, 12


class Patch(NamedTuple):
    """The smallest rectangle that holds all of a mask's pixels. Its top left pixel is (x, y)."""

    x: int
    y: int
    pixels: Array

    @property
    def box(self) -> Box:
        return self.x, self.y, self.x + self.pixels.shape[1], self.y + self.pixels.shape[0]


EMPTY = Patch(0, 0, np.zeros((0, 0), bool))


class Runs(NamedTuple):
    """A mask that is not decoded yet. Its runs of 1 go from `starts` to `ends`, counted down the columns."""

    starts: Array
    ends: Array
    height: int

    @classmethod
    def of(cls, counts: Array, width: int, height: int) -> "Runs":
        """Raises ValueError if the counts do not fill an image of this size."""
        total = width * height
        if ((counts < 0) | (counts > total)).any() or counts.sum() != total:
            raise ValueError(f"its run lengths do not add up to {width} x {height} pixels")
        ends, lengths = counts.cumsum()[1::2], counts[1::2]
        return cls((ends - lengths)[lengths > 0], ends[lengths > 0], height)

    @property
    def box(self) -> tuple[int, int, int, int]:
        """That of a mask which is not empty."""
        (lefts, tops), (rights, bottoms) = (np.divmod(at, self.height) for at in (self.starts, self.ends - 1))
        top, bottom = (0, self.height) if (lefts != rights).any() else (tops.min(), bottoms.max() + 1)
        return int(lefts[0]), int(top), int(rights[-1]) + 1, int(bottom)

    def decoded(self) -> Patch:
        """Raises ValueError for a mask that is too large."""
        left, top, right, bottom = self.box
        width, height = right - left, bottom - top
        if width * height > MAX_PIXELS:
            raise ValueError(f"its mask spans {width} x {height} pixels, over the limit of {MAX_PIXELS:,}")
        columns, rows = np.divmod(self.starts, self.height)
        starts = (columns - left) * height + rows - top
        changes = np.stack([starts, starts + self.ends - self.starts], 1).ravel()
        lengths = np.diff(changes, prepend=0, append=width * height)
        return Patch(left, top, np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T)


def counts_of(patch: Patch, width: int, height: int) -> Array:
    """The run lengths of an image of this size that holds the patch."""
    columns, rows = np.nonzero(np.diff(patch.pixels.T, axis=1, prepend=False, append=False))
    changes, repeats = np.unique((columns + patch.x) * height + rows + patch.y, return_counts=True)
    # A change comes twice where a run goes on from the end of one column into the next.
    changes = changes[(repeats == 1) & (changes < width * height)]
    return np.diff(changes, prepend=0, append=width * height)


def warped(patch: Patch, move: Move, reach: Box) -> Patch:
    """Each new pixel takes the nearest old one. `reach` is a box that holds all of the new mask."""
    low_x, high_x, low_y, high_y = move.geometry.kept
    left, top = (max(math.floor(edge) - 1, 0) for edge in reach[:2])
    right, bottom = min(math.ceil(reach[2]) + 1, move.width), min(math.ceil(reach[3]) + 1, move.height)
    if left >= right or top >= bottom or not patch.pixels.size:
        return EMPTY
    made, x, box = np.empty((bottom - top, right - left), bool), np.arange(left, right), patch.box
    for start in range(top, bottom, _ROWS_AT_ONCE):
        y = np.arange(start, min(start + _ROWS_AT_ONCE, bottom))[:, None]
        across, down = _old_places(move, x, y)
        columns, has_column = _nearest(across, box[0], box[2], low_x, high_x)
        rows, has_row = _nearest(down, box[1], box[3], low_y, high_y)
        made[start - top :][:_ROWS_AT_ONCE] = patch.pixels[rows, columns] & has_column & has_row
    columns, rows = np.flatnonzero(made.any(0)), np.flatnonzero(made.any(1))
    if not rows.size:
        return EMPTY
    pixels = made[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return Patch(left + int(columns[0]), top + int(rows[0]), pixels)


def _old_places(move: Move, x: Array, y: Array) -> tuple[Array, Array]:
    """Where a row of x and a column of y lie in the old image. Rounding down gives the nearest pixel."""
    rounding = move.rounding or move.geometry
    if not isinstance(rounding, Geometry):
        return _places(rounding[0], move.width)[x], _places(rounding[1], move.height)[y]
    xx, xy, x0, yx, yy, y0, _ = rounding
    # Leaving out a term that is 0 keeps the array to one row or one column.
    return xx * x + (xy * y if xy else 0) + (x0 + _HALF), (yx * x if yx else 0) + yy * y + (y0 + _HALF)


@lru_cache(16)
def _places(side: ScaledSide, size: int) -> Array:
    """The old pixel of each new one, or -1 in the border. A resize adds its steps up, as Pillow does."""
    start, length, scaled, offset, is_reversed = side
    step, numbers = length / scaled, np.arange(offset, offset + size)
    steps = np.full(min(max(offset + size, 1), scaled), step)
    steps[0] = step / 2
    places = start + np.minimum(steps.cumsum().astype(np.int64), length - 1)
    places = np.where((numbers >= 0) & (numbers < scaled), places.take(numbers, mode="clip"), -1)
    return places[::-1] if is_reversed else places


def _nearest(places: Array, start: float, end: float, low: float, high: float) -> tuple[Array, Array]:
    """Each place's index along one side of a patch, and whether it lies in the patch and has been kept."""
    is_inside = (places >= max(start, low + 0.5)) & (places < min(end, high + 0.5))
    return places.clip(start, end - 1).astype(np.intp) - int(start), is_inside


def decompressed(text: str) -> Array:
    """The counts in a string. From the fourth on, each is stored less the one two places before it."""
    codes = np.frombuffer(text.encode(errors="replace"), np.uint8).astype(np.int64) - _FIRST_CHARACTER
    lasts = np.flatnonzero(codes & _MORE == 0)
    lengths = np.diff(lasts, prepend=-1)
    is_whole = lasts.size and lasts[-1] == len(codes) - 1 and lengths.max() <= _MOST_CHARACTERS
    if not is_whole or codes.min() < 0 or codes.max() >= 2 * _MORE:
        raise ValueError("its compressed run lengths are damaged")
    firsts = lasts + 1 - lengths
    shifts = 5 * (np.arange(len(codes)) - np.repeat(firsts, lengths))
    counts = np.add.reduceat((codes & (_MORE - 1)) << shifts, firsts)
    counts -= np.where(codes[lasts] & _SIGN, 1 << (5 * lengths), 0)
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return counts


def compressed(counts: Array) -> str:
    numbers = counts.astype(np.int64)
    numbers[3:] -= counts[1:-2]
    rests = numbers[:, None] >> (5 * np.arange(_MOST_CHARACTERS))
    has_more = (rests < -_SIGN) | (rests >= _SIGN)
    codes = (rests & (_MORE - 1)) + has_more * _MORE + _FIRST_CHARACTER
    is_used = np.arange(_MOST_CHARACTERS) <= has_more.sum(1, keepdims=True)
    return codes[is_used].astype(np.uint8).tobytes().decode()
