"""The camera as a user gives it: numbers, a file, or a folder that has a file for each input."""

import math
import os
from dataclasses import replace

from numpy.typing import ArrayLike

from gpuproc.core.errors import InputError, UsageError
from gpuproc.stereo.calibration import Calibration, Rig, load_calibration
from gpuproc.stereo.calibration.kinds import other_side
from gpuproc.stereo.pairing import Pairing

Camera = Calibration | Rig | str | os.PathLike[str] | ArrayLike

_REMEMBERED_FILES = 256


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


def files_of(
    given: Camera, opened: Calibration | Rig | CalibrationFolder, path: str, relative: str
) -> list[str]:
    """The files that an input's camera may be read from. ROS keeps one for each side."""
    if isinstance(opened, CalibrationFolder):
        given = opened.pairing.find(path, relative)
    if not isinstance(given, str | os.PathLike):
        return []
    folder, name = os.path.split(file := os.fspath(given))
    other = os.path.join(folder, other_side(name))
    return [file, other] if other_side(name) != name and os.path.isfile(other) else [file]
