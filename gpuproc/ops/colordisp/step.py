"""Disparities as colours."""

import contextlib
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import FLOAT32_MAX, Spec
from gpuproc.ops.colordisp.colormaps import color_table
from gpuproc.ops.colordisp.options import ColorDispOptions
from gpuproc.ops.holes.disparity import Decoding
from gpuproc.ops.step import Findings, Measuring, Step, Surveying
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import PICTURE, Kind
from gpuproc.stereo.encoding import RAW, as_encoding, encoding_for

if TYPE_CHECKING:
    from gpuproc.ops.minmax.extremes import BatchExtremes

# Where an image's values lie, as bits. `Sides` of colordisp.cu.
BELOW_LOW, ABOVE_LOW, BELOW_HIGH, ABOVE_HIGH = 1, 2, 4, 8
VARIED = ABOVE_LOW | BELOW_HIGH


@dataclass(frozen=True)
class ColorDisp(ColorDispOptions, Decoding, Surveying):
    """Colour disparities over `range`, over 0 to `ndisp`, or else over each image's own valid values.

    `range="batch"` is one range over all the inputs of a run, which are then read twice.

    Values outside the range take the colour of its nearer end. If its ends are equal, that value takes the
    low end's colour. Invalid pixels are black, and transparent where there is alpha.
    """

    # The least and greatest value of the batch, once a survey has found them.
    _surveyed = None

    def __post_init__(self) -> None:
        if self.ndisp is not None and not isinstance(self.ndisp, Real):
            with contextlib.suppress(TypeError, ValueError):  # Such as a tensor's `max()`.
                object.__setattr__(self, "ndisp", float(self.ndisp))
        super().__post_init__()
        if self.ndisp is not None and self.range is not None:
            raise UsageError("give ndisp or a range, not both")
        try:
            low, high = self.fixed_range or (0, 0)
        except (TypeError, ValueError, OverflowError):
            raise UsageError("a range is two numbers, image or batch") from None
        if not (abs(low) <= FLOAT32_MAX and abs(high) <= FLOAT32_MAX):
            raise UsageError(f"the range must be finite in float32; got {low:g} to {high:g}")
        if low > high:
            raise UsageError(
                f"the range runs from low to high; got {low:g} to {high:g} (add _r to reverse a colour map)"
            )
        if not isinstance(self.colormap, str):
            raise UsageError(f"give the colour map by name; got {type(self.colormap).__name__}")
        color_table(self.colormap)
        as_encoding(self.encoding)

    @property
    def fixed_range(self) -> tuple[float, float] | None:
        """The range, or None if each image has its own."""
        if self.range is None or (isinstance(self.range, str) and self.range in ("image", "batch")):
            return None if self.ndisp is None else (0.0, float(self.ndisp))
        if isinstance(self.range, str):
            raise TypeError("a range is not text")
        low, high = self.range
        return float(low), float(high)

    @property
    def scale_matters(self) -> bool:
        """A range that comes from the values suits them in any scale."""
        return self.fixed_range is not None and self._surveyed is None

    def takes(self, kind: Kind) -> Kind:
        kind = kind.as_disparity(self.name, self.encoding, or_depth=True, only_shows=True)
        return kind if self.scale_matters else kind.maybe_rescaled()

    def makes(self, kind: Kind) -> Kind:
        return kind.becomes(PICTURE, ".png")

    def survey(self) -> Measuring | None:
        if not (isinstance(self.range, str) and self.range == "batch"):
            return None
        from gpuproc.ops.colordisp.survey import RangeSurvey  # Imported late, as most runs need no survey.

        return RangeSurvey(encoding=self.encoding)

    def surveyed(self, summary: "BatchExtremes") -> Step:
        found = summary.channels[0] if summary.channels else None
        if found is None or found.least is None or found.greatest is None:
            return self._with(range=None)
        ends = found.least.value, found.greatest.value
        return self._with(range=tuple(map(_shortest, ends)), _surveyed=ends)

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        step = self.decoding(image)
        return step._with(notice=self._range_notice(image.kind)) if self._surveyed else step

    def _range_notice(self, kind: Kind) -> str:
        """The options that give the same pictures with no survey. A stated range may need a stated scale."""
        assert self._surveyed and self.fixed_range
        notice = "the range of the batch is --range {}:{}".format(*self.fixed_range)
        if kind.encoding is not None:
            return notice if kind.has_scale else f"{notice} --scale 1 --invalid 0"
        if isinstance(self._surveyed[1], int) or not kind.has_scale:
            return f"{notice} --encoding raw"
        return notice

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        encoding_for(source, self.encoding, self.scale_matters)
        return [Spec(source.width, source.height, len(self.layout), np.dtype(np.uint8))]

    def report(self, sides: int) -> Findings:
        """Warn of a picture that is flat because the range misses its values."""
        low, high = self.fixed_range or (0, 0)
        if sides & BELOW_LOW and not sides & ABOVE_LOW:
            where, negated = f"at or below {low:g}", low >= 0 and (as_encoding(self.encoding) or RAW).negated
        elif sides & ABOVE_HIGH and not sides & BELOW_HIGH:
            where, negated = f"at or above {high:g}", None
        else:
            return Findings()
        advice = (
            f"if {'depths' if self.reads_depths else 'disparities'} are stored negated, give {negated}; else"
            if negated
            else "give"
        )
        return Findings(warnings=(f"every value is {where}, so the picture is flat: {advice} --range image",))


def _shortest(value: float) -> float:
    """Round to the digits of float32, in which the colours are computed."""
    return float(str(np.float32(min(max(value, -FLOAT32_MAX), FLOAT32_MAX))))
