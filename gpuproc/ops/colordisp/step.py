"""Disparities as colours."""

import contextlib
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Self

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import FLOAT32_MAX, Spec
from gpuproc.ops.colordisp.colormaps import color_table
from gpuproc.ops.colordisp.options import ColorDispOptions
from gpuproc.ops.holes.disparity import Decoding
from gpuproc.ops.step import Findings, Reading, Step
from gpuproc.stereo.encoding import RAW, UNSTATED, as_encoding, encoding_for

if TYPE_CHECKING:
    from gpuproc.ops.minmax.extremes import BatchExtremes

# Where an image's values lie, as bits. `Sides` of colordisp.cu.
BELOW_LOW, ABOVE_LOW, BELOW_HIGH, ABOVE_HIGH = 1, 2, 4, 8
VARIED = ABOVE_LOW | BELOW_HIGH


@dataclass(frozen=True)
class ColorDisp(ColorDispOptions, Decoding):
    """Colour disparities over `range`, over 0 to `ndisp`, or else over each image's own valid values.

    `range="batch"` is one range over all the inputs of a run, which are then read twice.

    Values outside the range take the colour of its nearer end. If its ends are equal, that value takes the
    low end's colour. Invalid pixels are black, and transparent where there is alpha.
    """

    _notice: str | None = field(default=None, init=False, repr=False, compare=False)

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
        """The range, unless it is each image's own."""
        if self.range is None or (isinstance(self.range, str) and self.range in ("image", "batch")):
            return None if self.ndisp is None else (0.0, float(self.ndisp))
        if isinstance(self.range, str):
            raise TypeError("a range is not text")
        low, high = self.range
        return float(low), float(high)

    @property
    def extension(self) -> str:
        return ".png"

    @property
    def reading(self) -> Reading:
        return Reading(self.encoding, scale_matters=self.fixed_range is not None, only_shows=True)

    @property
    def notice(self) -> str | None:
        return self._notice

    @property
    def survey(self) -> Step | None:
        if not (isinstance(self.range, str) and self.range == "batch"):
            return None
        from gpuproc.ops.minmax.step import MinMax  # Only a survey pays for the import.

        return MinMax(encoding=self.encoding or UNSTATED)

    def surveyed(self, summary: "BatchExtremes") -> Self:
        found = summary.channels[0] if summary.channels else None
        if found is None or found.least is None or found.greatest is None:
            return replace(self, range=None)
        low, high = _shortest(found.least.value), _shortest(found.greatest.value)
        # A range of stored values suits stored values, whatever their scale.
        settled = replace(self, range=(low, high), encoding=self.encoding or UNSTATED)
        stored = " --encoding raw" * (self.encoding is None and isinstance(found.greatest.value, int))
        object.__setattr__(settled, "_notice", f"the range of the batch is --range {low}:{high}{stored}")
        return settled

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        encoding_for(source, self.encoding, self.reading.scale_matters)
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
        advice = f"if disparities are stored negated, give {negated}; else" if negated else "give"
        return Findings(warnings=(f"every value is {where}, so the picture is flat: {advice} --range image",))


def _shortest(value: float) -> float:
    """Colours are worked out in float32, so further digits would say nothing."""
    return float(str(np.float32(min(max(value, -FLOAT32_MAX), FLOAT32_MAX))))
