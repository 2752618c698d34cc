"""The camera of a depth map: a focal length and a principal point, with no baseline."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from gpuproc.core.errors import InputError
from gpuproc.stereo.calibration.geometry import Calibration


@dataclass(frozen=True, slots=True)
class SingleCamera(Calibration):
    """A file is read before the inputs' kind is known, so it keeps why it cannot serve for each kind.

    `refusal` is for disparities. `distortion` is for depths, and is empty if the lens has none.
    """

    refusal: str = ""
    distortion: str = ""


def camera_of_matrix(matrix: ArrayLike, size: tuple[int, int] | None = None) -> Calibration:
    """From the 3 x 3 camera matrix. Open3D stores it transposed."""
    rows = np.reshape(matrix, (3, 3))
    (fx, skew, cx), (below, fy, cy), last = (rows.T if rows[2, :2].any() else rows).tolist()
    if skew or below or last != [0, 0, 1] or not (fx > 0 and fy > 0):
        raise InputError("the camera matrix is not of the form [fx 0 cx; 0 fy cy; 0 0 1]")
    return Calibration.from_camera(fx, cx, cy, fy, size)


def for_depths(calibration: Calibration) -> Calibration:
    """A calibration whose X, Y and Z give each pixel's ray. Raises InputError if there is none."""
    if isinstance(calibration, SingleCamera) and calibration.distortion:
        raise InputError(calibration.distortion, kind="mismatch")
    q = calibration.matrix
    if not q[:3, 3].any() and q[3].tolist() == [0, 0, 0, 1]:  # ScanNet pads its camera matrix to 4 x 4.
        return camera_of_matrix(q[:3, :3], calibration.size)
    if q[:3, 2].any() or q[2, :2].any() or not q[2, 3]:
        raise InputError(
            "this Q is not that of a pinhole camera: give --focal, --cx and --cy", kind="mismatch"
        )
    if not calibration.has_baseline:
        return calibration
    return replace(calibration, description=f"the left camera of {calibration.description.partition(',')[0]}")
