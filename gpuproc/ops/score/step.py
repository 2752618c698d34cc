"""Predicted disparities, scored against the truth."""

import contextlib
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from gpuproc.codecs.base import DEFAULT_READING
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.holes.disparity import Decoding
from gpuproc.ops.measure.mask import check_mask
from gpuproc.ops.score.figures import Rules, Sums
from gpuproc.ops.score.options import KITTI, MIDDLEBURY, THRESHOLDS, ScoreOptions
from gpuproc.ops.score.totals import Totals
from gpuproc.ops.score.truths import Truths, middlebury_calibration, middlebury_limits
from gpuproc.ops.step import Findings, Reading, Step, finite_nodata
from gpuproc.stereo.encoding import RAW, Encoding, as_encoding, encoding_for, is_ambiguous, stated_or_guessed

ZOOMS = (1, 2, 4)
COLOURED_TRUTH = (
    "the truth looks like a colour picture, not a disparity map: its channels differ"
    " (Sintel's maps need --truth-encoding sintel)"
)

_NOT_OCCLUDED = 255
_DATA_SET_ENCODINGS = (Encoding.named("kitti"), Encoding.named("cityscapes"))
_MOST_SQUARES = 1e200


class Selection(NamedTuple):
    """The pixels of one sum. `truth` and `mask` are positions among the companions.

    With no `value` the mask selects what is not 0. `filled` takes the prediction with its holes filled.
    """

    truth: int = 0
    mask: int | None = None
    value: float | None = None
    filled: bool = False


@dataclass(frozen=True)
class Score(ScoreOptions, Decoding):
    """Score each input against `truth`: a file, or a folder paired by name. See `gpuproc.score`.

    A Result's `channels` has the figures. A truth with no prediction is one more Result, a failed one, unless
    `subset` is set. With `pictures` the step also makes a picture of the errors.
    """

    _truths: Truths | None = field(default=None, init=False, repr=False, compare=False)
    _limits: tuple[float, ...] = field(default=(0, 0, 0), init=False, repr=False, compare=False)
    _truth_nodata: float = field(default=math.nan, init=False, repr=False, compare=False)
    _rules: Rules = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        as_encoding(self.encoding)
        as_encoding(self.truth_encoding)
        object.__setattr__(self, "_rules", Rules(self.benchmark, _checked(self.thresholds)))
        if self.ndisp is not None:
            object.__setattr__(self, "_limits", (self.ndisp, 0, 0))
        if self.benchmark is not None and (self.mask, self.mask_value) != (None, None):
            raise UsageError(f"--benchmark {self.benchmark} selects its own pixels: leave out the mask")
        if self.truth is None:
            return
        if not all(isinstance(each, str | os.PathLike | None) for each in (self.truth, self.mask)):
            raise UsageError("a step's truth and mask are files or folders; gpuproc.score takes arrays")
        if self.mask is None and self.mask_value is not None:
            raise UsageError("--mask-value needs --mask")
        mask = None if self.mask is None else os.fspath(self.mask)
        object.__setattr__(self, "_truths", Truths(os.fspath(self.truth), mask, self.benchmark))

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ("",) if self.pictures else ()

    @property
    def extension(self) -> str:
        return ".png"

    @property
    def reading(self) -> Reading:
        return Reading(self.encoding)

    @property
    def notice(self) -> str | None:
        if self.truth_encoding is None and self._shown_encoding is None and self._lent_encoding:
            return (
                f"a 16-bit truth is read as {self._lent_encoding.name} too, unless --truth-encoding is given"
            )
        return None

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def shared_companions(self) -> tuple[str, ...]:
        return self._files.shared

    def check_after(self, earlier: Sequence[Step]) -> None:
        if self._truths is None:
            raise UsageError("Score needs a truth: a file or a folder")

    def for_file(self, path: str, relative: str) -> Self:
        step = self
        if (calibration := self._calibration(path, relative)) is not None:
            step = step._with(_limits=middlebury_limits(calibration))
        nodata = _nodata_of(self._files.truth(path, relative))
        return step if nodata is None else step._with(_truth_nodata=nodata)

    def companion_paths(self, path: str, relative: str) -> tuple[str, ...]:
        return self._files.companions(path, relative)

    def side_inputs(self, path: str, relative: str) -> list[str]:
        return [*self.companion_paths(path, relative), *filter(None, [self._calibration(path, relative)])]

    def lacking(self, paths: Sequence[str], relatives: Sequence[str]) -> dict[str, str]:
        return self._files.lacking(paths, relatives, self.subset)

    def values(self, source: Spec) -> tuple[float, ...]:
        """Those of `middlebury_limits`, and then the truth's own no-data value, or NaN."""
        return *self._limits, self._truth_nodata

    def cpu_seconds(self, source: Spec) -> float:
        return source.pixels * (4e-9 + 40e-9 * (self.benchmark is not None) + 40e-9 * self.pictures)

    def summary(self) -> Totals:
        return Totals(self._rules)

    def outputs(self, source: Spec, companion: Spec | None = None, *further: Spec) -> list[Spec]:
        if companion is None:
            raise InputError("there is no truth to score it against", kind="mismatch")
        truth, sizes = companion, ZOOMS if self.benchmark == MIDDLEBURY else (1,)
        self.prediction_encoding(source)
        if not any((source.width * by, source.height * by) == (truth.width, truth.height) for by in sizes):
            others = ", and must be 1, 2 or 4 times as large" * (len(sizes) > 1)
            raise InputError(
                f"the prediction is {_size(source)} but the truth is {_size(truth)}{others}", kind="mismatch"
            )
        companions = (truth, *further)
        for selection in self.selections(len(companions)):
            self.encoding_of_truth(companions[selection.truth])
            _check_size(companions[selection.truth], truth, "the truth without occlusions")
            if selection.mask is not None:
                _check_size(companions[selection.mask], truth, "the mask")
                check_mask(companions[selection.mask], selection.value, truth)
        return [Spec(truth.width, truth.height, 3, np.dtype(np.uint8))] if self.pictures else []

    def selections(self, companions: int) -> list[Selection]:
        """What is summed, in the order that `Rules.figures` expects."""
        if self.benchmark == KITTI:
            ways = [(truth, filled) for truth in (0, 1) for filled in (True, False)]
            return [Selection(truth, 2, value, filled) for truth, filled in ways for value in (0, None)]
        if self.benchmark == MIDDLEBURY:
            return [Selection(0, 1, _NOT_OCCLUDED), Selection()]
        return [Selection(0, 1, self.mask_value) if companions > 1 else Selection()]

    def pictured(self, companions: int) -> Selection:
        return Selection(filled=True) if self.benchmark == KITTI else self.selections(companions)[0]

    def prediction_encoding(self, source: Spec) -> Encoding:
        is_submission = self.benchmark == KITTI and self.encoding is None and source.dtype == np.uint16
        return encoding_for(source, "kitti" if is_submission else self.encoding).with_nodata(
            self._nodata, source.dtype
        )

    def encoding_of_truth(self, truth: Spec) -> Encoding:
        encoding = as_encoding(self.truth_encoding)
        shown = as_encoding(self._shown_encoding)
        if encoding is None and shown and (shown.is_sintel or is_ambiguous(truth.dtype)):
            encoding = shown if shown.name != "raw" else None
        if encoding is None and is_ambiguous(truth.dtype) and (encoding := self._lent_encoding) is None:
            raise InputError(
                "a 16-bit truth needs a scale: give --truth-encoding kitti (/256), cityscapes or sgbm (/16),"
                " or --truth-scale 1"
            )
        try:
            (encoding or RAW).check(truth)
        except InputError as error:
            raise InputError(f"the truth: {str(error).replace('--scale', '--truth-scale')}") from None
        return stated_or_guessed(encoding, truth.dtype)

    def report(self, sums: Sequence[Sums], zeros: float, truth_encoding: Encoding) -> Findings:
        """`zeros` counts the first selection's truths that are 0 or less."""
        if not all(each.squares < _MOST_SQUARES for each in sums):
            raise InputError("its errors are too large to be those of disparities")
        figures, warnings = self._rules.figures(sums), []
        if not figures.count:
            warnings.append("no pixel is scored: the truth has none that is valid and selected")
        elif not figures.density:
            warnings.append("the prediction has no valid pixel where the truth has one")
        truth_is_raw = truth_encoding is RAW or truth_encoding.is_guess
        if zeros and truth_is_raw and self.truth_encoding is None and self.benchmark is None:
            warnings.append(
                f"{int(zeros):,} pixels of the truth are 0 or less, and are scored: if they are holes, give"
                " --truth-scale 1 --truth-invalid V with their value, and if not, --truth-encoding raw"
            )
        return Findings(figures, tuple(warnings))

    @property
    def _files(self) -> Truths:
        assert self._truths is not None
        return self._truths

    @property
    def _shown_encoding(self) -> str | None:
        """That of the truth, by its benchmark or its layout."""
        return "kitti" if self.benchmark == KITTI else self._truths.encoding if self._truths else None

    @property
    def _lent_encoding(self) -> Encoding | None:
        """The prediction's, if that is a data set's. A matcher's own says nothing of the truth."""
        encoding = as_encoding(self.encoding)
        return encoding if encoding in _DATA_SET_ENCODINGS else None

    def _calibration(self, path: str, relative: str) -> str | None:
        if self.benchmark != MIDDLEBURY or self.ndisp is not None:
            return None
        return middlebury_calibration(path, self._files.truth(path, relative))


def _nodata_of(truth: str) -> float | None:
    """Only a TIFF has one. A file that cannot be read fails later, when it is opened as a companion."""
    if truth.lower().endswith((".tif", ".tiff")):
        with contextlib.suppress(InputError):
            header = ImageFile.open(truth, DEFAULT_READING).header
            return finite_nodata(header.tags, header.spec)
    return None


def _checked(thresholds: Iterable[float] | None) -> tuple[float, ...]:
    given = THRESHOLDS if thresholds is None else thresholds
    limits = tuple(given) if isinstance(given, Iterable) else (given,)
    if not limits or not all(isinstance(each, Real) and 0 <= float(each) < math.inf for each in limits):
        raise UsageError(f"thresholds are one or more numbers from 0 up; got {thresholds!r}")
    if len({f"{each:.15g}" for each in limits}) < len(limits):
        raise UsageError(f"a threshold is given twice in {thresholds!r}: write decimals with a point")
    return tuple(map(float, limits))


def _size(spec: Spec) -> str:
    return f"{spec.width} x {spec.height}"


def _check_size(spec: Spec, truth: Spec, noun: str) -> None:
    if (spec.width, spec.height) != (truth.width, truth.height):
        raise InputError(f"{noun} is {_size(spec)} but the truth is {_size(truth)}", kind="mismatch")
