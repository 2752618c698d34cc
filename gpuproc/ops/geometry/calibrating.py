"""--calib of the steps that move pixels: each output gets its own calibration beside it."""

from collections.abc import Iterator, Sequence
from typing import Any

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.ops.geometry.trail import Trail
from gpuproc.ops.step import History, SideFiles
from gpuproc.stereo.calibration import Calibration, Rig
from gpuproc.stereo.calibration.writing import EXTENSION, as_opencv_yaml
from gpuproc.stereo.cameras import CalibrationFolder, Camera, files_of, open_camera

_UNSCALED = (
    "values are kept as they are, but the new calibration is for disparities that were scaled with the width:"
    " for a disparity map, give --encoding or --scale to {} (--encoding raw for floats)"
)


class Calibrations:
    """A `SideOutput`. The camera is that of the chain's input, wherever in the chain it was given."""

    flag = "--calib"
    extension = EXTENSION

    def __init__(self, camera: Camera, cameras: tuple[int, int] | None, doffs: float | None) -> None:
        self._given, self._camera = camera, open_camera(camera, cameras, doffs)

    def inputs(self, path: str, relative: str) -> list[str]:
        return files_of(self._given, self._camera, path, relative)

    def find(self, path: str, relative: str) -> Calibration | Rig:
        camera = self._camera
        return camera.find(path, relative) if isinstance(camera, CalibrationFolder) else camera

    def make(self, found: Any, history: History, outputs: Sequence[Spec]) -> SideFiles:
        source = history[0][1]
        original: Calibration = (
            found.for_size(source.width, source.height) if isinstance(found, Rig) else found
        )
        if original.size not in (None, size := (source.width, source.height)):
            raise InputError(
                "the image is {} x {} but the calibration is for {} x {}:".format(*size, *original.size or ())
                + " start from the image of that size, or give the calibration written with this one",
                kind="mismatch",
            )
        contents = []
        for number, made in enumerate(outputs):
            trail = Trail.of(history, number)
            # Whatever this image holds, a matcher finds disparities in its own pixels.
            contents.append(as_opencv_yaml(trail.calibration(original, made, abs(trail.map.ax))))
        remarks, notices = tuple(_unscaled(history))[:1], (f"calibration: {original.description}",)
        # Integers are as often a grey picture, so they are not remarked on one by one.
        if source.dtype.kind == "f":
            return SideFiles(tuple(contents), notices, remarks)
        return SideFiles(tuple(contents), notices + remarks)


def _unscaled(history: History) -> Iterator[str]:
    """For each step that scales what may be a disparity map as a picture, what to say."""
    if any(step.reading and step.reading.makes_lengths for step, _ in history):
        return
    for step, source in history:
        is_named = step.reading or getattr(step, "labels", False)
        if source.channels == 1 and not is_named and abs(step.maps(source)[0].ax) != 1:
            yield _UNSCALED.format(step.name)
