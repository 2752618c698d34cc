"""The count, extremes, mean, standard deviation and histogram of each channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array
from gpuproc.ops.measure.counted import Counted, decoded
from gpuproc.ops.measure.printing import Single
from gpuproc.ops.measure.selecting import Selecting
from gpuproc.ops.pixels.elements import as_range, whole_range
from gpuproc.ops.stats.findings import BatchStats, Bins, ChannelStats, ImageStats
from gpuproc.ops.stats.options import StatsOptions
from gpuproc.ops.step import Findings, Step
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DEPTH, DISPARITY, Kind

# Of a channel's stored values: the count, least and greatest. Then, where `is_exact`, their sum and the sum
# of their squares; else their mean and the sum of their squared distances from it.
Moments = tuple[int, float, float, Any, Any]

# The squares of larger values could add up to more than float64 holds.
_LARGEST = 1e140
# GDAL marks holes with float32's least value, and netCDF with 9.97e36.
_LEAST_MARKER = 1e36
_NEEDS_RANGE = "a histogram of disparities needs a range, such as --range 0:256"


@dataclass(frozen=True)
class Stats(StatsOptions, Selecting):
    """Measure each channel's finite values: count, extremes, mean, standard deviation and histogram.

    `mask`, `mask_value`, `ignore` and `encoding` select and decode as for `MinMax`. `histogram` is a number
    of equal bins over `range`, which unless given is all that an integer type holds, or 0 to 1.
    In a chain, disparities and depths are decoded by their kind's encoding.
    """

    _white = None
    # What decoded values are reported as.
    _decoded_name = DISPARITY

    def __post_init__(self) -> None:
        super().__post_init__()
        self._select(self.mask)
        if self.range is not None:
            object.__setattr__(self, "range", as_range(self.range, "the histogram's range"))
            if self.histogram is None:
                raise UsageError("--range needs --histogram")
        elif self.histogram is not None and self.encoding:
            raise UsageError(_NEEDS_RANGE)

    @property
    def _lacks_range(self) -> bool:
        return self.histogram is not None and self.range is None

    def takes(self, kind: Kind) -> Kind:
        if self.labels and self.encoding is None:
            return kind.as_mask(self.name)
        kind = super().takes(kind)
        if self._lacks_range and self._decodes(kind):
            raise UsageError(_NEEDS_RANGE)
        return kind

    def _decodes(self, kind: Kind) -> bool:
        """False if the stored values are measured. A histogram with no range has bins of stored values."""
        if self.encoding is not None:
            return True
        if kind.encoding is None or not kind.has_scale:
            return False
        if kind.name == DEPTH:
            return kind.encoding.scale != 1 and not self._lacks_range
        return not (kind.is_inferred and self._lacks_range)

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        kind = image.kind
        if self._decodes(kind):
            return self.decoding(image, kind.encoding)._with(_decoded_name=kind.name)
        return self.as_stored(image, kind.encoding)._with(_white=kind.tags.white)

    def summary(self) -> BatchStats:
        return BatchStats()

    def counted(self, dtype: np.dtype[Any]) -> Counted:
        return self.counted_values(dtype, finite=True)

    def bins(self, dtype: np.dtype[Any]) -> Bins | None:
        if self.histogram is None:
            return None
        low, high = self.range or whole_range(dtype)
        whole = dtype.kind != "f" and not self.decoded_as and low.is_integer() and high.is_integer()
        return Bins(int(self.histogram), low, high + whole, whole)

    def binning(self, bins: Bins) -> tuple[float, ...]:
        """`Binning` of histogram.cu."""
        offset, scale = (self.decoded_as.offset, self.decoded_as.scale) if self.decoded_as else (0.0, 1.0)
        return offset, scale, bins.low, bins.high - bins.whole, bins.high - bins.low, float(bins.number)

    def report(
        self, moments: Sequence[Moments], counts: Array | None, size: tuple[int, int], dtype: np.dtype[Any]
    ) -> Findings:
        """`counts` has a histogram for each channel."""
        channels = tuple(
            [
                self._channel(each, None if counts is None else counts[index], dtype)
                for index, each in enumerate(moments)
            ]
        )
        name = self._decoded_name if self.decoded_as else dtype.name
        found = ImageStats(channels, *size, name, self.bins(dtype), self._white)
        warnings = []
        if dtype.kind == "f":
            ends = [end for count, *both, _, _ in moments if count for end in both]
            if abs(end := max(ends, key=abs, default=0)) >= _LEAST_MARKER:
                warnings.append(f"{_shown(end, dtype)} is counted as a value: {self._advice(end, dtype)}")
        if counts is not None and self.range is None:
            outside = sum(channel.count for channel in channels) - int(counts.sum())
            if outside:
                warnings.append(
                    f"{outside:,} values are outside 0 to 1, and so in no bin: give --range LO:HI"
                )
        return Findings(found, tuple(warnings))

    def _advice(self, stored: float, dtype: np.dtype[Any]) -> str:
        """How to leave out a stored value. `--ignore` takes one decoded value, and `--invalid` one stored."""
        if (encoding := self.decoded_as) and encoding.invalid is None:
            option = f"--scale {encoding.scale!r} --invalid={_shown(stored, dtype)}"
        elif not encoding and self.ignore is None:
            option = f"--ignore={_shown(stored, dtype)} (after a resize or pyrdown, give that step --nodata)"
        else:
            option = "a --mask that leaves it out"
        return f"if it marks holes, give {option}"

    def _channel(self, moments: Moments, histogram: Array | None, dtype: np.dtype[Any]) -> ChannelStats:
        count, least, greatest, total, squares = moments
        if not count:
            return ChannelStats(histogram=histogram)
        if not is_exact(dtype):
            if abs(end := max(least, greatest, key=abs)) > _LARGEST:
                raise InputError(f"{end!r} is too large to square: {self._advice(end, dtype)}")
            mean = Fraction(min(max(total, least), greatest))
            total, squares = count * mean, count * mean**2 + (Fraction(squares) if least < greatest else 0)
        if (encoding := self.decoded_as) and encoding.scale != 1:
            offset, scale = int(encoding.offset), Fraction(encoding.scale)
            squares = (squares - 2 * offset * total + count * offset**2) / scale**2
            total = (total - count * offset) / scale
            least, greatest = sorted([decoded(least, encoding), decoded(greatest, encoding)])
            if max(-least, greatest) > _LARGEST:
                raise InputError(f"the values divided by --scale {encoding.scale!r} are too large to square")
        elif dtype.kind != "f":
            least, greatest = int(least), int(greatest)
        else:
            number = Single if dtype.itemsize == 4 else float
            least, greatest = number(least + 0.0), number(greatest + 0.0)  # -0.0 becomes 0.0
        return ChannelStats(count, least, greatest, total, squares, histogram)


def is_exact(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize <= 2


def _shown(value: float, dtype: np.dtype[Any]) -> str:
    return str(dtype.type(value))
