"""Whether two pictures are copies, as a native loop. It decides as verify.cu does, which explains it."""

import math
from collections.abc import Callable
from typing import Any

from numba import njit

BINS, FINE, COARSE, FEATURE_BYTES = 16, 160, 1184, 1440
ORIENTATION_MARGIN, COARSE_STEPS, FINE_STEPS, MOST_SHIFT = 1000, 5, 3, 15000
HOPELESS_BELOW, LEAST_CORRELATION, EVIDENCE, LEAST_CORNERS_TO_ALIGN = 50, 66, 300000, 500000
PLAIN_ENERGY, PLAIN_TILES, MIDDLE_CORNERS = 500, 3, 12500
OUTSIDE = -128
# Where `work` has the warp, the sums of `_compare`, and those of `_agrees`.
WARP, SLOPES, PRODUCTS, TEXTURE, CORNERS, MIDDLE, PLAIN = 0, 6, 12, 15, 18, 21, 24

_helper: Any = njit(error_model="numpy")


@_helper
def _weight(x: int, y: int, side: int, most: int) -> int:
    return min(x, y, side - 1 - x, side - 1 - y, most)


@_helper
def _invert_hessians(features: Any, own: int, side: int, inverses: Any) -> None:
    for axis in range(2):
        step, ones, xs, ys, xx, xy, yy = side if axis else 1, 0, 0, 0, 0, 0, 0
        for y in range(1, side - 1):
            for x in range(1, side - 1):
                at, u, v = own + y * side + x, 2 * x + 1 - side, 2 * y + 1 - side
                energy = _weight(x, y, side, side // 4) * (features[at + step] - features[at - step]) ** 2
                ones, xs, ys = ones + energy, xs + energy * u, ys + energy * v
                xx, xy, yy = xx + energy * u * u, xy + energy * u * v, yy + energy * v * v
        damping = ones // 64 + 16 * side * side
        a, b, c = float(ones + damping), float(xs), float(ys)
        d, e, f = float(xx + damping * side * side), float(xy), float(yy + damping * side * side)
        cofactors = d * f - e * e, c * e - b * f, b * e - c * d, a * f - c * c, b * c - a * e, a * d - b * b
        scale = 131072.0 / (a * cofactors[0] + b * cofactors[1] + c * cofactors[2])
        for at, cofactor in enumerate((0, 1, 2, 1, 3, 4, 2, 4, 5)):
            inverses[9 * axis + at] = cofactors[cofactor] * scale


@_helper
def _compare(features: Any, own: int, other: Any, start: int, side: int, work: Any, warped: Any) -> None:
    ab = aa = bb = x0 = x1 = x2 = y0 = y1 = y2 = 0
    last = (2 * side - 3) << 15
    for y in range(1, side - 1):
        v = 2 * y + 1 - side
        for x in range(1, side - 1):
            at, u = own + y * side + x, 2 * x + 1 - side
            across = (x << 16) + work[WARP] + work[WARP + 1] * u + work[WARP + 2] * v
            down = (y << 16) + work[WARP + 3] + work[WARP + 4] * u + work[WARP + 5] * v
            if min(across, down) < 1 << 15 or max(across, down) >= last:
                warped[y * side + x] = OUTSIDE
                continue
            corner, right, lower = (
                start + (down >> 16) * side + (across >> 16),
                across >> 8 & 255,
                down >> 8 & 255,
            )
            above = (256 - right) * other[corner] + right * other[corner + 1]
            below = (256 - right) * other[corner + side] + right * other[corner + side + 1]
            a, b = features[at], ((256 - lower) * above + lower * below + 32768) >> 16
            warped[y * side + x] = b
            ab, aa, bb, error = ab + a * b, aa + a * a, bb + b * b, (a - b) * _weight(x, y, side, side // 4)
            sideways = error * (features[at + 1] - features[at - 1])
            upright = error * (features[at + side] - features[at - side])
            x0, x1, x2 = x0 + sideways, x1 + sideways * u, x2 + sideways * v
            y0, y1, y2 = y0 + upright, y1 + upright * u, y2 + upright * v
    for at, total in enumerate((x0, x1, x2, y0, y1, y2, ab, aa, bb)):
        work[SLOPES + at] = total


@_helper
def _correlates(ab: int, aa: int, bb: int, percent: int) -> bool:
    return ab > 0 and 10000 * ab * ab >= percent * percent * aa * bb


@_helper
def _aligned(
    features: Any, own: int, other: Any, start: int, side: int, work: Any, inverses: Any, warped: Any
) -> bool:
    _invert_hessians(features, own, side, inverses)
    for _ in range(FINE_STEPS if side == 32 else COARSE_STEPS):
        _compare(features, own, other, start, side, work, warped)
        for at in range(6):
            first, row = SLOPES + at // 3 * 3, 3 * at
            change = inverses[row] * work[first] + inverses[row + 1] * work[first + 1]
            work[WARP + at] += int(min(max(change + inverses[row + 2] * work[first + 2], -1e6), 1e6))
        for at in (WARP, WARP + 3):
            if abs(work[at]) + (abs(work[at + 1]) + abs(work[at + 2])) * side > side * MOST_SHIFT:
                return False
    return True


@_helper
def _weaker(xx: int, yy: int, xy: int) -> int:
    return xx + yy - int(math.sqrt((xx - yy) ** 2 + xy * xy))


@_helper
def _tile_sums(features: Any, own: int, warped: Any, tile: int) -> Any:
    ab = aa = bb = abx = aby = abd = aax = aay = aad = bbx = bby = bbd = 0
    for y in range(max(tile // 8 * 4, 1), min(tile // 8 * 4 + 4, 30)):
        for x in range(max(tile % 8 * 4, 1), min(tile % 8 * 4 + 4, 30)):
            at = y * 32 + x
            b0, b1, b2, b3 = warped[at], warped[at + 1], warped[at + 32], warped[at + 33]
            if min(b0, b1, b2, b3) == OUTSIDE:
                continue
            at += own
            a0, a1, a2, a3 = features[at], features[at + 1], features[at + 32], features[at + 33]
            ax, ay, bx, by = a1 + a3 - a0 - a2, a2 + a3 - a0 - a1, b1 + b3 - b0 - b2, b2 + b3 - b0 - b1
            ab, aa, bb = ab + a0 * b0, aa + a0 * a0, bb + b0 * b0
            abx, aby, abd = abx + ax * bx, aby + ay * by, abd + ax * by + ay * bx
            aax, aay, aad = aax + ax * ax, aay + ay * ay, aad + 2 * ax * ay
            bbx, bby, bbd = bbx + bx * bx, bby + by * by, bbd + 2 * bx * by
    return ab, aa, bb, _weaker(abx, aby, abd), _weaker(aax, aay, aad), _weaker(bbx, bby, bbd)


@_helper
def _agrees(features: Any, own: int, other: Any, work: Any, warped: Any, least_corners: int) -> bool:
    _compare(features, own, other, 0, 32, work, warped)
    if not _correlates(work[PRODUCTS], work[PRODUCTS + 1], work[PRODUCTS + 2], HOPELESS_BELOW):
        return False
    for at in range(PLAIN + 1 - TEXTURE):
        work[TEXTURE + at] = 0
    for tile in range(64):
        sums, ring = _tile_sums(features, own, warped, tile), _weight(tile % 8, tile // 8, 8, 3)
        for at in range(3):
            work[TEXTURE + at] += (ring + 1) * sums[at]
            work[CORNERS + at] += (ring + 1) * sums[3 + at]
            work[MIDDLE + at] += (ring == 3) * sums[3 + at]
        work[PLAIN] += ring > 0 and sums[1] + sums[2] < PLAIN_ENERGY
    checks_middle = work[PLAIN] >= PLAIN_TILES and min(work[MIDDLE + 1], work[MIDDLE + 2]) >= MIDDLE_CORNERS
    if checks_middle and not _correlates(work[MIDDLE], work[MIDDLE + 1], work[MIDDLE + 2], LEAST_CORRELATION):
        return False
    shared, corners = float(work[CORNERS]), min(work[CORNERS + 1], work[CORNERS + 2])
    needed = float(work[CORNERS + 1]) * work[CORNERS + 2] * EVIDENCE
    is_evident = shared > 0 and shared * shared * (corners + EVIDENCE * 97 // 100) > needed
    is_alike = _correlates(work[TEXTURE], work[TEXTURE + 1], work[TEXTURE + 2], LEAST_CORRELATION)
    return is_alike and is_evident and corners >= least_corners


@_helper
def _orient(features: Any, start: int, side: int, orientation: int, made: Any, to: int) -> None:
    flip_x, flip_y = (side - 1) * (orientation & 1), (side - 1) * (orientation >> 1 & 1)
    step_x, step_y = (side, 1) if orientation & 4 else (1, side)
    for y in range(side):
        for x in range(side):
            made[to + y * side + x] = features[start + (x ^ flip_x) * step_x + (y ^ flip_y) * step_y]


@_helper
def _similarity(features: Any, own: int, start: int, orientation: int) -> int:
    total = 0
    for part in range(4):
        products = 0
        for term in range(20 * part, 20 * part + 20):
            products += features[own + term] * features[start + orientation // 4 * 80 + term]
        total += -products if part & orientation in (1, 2) else products
    return total


@_helper
def _is_copy(features: Any, own: int, start: int, other: Any, work: Any, inverses: Any, warped: Any) -> bool:
    best = 0
    for orientation in range(8):
        best = max(best, _similarity(features, own, start, orientation))
    for orientation in range(8):
        if _similarity(features, own, start, orientation) < best - ORIENTATION_MARGIN:
            continue
        _orient(features, start + FINE, 32, orientation, other, 0)
        _orient(features, start + COARSE, 16, orientation, other, 1024)
        for at in range(6):
            work[WARP + at] = 0
        if _agrees(features, own + FINE, other, work, warped, 0):
            return True
        if not _aligned(features, own + COARSE, other, 1024, 16, work, inverses, warped):
            continue
        if not _correlates(work[PRODUCTS], work[PRODUCTS + 1], work[PRODUCTS + 2], HOPELESS_BELOW):
            continue
        work[WARP], work[WARP + 3] = 2 * work[WARP], 2 * work[WARP + 3]
        is_near = _aligned(features, own + FINE, other, 0, 32, work, inverses, warped)
        if is_near and _agrees(features, own + FINE, other, work, warped, LEAST_CORNERS_TO_ALIGN):
            return True
    return False


def make_verify() -> Callable[..., None]:
    def verify(
        features: Any, queries: Any, count: int, found: Any, other: Any, work: Any, inverses: Any, warped: Any
    ) -> None:
        """`found` has each query's candidates, and gets -1 for those that fail. The rest is scratch."""
        for pair in range(count * BINS):
            own, start = queries[pair // BINS] * FEATURE_BYTES, found[pair] * FEATURE_BYTES
            if start >= 0 and not _is_copy(features, own, start, other, work, inverses, warped):
                found[pair] = -1

    return verify
