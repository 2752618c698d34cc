"""Choosing the views of a rectified pair, or of one camera without its distortion.

For pinhole lenses the choice is that of OpenCV's `stereoRectify` with equal principal points, and of its
`getOptimalNewCameraMatrix`.
"""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array
from gpuproc.stereo.calibration.geometry import UNKNOWN_UNIT, Calibration, projections_q
from gpuproc.stereo.calibration.lenses import Lens
from gpuproc.stereo.calibration.raw import RawCamera, RawRig, Rows, Size, rows_of

# The frame is tried at so many points along each side.
_GRID = 9
# OpenCV's rectification of fisheyes can give a focal length near 0.
_LEAST_FOCAL_SHARE = 0.02


class View(NamedTuple):
    """A new image of `size`. `to_ray` is the 3 x 3 matrix from its pixel (x, y, 1) to a ray of the lens."""

    lens: Lens
    to_ray: Rows
    size: Size


class Rectification(NamedTuple):
    """A view for each camera, and their calibration."""

    views: tuple[View, ...]
    calibration: Calibration


@lru_cache(64)
def rectification_of(rig: RawRig, alpha: float | None, size: Size | None) -> Rectification:
    """`rig` states its size. The file's own views are taken unless `alpha` is given. Raises InputError."""
    cameras, first = rig.cameras, rig.cameras[0]
    assert first.size is not None
    if alpha is None and first.own and all(camera.own for camera in cameras):
        own_size, how = first.own.size or first.size, "its own rectification"
        size = size or own_size
        rotations, projections = _own_views(cameras, _scaling(own_size, size))
        if (shift := (projections[-1] - projections[0])[:2, 3]).any():
            _check_side_by_side(rig, shift)
    else:
        size, how = size or first.size, f"alpha {alpha or 0:g}"
        with np.errstate(all="ignore"):
            choose = _pair if len(cameras) == 2 else _single
            rotations, projections = choose(rig, alpha or 0, first.size, size)
        if not all(np.isfinite(each).all() and min(each[0, 0], each[1, 1]) > 0 for each in projections):
            raise InputError("the calibration gives no view: check its distortion, R and T", kind="mismatch")
    views = tuple(
        View(camera.lens, rows_of(np.linalg.inv(projection[:, :3] @ rotation)), size)
        for camera, rotation, projection in zip(cameras, rotations, projections, strict=True)
    )
    calibration = _calibration(projections, size, f"{rig.description}; {how}", rig.unit)
    if len(cameras) == 2:
        calibration = replace(calibration, rotations=rows_of(np.reshape(rotations, (2, 9))))
    return Rectification(views, calibration)


def _calibration(projections: list[Array], size: Size, source: str, unit: str | None) -> Calibration:
    (focal, _, cx, _), (_, focal_y, cy, _), _ = projections[0].tolist()
    source += f"; new focal length {focal:g} px"
    try:
        if len(projections) == 1:
            return replace(Calibration.from_camera(focal, cx, cy, focal_y, size), description=source)
        q, baseline = projections_q(*(each.ravel().tolist() for each in projections))
    except UsageError as error:
        raise InputError(str(error), kind="mismatch") from None
    return Calibration(q, size, f"{source}, baseline {baseline:g} {unit or UNKNOWN_UNIT}")


def _scaling(old: Size, new: Size) -> Array:
    across, down = new[0] / old[0], new[1] / old[1]
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def _own_views(cameras: tuple[RawCamera, ...], scaling: Array) -> tuple[list[Array], list[Array]]:
    views = [camera.own for camera in cameras if camera.own]
    for camera, view in zip(cameras, views, strict=True):
        if (
            not (focal := min(view.projection[0][0], view.projection[1][1]))
            > _LEAST_FOCAL_SHARE * camera.lens.fx
        ):
            raise InputError(
                f"the calibration's own rectification has a focal length of {focal:g} px: give --alpha 0 to"
                " have another one chosen",
                kind="mismatch",
            )
    return [np.array(view.rotation) for view in views], [scaling @ view.projection for view in views]


def _single(rig: RawRig, alpha: float, frame: Size, size: Size) -> tuple[list[Array], list[Array]]:
    lens, last = rig.cameras[0].lens, np.array(size) - 1
    matrices: list[Array] = []
    for low, high in _rectangles(lens, np.eye(3), frame):
        focal = last / (high - low)
        if lens.is_fisheye:  # Its view is cut anyway, so the pixels may as well be square.
            focal[:] = focal.min() if matrices else focal.max()
        (fx, fy), (cx, cy) = focal, last / 2 - focal * (low + high) / 2
        matrices.append(np.array([[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 1, 0]]))
    return [np.eye(3)], [matrices[0] * (1 - alpha) + matrices[1] * alpha]


def _pair(rig: RawRig, alpha: float, frame: Size, size: Size) -> tuple[list[Array], list[Array]]:
    rotations, baseline = _rotations(rig)
    lenses, last = [camera.lens for camera in rig.cameras], np.array(frame) - 1
    corners = np.array([[0, 1, 0, 1], [0, 0, 1, 1]]) * last[:, None]
    seen = [_turned(rotation, lens.rays(*corners)) for lens, rotation in zip(lenses, rotations, strict=True)]
    focal = (lenses[0].fy + lenses[1].fy) / 2 * size[1] / frame[1]
    centre = (last / 2 - focal * np.mean(seen, axis=(0, 2))) * size / frame
    # For each camera and edge, the focal length that puts that edge of a rectangle on that of the new image.
    room = np.array([-centre, np.array(size) - 1 - centre])
    fitting = room / np.array([_rectangles(*each, frame) for each in zip(lenses, rotations, strict=True)])
    if not (fitting[:, 0] > 0).all():
        raise InputError("the two cameras share no view around their axes: check R and T", kind="mismatch")
    focal = fitting[:, 0].max() * (1 - alpha) + fitting[:, 1].min() * alpha
    return rotations, [
        np.array([[focal, 0, centre[0], -focal * shift], [0, focal, centre[1], 0], [0, 0, 1, 0]])
        for shift in (0, baseline)
    ]


def _rotations(rig: RawRig) -> tuple[list[Array], float]:
    """Each camera makes half of the turn between them. Then both turn until x lies along the baseline."""
    motion = rig.left_to_right
    half = rotation_by(-_vector_of(motion[:3, :3]) / 2)
    shift = half @ motion[:3, 3]
    if not (baseline := float(np.linalg.norm(shift))):
        raise InputError(
            "the baseline is zero or missing: give the calibration of the pair, with its R and T",
            kind="mismatch",
        )
    _check_side_by_side(rig, shift)
    axis = np.cross(shift, (-1, 0, 0))
    sine = float(np.linalg.norm(axis))
    level = rotation_by(axis * math.atan2(sine, -shift[0]) / (sine or 1))
    return [level @ half.T, level @ half], baseline


def _check_side_by_side(rig: RawRig, shift: Array) -> None:
    """`shift` is OpenCV's T."""
    if abs(shift[0]) <= abs(shift[1]):
        raise InputError(
            "the cameras are one above the other, and only a pair that is side by side can be rectified",
            kind="mismatch",
        )
    if shift[0] > 0:
        left, right = rig.numbers or (0, 1)
        raise InputError(
            f"in the calibration, camera {left} is to the right of camera {right}: give the frames of camera"
            f" {right} as the inputs, the others as --right, and --cameras {right},{left}",
            kind="mismatch",
        )


def _rectangles(lens: Lens, rotation: Array, frame: Size) -> Array:
    """A rectangle inside the frame and one around it, on the plane z = 1. Each is its two far corners."""
    columns, rows = np.meshgrid(*(np.linspace(0, side - 1, _GRID) for side in frame))
    x, y = _turned(rotation, lens.rays(columns.ravel(), rows.ravel())).reshape(2, _GRID, _GRID)
    inner = (x[:, 0].max(), y[0].max()), (x[:, -1].min(), y[-1].min())
    return np.array([inner, ((x.min(), y.min()), (x.max(), y.max()))])


def _turned(rotation: Array, rays: Array) -> Array:
    turned = rotation @ rays
    return turned[:2] / turned[2]


def rotation_by(vector: Array) -> Array:
    """Rodrigues' formula. The vector is the axis, and its length is the angle."""
    angle = float(np.linalg.norm(vector))
    cross = np.cross(np.eye(3), vector / (angle or 1))
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross


def _vector_of(rotation: Array) -> Array:
    axis = (rotation - rotation.T)[(2, 0, 1), (1, 2, 0)] / 2
    sine, cosine = float(np.linalg.norm(axis)), (float(np.trace(rotation)) - 1) / 2
    if cosine < 0:
        raise InputError("the cameras are turned by more than 90 degrees to each other", kind="mismatch")
    return axis * math.atan2(sine, cosine) / (sine or 1)
