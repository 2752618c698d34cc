"""A pair's disparities on the CPU. rules.py has the method."""

from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, ceil_div, round_up
from gpuproc.ops.match import checking, rules
from gpuproc.ops.match.rules import DIRECTIONS, HOLE, SUBPIXELS, Search
from gpuproc.ops.match.step import Match
from gpuproc.ops.step import Outcome

_CENSUS, _PROBE, _SWEEP, _REFINE, _MEDIAN, _SPECKLES = (
    Loop("gpuproc.ops.match.loops", f"make_{name}")
    for name in ("census", "probe", "sweep", "refine", "median", "speckles")
)
# The loops take this many pixels or disparities at a time, and read this far around a pixel.
_VECTOR, _MARGIN = 32, 2 * rules.MEDIAN_STEP
# A pair whose sums take more than this is matched in bands of rows.
BAND_BYTES = 128 << 20
_UP, _DOWN = -1, 1


def run(step: Match, left: Array, right: Array) -> Outcome:
    search, (height, width) = step.search, left.shape[:2]
    pair = _Pair(_grey(left), _grey(right))
    values = pair.refined(search, *pair.choices(search, step.paths))
    _SPECKLES(
        (SUBPIXELS, HOLE),
        values,
        height,
        width,
        rules.speckle_pixels(values.size),
        np.empty(values.size, np.int32),
        np.zeros(values.size, np.uint8),
    )
    made = _stored(_filled(values) if step.fill else values, search.least, step.is_kitti)
    if step.unchecked:
        return Outcome([made])
    return Outcome([made], partial(checking.findings, pair.probes(search), search, height))


class _Pair:
    """The census of both views. Planes have rows of `pitch` elements."""

    def __init__(self, left: Array, right: Array) -> None:
        self.height, self.width = left.shape
        self.pitch = round_up(self.width, _VECTOR)
        self.size = self.height, self.width, self.pitch
        apart = _difference(left[:, rules.CONTRAST_STEP :], left[:, : -rules.CONTRAST_STEP])
        self.contrast = max(int(apart.sum(dtype=np.int64)) // left.size, 1)
        self.grey, self.near_borders = left, (_near_border(left), _near_border(right))
        self.left, self.right, self.masks = np.empty((3, self.height, self.pitch), np.uint32)
        self.weights = np.empty((self.height, self.pitch), np.uint16)
        window = rules.FAR_COLUMN, *rules.WINDOW_X, *rules.WINDOW_Y
        constants = _MARGIN, rules.COST_SCALE, rules.LEAST_SIMILAR, *window
        for view, census, contrast in (right, self.right, 0), (left, self.left, self.contrast):
            self.padded = self._pad(view, mode="edge")
            _CENSUS(constants, self.padded, *self.size, contrast, census, self.masks, self.weights)

    def _pad(self, plane: Array, **how: Any) -> Array:
        return np.pad(plane, ((_MARGIN, _MARGIN), (_MARGIN, self.pitch - self.width + _MARGIN)), **how)

    def probes(self, search: Search) -> Array:
        found = np.full(
            (rules.PROBE_ROWS * rules.PROBE_COLUMNS, rules.PROBE_MATCHES), rules.NOT_FOUND, np.uint32
        )
        grid = rules.PROBE_COLUMNS, rules.PROBE_ROWS, rules.PROBE_STEP
        constants = *grid, rules.PROBE_ROWS_APART, rules.PROBE_ZERO
        _PROBE(constants, self.left, self.right, *self.size, *search, search.probe_reach, found)
        return found

    def _jump_penalties(self, paths: int) -> Array:
        """P2 for the step to each pixel on each path. It is 0 where a path starts."""
        penalties = np.zeros((paths, self.height, self.width), np.uint8)
        by_difference = rules.P2 * self.contrast // (self.contrast + np.arange(1 << 16))
        by_difference = np.maximum(by_difference, rules.P1_IN_ROW).astype(np.uint8)
        for path in range(0, paths, 2):
            dx, dy = DIRECTIONS[path]
            after = np.s_[dy:, max(dx, 0) : self.width + min(dx, 0)]
            before = np.s_[: self.height - dy, max(-dx, 0) : self.width - max(dx, 0)]
            penalty = by_difference.take(_difference(self.grey[after], self.grey[before]))
            penalties[path][after] = penalties[path + 1][before] = penalty
        return penalties

    def choices(self, search: Search, paths: int) -> tuple[Array, Array]:
        """The best disparity of each pixel of the left view, and of the right view.

        A sweep upwards leaves its sums, to which a sweep downwards adds. If there are several bands, a first
        sweep upwards only notes the state in which its paths enter each.
        """
        height, width, depth = self.height, self.width, round_up(search.ndisp, _VECTOR)
        rows = min(max(BAND_BYTES // (width * depth), round((3 * height) ** 0.5)), height)
        sums = np.empty((rows, width, depth), np.uint8)
        chosen, chosen_right = np.empty((2, height, width), np.uint16)
        planes = self.left, self.right, self.masks, self.weights, self._jump_penalties(paths)
        scratch = np.empty(8 * (width + depth), np.uint8), np.empty(width + depth, np.uint16)
        constants = (
            rules.MOST_COST,
            rules.OUTSIDE_COST,
            rules.P1_IN_ROW,
            rules.P1_BETWEEN_ROWS,
            rules.SUM_SHIFT,
            rules.INDEX_BITS,
        )

        def sweep(band: int, direction: int, state: Array) -> Array:
            first, end = band * rows, min((band + 1) * rows, height)
            where = *self.size, *search, paths, first, end, direction
            _SWEEP(constants, *planes, *where, state, *scratch, sums, chosen, chosen_right)
            return state

        # Each line of a path has a padding, and then its disparities. The row is one line more.
        start = np.full(((paths // 2 - 1) * width + 2, depth + _VECTOR), 255, np.uint8)
        entering, down = [start], start.copy()
        for band in range(ceil_div(height, rows) - 1, 0, -1):
            entering.append(sweep(band, _UP, entering[-1].copy()))
        for band in range(len(entering)):
            sweep(band, _UP, entering.pop())
            sweep(band, _DOWN, down)
        return chosen, chosen_right

    def refined(self, search: Search, chosen: Array, chosen_right: Array) -> Array:
        """The map after the left-right check, with its fractions and the median."""
        values = np.empty((self.height, self.width), np.uint16)
        constants = rules.INDEX_BITS, rules.FRACTION_STEP, SUBPIXELS, HOLE
        planes = self.left, self.right, self.weights, *self.near_borders, chosen, chosen_right
        _REFINE(constants, *planes, *self.size, *search, values)
        medians = np.empty((self.height, self.pitch), np.uint16)
        padded, taps = self._pad(values, constant_values=HOLE), np.empty((25, _VECTOR), np.uint16)
        bits = (SUBPIXELS * search.ndisp - 1).bit_length()
        _MEDIAN(
            (rules.MEDIAN_STEP, HOLE), padded, self.padded, *self.size, self.contrast, bits, taps, medians
        )
        return np.ascontiguousarray(medians[:, : self.width])


def _grey(view: Array) -> Array:
    """16 bits of brightness. Colour keeps its fractions, which are all the texture that dark areas have."""
    wide: Array = view.astype(np.uint16 if view.dtype == np.uint8 else np.uint32)
    if view.ndim == 3 and view.shape[2] >= 3:
        wide = 77 * wide[..., 0] + 150 * wide[..., 1] + 29 * wide[..., 2]
    else:
        wide = 256 * (wide if view.ndim == 2 else wide[..., 0])
    return wide if view.dtype == np.uint8 else (wide >> 8).astype(np.uint16)


def _near_border(grey: Array) -> Array:
    """1 where the census reaches a border, and else 0."""
    near, across, down = np.zeros(grey.shape, np.uint8), rules.REACH_X, rules.REACH_Y
    for marks, lines, reach in (near, grey, across), (near.T, grey.T, down):
        for side in np.s_[:], np.s_[:, ::-1]:
            black = np.flatnonzero(lines[side][:, 0] == 0)
            in_border = np.logical_and.accumulate(lines[side][black] == 0, axis=1)
            marks[side][black] |= np.arange(lines.shape[1]) < in_border.sum(1, keepdims=True) + reach
    return near


def _difference(a: Array, b: Array) -> Array:
    return np.maximum(a, b) - np.minimum(a, b)


def _filled(values: Array) -> Array:
    """Each hole takes the farther of the nearest values in its row. Empty rows then do so by columns."""
    for axis in 1, 0:
        is_valid, length = values != HOLE, values.shape[axis]
        places = np.expand_dims(np.arange(length, dtype=np.int32), 1 - axis)
        before = np.maximum.accumulate(np.where(is_valid, places, 0), axis)
        after = np.flip(
            np.minimum.accumulate(np.flip(np.where(is_valid, places, length - 1), axis), axis), axis
        )
        values = np.minimum(np.take_along_axis(values, before, axis), np.take_along_axis(values, after, axis))
        if (values[:, 0] != HOLE).all():
            break
    return values


def _stored(values: Array, least: int, is_kitti: bool) -> Array:
    if is_kitti:
        return np.where(values == HOLE, 0, np.maximum(values * (256 // SUBPIXELS) + 256 * least, 1))
    return np.where(values == HOLE, np.float32(np.inf), values / np.float32(SUBPIXELS) + np.float32(least))
