"""The matcher's native loops, on vectors of 32 pixels or 32 disparities. rules.py has the method."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int64, njit, uint8, uint16, uint32

from gpuproc.core.vectors import (
    LANES,
    all_of,
    as_type,
    below,
    greatest_of,
    lane_numbers,
    least,
    least_of,
    load,
    popcount,
    saturating_add,
    store,
)


@njit(inline="always")
def _difference(a: Any, b: Any) -> Any:
    return greatest_of(a, b) - least_of(a, b)


@njit(inline="always")
def _clamped(value: int, size: int) -> int:
    return min(max(value, 0), size - 1)


def make_census(
    margin: int, cost_scale: int, least_similar: int, far_column: int, *window: int
) -> Callable[..., None]:
    half = np.reshape(window, (2, 16))
    columns, rows = np.hstack([half, -half])

    def census(
        grey: Any, height: int, width: int, pitch: int, contrast: int, bits: Any, masks: Any, weights: Any
    ) -> None:
        """With no `contrast` it makes only `bits`."""
        stride = pitch + 2 * margin
        for y in range(height):
            for x in range(0, pitch, LANES):
                at = (y + margin) * stride + x + margin
                centre, word = load(grey, at), all_of(uint32, 0)
                spread = mask = word
                for bit in range(32):
                    dy, dx = rows[bit], columns[bit]
                    neighbour = load(grey, at + dy * stride + dx)
                    other = load(grey, at + dy * stride) if abs(dx) >= far_column else centre
                    word = word | as_type(uint32, below(neighbour, other)) << bit
                    spread = spread + as_type(uint32, _difference(neighbour, centre))
                store(bits, y * pitch + x, word)
                if not contrast:
                    continue
                limit = as_type(uint16, least_of((spread + 32 * contrast) * 3 >> 7, 0xFFFF))
                for bit in range(32):
                    dy, dx = rows[bit], columns[bit]
                    apart = _difference(load(grey, at + dy * stride + dx), centre)
                    if abs(dx) >= far_column:
                        apart = greatest_of(apart, _difference(load(grey, at + dy * stride), centre))
                    mask = mask | as_type(uint32, below(limit, apart) ^ 1) << bit
                store(masks, y * pitch + x, mask)
                store(weights, y * pitch + x, as_type(uint16, least_of(spread, 1)))
            if contrast:
                for at in range(y * pitch, y * pitch + width):
                    weights[at] *= uint32(256 * cost_scale) // uint32(max(popcount(masks[at]), least_similar))

    return census


def make_probe(columns: int, rows: int, step: int, far: int, zero: int) -> Callable[..., None]:
    def probe(
        left: Any,
        right: Any,
        height: int,
        width: int,
        pitch: int,
        lowest: int,
        count: int,
        reach: int,
        found: Any,
    ) -> None:
        half = 2 * step
        for index in range(columns * rows):
            x = (2 * (index % columns) + 1) * width // (2 * columns)
            y = (2 * (index // columns) + 1) * height // (2 * rows)
            if not (half <= x < width - half and half <= y < height - half):
                continue
            for dy in range(-far, far + 1):
                if not half <= y + dy < height - half or (dy % 2 and abs(dy) > 1):
                    continue
                for other in range(max(x - reach, half), min(x + reach + 1, width - half)):
                    cost = 0
                    for tap in range(25):
                        at = (y + (tap // 5 - 2) * step) * pitch + (tap % 5 - 2) * step
                        cost += popcount(left[at + x] ^ right[at + dy * pitch + other])
                    is_searched = 0 <= x - other - lowest < count
                    slot = 4 * index + (2 + dy % 2 if dy else 1 - is_searched)
                    found[slot] = min(found[slot], (cost << 16) + zero + (dy if dy else x - other))

    return probe


def make_sweep(
    most_cost: int, outside_cost: int, p1_in_row: int, p1_between_rows: int, shift: int, index_bits: int
) -> Callable[..., None]:
    def sweep(
        left: Any,
        right: Any,
        masks: Any,
        weights: Any,
        penalties: Any,
        height: int,
        width: int,
        pitch: int,
        lowest: int,
        count: int,
        paths: int,
        first: int,
        end: int,
        direction: int,
        state: Any,
        planes: Any,
        best_right: Any,
        sums: Any,
        chosen: Any,
        chosen_right: Any,
    ) -> None:
        """Take half of the paths through some rows: those that go down or right, or those that go up or left.

        Upwards it stores `sums`. Downwards it adds its own to them, and chooses.
        """
        depth = (count + LANES - 1) // LANES * LANES
        length = width + depth
        # `planes` holds a row of the right view, reversed so that disparities ascend: four planes for the
        # bytes of the census, and two to replace the cost outside the view. One
        # marks the disparities that pad the last vector, and the last holds a pixel's costs.
        inside, outside, padding, costs = 4 * length, 5 * length, 6 * length, 7 * length
        for k in range(length):
            is_inside = 0 <= width - 1 - lowest - k < width
            planes[inside + k], planes[outside + k] = 255 * is_inside, outside_cost * (not is_inside)
            planes[padding + k] = 255 * (k >= count)
        is_down = direction > 0

        def start_row(y: int) -> None:
            for k in range(length):
                word = right[y * pitch + _clamped(width - 1 - lowest - k, width)]
                for byte in range(4):
                    planes[byte * length + k] = word >> 8 * byte
                best_right[k] = 0xFFFF

        def find_costs(at: int, k: int, cell: int) -> None:
            word, mask, weight = left[at], masks[at], weights[at]
            for i in range(0, depth, LANES):
                bits = all_of(uint8, 0)
                for byte in range(4):
                    differing = load(planes, byte * length + k + i) ^ word >> 8 * byte
                    bits = bits + popcount(differing & mask >> 8 * byte)
                cost = least_of(as_type(uint8, as_type(uint16, bits) * weight + 128 >> 8), most_cost)
                cost = cost & load(planes, inside + k + i) | load(planes, outside + k + i)
                store(planes, costs + i, cost | load(planes, padding + i))
                store(sums, cell + i, load(sums, cell + i) + (cost >> shift) if is_down else all_of(uint8, 0))

        def follow(line: int, p1: int, p2: int, cell: int) -> None:
            """Move a line on by one pixel, in place. The least of its values is kept in its padding."""
            at = line * (depth + LANES) + LANES
            floor, new_floor, lower = state[at - LANES // 2], all_of(uint8, 255), load(state, at - 1)
            for i in range(0, depth, LANES):
                beside = saturating_add(least_of(lower, load(state, at + i + 1)), p1)
                rise = least_of(least_of(load(state, at + i), beside) - floor, p2)
                value = saturating_add(load(planes, costs + i), rise)
                lower, new_floor = load(state, at + i + LANES - 1), least_of(new_floor, value)
                store(state, at + i, value)
                store(sums, cell + i, load(sums, cell + i) + (rise + (1 << shift - 1) >> shift))
            state[at - LANES // 2] = least(new_floor)

        def choose(k: int, cell: int) -> int:
            best = all_of(uint16, 0xFFFF)
            for i in range(0, depth, LANES):
                total = as_type(uint16, load(sums, cell + i) | load(planes, padding + i))
                key = total << index_bits | lane_numbers(uint16) + i
                best = least_of(best, key)
                store(best_right, k + i, least_of(load(best_right, k + i), key))
            return least(best)

        for row in range(end - first):
            y = first + row if is_down else end - 1 - row
            turn = y % width
            start_row(y)
            for column in range(width):
                x = column if is_down else width - 1 - column
                k, cell = width - 1 - x, ((y - first) * width + x) * depth
                find_costs(y * pitch + x, k, cell)
                # A diagonal line leaves one side and starts anew at the other, so each keeps its number.
                rightward = x - turn if x >= turn else x - turn + width
                leftward = x + turn if x + turn < width else x + turn - width
                for half in range(paths // 2):
                    line = x if half == 1 else width + rightward if half == 2 else 2 * width + leftward
                    p2 = penalties[((2 * half + (not is_down)) * height + y) * width + x]
                    follow(1 + line if half else 0, p1_between_rows if half else p1_in_row, p2, cell)
                if is_down:
                    chosen[y * width + x] = choose(k, cell)
            for x in range(width if is_down else 0):
                chosen_right[y * width + x] = best_right[_clamped(width - 1 - lowest - x, length)]

    return sweep


def make_refine(index_bits: int, step: int, subpixels: int, hole: int) -> Callable[..., None]:
    def refine(
        left: Any,
        right: Any,
        weights: Any,
        near_left: Any,
        near_right: Any,
        chosen: Any,
        chosen_right: Any,
        height: int,
        width: int,
        pitch: int,
        lowest: int,
        count: int,
        values: Any,
    ) -> None:
        """The paths pull their sums to whole disparities, so the fraction is fitted to the plain census."""
        index_mask = (1 << index_bits) - 1
        for y in range(height):
            for x in range(width):
                index = int64(chosen[y * width + x]) & index_mask
                other = x - lowest - index
                values[y * width + x] = hole
                if not (0 <= other < width and weights[y * pitch + x]):
                    continue
                if near_left[y * width + x] or near_right[y * width + other]:
                    continue
                if abs((int64(chosen_right[y * width + other]) & index_mask) - index) > 1:
                    continue
                less = same = more = 0
                for dx in range(-step, step + 1, step):
                    column = _clamped(x + dx, width)
                    at = column - lowest - index
                    before, at, after = _clamped(at - 1, width), _clamped(at, width), _clamped(at + 1, width)
                    for dy in range(-step, step + 1, step):
                        row = _clamped(y + dy, height) * pitch
                        word = left[row + column]
                        less += popcount(word ^ right[row + after])
                        same += popcount(word ^ right[row + at])
                        more += popcount(word ^ right[row + before])
                slope = max(max(less, more) - same, 1)
                fraction = (subpixels * abs(less - more) + slope) // (2 * slope)
                value = subpixels * index + min(fraction, subpixels // 2) * (1 if less > more else -1)
                values[y * width + x] = _clamped(value, subpixels * (count - 1) + 1)

    return refine


def make_median(step: int, hole: int) -> Callable[..., None]:
    def median(
        values: Any,
        grey: Any,
        height: int,
        width: int,
        pitch: int,
        contrast: int,
        bits: int,
        taps: Any,
        medians: Any,
    ) -> None:
        """The lower median of the valid pixels that are similar to the centre. It is found bit by bit."""
        stride = pitch + 4 * step
        for y in range(height):
            for x in range(0, pitch, LANES):
                at = (y + 2 * step) * stride + x + 2 * step
                centre, valid = load(grey, at), all_of(uint16, 0)
                for tap in range(25):
                    there = at + (tap // 5 - 2) * step * stride + (tap % 5 - 2) * step
                    is_unlike = below(all_of(uint16, contrast), _difference(load(grey, there), centre))
                    value = load(values, there) | is_unlike * hole
                    store(taps, tap * LANES, value)
                    valid = valid + below(value, hole)
                rank, found = valid + 1 >> 1, all_of(uint16, 0)
                for bit in range(bits - 1, -1, -1):
                    trial, lower = found | 1 << bit, all_of(uint16, 0)
                    for tap in range(25):
                        lower = lower + below(load(taps, tap * LANES), trial)
                    found = found | below(lower, rank) << bit
                store(medians, y * pitch + x, found | (below(load(values, at), hole) ^ 1) * hole)

    return median


def make_speckles(subpixels: int, hole: int) -> Callable[..., None]:
    def speckles(values: Any, height: int, width: int, largest: int, queue: Any, seen: Any) -> None:
        """Flood each island of pixels that differ from their neighbours by at most one disparity."""
        pixels = height * width
        for start in range(pixels):
            if seen[start] or values[start] == hole:
                continue
            queue[0], seen[start], done, size = start, 1, 0, 1
            while done < size:
                at = queue[done]
                x, done = uint32(at) % uint32(width), done + 1
                for other in (at - 1 if x else -1, at + 1 if x + 1 < width else -1, at - width, at + width):
                    if (
                        0 <= other < pixels
                        and not seen[other]
                        and abs(int64(values[other]) - int64(values[at])) <= subpixels
                    ):
                        queue[size], seen[other], size = other, 1, size + 1
            if size <= largest:
                for index in range(size):
                    values[queue[index]] = hole

    return speckles
