"""Where `Reproject` gets each image's Q, and how it is turned to other axes."""

import math
import os
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from numpy.typing import ArrayLike

from gpuproc.core.errors import InputError, UsageError
from gpuproc.stereo.calibration import Calibration, Rig, load_calibration
from gpuproc.stereo.pairing import Pairing

Camera = Calibration | Rig | str | os.PathLike[str] | ArrayLike

_REMEMBERED_FILES = 256


class Axes(NamedTuple):
    """Each new axis as one of OpenCV's with a sign, and where OpenCV's Z ends up."""

    rows: tuple[tuple[int, int], ...]
    depth_is_x: int
    depth_sign: float


AXES_BY_NAME = {
    "opencv": Axes(((0, 1), (1, 1), (2, 1)), 0, 1.0),
    "opengl": Axes(((0, 1), (1, -1), (2, -1)), 0, -1.0),
    "ros": Axes(((2, 1), (0, -1), (1, -1)), 1, 1.0),
}


class CalibrationFolder:
    """A calibration for each input, found by name. One that many inputs share is read once."""

    def __init__(self, pairing: Pairing, cameras: tuple[int, int] | None, doffs: float | None) -> None:
        self.pairing = pairing
        self._cameras, self._doffs = cameras, doffs
        self._loaded: dict[str, Calibration] = {}

    def find(self, path: str, relative: str) -> Calibration:
        file = self.pairing.find(path, relative)
        calibration = self._loaded.get(file)
        if calibration is None:
            if len(self._loaded) >= _REMEMBERED_FILES:
                self._loaded.clear()
            calibration = self._loaded[file] = load_calibration(file, self._cameras).with_doffs(self._doffs)
        return calibration


def open_camera(
    camera: Camera, cameras: tuple[int, int] | None, doffs: float | None = None
) -> Calibration | Rig | CalibrationFolder:
    """Settle all that does not depend on the input. A file that every input needs is an option, so if it
    is bad that is a UsageError."""
    if doffs is not None and not math.isfinite(doffs):
        raise UsageError(f"doffs must be finite; got {doffs:g}")
    if cameras is not None and not isinstance(camera, str | os.PathLike):
        raise UsageError("--cameras picks among the cameras of a KITTI file given with --calib")
    if isinstance(camera, Rig):
        return camera if doffs is None else replace(camera, doffs=doffs)
    try:
        if isinstance(camera, str | os.PathLike):
            pairing = Pairing(os.fspath(camera), "calib")
            if pairing.is_folder:
                return CalibrationFolder(pairing, cameras, doffs)
            camera = load_calibration(pairing.location, cameras)
        return (camera if isinstance(camera, Calibration) else Calibration.from_matrix(camera)).with_doffs(
            doffs
        )
    except InputError as error:
        raise UsageError(str(error)) from None


@lru_cache(maxsize=64)
def turned_q(camera: Calibration | Rig, width: int, height: int, axes: Axes) -> tuple[float, ...]:
    """Q by rows for an image of that size, giving points along `axes`."""
    q = (camera.for_size(width, height) if isinstance(camera, Rig) else camera).q
    return tuple(
        float(sign * q[4 * row + column]) for row, sign in (*axes.rows, (3, 1)) for column in range(4)
    )
