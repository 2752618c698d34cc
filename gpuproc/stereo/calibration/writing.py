"""A calibration as a file, which both `cv2.FileStorage` and our own readers read."""

from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.stereo.calibration.geometry import Calibration
from gpuproc.stereo.calibration.raw import RawRig, Size

EXTENSION = ".yml"


def as_opencv_yaml(calibration: Calibration) -> bytes:
    """Every number reads back exactly."""
    text = _start(calibration.size)
    if calibration.ndisp is not None:
        text += f"ndisp: {calibration.ndisp!r}\n"
    return (text + _matrix("Q", calibration.matrix)).encode()


def with_cameras(calibration: Calibration) -> bytes:
    """As `as_opencv_yaml`, with the P1, P2, R1 and R2 or the camera matrix that other programs look for."""
    q, text = calibration.matrix, ""
    if min(q[0, 0], q[1, 1]) > 0 and not (q[0, 1] or q[1, 0]):  # The frames were not mirrored or turned.
        fx, fy, cx, cy = np.array([q[2, 3], q[2, 3], -q[0, 3], -q[1, 3]]) / q[(0, 1, 0, 1), (0, 1, 0, 1)]
        left = np.array([[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 1, 0]])
        if calibration.has_baseline:
            right = left.copy()
            right[0, 2:] += q[3, 3] / q[3, 2], -q[2, 3] / q[3, 2]
            text = _matrix("P1", left) + _matrix("P2", right)
            for number, rotation in enumerate(calibration.rotations, 1):
                text += _matrix(f"R{number}", np.reshape(rotation, (3, 3)))
        else:
            text = _matrix("camera_matrix", left[:, :3])
    return as_opencv_yaml(calibration) + text.encode()


def raw_as_opencv_yaml(rig: RawRig) -> bytes:
    """Under the names of OpenCV's samples. It starts with the rig's rectified calibration, if it has one."""
    cameras = rig.cameras
    if len({camera.lens.is_fisheye for camera in cameras}) > 1:
        raise InputError("the calibration of a fisheye beside a pinhole cannot be written: rectify first")
    text = as_opencv_yaml(rig.rectified).decode() if rig.rectified else _start(cameras[0].size)
    text += f'distortion_model: "{"fisheye" if cameras[0].lens.is_fisheye else "pinhole"}"\n'
    if rig.frame_camera in rig.numbers[1:]:  # Without --right, rectify would take the left camera.
        text += "frame_camera: 1\n"
    for number, (lens, _, _, own) in enumerate(cameras, 1):
        names = (f"M{number}", f"D{number}") if cameras[1:] else ("camera_matrix", "distortion_coefficients")
        text += _matrix(names[0], lens.matrix) + _matrix(names[1], [lens.distortion or (0.0,) * 4])
        if own:
            text += _matrix(f"R{number}", own.rotation) + _matrix(f"P{number}", own.projection)
    if cameras[1:]:
        text += _matrix("R", rig.left_to_right[:3, :3]) + _matrix("T", rig.left_to_right[:3, 3:])
    return text.encode()


def _start(size: Size | None) -> str:
    return "%YAML:1.0\n---\n" + (f"image_width: {size[0]}\nimage_height: {size[1]}\n" if size else "")


def _matrix(name: str, matrix: Any) -> str:
    rows = (np.array(matrix) + 0.0).tolist()
    data = ",\n           ".join(", ".join(map(repr, row)) for row in rows)
    shape = f"   rows: {len(rows)}\n   cols: {len(rows[0])}\n"
    return f"{name}: !!opencv-matrix\n{shape}   dt: d\n   data: [ {data} ]\n"
