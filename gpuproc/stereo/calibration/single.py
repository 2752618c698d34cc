"""The camera of a depth map: a focal length and a principal point, with no baseline."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gpuproc.core.errors import InputError, UsageError
from gpuproc.stereo.calibration.fields import Fields
from gpuproc.stereo.calibration.geometry import Calibration
from gpuproc.stereo.calibration.kinds import Reader, Size, fields_in, opencv_size, parse_calibration
from gpuproc.stereo.calibration.lenses import Lens
from gpuproc.stereo.calibration.numbers import read_numbers
from gpuproc.stereo.calibration.raw_kinds import MATRICES, Choice, NotRaw, parse_raw

_NO_BASELINE = "the calibration has no baseline, which disparities need"
# What comes before fx and the other names: nothing, or ORB-SLAM's word.
_PREFIXES = "", "Camera.", "Camera1."
_COEFFICIENTS = "k1", "k2", "p1", "p2", "k3", "coeffs"


@dataclass(frozen=True, slots=True)
class SingleCamera(Calibration):
    """A file is read before the inputs' kind is known, so it keeps why it cannot serve for each kind."""

    not_for_disparities: str = _NO_BASELINE
    not_for_depths: str | None = None

    def with_doffs(self, doffs: float | None) -> Self:
        return self


def parse_pair_or_camera(
    data: bytes, path: str, cameras: tuple[int, int] | None, read: Reader
) -> Calibration:
    """As `parse_calibration`, but a file that holds no rectified pair may give a single camera."""
    try:
        pair = parse_calibration(data, path, cameras, read)
    except InputError as error:
        refusal = error
    else:
        q = pair.matrix  # ScanNet pads a camera matrix to 4 x 4, which passes for a Q.
        is_padded = q[2:].tolist() == [[0, 0, 1, 0], [0, 0, 0, 1]] and not q[:2, 3].any() and q[:2, 2].all()
        return camera_of_matrix(q[:3, :3]) if is_padded else pair
    try:
        fields = fields_in(data)
    except InputError:
        raise refusal from None
    try:
        # This is how gpuproc writes one camera.
        if fields.has("Q") and not any((own := fields.matrix("Q", 4, 4))[12:]):
            return SingleCamera(tuple(own), opencv_size(fields), "Q of one camera", None, str(refusal))
        lens, size, can_rectify = _lens_in(fields, data, path, cameras, read)
        camera = _camera_of(lens, size)
    except NotRaw:
        raise refusal from None
    except InputError as error:
        fault = str(error if path in str(error) else error.about(f"calibration {path}"))
        return SingleCamera((0.0,) * 16, None, "", None, str(refusal), fault)
    distortion = (
        _about_distortion(lens, path, can_rectify) if lens.is_fisheye or any(lens.distortion) else None
    )
    return SingleCamera(camera.q, size, camera.description, None, str(refusal), distortion)


def for_disparities(calibration: Calibration) -> Calibration:
    """Raises InputError for a single camera."""
    if calibration.has_baseline:
        return calibration
    why = calibration.not_for_disparities if isinstance(calibration, SingleCamera) else _NO_BASELINE
    raise InputError(f"{why}. If the inputs are depths, give --kind depth", kind="mismatch")


def for_depths(calibration: Calibration) -> Calibration:
    """A calibration whose X, Y and Z give each pixel's ray. Raises InputError if there is none."""
    if isinstance(calibration, SingleCamera) and calibration.not_for_depths:
        raise InputError(calibration.not_for_depths, kind="mismatch")
    q = calibration.matrix
    if q[:3, 2].any() or q[2, :2].any() or not q[2, 3]:
        raise InputError(
            "this Q is not that of a pinhole camera: give --focal, --cx and --cy", kind="mismatch"
        )
    if not calibration.has_baseline:
        return calibration
    return replace(calibration, description=f"the left camera of {calibration.description.partition(',')[0]}")


def camera_of_matrix(matrix: ArrayLike) -> Calibration:
    """From the 3 x 3 camera matrix. Raises InputError."""
    return _camera_of(_lens_of(matrix), None)


def _camera_of(lens: Lens, size: Size) -> Calibration:
    try:
        return Calibration.from_camera(lens.fx, lens.cx, lens.cy, lens.fy, size)
    except UsageError as error:
        raise InputError(str(error)) from None


def _lens_of(matrix: ArrayLike) -> Lens:
    """Open3D and MATLAB store the matrix transposed."""
    rows = np.reshape(matrix, (3, 3))
    (fx, skew, cx), (below, fy, cy), last = (rows.T if rows[2, :2].any() else rows).tolist()
    if skew or below or last != [0, 0, 1]:
        raise InputError("the camera matrix is not of the form [fx 0 cx; 0 fy cy; 0 0 1]")
    return Lens(fx, fy, cx, cy)


def _lens_in(
    fields: Fields, data: bytes, path: str, cameras: tuple[int, int] | None, read: Reader
) -> tuple[Lens, Size, bool]:
    """The lens, the size of its frames, and whether rectify reads this file."""
    try:
        camera = parse_raw(data, path, Choice(1, cameras and cameras[:1]), read).cameras[0]
    except NotRaw:
        return _plain_lens(fields), opencv_size(fields) or fields.size("width", "height"), False
    return camera.lens, camera.size, True


def _plain_lens(fields: Fields) -> Lens:
    """From a camera matrix, named numbers, or 9 bare ones."""
    if name := next(filter(fields.has, MATRICES), None):
        return _lens_of(fields.matrix(name, 3, 3))
    for prefix in _PREFIXES:
        if fields.has(f"{prefix}fx"):
            centre = ("ppx", "ppy") if fields.has("ppx") else ("cx", "cy")  # RealSense's names, or the usual.
            fx, fy, cx, cy = (fields.number(prefix + name) for name in ("fx", "fy", *centre))
            stated = [prefix + name for name in _COEFFICIENTS if fields.has(prefix + name)]
            return Lens(fx, fy, cx, cy, tuple(number for name in stated for number in fields.vector(name)))
    with suppress(InputError):
        if len(numbers := read_numbers(fields.loose, "the matrix")) == 9:
            return _lens_of(numbers)
    raise NotRaw("it holds no camera matrix")


def _about_distortion(lens: Lens, path: str, can_rectify: bool) -> str:
    undistort = "start the chain with rectify --calib and this file, or " if can_rectify else ""
    numbers = "--focal {:.9g} --focal-y {:.9g} --cx {:.9g} --cy {:.9g}".format(*lens[:4])
    return f"calibration {path}: the lens has distortion: {undistort}to ignore it, give {numbers}"
