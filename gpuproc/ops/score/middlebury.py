"""The range that the Middlebury benchmark clips a prediction to. It comes from a scene's calibration."""

import os
from typing import NamedTuple

from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_CALIBRATION_BYTES
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.sources.source import Source
from gpuproc.stereo.calibration.syntax import read_fields
from gpuproc.stereo.calibration.writing import EXTENSION


class Limits(NamedTuple):
    """Disparities are clipped to `ndisp` in an image of this `width`, where 0 stands for the truth's width.

    `is_whole` is 1 if the truth has only whole numbers. The prediction is then rounded.
    """

    ndisp: float = 0
    width: float = 0
    is_whole: float = 0


def find_calibration(catalog: Catalog, prediction: str, truth: str) -> Source:
    """The benchmark takes the range of the pictures that were matched, so the prediction's comes first.

    A scene that was shrunk with --calib has a file for each of its images instead of calib.txt.
    """
    of_scenes = [os.path.join(os.path.dirname(path), "calib.txt") for path in (prediction, truth)]
    for calibration in *of_scenes, *(os.path.splitext(path)[0] + EXTENSION for path in (truth, prediction)):
        if catalog.is_file(calibration):
            return catalog.source_at(calibration)
    raise InputError(
        f"there is no calib.txt beside it or {truth} to give its range: add one, or give --ndisp",
        kind="mismatch",
    )


def read_limits(calibration: Source) -> Limits:
    try:
        fields = read_fields(calibration.read(MAX_CALIBRATION_BYTES))
        ndisp = fields.number("ndisp")
        names = "image_width" if fields.has("image_width") else "width", "isint"
        width, is_whole = (fields.number(name) if fields.has(name) else 0 for name in names)
        if ndisp <= 0 or width < 0:
            raise InputError("ndisp and width must be positive")
    except InputError as error:
        raise InputError(f"calibration {calibration.path}: {error}") from None
    return Limits(ndisp, width, is_whole)
