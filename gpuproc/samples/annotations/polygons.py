"""Polygons as arrays of (N, 2), with (0, 0) at the outer corner of the first pixel."""

import numpy as np

from gpuproc.core.spec import Array

# Left, top, right and bottom.
Box = tuple[float, float, float, float]
Point = tuple[float, float]


def corners_of(box: Box) -> Array:
    left, top, right, bottom = box
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], np.float64)


def box_around(polygons: list[Array]) -> Box:
    points = polygons[0] if len(polygons) == 1 else np.concatenate(polygons)
    xs, ys = points.T.tolist()
    return min(xs), min(ys), max(xs), max(ys)


def area_of(polygon: Array) -> float:
    x, y = (polygon - polygon[0]).T
    return abs(float(x[:-1] @ y[1:] - y[:-1] @ x[1:])) / 2


def clipped(polygon: Array, box: Box) -> Array:
    """The part of the polygon that is inside the box, by Sutherland and Hodgman's method. It may be empty.

    If a concave polygon falls into pieces, they stay joined by lines of no width along the box's edges.
    """
    points: list[Point] = list(map(tuple, polygon.tolist()))
    for side, limit in enumerate(box):
        points = _on_one_side(points, side % 2, limit, 1 if side < 2 else -1)
    return np.array(_without_spikes(points, box), np.float64).reshape(-1, 2)


def as_quadrilateral(polygon: Array) -> Array:
    """Four of a convex polygon's corners. Those that add least to its area are left out."""
    while len(polygon) > 4:
        (ax, ay), (bx, by) = ((np.roll(polygon, shift, 0) - polygon).T for shift in (1, -1))
        polygon = np.delete(polygon, abs(ax * by - ay * bx).argmin(), 0)
    return polygon[np.minimum(np.arange(4), len(polygon) - 1)]


def _on_one_side(points: list[Point], axis: int, limit: float, sign: int) -> list[Point]:
    depths = [(point[axis] - limit) * sign for point in points]
    if not points or min(depths) >= 0:
        return points
    kept: list[Point] = []
    last, last_depth = points[-1], depths[-1]
    for point, depth in zip(points, depths, strict=True):
        if depth * last_depth < 0:
            along = last[1 - axis] + (point[1 - axis] - last[1 - axis]) * last_depth / (last_depth - depth)
            kept.append((along, limit) if axis else (limit, along))
        if depth >= 0:
            kept.append(point)
        last, last_depth = point, depth
    return kept


def _without_spikes(points: list[Point], box: Box) -> list[Point]:
    """Clipping can leave lines that run along an edge and back. They would widen the polygon's box."""
    edges = box[::2], box[1::2]
    at = unchanged = 0
    while len(points) > 2 and unchanged < len(points):
        at %= len(points)
        before, point, after = points[at - 1], points[at], points[(at + 1) % len(points)]
        if point == after or any(
            before[axis] == point[axis] == after[axis] and point[axis] in edges[axis] for axis in (0, 1)
        ):
            del points[at]
            at, unchanged = at - 1, 0
        else:
            at, unchanged = at + 1, unchanged + 1
    return points
