"""The kinds of calibration file, each recognised by the names it holds."""

import math
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_CALIBRATION_BYTES
from gpuproc.stereo.calibration.fields import Fields
from gpuproc.stereo.calibration.geometry import (
    DOFFS_REMARK,
    UNKNOWN_UNIT,
    Calibration,
    check_not_transposed,
    projections_q,
    rig_q,
)
from gpuproc.stereo.calibration.numbers import read_numbers
from gpuproc.stereo.calibration.syntax import SINTEL_MATRIX, read_fields

Size = tuple[int, int] | None
# Gives the bytes of the file at a path, or None if there is no such file.
Reader = Callable[[str], bytes | None]

KITTI_COLOR_CAMERAS = (2, 3)
# The data set was rendered with this baseline throughout, and its files do not state it.
SINTEL_BASELINE = 0.1
_PROJECTION_PAIRS = (("P1", "P2"), ("PL", "PR"), ("P_left", "P_right"), ("LEFT.P", "RIGHT.P"))
_INTRINSICS = ("K", "K1", "M1", "K_00", "camera_matrix", "cameraMatrix", "cameraMatrix1", "intrinsic_matrix")
_SIZE_NAMES = (
    ("image_width", "image_height"),
    ("imageSize",),
    ("image_size",),
    ("LEFT.width", "LEFT.height"),
    ("Camera.width", "Camera.height"),
)
_UNRECTIFIED = (
    "holds unrectified camera parameters: give the calibration.yml that gpuproc rectify writes with the"
    " frames, or the rectified pair's Q, or its --focal, --baseline, --cx, --cy and --doffs"
)
_SIDE = re.compile("left|right", re.IGNORECASE)


def load_calibration(path: str | os.PathLike[str], cameras: tuple[int, int] | None = None) -> Calibration:
    """Read a rectified stereo calibration, recognising its kind by content.

    Reads OpenCV (YAML, XML, JSON), Middlebury, ETH3D, KITTI, Cityscapes, ROS, ORB-SLAM and Sintel files, and
    bare numbers: 16 are Q, and 24 are two projection matrices. `cameras` picks the left and right of a
    KITTI file's four cameras; the default is the colour pair, (2, 3). Raises InputError, naming
    the file and the cause, if Q cannot be had from it.

    >>> calibration = load_calibration("sample_data/stereo/calib.txt")
    >>> calibration.matrix.shape
    (4, 4)
    """
    _check_cameras(cameras)
    path = os.fspath(path)
    try:
        data = read_file(path)
    except InputError as error:
        raise error.about(f"calibration {path}") from None
    return parse_calibration(data, path, cameras, _read_if_file)


def parse_calibration(data: bytes, path: str, cameras: tuple[int, int] | None, read: Reader) -> Calibration:
    """As `load_calibration`, for the bytes of the file at `path`. `read` is for a ROS pair's second file."""
    _check_cameras(cameras)
    try:
        return _recognise(fields_in(data), path, cameras, read)
    except InputError as error:
        raise error.about(f"calibration {path}") from None
    except UsageError as error:
        raise InputError(f"calibration {path}: {error}", kind="mismatch") from None


def _check_cameras(cameras: tuple[int, int] | None) -> None:
    if cameras is not None and (len(cameras) != 2 or cameras[0] == cameras[1]):
        raise UsageError(f"cameras are two different numbers, left and right; got {cameras}")


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            # Asking for the limit at once would allocate it for every small file.
            data = file.read(8192)
            if len(data) == 8192:
                data += file.read(MAX_CALIBRATION_BYTES)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", kind="io") from None
    return data


def _read_if_file(path: str) -> bytes | None:
    return read_file(path) if os.path.isfile(path) else None


def fields_in(data: bytes) -> Fields:
    if len(data) > MAX_CALIBRATION_BYTES:
        raise InputError(
            f"is larger than {MAX_CALIBRATION_BYTES >> 20} MiB: save Q alone in a file", kind="limit"
        )
    if not data.strip():
        raise InputError("is empty")
    return read_fields(data)


def _recognise(fields: Fields, path: str, cameras: tuple[int, int] | None, read: Reader) -> Calibration:
    if fields.has("P_rect_00") or fields.has("P_rect_02") or fields.has("P_rect_03"):
        return _kitti(fields, "P_rect_0", cameras)
    if fields.has("P0") or (fields.has("P3") and not fields.has("Q")):
        return _kitti(fields, "P", cameras)
    if cameras is not None:
        raise InputError("--cameras picks among a KITTI file's cameras, and this is not one")
    if fields.has("Q"):
        calibration = _with_ndisp(_from_q(fields.matrix("Q", 4, 4), opencv_size(fields)), fields)
        with suppress(InputError):
            return replace(calibration, rotations=tuple(tuple(fields.matrix(f"R{n}", 3, 3)) for n in "12"))
        return calibration
    if fields.has("cam0"):
        return _with_ndisp(_middlebury(fields), fields)
    if fields.has("extrinsic.baseline") or fields.has("intrinsic.u0"):
        return _cityscapes(fields)
    if _ros_matrix_name(fields):
        return _ros(fields, path, read)
    if fields.has(SINTEL_MATRIX):
        return _sintel(fields)
    if fields.has("projection") and fields.has("rectification"):
        raise InputError("is the ost.txt of ROS: give the right.yaml that was saved with it")
    if (fields.has("fx") and fields.has("k1")) or fields.has("cam0.intrinsics") or fields.has("T_BS"):
        raise InputError(_UNRECTIFIED)
    for left, right in _PROJECTION_PAIRS:
        if fields.has(left) or fields.has(right):
            pair = fields.matrix(left, 3, 4), fields.matrix(right, 3, 4)
            return _from_projections(*pair, opencv_size(fields), f"{left} and {right}", UNKNOWN_UNIT)
    if fields.has("Camera.fx") or fields.has("Camera1.fx"):
        return _orb_slam(fields)
    if fields.has("R") and fields.has("T"):
        raise InputError(
            "holds unrectified parameters (R and T) only: save the Q of cv2.stereoRectify, or give the"
            " calibration.yml that gpuproc rectify writes"
        )
    if any(map(fields.has, _INTRINSICS)):
        raise InputError(
            "holds intrinsics alone, with no baseline: give the file with the Q, or P1 and P2, "
            "of cv2.stereoRectify (often extrinsics.yml)"
        )
    return _bare_numbers(fields)


def _with_ndisp(calibration: Calibration, fields: Fields) -> Calibration:
    """Q does not depend on it, so a file whose `ndisp` is faulty is still read."""
    with suppress(InputError):
        if 0 < (ndisp := fields.number("ndisp")) < math.inf:
            return replace(calibration, ndisp=ndisp)
    return calibration


def _from_projections(
    left: Sequence[float], right: Sequence[float], size: Size, source: str, unit: str
) -> Calibration:
    q, baseline = projections_q(left, right)
    return Calibration(q, size, f"{source}, baseline {baseline:g} {unit}")


def _from_q(q: Sequence[float], size: Size = None) -> Calibration:
    if not any(q[2::4]):
        raise InputError("Q makes no use of the disparity: its third column is zero")
    check_not_transposed(q)
    description = (
        f"Q, baseline {abs(math.hypot(q[0], q[1]) / q[14]):g} {UNKNOWN_UNIT}" if q[14] else "Q as given"
    )
    return Calibration(tuple(q), size, description)


def opencv_size(fields: Fields) -> Size:
    return next(filter(None, (fields.size(*names) for names in _SIZE_NAMES)), None)


def _orb_slam(fields: Fields) -> Calibration:
    """The settings for images that are rectified already. `Camera.bf` is the baseline times fx."""
    camera = "Camera" if fields.has("Camera.fx") else "Camera1"
    distortion = [name for part in ("k1", "k2", "k3", "p1", "p2") if fields.has(name := f"{camera}.{part}")]
    if any(map(fields.number, distortion)) or fields.has("Stereo.T_c1_c2") or fields.has("Tlr"):
        raise InputError(_UNRECTIFIED)
    if not fields.has("Camera.bf") and not fields.has("Stereo.b"):
        raise InputError("holds intrinsics alone, with no baseline (Camera.bf or Stereo.b)")
    focal, focal_y, cx, cy = (fields.number(f"{camera}.{name}") for name in ("fx", "fy", "cx", "cy"))
    baseline = (
        fields.number("Stereo.b") if fields.has("Stereo.b") else fields.number("Camera.bf") / (focal or 1)
    )
    q = rig_q(focal, baseline, cx, cy, 0.0, focal_y)
    return Calibration(q, opencv_size(fields), f"ORB-SLAM camera, baseline {baseline:g} m")


def _kitti(fields: Fields, prefix: str, cameras: tuple[int, int] | None) -> Calibration:
    left, right = cameras or KITTI_COLOR_CAMERAS
    for camera in (left, right):
        if not fields.has(f"{prefix}{camera}"):
            present = [other for other in range(10) if fields.has(f"{prefix}{other}")]
            if len(present) < 2:
                raise InputError(f"{prefix}{camera} is missing: a stereo calibration has two cameras")
            if len(present) == 2:  # If the only pair is invalid, report that instead.
                pair = [fields.matrix(f"{prefix}{other}", 3, 4) for other in present]
                projections_q(*sorted(pair, key=lambda matrix: -matrix[3]))
            choices = ", ".join(map(str, present))
            raise InputError(f"{prefix}{camera} is missing: choose --cameras L,R among {choices}")
    first, second = (fields.matrix(f"{prefix}{camera}", 3, 4) for camera in (left, right))
    return _from_projections(
        first, second, fields.size(f"S_rect_0{left}"), f"KITTI cameras {left} and {right}", "m"
    )


def _camera_matrix(fields: Fields, name: str) -> tuple[float, float, float, float]:
    """fx, fy, cx and cy."""
    focal, skew, cx, below_focal, focal_y, cy, *last_row = fields.matrix(name, 3, 3)
    if skew or below_focal or last_row != [0, 0, 1]:
        raise InputError(f"{name} is not of the form [f 0 cx; 0 f cy; 0 0 1]")
    return focal, focal_y, cx, cy


def _sintel(fields: Fields) -> Calibration:
    focal, focal_y, cx, cy = _camera_matrix(fields, SINTEL_MATRIX)
    q = rig_q(focal, SINTEL_BASELINE, cx, cy, 0.0, focal_y)
    return Calibration(q, None, f"Sintel left camera, with the data set's baseline of {SINTEL_BASELINE:g} m")


def _middlebury(fields: Fields) -> Calibration:
    focal, focal_y, cx, cy = _camera_matrix(fields, "cam0")
    if fields.has("doffs") or not fields.has("cam1"):
        doffs = fields.number("doffs")
    else:
        doffs = _camera_matrix(fields, "cam1")[2] - cx
    baseline = fields.number("baseline")
    return Calibration(
        rig_q(focal, baseline, cx, cy, doffs, focal_y),
        fields.size("width", "height"),
        f"Middlebury cam0 and cam1, baseline {baseline:g} mm",
    )


def _cityscapes(fields: Fields) -> Calibration:
    baseline = fields.number("extrinsic.baseline")
    focal, focal_y, cx, cy = (fields.number("intrinsic." + name) for name in ("fx", "fy", "u0", "v0"))
    q = rig_q(focal, baseline, cx, cy, 0.0, focal_y)
    return Calibration(q, None, f"Cityscapes left and right cameras, baseline {baseline:g} m")


def _ros_matrix_name(fields: Fields) -> str | None:
    """A camera_info file's name for its projection matrix, or that of a printed message."""
    if fields.has("projection_matrix"):
        return "projection_matrix"
    return "P" if fields.has("P") and fields.has("distortion_model") else None


def _ros_camera(fields: Fields) -> tuple[list[float], Size]:
    matrix = fields.matrix(_ros_matrix_name(fields) or "projection_matrix", 3, 4)
    return matrix, fields.size("image_width", "image_height") or fields.size("width", "height")


def other_side(name: str) -> str:
    """`right.yaml` for `left.yaml`, and `Cam_Left.yaml` for `Cam_Right.yaml`."""

    def swap(side: re.Match[str]) -> str:
        other = "right" if side[0].lower() == "left" else "left"
        return other.upper() if side[0].isupper() else other.title() if side[0].istitle() else other

    return _SIDE.sub(swap, name)


def side_of(name: str) -> int | None:
    """0 for a name with `left` in it, and 1 for one with `right`. The last such word counts."""
    sides = _SIDE.findall(name)
    return int(sides[-1].lower() == "right") if sides else None


def _ros(fields: Fields, path: str, read: Reader) -> Calibration:
    """ROS keeps one file a camera, and the baseline in the right one's Tx. Either may be given."""
    matrix, size = _ros_camera(fields)
    folder, name = os.path.split(path)
    other_name = other_side(name)
    try:
        data = None if other_name == name else read(os.path.join(folder, other_name))
        other, other_size = (None, None) if data is None else _ros_camera(fields_in(data))
    except InputError as error:
        raise InputError(f"{other_name} beside it: {error}") from None
    if other is None:
        if matrix[3] == matrix[7] == 0:
            raise InputError(
                "the baseline is zero (Tx of the projection matrix): this is a left or a single camera, "
                "so give the right camera's file of a stereo calibration"
            )
        left = [0.0 if column % 4 == 3 else value for column, value in enumerate(matrix)]
        source = "ROS right camera (no left file beside it, so the principal points are taken to be equal)"
        return _from_projections(left, matrix, size, source, "m")
    if size and other_size and size != other_size:
        raise InputError(f"{other_name} beside it is for another image size")
    left, right = (other, matrix) if side_of(name) else (matrix, other)
    unit = "m"
    if doffs := right[2] - left[2]:
        unit += (
            f"{DOFFS_REMARK}{doffs:g}, as for a matcher's raw output:"
            " a DisparityImage has that added already, so give it --doffs 0"
        )
    return _from_projections(left, right, size or other_size, "ROS left and right cameras", unit)


def _bare_numbers(fields: Fields) -> Calibration:
    numbers = read_numbers(fields.loose, "the matrix")
    if len(numbers) == 16:
        return _from_q(numbers)
    if len(numbers) == 24:
        if numbers[:5] == [0, 1, 2, 3, 0]:  # Q as pandas saves it
            raise InputError("has numbered rows and columns: save the matrix with no header and no index")
        return _from_projections(numbers[:12], numbers[12:], None, "two projection matrices", UNKNOWN_UNIT)
    if len(numbers) == 9 and numbers[6:] == [0, 0, 1]:
        raise InputError(
            "holds intrinsics alone, with no baseline: give --focal, --baseline, --cx, --cy and --doffs"
        )
    if numbers:
        raise InputError(
            f"holds {len(numbers)} numbers, not 16 (Q) or 24 (two projection matrices): "
            "look for an empty cell, numbered rows or columns, or a thousands separator"
        )
    raise InputError(
        "is not a known kind of calibration: it has no Q, P1 and P2 (OpenCV), cam0 (Middlebury), "
        "P_rect_02 or P0 to P3 (KITTI), extrinsic.baseline (Cityscapes), projection_matrix (ROS), "
        "or 16 bare numbers"
    )
