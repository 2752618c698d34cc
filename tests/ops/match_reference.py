"""The matcher as its manual describes it, in plain NumPy, and scenes whose disparities are known."""

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array, csgraph

QUARTER = (0, 1), (1, 0), (1, 2), (2, 1), (0, 3), (3, 0), (1, 4), (3, 2), (2, 6), (5, 3)
WINDOW = sorted({(up * dy, side * dx) for dy, dx in QUARTER for up in (1, -1) for side in (1, -1)})
PATHS = [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)]


def texture(height, width, seed=0, grain=1.0):
    """Noise from 0 to 1, with features of about `grain` pixels."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random((height, width)), grain)
    return (noise - noise.min()) / (np.ptp(noise) or 1)


def scene(width, height, far=3.0, near=9, seed=0, rows_apart=0):
    """Two 8-bit views of a square in front of a wall, and the left view's disparities."""
    wall, square = (texture(height + 64, width + 1200, 2 * seed + each) for each in range(2))
    y, x = np.mgrid[:height, :width]

    def view(wall_shift, square_shift, y):
        covered = (abs(x + square_shift - width / 2) < width / 6) & (abs(y - height / 2) < height / 4)
        behind = ndimage.map_coordinates(wall, [y + 32, x + 600 + wall_shift])
        pixels = np.where(covered, square[y + 32, x + 600 + square_shift], behind)
        return (255 * pixels.clip(0, 1)).round().astype(np.uint8), covered

    left, covered = view(0, 0, y)
    return left, view(far, near, y + rows_apart)[0], np.where(covered, near, far).astype(np.float32)


def shifted(plane, dy, dx, **how):
    height, width = plane.shape
    return np.pad(plane, 8, **how or {"mode": "edge"})[8 + dy : 8 + dy + height, 8 + dx : 8 + dx + width]


def grey(view):
    pixels = view.reshape(*view.shape[:2], -1).astype(int)
    weighted = pixels[..., :3] @ [77, 150, 29] if pixels.shape[2] >= 3 else 256 * pixels[..., 0]
    return weighted if view.dtype == np.uint8 else weighted // 256


def census(plane):
    """The pixels of each comparison, and its result."""
    firsts = np.dstack([shifted(plane, dy, dx) for dy, dx in WINDOW])
    seconds = np.dstack([shifted(plane, dy if abs(dx) >= 4 else 0, 0) for dy, dx in WINDOW])
    return firsts, seconds, firsts < seconds


def path_sums(costs, plane, contrast, dy, dx):
    height, width, _ = costs.shape
    values, p1 = costs.copy(), 11 if dy else 16
    for y in range(height)[:: dy or 1]:
        for x in range(width)[:: dx or 1]:
            if 0 <= y - dy < height and 0 <= x - dx < width:
                before = values[y - dy, x - dx] - values[y - dy, x - dx].min()
                p2 = max(120 * contrast // (contrast + abs(plane[y, x] - plane[y - dy, x - dx])), 16)
                rise = np.minimum(before, p2)
                rise[1:] = np.minimum(rise[1:], before[:-1] + p1)
                rise[:-1] = np.minimum(rise[:-1], before[1:] + p1)
                values[y, x] += rise
    return (values - costs + 4) // 8


def without_speckles(values):
    numbers = np.arange(values.size).reshape(values.shape)
    across, down = (np.abs(np.diff(values, axis=axis)) <= 1 for axis in (1, 0))
    firsts = np.concatenate([numbers[:, :-1][across], numbers[:-1][down]])
    seconds = np.concatenate([numbers[:, 1:][across], numbers[1:][down]])
    links = coo_array((np.ones(len(firsts)), (firsts, seconds)), (values.size, values.size))
    islands = csgraph.connected_components(links, directed=False)[1].reshape(values.shape)
    return np.where(np.bincount(islands.ravel())[islands] > max(50, values.size // 8192), values, np.nan)


def filled(values):
    values = values.copy()
    for lines in values, values.T:
        for line in lines:
            valid = np.flatnonzero(np.isfinite(line))
            for at in np.flatnonzero(~np.isfinite(line)):
                line[at] = min(line[[*valid[valid < at][-1:], *valid[valid > at][:1]]], default=np.inf)
    return values


def near_border(plane):
    def reaches(line, at, reach):
        return not line[: max(at - reach, 0) + 1].any() or not line[min(at + reach, len(line) - 1) :].any()

    near = [reaches(plane[y], x, 6) or reaches(plane[:, x], y, 5) for y, x in np.ndindex(plane.shape)]
    return np.reshape(near, plane.shape)


def match(left, right, ndisp, min_disp=0, paths=8, fill=False):
    left, right = grey(left), grey(right)
    height, width = left.shape
    contrast = max(np.abs(left[:, 4:] - left[:, :-4]).sum() // left.size, 1)
    (firsts, seconds, ours), theirs = census(left), census(right)[2]
    apart = np.abs(firsts - left[..., None])
    limit = 3 * (32 * contrast + apart.sum(2, keepdims=True)) // 128
    similar = (apart <= limit) & (np.abs(seconds - left[..., None]) <= limit)
    weights = np.where(apart.any(2), 62 * 256 // np.maximum(similar.sum(2), 4), 0)

    y, x = np.mgrid[:height, :width]
    costs = np.full((height, width, ndisp), 20)
    for index in range(ndisp):
        other = x - min_disp - index
        differing = ((ours != theirs[y, other.clip(0, width - 1)]) & similar).sum(2)
        inside = np.minimum((differing * weights + 128) // 256, 26)
        costs[..., index] = np.where((other >= 0) & (other < width), inside, 20)
    sums = costs // 8 + sum(path_sums(costs, left, contrast, *path) for path in PATHS[:paths])
    of_right = np.full_like(sums, 999)
    for index in range(ndisp):
        inside = (x + min_disp + index >= 0) & (x + min_disp + index < width)
        of_right[inside, index] = sums[y[inside], x[inside] + min_disp + index, index]
    best = sums.argmin(2)
    other = x - min_disp - best
    agrees = np.abs(of_right.argmin(2)[y, other.clip(0, width - 1)] - best) <= 1

    def window_cost(disparity):
        places = [
            ((y + dy).clip(0, height - 1), (x + dx).clip(0, width - 1))
            for dy in (-2, 0, 2)
            for dx in (-2, 0, 2)
        ]
        return sum((ours[v, u] != theirs[v, (u - disparity).clip(0, width - 1)]).sum(2) for v, u in places)

    less, same, more = (window_cost(min_disp + best + step) for step in (-1, 0, 1))
    sixteenths = 8 * (less - more) / np.maximum(np.maximum(less, more) - same, 1)
    fraction = np.trunc(sixteenths + np.sign(sixteenths) / 2).clip(-8, 8) / 16
    valid = agrees & (other >= 0) & (other < width) & (weights > 0)
    valid &= ~near_border(left) & ~near_border(right)[y, other.clip(0, width - 1)]
    values = np.where(valid, (best + fraction).clip(0, ndisp - 1), np.nan)

    taps = [
        np.where(
            np.abs(shifted(left, dy, dx) - left) <= contrast,
            shifted(values, dy, dx, constant_values=np.nan),
            np.nan,
        )
        for dy in range(-6, 7, 3)
        for dx in range(-6, 7, 3)
    ]
    ranks = (np.isfinite(taps).sum(0) - 1) // 2
    values = without_speckles(np.where(valid, np.sort(taps, 0)[ranks, y, x], np.nan)) + min_disp
    values = np.where(np.isnan(values), np.inf, values).astype(np.float32)
    return filled(values) if fill else values
