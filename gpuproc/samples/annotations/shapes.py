"""Moving objects through a chain's geometries. This is the same for every annotation format."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.samples.annotations.placement import Move, Moves
from gpuproc.samples.annotations.polygons import Box, area_of, box_around, clipped, corners_of
from gpuproc.samples.annotations.run_lengths import Patch, Runs, warped
from gpuproc.samples.geometry import IDENTITY

# Pixels by which rounding may take a shape past an edge without its being cut.
_SLACK = 1e-6
# With fewer objects, moving all of them is quicker than first finding those that are near.
_FEW = 16


class Shape(NamedTuple):
    """One object, in pixels, with (0, 0) at the outer corner of the first. It has any of these.

    `keypoints` has a row of x, y and a flag for each. A flag of 0 says that the point is not labelled.
    """

    box: Box | None = None
    polygons: Sequence[Array] = ()
    mask: Runs | None = None
    keypoints: Array | None = None


class Moved(NamedTuple):
    """What is left of a shape. `box` is tight around it, and None if the shape is nowhere in particular.

    `visible` is the share of its area that was not cut off. `area` is that of its polygons, mask or box.
    """

    box: Box | None
    polygons: Sequence[Array] = ()
    mask: Patch | None = None
    keypoints: Array | None = None
    visible: float = 1
    area: float = 0


class _Stage(NamedTuple):
    """A move as it acts on points: `points @ linear + shift`.

    `kept` is the part of the old image that it keeps, if it says, and `frame` is the new image.
    """

    move: Move
    linear: Array
    shift: Array
    scale: float
    kept: Box | None
    frame: Box


@lru_cache(1024)
def _stage(move: Move) -> _Stage:
    (xx, xy, x0), (yx, yy, y0), _ = move.geometry.transform()
    left, right, top, bottom = (edge + 0.5 for edge in move.geometry.kept)
    kept = None if move.geometry.kept == IDENTITY.kept else (left, top, right, bottom)
    linear, frame = np.array([[xx, yx], [xy, yy]]), (0.0, 0.0, float(move.width), float(move.height))
    return _Stage(move, linear, np.array([x0, y0]), xx * yy - xy * yx, kept, frame)


def area_scale(moves: Moves) -> float:
    """The factor by which the moves change an area. It is negative if they mirror the image."""
    return math.prod(_stage(move).scale for move in moves)


class Shapes:
    """The objects of one picture of this size."""

    def __init__(self, shapes: list[Shape], width: int, height: int) -> None:
        self._shapes, self._frame = shapes, (0.0, 0.0, float(width), float(height))

    def moved(self, moves: Moves, min_visible: float) -> list[tuple[int, Moved]]:
        """The objects that are left, each with its position. Raises ValueError for too large a mask."""
        stages = list(map(_stage, moves))
        near = range(len(self._shapes)) if len(self._shapes) <= _FEW else self._near(moves)
        results = ((number, self._move(self._shapes[number], stages)) for number in near)
        return [(number, each) for number, each in results if each and each.visible >= min_visible - 1e-9]

    def _near(self, moves: Moves) -> list[int]:
        """The objects that may reach into the output. A tile has few of a large image's."""
        box = _stage(moves[-1]).frame if moves else self._frame
        for move in reversed(moves):
            xs, ys = move.geometry.position(*(corners_of(box).T - 0.5))
            box = xs.min() - 1, ys.min() - 1, xs.max() + 2, ys.max() + 2  # type: ignore[attr-defined]
        left, top, right, bottom = self._bounds
        is_near = (left <= box[2]) & (right >= box[0]) & (top <= box[3]) & (bottom >= box[1])
        return np.flatnonzero(is_near).tolist()

    @cached_property
    def _bounds(self) -> Array:
        everywhere = -math.inf, -math.inf, math.inf, math.inf
        boxes = [box_around(outline) if (outline := _outline(each)) else everywhere for each in self._shapes]
        return np.array(boxes).T.copy()

    def _move(self, shape: Shape, stages: list[_Stage]) -> Moved | None:
        keypoints = None if shape.keypoints is None else _moved_keypoints(shape.keypoints, stages)
        if not (outline := _outline(shape)):
            return Moved(None, keypoints=keypoints)
        # What was outside the picture from the start does not count as lost.
        outline, _ = _inside(outline, self._frame)
        mask = shape.mask.decoded() if shape.mask and shape.mask.starts.size else None
        area, visible = sum(map(area_of, outline)), 1.0
        for stage in stages:
            outline, was_cut = _inside(outline, stage.kept) if stage.kept else (outline, False)
            outline, is_cut = _inside([each @ stage.linear + stage.shift for each in outline], stage.frame)
            if not outline:
                return None
            area, share = area * abs(stage.scale), 1.0
            if is_cut or was_cut:
                before, area = area, sum(map(area_of, outline))
                share = area / before if before > _SLACK else 1
            if mask is not None:
                before = np.count_nonzero(mask.pixels) * abs(stage.scale)
                mask = warped(mask, stage.move, _reach(mask, stage))
                if (is_cut or was_cut) and before:
                    share = min(np.count_nonzero(mask.pixels) / before, 1)
            visible *= share
        if not outline or visible < _SLACK**2:
            return None
        box = box_around(outline)
        if mask is not None:
            # Shrinking may leave no pixel of a small object. It still has its box.
            pixels = int(np.count_nonzero(mask.pixels))
            return Moved(mask.box if pixels else box, (), mask, keypoints, visible, pixels)
        return Moved(box, outline if _has_polygon(shape) else (), None, keypoints, visible, area)


def _has_polygon(shape: Shape) -> bool:
    return any(len(polygon) > 2 for polygon in shape.polygons)


def _outline(shape: Shape) -> list[Array]:
    """The polygons that say where the object is. They come from the most exact form that it has."""
    if shape.mask and shape.mask.starts.size:
        return [corners_of(shape.mask.box)]
    if _has_polygon(shape):
        return [polygon for polygon in shape.polygons if len(polygon) > 2]
    if shape.box is not None:
        return [corners_of(shape.box)]
    if shape.keypoints is not None and (is_labelled := shape.keypoints[:, 2] != 0).any():
        return [corners_of(box_around([shape.keypoints[is_labelled, :2]]))]
    return []


def _inside(polygons: list[Array], box: Box) -> tuple[list[Array], bool]:
    """The parts of the polygons that are inside the box, and whether anything was cut off."""
    kept, is_cut = [], False
    for polygon in polygons:
        left, top, right, bottom = box_around([polygon])
        excess = max(box[0] - left, box[1] - top, right - box[2], bottom - box[3])
        if excess <= _SLACK:
            kept.append(polygon.clip(box[:2], box[2:]) if excess > 0 else polygon)
            continue
        is_cut, part = True, clipped(polygon, box)
        if len(part) > 2 and area_of(part) > _SLACK:
            kept.append(part)
    return kept, is_cut


def _reach(mask: Patch, stage: _Stage) -> Box:
    return box_around([corners_of(mask.box) @ stage.linear + stage.shift])


def _moved_keypoints(keypoints: Array, stages: list[_Stage]) -> Array:
    """A point that leaves the image at any step is no longer labelled."""
    points, is_kept = keypoints[:, :2], keypoints[:, 2] != 0
    for stage in stages:
        is_kept &= _are_inside(points, stage.kept) if stage.kept else True
        points = points @ stage.linear + stage.shift
        is_kept &= _are_inside(points, stage.frame)
    return np.where(is_kept[:, None], np.column_stack([points.clip(0), keypoints[:, 2]]), 0)


def _are_inside(points: Array, box: Box) -> Array:
    return np.asarray(((points + _SLACK >= box[:2]) & (points - _SLACK <= box[2:])).all(1))
