"""The least and greatest value of each channel, and where each first occurs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.ops.measure.counted import Counted, counted_values, decoded
from gpuproc.ops.measure.printing import Single
from gpuproc.ops.measure.selecting import Selecting
from gpuproc.ops.minmax.extremes import BatchExtremes, Extremes, Finding
from gpuproc.ops.minmax.options import MinMaxOptions
from gpuproc.ops.step import Findings, Step
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DEPTH
from gpuproc.stereo.encoding import RAW, Encoding


@dataclass(frozen=True)
class MinMax(MinMaxOptions, Selecting):
    """Find each channel's extremes. Ties go to the first pixel in row-major order, and NaN never counts.

    `mask` is a file, or a folder paired by name. It selects the pixels where any of its colour channels is
    not zero, or all are `mask_value`, and that are not fully transparent.
    `ignore` leaves out one value, and `finite` the infinities.
    With an `encoding` the values, `ignore` too, are decoded disparities, and holes are left out.
    Without one they are as stored, and only the holes of a depth map are left out.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._select(self.mask)

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        kind = image.kind
        if self.encoding is not None:
            return self.decoding(image, kind.encoding)
        return self.as_stored(image, kind.encoding if kind.name == DEPTH else None)

    def summary(self) -> BatchExtremes:
        return BatchExtremes()

    def cpu_seconds(self, source: Spec) -> float:
        return 0.5e-9 * source.nbytes

    def counted(self, dtype: np.dtype[Any]) -> Counted:
        """If the encoding is a guess, the forms have already made the holes infinite."""
        if self.decoded_as and self.decoded_as.is_guess:
            return counted_values(dtype, RAW, self.ignore, True)
        return self.counted_values(dtype, bool(self.finite))

    def guess(self, dtype: np.dtype[Any]) -> Encoding | None:
        """The encoding, if each map's values must be read to tell whether -1 marks its holes."""
        return self.decoded_as if self.decoded_as and self.decoded_as.is_guess and dtype.kind == "f" else None

    def report(self, findings: Sequence[tuple[Finding, Finding]], dtype: np.dtype[Any]) -> Findings:
        """Make the findings from the least and the greatest stored value of each channel."""
        return Findings(tuple(self._extremes(least, greatest, dtype) for least, greatest in findings))

    def _extremes(self, least: Finding, greatest: Finding, dtype: np.dtype[Any]) -> Extremes:
        count = least[3]
        if not count:
            return Extremes(None, None, None, None, 0)
        if self.decoded_as and self.decoded_as.scale < 0:
            least, greatest = greatest, least
        low, high = self._number(least[0], dtype), self._number(greatest[0], dtype)
        return Extremes(low, high, least[1:3], greatest[1:3], count)

    def _number(self, stored: float, dtype: np.dtype[Any]) -> float:
        """The value to report. It has the stored type, unless decoding changes it."""
        if self.decoded_as and self.decoded_as.scale != 1:
            disparity = decoded(stored, self.decoded_as)
            if math.isinf(disparity):
                raise InputError(f"{stored:g} over the scale {self.decoded_as.scale:g} does not fit float64")
            return disparity
        return int(stored) if dtype.kind != "f" else Single(stored) if dtype.itemsize == 4 else stored
