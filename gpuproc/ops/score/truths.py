"""Finding the files that a prediction is scored against, and the truths that have no prediction."""

import os
from collections.abc import Sequence
from functools import partial

from gpuproc.core.errors import InputError, UsageError
from gpuproc.io.sources.source import Source
from gpuproc.ops.score import middlebury
from gpuproc.ops.score.options import ETH3D, KITTI, KITTI_2012, MIDDLEBURY, ScoreOptions
from gpuproc.samples.kinds import CALIBRATION, DISPARITY, MASK, Kind
from gpuproc.samples.needs import Need
from gpuproc.samples.pairing import TRUTH, Pairing
from gpuproc.stereo.layouts import content_of

NO_PREDICTION = "this truth has no prediction (--subset scores only those that have one)"
# The truth, the truth without occlusions, and the mask of the foreground.
_KITTI_FOLDERS = {KITTI: ("disp_occ_0", "disp_noc_0", "obj_map"), KITTI_2012: ("disp_occ", "disp_noc")}
# The folders of truths in the data sets as they are downloaded, and the folders that may lie above those.
_TRUTH_FOLDERS = "trainingQ", "trainingH", "trainingF", "disp_occ_0", "disp_noc_0", "disp_occ", "disp_noc"
_ETH3D_FOLDER = "two_view_training_gt"
_PARENT_FOLDERS = "", "training", "MiddEval3"


class Truths:
    """Raises UsageError if the options do not lead to one set of truths.

    `encoding` is that of the truths, if their layout shows it.
    """

    def __init__(self, options: ScoreOptions) -> None:
        assert options.truth is not None
        self._benchmark, self._subset = options.benchmark, options.subset
        self._has_encoding = options.truth_encoding is not None
        self._needs_limits = options.benchmark == MIDDLEBURY and options.ndisp is None
        truths = Pairing(os.fspath(options.truth), TRUTH, "--truth")
        self._last: tuple[str, str, Source] | None = None
        self._masks = None
        if options.mask is not None:
            self._masks = Pairing(os.fspath(options.mask), MASK, "--mask", truths.catalog)
        if truths.is_folder:
            truths = Pairing(_folder_of_truths(truths, options.benchmark), TRUTH, "--truth", truths.catalog)
        if options.benchmark in _KITTI_FOLDERS:
            _check_kitti_folders(truths, options.benchmark)
        content = content_of(
            os.path.abspath(truths.root + "any.png" if truths.is_folder else truths.location)
        )
        self._truths, self.encoding = truths, content.encoding if content else None

    def needs(self) -> tuple[Need, ...]:
        """The truth, and then its mask or the benchmark's own files. None follows the earlier steps."""
        need = partial(Need, is_shared=self._truths.is_shared, follows=False)
        needs = [need(Kind(DISPARITY), self._find_truth, unpaired=self._without_prediction)]
        if self._masks is not None:
            needs.append(need(Kind(MASK), self._find_mask, is_shared=self._masks.is_shared))
        elif self._benchmark in _KITTI_FOLDERS:
            for folder, kind in zip(_KITTI_FOLDERS[self._benchmark][1:], (DISPARITY, MASK), strict=False):
                needs.append(need(Kind(kind), partial(self._find_in_kitti, folder)))
        elif self._benchmark in (MIDDLEBURY, ETH3D):
            needs.append(need(Kind(MASK), self._find_middlebury_mask))
        if self._needs_limits:
            needs.append(Need(Kind(CALIBRATION), self._find_calibration, load=middlebury.read_limits))
        return tuple(needs)

    def _truth_of(self, path: str, relative: str) -> Source:
        """The needs of one sample are found one after another, so the last truth is remembered."""
        if self._last is None or self._last[:2] != (path, relative):
            self._last = path, relative, self._truths.find(path, relative)
        return self._last[2]

    def _find_truth(self, path: str, relative: str) -> Source:
        truth = self._truth_of(path, relative)
        if not self._has_encoding and (content := content_of(truth.path)) and not content.has_scale:
            raise InputError(
                f"the scale of the truth {truth.path} is unknown: give --truth-scale with --truth-invalid 0,"
                " such as --truth-scale 4 for Middlebury 2003 at quarter size"
            )
        return truth

    def _find_mask(self, path: str, relative: str) -> Source:
        assert self._masks is not None
        if self._masks.is_folder and self._truths.is_folder:  # A data set names its masks after its truths.
            path = self._truth_of(path, relative).path
            relative = path[len(self._truths.root) :]
        return self._masks.find(path, relative)

    def _find_in_kitti(self, sibling: str, path: str, relative: str) -> Source:
        folder, name = os.path.split(self._truth_of(path, relative).path)
        return self._truths.catalog.source_at(os.path.join(_parent(folder), sibling, name))

    def _find_middlebury_mask(self, path: str, relative: str) -> Source:
        folder, name = os.path.split(self._truth_of(path, relative).path)
        view = 1 if name.startswith("disp1") else 0
        return self._truths.catalog.source_at(os.path.join(folder, f"mask{view}nocc.png"))

    def _find_calibration(self, path: str, relative: str) -> Source:
        return middlebury.find_calibration(self._truths.catalog, path, self._truth_of(path, relative).path)

    def _without_prediction(self, paths: Sequence[str], relatives: Sequence[str], _: bool) -> dict[str, str]:
        """Raises UsageError if a truth would count twice."""
        if not self._truths.is_folder:
            return {}
        predictions: dict[str, str] = {}
        for path, relative in zip(paths, relatives, strict=True):
            if (truth := self._truths.guess(path, relative)) is None:
                continue
            if truth in predictions:
                option = "--frame N" if predictions[truth] == path else "--include"
                raise UsageError(
                    f"{predictions[truth]} and {path} would both be scored against {truth}:"
                    f" pick the predictions with {option}"
                )
            predictions[truth] = path
        if self._subset:
            return {}
        try:
            files = dict(self._truths.families())
        except InputError as error:
            raise UsageError(str(error)) from None
        wanted = {files.get(truth) for truth in predictions}
        left = [file for file, family in files.items() if family in wanted and file not in predictions]
        inputs = set(map(os.path.abspath, paths)) if left else set()
        return {file: NO_PREDICTION for file in sorted(left) if os.path.abspath(file) not in inputs}


def _folder_of_truths(given: Pairing, benchmark: str | None) -> str:
    """The folder of truths in a data set as it was downloaded, or else the location itself."""
    for parent in _PARENT_FOLDERS:
        candidates = (os.path.join(given.root, parent, name) for name in (*_TRUTH_FOLDERS, _ETH3D_FOLDER))
        if folders := list(filter(given.catalog.is_folder, candidates)):
            break
    if benchmark in _KITTI_FOLDERS:
        folders = [folder for folder in folders if os.path.basename(folder) == _KITTI_FOLDERS[benchmark][0]]
    if len(folders) > 1:
        raise UsageError(
            f"--truth {given.location} holds several sets of truths: name {' or '.join(folders)}"
        )
    return folders[0] if folders else given.location


def _check_kitti_folders(truths: Pairing, benchmark: str) -> None:
    names = _KITTI_FOLDERS[benchmark]
    folder = truths.root if truths.is_folder else os.path.dirname(truths.location)
    if os.path.basename(os.path.abspath(folder)) != names[0]:
        raise UsageError(
            f"--benchmark {benchmark} takes as --truth the folder that holds {', '.join(names)};"
            f" {truths.location} does not"
        )
    for name in names[1:]:
        if not truths.catalog.is_folder(other := os.path.join(_parent(folder), name)):
            raise UsageError(f"--benchmark {benchmark} also needs {other}, and there is no such folder")


def _parent(folder: str) -> str:
    return os.path.normpath(os.path.join(folder, os.pardir))
