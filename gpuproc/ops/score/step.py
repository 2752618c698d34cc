"""Predicted disparities or depths, scored against the truth."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.holes.disparity import METRES, Decoding
from gpuproc.ops.measure.mask import check_mask
from gpuproc.ops.pixels.elements import as_range, finite_nodata
from gpuproc.ops.score.depth_figures import DepthFigures, DepthRules, DepthSums
from gpuproc.ops.score.figures import Figures, Rules, Sums
from gpuproc.ops.score.middlebury import Limits
from gpuproc.ops.score.options import (
    KITTI,
    KITTI_2012,
    KITTIS,
    MIDDLEBURY,
    THRESHOLDS,
    THRESHOLDS_OF,
    ScoreOptions,
)
from gpuproc.ops.score.totals import Totals
from gpuproc.ops.score.truths import Truths
from gpuproc.ops.step import Findings, Measuring, Step, Stereo
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DEPTH, PICTURE, Kind
from gpuproc.stereo.encoding import RAW, Encoding, as_encoding, encoding_for, is_ambiguous, stated_or_guessed

ZOOMS = (1, 2, 4)
COLOURED_TRUTH = (
    "the truth looks like a colour picture, not a disparity map: its channels differ"
    " (Sintel's maps need --truth-encoding sintel)"
)

_NOT_OCCLUDED = 255
_DATA_SET_ENCODINGS = (Encoding.named("kitti"), Encoding.named("cityscapes"))
_MOST_SQUARES = 1e200
_LEAST_POSITIVE = math.ulp(0)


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
    `subset` is set. With `pictures` the step also makes a picture of the errors. The inputs are disparities,
    unless the run has `kind="depth"` or an earlier step makes depths.
    """

    # The truth's encoding, if the benchmark or the data set's layout fixes it.
    _layout_encoding: str | None = field(default=None, init=False, repr=False, compare=False)
    _limits: Limits = field(default=Limits(), init=False, repr=False, compare=False)
    _truth_nodata: float = field(default=math.nan, init=False, repr=False, compare=False)
    _takes_depths: bool = field(default=True, init=False, repr=False, compare=False)
    disparity_rules: Rules = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        as_encoding(self.encoding)
        as_encoding(self.truth_encoding)
        thresholds = _checked_thresholds(self.thresholds, THRESHOLDS_OF.get(self.benchmark or "", THRESHOLDS))
        vars(self).update(
            disparity_rules=Rules(self.benchmark, thresholds, self.fill),
            clip=None if self.clip is None else as_range(self.clip, "the range of --clip"),
            _limits=Limits(self.ndisp or 0),
            _layout_encoding="kitti" if self.benchmark in KITTIS else None,
            makes_images=self.pictures,
        )
        if self.benchmark is not None and (self.mask, self.mask_value) != (None, None):
            raise UsageError(f"--benchmark {self.benchmark} selects its own pixels: leave out the mask")
        if self.benchmark is not None and (self.max_truth, self.crop) != (None, None):
            raise UsageError(
                f"--benchmark {self.benchmark} selects its own pixels: leave out --max-truth and --crop"
            )
        if self.clip is not None and self.clip[0] <= 0:
            raise UsageError("--clip takes depths above 0, such as 0.001:80")
        if self.truth is None:
            return
        if not all(isinstance(each, str | os.PathLike | None) for each in (self.truth, self.mask)):
            raise UsageError("a step's truth and mask are files or folders; gpuproc.score takes arrays")
        if self.mask is None and self.mask_value is not None:
            raise UsageError("--mask-value needs --mask")
        truths = Truths(self)
        vars(self).update(needs=truths.needs(), _layout_encoding=self._layout_encoding or truths.encoding)

    @property
    def rules(self) -> Rules | DepthRules:
        return DepthRules(self.align != "none", self.fill) if self.reads_depths else self.disparity_rules

    @property
    def scale_matters(self) -> bool:
        return self.align == "none"

    @property
    def needs_filled(self) -> bool:
        """True if a selection scores the prediction with its holes filled."""
        return self.fill or self.benchmark in KITTIS

    @property
    def least_prediction(self) -> float:
        """A prediction below it is a hole. A depth that is yet to be shifted may be negative."""
        if self.reads_depths and self.align != "scale-shift":
            return _LEAST_POSITIVE
        return 0 if self.benchmark in KITTIS else -math.inf

    @property
    def truth_range(self) -> tuple[float, float]:
        """The least and the greatest truth that is scored."""
        if self.reads_depths:
            return _LEAST_POSITIVE, self.max_truth or math.inf
        return -math.inf, math.nextafter(self.max_truth, 0) if self.max_truth else math.inf

    @property
    def clip_range(self) -> tuple[float, float]:
        return self.clip or (-math.inf, math.inf)

    def only_for(self, of_depths: bool) -> Self:
        """This step, for a caller who has to know its `rules` before it is bound."""
        self._check_options_suit(of_depths)
        return self._with(reads_depths=of_depths, _takes_depths=of_depths)

    def check_after(self, earlier: Sequence[Step]) -> None:
        # That scale may turn millimetres into metres, or metres into stored units.
        scale = math.prod(step.depth_scale for step in earlier if isinstance(step, Stereo))
        if scale != 1 and self.encoding is None:
            raise UsageError(
                "after --depth-scale, score cannot tell the depths' unit: give it --scale, the stored units"
                f" in a metre. That is {scale:g} if the baseline is in metres, and 1 if the depths now are"
            )

    def takes(self, kind: Kind) -> Kind:
        if self.truth is None:
            raise UsageError("Score needs a truth: a file or a folder")
        is_depth = kind.name == DEPTH and not kind.is_inferred and self._takes_depths
        self._check_options_suit(is_depth)
        return kind.as_disparity(self.name, self.encoding, or_depth=is_depth)

    def _check_options_suit(self, of_depths: bool) -> None:
        if not of_depths and (self.align != "none" or self.clip is not None):
            raise UsageError("--align and --clip are for depths: give --kind depth")
        if of_depths and (self.benchmark is not None or self.thresholds is not None):
            raise UsageError("--benchmark and --thresholds are for disparities, and these are depths")
        if of_depths and self._layout_encoding and self.truth_encoding is None:
            raise UsageError(
                f"--truth {self.truth} holds disparities, and the predictions are depths:"
                " make true depths of them with reproject --depth"
            )

    def makes(self, kind: Kind) -> Kind:
        return kind.becomes(PICTURE, ".png") if self.pictures else kind

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        step = self.decoding(image)
        if step.reads_depths and not image.kind.has_scale:
            step = step._with(encoding=None)  # A truth must not take a scale that nobody has given.
        if not members:
            return step
        truth, last = members[0], members[-1]
        nodata, notice = finite_nodata(truth.kind.tags, truth.spec), None
        if step.reads_depths:
            if self.truth_encoding is None and truth.spec.dtype.kind != "f":
                notice = "the truth is read with the predictions' scale, unless --truth-scale is given"
        elif self.truth_encoding is None and self._layout_encoding is None and step._data_set_encoding:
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
        slow_parts = (self.benchmark is not None or self.fill) + self.reads_depths + self.pictures
        return source.pixels * (4e-9 + 40e-9 * slow_parts)

    def summary(self) -> Totals:
        return Totals()

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        if not members:
            raise InputError("there is no truth to score it against", kind="mismatch")
        truth, zooms = members[0], ZOOMS if self.benchmark == MIDDLEBURY else (1,)
        self.prediction_encoding(source)
        has_no_scale = self.reads_depths and self.truth_encoding is None and truth.dtype.kind != "f"
        if has_no_scale and (self.encoding is None or source.dtype.kind == "f"):
            raise InputError("the true depths need a scale: give --truth-scale, the stored units in a metre")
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
        if self.benchmark == KITTI_2012:
            return [Selection(truth, filled=filled) for truth in (0, 1) for filled in (True, False)]
        if self.benchmark is not None:
            chosen = [Selection(0, 1, _NOT_OCCLUDED), Selection()]
        else:
            chosen = [Selection(0, 1, self.mask_value) if members > 1 else Selection()]
        # The density is that of the prediction as it was given.
        return [*(each._replace(filled=True) for each in chosen), chosen[0]] if self.fill else chosen

    def pictured(self, members: int) -> Selection:
        """The pixels that the picture of the errors shows."""
        return Selection(filled=True) if self.benchmark in KITTIS else self.selections(members)[0]

    def prediction_encoding(self, source: Spec) -> Encoding:
        is_submission = self.benchmark in KITTIS and source.dtype == np.uint16
        usual = METRES if self.reads_depths else "kitti" if is_submission else None
        return encoding_for(source, self.encoding or usual).with_nodata(self._nodata, source.dtype)

    def encoding_of_truth(self, truth: Spec) -> Encoding:
        encoding = as_encoding(self.truth_encoding)
        if encoding is None and self.reads_depths:
            encoding = METRES if truth.dtype.kind == "f" else as_encoding(self.encoding)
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

    def report_depths(self, sums: Sequence[DepthSums], line: Sequence[float]) -> Findings:
        """`line` is the scale and the shift of the alignment."""
        if not all(abs(number) < _MOST_SQUARES for each in sums for number in each):
            raise InputError("its errors are too large to be those of depths")
        rules = self.rules
        assert isinstance(rules, DepthRules)
        figures = rules.figures(sums, line if sums[0].predicted else (math.nan, math.nan))
        return Findings(figures, (*_emptiness(figures), *rules.warnings(sums[0])))

    def report(
        self,
        sums: Sequence[Sums],
        zeros: float,
        truth_encoding: Encoding,
        quantiles: Sequence[Sequence[float]],
    ) -> Findings:
        """`zeros` counts the first selection's truths that are 0 or less."""
        if not all(each.squares < _MOST_SQUARES for each in sums):
            raise InputError("its errors are too large to be those of disparities")
        figures = self.disparity_rules.figures(sums, quantiles)
        warnings = _emptiness(figures)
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


def _emptiness(figures: Figures | DepthFigures) -> list[str]:
    if not figures.count:
        return ["no pixel is scored: the truth has none that is valid and selected"]
    return [] if figures.density else ["the prediction has no valid pixel where the truth has one"]


def _checked_thresholds(thresholds: Iterable[float] | None, usual: Sequence[float]) -> tuple[float, ...]:
    given = usual if thresholds is None else thresholds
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
