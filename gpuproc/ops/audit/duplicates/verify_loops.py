"""Whether two pictures are copies, as a native loop. verify.cu and subject.cuh explain it."""

import math
from collections.abc import Callable
from typing import Any

from numba import int64, njit

BINS, FEATURE_BYTES = 16, 2608
FINE, COARSE, THUMBNAIL, COLORS, GROUND, BACKDROP = 160, 1184, 1440, 2464, 2592, 2593
ORIENTATION_MARGIN, COARSE_STEPS, FINE_STEPS, MOST_SHIFT = 1000, 5, 3, 15000
HOPELESS_BELOW, LEAST_CORRELATION, EVIDENCE, LEAST_CORNERS_TO_ALIGN = 50, 66, 300000, 500000
PLAIN_ENERGY, PLAIN_TILES, MIDDLE_CORNERS = 500, 3, 12500
PLAIN_GROUND, BARE_GROUND, BARE_ERROR, PLAIN_BACKDROP = 30, 65, 200, 20
MARGIN, LEAST_VARIANCE, NEARLY_WHITE, UNIT_GAIN = 4, 4, 245, 256
OF_LEVELS, OF_COLORS, OF_GREY = range(3)
# For each of those: the place in the features, the side, the planes, the band, and the least agreement.
CHECKS = (THUMBNAIL, 32, 1, 5, 97), (COLORS, 8, 2, 8, 90), (THUMBNAIL, 32, 1, 5, 99)
OUTSIDE = -128
# Where `work` has the warp, the sums of `_compare`, and those of `_agrees`.
WARP, SLOPES, PRODUCTS, TEXTURE, CORNERS, MIDDLE, PLAIN = 0, 6, 12, 15, 18, 21, 24
# Then come six sums without a band, and for each plane six over the first 0 to 32 lines.
REST, LINES, PLANE = 25, 31, 6 * 33

_helper: Any = njit(error_model="numpy")
# Each level of calls is optimised again, with all that is below it.
_inlined: Any = njit(inline="always", error_model="numpy")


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
def _align(features: Any, own: int, other: Any, work: Any, inverses: Any, warped: Any) -> bool:
    for side, offset, start, steps in ((16, COARSE, 1024, COARSE_STEPS), (32, FINE, 0, FINE_STEPS)):
        _invert_hessians(features, own + offset, side, inverses)
        for _ in range(steps):
            _compare(features, own + offset, other, start, side, work, warped)
            for at in range(6):
                first, row = SLOPES + at // 3 * 3, 3 * at
                change = inverses[row] * work[first] + inverses[row + 1] * work[first + 1]
                work[WARP + at] += int(min(max(change + inverses[row + 2] * work[first + 2], -1e6), 1e6))
            for at in (WARP, WARP + 3):
                if abs(work[at]) + (abs(work[at + 1]) + abs(work[at + 2])) * side > side * MOST_SHIFT:
                    return False
        if side == 16:
            if not _correlates(work[PRODUCTS], work[PRODUCTS + 1], work[PRODUCTS + 2], HOPELESS_BELOW):
                return False
            work[WARP], work[WARP + 3] = 2 * work[WARP], 2 * work[WARP + 3]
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
def _agrees(
    features: Any, own: int, other: Any, work: Any, warped: Any, least_corners: int, ground: int
) -> bool:
    _compare(features, own, other, int64(0), int64(32), work, warped)
    ab, aa, bb = work[PRODUCTS], work[PRODUCTS + 1], work[PRODUCTS + 2]
    if not _correlates(ab, aa, bb, HOPELESS_BELOW):
        return False
    if ground >= BARE_GROUND and aa + bb - 2 * ab > (aa + bb) // BARE_ERROR:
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
def _sample(features: Any, start: int, side: int, x: int, y: int) -> int:
    last = (side - 1 << 16) - 1
    x = min(max(((x + 32768) * side >> 5) - 32768, 0), last)
    y = min(max(((y + 32768) * side >> 5) - 32768, 0), last)
    corner, right, lower = start + (y >> 16) * side + (x >> 16), x >> 8 & 255, y >> 8 & 255
    bits = 255 if side == 32 else -1  # Levels have no sign.
    above = (256 - right) * (features[corner] & bits) + right * (features[corner + 1] & bits)
    below = (256 - right) * (features[corner + side] & bits) + right * (features[corner + side + 1] & bits)
    return ((256 - lower) * above + lower * below + 32768) >> 16


@_helper
def _values(
    features: Any, own: int, start: int, side: int, orientation: int, work: Any, x: int, y: int
) -> Any:
    """Whether the other picture has this pixel, and the value of each."""
    u, v, last = 2 * x - 31, 2 * y - 31, 31 << 16
    across = (x << 16) + work[WARP] + work[WARP + 1] * u + work[WARP + 2] * v
    down = (y << 16) + work[WARP + 3] + work[WARP + 4] * u + work[WARP + 5] * v
    is_inside = min(across, down) >= 0 and max(across, down) <= last
    across, down = last - across if orientation & 1 else across, last - down if orientation & 2 else down
    across, down = (down, across) if orientation & 4 else (across, down)
    return (
        is_inside,
        _sample(features, own, side, x << 16, y << 16),
        _sample(features, start, side, across, down),
    )


@_helper
def _gains(features: Any, own: int, start: int, orientation: int, work: Any) -> Any:
    own_total = other_total = 255
    for y in range(MARGIN, 32 - MARGIN):
        for x in range(MARGIN, 32 - MARGIN):
            is_inside, a, b = _values(features, own, start, int64(32), orientation, work, x, y)
            if is_inside and max(a, b) < NEARLY_WHITE:
                own_total, other_total = own_total + a, other_total + b
    most = UNIT_GAIN * max(own_total, other_total)
    return most // own_total, most // other_total


@_helper
def _band_agrees(work: Any, planes: int, first: int, end: int, percent: int, same_strength: bool) -> bool:
    count = ab = aa = bb = 0
    for at in range(LINES, LINES + PLANE * planes, PLANE):
        for each in range(6):
            work[REST + each] = (
                work[at + 6 * 32 + each] - work[at + 6 * end + each] + work[at + 6 * first + each]
            )
        count, a, b = work[REST], work[REST + 1], work[REST + 2]
        ab += count * work[REST + 3] - a * b
        aa, bb = aa + count * work[REST + 4] - a * a, bb + count * work[REST + 5] - b * b
    if same_strength:
        correlates = 200 * ab >= percent * (aa + bb)
    else:
        correlates = float(100 * ab) * (100 * ab) >= float(percent * aa) * (percent * bb)
    return (ab > 0 and correlates) or max(aa, bb) < LEAST_VARIANCE * count * count


@_helper
def _planes_agree(features: Any, own: int, start: int, orientation: int, work: Any, check: int) -> bool:
    offset, side, planes, band, percent = CHECKS[check]
    own, start, gains = own + offset, start + offset, (UNIT_GAIN, UNIT_GAIN)
    if check == OF_LEVELS:
        gains = _gains(features, own, start, orientation, work)
    for axis in range(2):
        for plane in range(planes):
            count = a1 = b1 = ab = aa = bb = 0
            first = plane * side * side
            for line in range(33):
                for at, total in enumerate((count, a1, b1, ab, aa, bb)):
                    work[LINES + PLANE * plane + 6 * line + at] = total
                for at in range(MARGIN, 32 - MARGIN if MARGIN <= line < 32 - MARGIN else 0):
                    x, y = (line, at) if axis else (at, line)
                    is_inside, a, b = _values(
                        features, own + first, start + first, side, orientation, work, x, y
                    )
                    if is_inside:
                        a, b = min(a * gains[0] >> 8, 255), min(b * gains[1] >> 8, 255)
                        count, a1, b1, ab, aa, bb = (
                            count + 1,
                            a1 + a,
                            b1 + b,
                            ab + a * b,
                            aa + a * a,
                            bb + b * b,
                        )
        for line in range(32):
            if _band_agrees(work, planes, line, min(line + band, 32), percent, check != OF_LEVELS):
                return True
    return False


@_helper
def _is_grey(features: Any, start: int) -> bool:
    most = 0
    for at in range(start + COLORS, start + GROUND):
        most = max(most, abs(features[at]))
    return most <= 1


@_inlined
def _is_match(
    features: Any,
    own: int,
    start: int,
    orientation: int,
    other: Any,
    work: Any,
    warped: Any,
    least_corners: int,
) -> bool:
    ground = min(features[own + GROUND], features[start + GROUND])
    if not _agrees(features, own + FINE, other, work, warped, least_corners, ground):
        return False
    is_plain = ground >= PLAIN_GROUND
    if not is_plain and min(features[own + BACKDROP], features[start + BACKDROP]) < PLAIN_BACKDROP:
        return True
    greys = _is_grey(features, own) + _is_grey(features, start)
    for check, is_due in enumerate((is_plain, greys == 0, greys == 1)):
        if is_due and not _planes_agree(features, own, start, orientation, work, check):
            return False
    return True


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


@_inlined
def _is_copy(features: Any, own: int, start: int, other: Any, work: Any, inverses: Any, warped: Any) -> bool:
    best = 0
    for orientation in range(8):
        best = max(best, _similarity(features, own, start, orientation))
    for orientation in range(8):
        if _similarity(features, own, start, orientation) < best - ORIENTATION_MARGIN:
            continue
        for side, offset, to in ((32, FINE, 0), (16, COARSE, 1024)):
            _orient(features, start + offset, side, orientation, other, to)
        for at in range(6):
            work[WARP + at] = 0
        # One call of each helper, since Numba would compile it again for other constants.
        for least_corners in (0, LEAST_CORNERS_TO_ALIGN):
            if least_corners and not _align(features, own, other, work, inverses, warped):
                break
            if _is_match(features, own, start, orientation, other, work, warped, least_corners):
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
