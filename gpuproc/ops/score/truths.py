"""Finding what a prediction is scored against, and the truths that no prediction has."""

import os
from collections.abc import Sequence

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_CALIBRATION_BYTES
from gpuproc.ops.score.options import KITTI, MIDDLEBURY
from gpuproc.stereo.calibration.syntax import read_fields
from gpuproc.stereo.layouts import content_of, truth_folders
from gpuproc.stereo.pairing import Pairing

NO_PREDICTION = "this truth has no prediction (--subset scores only those that have one)"
_KITTI_FOLDERS = "disp_occ_0", "disp_noc_0", "obj_map"


class Truths:
    """`encoding` is that which their layout shows, if it does."""

    def __init__(self, location: str, mask: str | None, benchmark: str | None) -> None:
        self._benchmark = benchmark
        self._masks = None if mask is None else Pairing(mask, "mask")
        self._pairing = Pairing(location, "truth")
        if self._pairing.is_folder:
            self._pairing = Pairing(_folder_of_truths(location, benchmark), "truth")
        if benchmark == KITTI:
            _check_kitti_folders(self._pairing)
        place = os.path.abspath(self._pairing.location)
        content = content_of(os.path.join(place, "any.png") if self._pairing.is_folder else place)
        self.encoding = content.encoding if content else None

    @property
    def shared(self) -> tuple[str, ...]:
        truth = self._pairing.shared
        beside = self._beside(truth[0]) if truth else ()
        return (*truth, *beside, *(self._masks.shared if self._masks else ()))

    def truth(self, path: str, relative: str) -> str:
        return self._pairing.find(path, relative)

    def companions(self, path: str, relative: str) -> tuple[str, ...]:
        """The truth, and then its mask or what the benchmark keeps beside it."""
        truth = self.truth(path, relative)
        if self._masks is None:
            return truth, *self._beside(truth)
        if self._pairing.is_folder:  # A data set names its masks after its truths.
            path, relative = truth, truth[len(self._pairing.location) :].lstrip("/")
        return truth, self._masks.find(path, relative)

    def lacking(self, paths: Sequence[str], relatives: Sequence[str], subset: bool) -> dict[str, str]:
        """Raises UsageError if a truth would count twice."""
        if not self._pairing.is_folder:
            return {}
        predictions: dict[str, str] = {}
        for path, relative in zip(paths, relatives, strict=True):
            if (truth := self._pairing.guess(path, relative)) is None:
                continue
            if truth in predictions:
                raise UsageError(
                    f"{predictions[truth]} and {path} would both be scored against {truth}:"
                    " pick the predictions with "
                    + ("--frame N" if predictions[truth] == path else "--include")
                )
            predictions[truth] = path
        if subset:
            return {}
        try:
            files = dict(self._pairing.families())
        except InputError as error:
            raise UsageError(str(error)) from None
        wanted = {files.get(truth) for truth in predictions}
        left = [file for file, family in files.items() if family in wanted and file not in predictions]
        inputs = set(map(os.path.abspath, paths)) if left else set()
        return {file: NO_PREDICTION for file in sorted(left) if os.path.abspath(file) not in inputs}

    def _beside(self, truth: str) -> tuple[str, ...]:
        if self._benchmark is None:
            return ()
        folder, name = os.path.split(truth)
        if self._benchmark == MIDDLEBURY:
            return (os.path.join(folder, f"mask{int(name.startswith('disp1'))}nocc.png"),)
        return tuple(os.path.join(_above(folder), other, name) for other in _KITTI_FOLDERS[1:])


def middlebury_calibration(prediction: str, truth: str) -> str:
    """The benchmark takes the range of the pictures that were matched, so the prediction's comes first."""
    for path in prediction, truth:
        if os.path.isfile(calibration := os.path.join(os.path.dirname(path), "calib.txt")):
            return calibration
    raise InputError(
        f"there is no calib.txt beside it or {truth} to give its range: add one, or give --ndisp",
        kind="mismatch",
    )


def middlebury_limits(calibration: str) -> tuple[float, float, float]:
    """`ndisp`, the width that it holds for or else 0, and whether the truth has only whole numbers."""
    try:
        with open(calibration, "rb") as file:
            fields = read_fields(file.read(MAX_CALIBRATION_BYTES))
        ndisp = fields.number("ndisp")
        width, is_whole = (fields.number(name) if fields.has(name) else 0 for name in ("width", "isint"))
        if ndisp <= 0 or width < 0:
            raise InputError("ndisp and width must be positive")
    except (InputError, OSError) as error:
        raise InputError(f"calibration {calibration}: {error}") from None
    return ndisp, width, is_whole


def _folder_of_truths(location: str, benchmark: str | None) -> str:
    folders = truth_folders(location)
    if benchmark == KITTI:
        folders = [folder for folder in folders if os.path.basename(folder) == _KITTI_FOLDERS[0]] or [
            location
        ]
    if len(folders) > 1:
        raise UsageError(f"--truth {location} holds several sets of truths: name {' or '.join(folders)}")
    return folders[0]


def _check_kitti_folders(truths: Pairing) -> None:
    folder = truths.location if truths.is_folder else os.path.dirname(truths.location)
    if os.path.basename(os.path.abspath(folder)) != _KITTI_FOLDERS[0]:
        raise UsageError(
            f"--benchmark {KITTI} takes as --truth the folder that holds {', '.join(_KITTI_FOLDERS)};"
            f" {truths.location} does not"
        )
    for name in _KITTI_FOLDERS[1:]:
        if not os.path.isdir(other := os.path.join(_above(folder), name)):
            raise UsageError(f"--benchmark {KITTI} also needs {other}, and there is no such folder")


def _above(folder: str) -> str:
    return os.path.normpath(os.path.join(folder, os.pardir))
