"""Predicted disparities, scored against the truth."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.holes.disparity import Decoding
from gpuproc.ops.measure.mask import check_mask
from gpuproc.ops.pixels.elements import finite_nodata
from gpuproc.ops.score.figures import Rules, Sums
from gpuproc.ops.score.middlebury import Limits
from gpuproc.ops.score.options import KITTI, MIDDLEBURY, THRESHOLDS, ScoreOptions
from gpuproc.ops.score.totals import Totals
from gpuproc.ops.score.truths import Truths
from gpuproc.ops.step import Findings, Measuring, Step
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import PICTURE, Kind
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
    """The pixels of one sum. `truth` and `mask` are positions among the members.

    With no `value` the mask selects what is not 0. `filled` takes the prediction with its holes filled.
    """

    truth: int = 0
    mask: int | None = None
    value: float | None = None
    filled: bool = False


@dataclass(frozen=True)
class Score(ScoreOptions, Decoding, Measuring):
    """Score each input against `truth`: a file, or a folder paired by name. See `gpuproc.score`.

    A Result's `channels` has the figures. A truth with no prediction is one more Result, a failed one, unless
    `subset` is set. With `pictures` the step also makes a picture of the errors.
    """

    # The truth's encoding, if the benchmark or the data set's layout fixes it.
    _layout_encoding: str | None = field(default=None, init=False, repr=False, compare=False)
    _limits: Limits = field(default=Limits(), init=False, repr=False, compare=False)
    _truth_nodata: float = field(default=math.nan, init=False, repr=False, compare=False)
    _rules: Rules = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        as_encoding(self.encoding)
        as_encoding(self.truth_encoding)
        vars(self).update(
            _rules=Rules(self.benchmark, _checked_thresholds(self.thresholds)),
            _limits=Limits(self.ndisp or 0),
            _layout_encoding="kitti" if self.benchmark == KITTI else None,
            makes_images=self.pictures,
        )
        if self.benchmark is not None and (self.mask, self.mask_value) != (None, None):
            raise UsageError(f"--benchmark {self.benchmark} selects its own pixels: leave out the mask")
        if self.truth is None:
            return
        if not all(isinstance(each, str | os.PathLike | None) for each in (self.truth, self.mask)):
            raise UsageError("a step's truth and mask are files or folders; gpuproc.score takes arrays")
        if self.mask is None and self.mask_value is not None:
            raise UsageError("--mask-value needs --mask")
        truths = Truths(self)
        vars(self).update(needs=truths.needs(), _layout_encoding=self._layout_encoding or truths.encoding)

    @property
    def rules(self) -> Rules:
        return self._rules

    def takes(self, kind: Kind) -> Kind:
        if self.truth is None:
            raise UsageError("Score needs a truth: a file or a folder")
        return super().takes(kind)

    def makes(self, kind: Kind) -> Kind:
        return kind.becomes(PICTURE, ".png") if self.pictures else kind

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        step = self.decoding(image)
        if not members:
            return step
        truth, last = members[0], members[-1]
        nodata, notice = finite_nodata(truth.kind.tags, truth.spec), None
        if self.truth_encoding is None and self._layout_encoding is None and step._data_set_encoding:
            name = step._data_set_encoding.name
            notice = f"a 16-bit truth is read as {name} too, unless --truth-encoding is given"
        return step._with(
            _truth_nodata=math.nan if nodata is None else nodata,
            _limits=last if isinstance(last, Limits) else self._limits,
            notice=notice,
        )

    def values(self, source: Spec) -> tuple[float, ...]:
        """The `Limits`, and then the truth's own no-data value, or NaN."""
        return *self._limits, self._truth_nodata

    def cpu_seconds(self, source: Spec) -> float:
        return source.pixels * (4e-9 + 40e-9 * (self.benchmark is not None) + 40e-9 * self.pictures)

    def summary(self) -> Totals:
        return Totals(self._rules)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        if not members:
            raise InputError("there is no truth to score it against", kind="mismatch")
        truth, zooms = members[0], ZOOMS if self.benchmark == MIDDLEBURY else (1,)
        self.prediction_encoding(source)
        if not any((source.width * by, source.height * by) == (truth.width, truth.height) for by in zooms):
            others = ", and must be 1, 2 or 4 times as large" if len(zooms) > 1 else ""
            raise InputError(
                f"the prediction is {_size(source)} but the truth is {_size(truth)}{others}", kind="mismatch"
            )
        for selection in self.selections(len(members)):
            self.encoding_of_truth(members[selection.truth])
            _check_size(members[selection.truth], truth, "the truth without occlusions")
            if selection.mask is not None:
                _check_size(members[selection.mask], truth, "the mask")
                check_mask(members[selection.mask], selection.value, truth)
        return [Spec(truth.width, truth.height, 3, np.dtype(np.uint8))] if self.pictures else []

    def selections(self, members: int) -> list[Selection]:
        """What is summed for this number of members, in the order that `Rules.figures` expects."""
        if self.benchmark == KITTI:
            ways = [(truth, filled) for truth in (0, 1) for filled in (True, False)]
            return [Selection(truth, 2, value, filled) for truth, filled in ways for value in (0, None)]
        if self.benchmark == MIDDLEBURY:
            return [Selection(0, 1, _NOT_OCCLUDED), Selection()]
        return [Selection(0, 1, self.mask_value) if members > 1 else Selection()]

    def pictured(self, members: int) -> Selection:
        """The pixels that the picture of the errors shows."""
        return Selection(filled=True) if self.benchmark == KITTI else self.selections(members)[0]

    def prediction_encoding(self, source: Spec) -> Encoding:
        is_submission = self.benchmark == KITTI and self.encoding is None and source.dtype == np.uint16
        return encoding_for(source, "kitti" if is_submission else self.encoding).with_nodata(
            self._nodata, source.dtype
        )

    def encoding_of_truth(self, truth: Spec) -> Encoding:
        encoding = as_encoding(self.truth_encoding)
        by_layout = as_encoding(self._layout_encoding)
        if encoding is None and by_layout and (by_layout.is_sintel or is_ambiguous(truth.dtype)):
            encoding = by_layout
        if encoding is None and is_ambiguous(truth.dtype) and (encoding := self._data_set_encoding) is None:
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
    def _data_set_encoding(self) -> Encoding | None:
        """The prediction's encoding, if it is a data set's. A matcher's own says nothing about the truth."""
        encoding = as_encoding(self.encoding)
        return encoding if encoding in _DATA_SET_ENCODINGS else None


def _checked_thresholds(thresholds: Iterable[float] | None) -> tuple[float, ...]:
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
