"""Where a camera is, and its own rectified view, from the fields of a raw calibration."""

from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array
from gpuproc.stereo.calibration.fields import Fields
from gpuproc.stereo.calibration.lenses import Lens
from gpuproc.stereo.calibration.raw import OwnView, RawCamera, Size, rows_of
from gpuproc.stereo.calibration.rectification import rotation_by


def _matrix(fields: Fields, name: str, rows: int, columns: int) -> Array:
    return np.reshape(fields.matrix(name, rows, columns), (rows, columns))


def _rotation(matrix: Array, name: str) -> Array:
    if abs(matrix).max() > 2 or abs(matrix @ matrix.T - np.eye(3)).max() > 1e-3 or np.linalg.det(matrix) < 0:
        raise InputError(f"{name} is not a rotation")
    return matrix


def pose_from(rotation: Array, shift: Any) -> Array:
    return np.vstack([np.column_stack([rotation, shift]), (0, 0, 0, 1)])


def pose_of(fields: Fields, rotation: str, shift: str) -> Array:
    """OpenCV gives a rotation as a matrix or as a vector."""
    is_vector = len(numbers := fields.vector(rotation)) == 3
    turn = rotation_by(np.array(numbers)) if is_vector else _matrix(fields, rotation, 3, 3)
    return pose_from(_rotation(turn, rotation), fields.vector(shift, 3))


def whole_pose(fields: Fields, name: str) -> Array:
    matrix = _matrix(fields, name, 4, 4)
    if matrix[3].tolist() != [0, 0, 0, 1]:
        raise InputError(f"the last row of {name} is not 0, 0, 0, 1")
    _rotation(matrix[:3, :3], name)
    return matrix


def own_view(fields: Fields, rotation: str, projection: str, size: Size | None = None) -> OwnView | None:
    """ROS writes zeros where it has none."""
    if not (fields.has(rotation) and fields.has(projection)):
        return None
    turn, matrix = _matrix(fields, rotation, 3, 3), _matrix(fields, projection, 3, 4)
    if not (turn.any() and matrix.any()):
        return None
    if matrix[0, 1] or matrix[1, 0] or matrix[2, :3].tolist() != [0, 0, 1]:
        raise InputError(f"{projection} is not of the form [fx 0 cx tx; 0 fy cy ty; 0 0 1 tz]")
    return OwnView(rows_of(_rotation(turn, rotation)), rows_of(matrix), size)


def posed_by_own(lens: Lens, size: Size | None, own: OwnView | None) -> RawCamera:
    """For a file that has a rectification, and no R and T."""
    if own is None:
        return RawCamera(lens, size)
    (fx, _, _, across), (_, fy, _, down), _ = own.projection
    back = np.transpose(own.rotation)
    return RawCamera(
        lens, size, rows_of(pose_from(back, back @ (across / (fx or 1), down / (fy or 1), 0))), own
    )
