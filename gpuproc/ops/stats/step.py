"""The count, extremes, mean, standard deviation and histogram of each channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.measure.counted import Counted, counted_values, decoded
from gpuproc.ops.measure.printing import Single
from gpuproc.ops.measure.selecting import Measuring
from gpuproc.ops.pixels.elements import as_range, whole_range
from gpuproc.ops.stats.findings import BatchStats, Bins, ChannelStats, ImageStats
from gpuproc.ops.stats.options import StatsOptions
from gpuproc.ops.step import Findings

# Of a channel's stored values: the count, least and greatest. Then, where `is_exact`, their sum and the sum
# of their squares; else their mean and the sum of their squared distances from it.
Moments = tuple[int, float, float, Any, Any]

# The squares of larger values could add up to more than float64 holds.
_LARGEST = 1e140
# GDAL marks holes with float32's least value, and netCDF with 9.97e36.
_LEAST_MARKER = 1e36


@dataclass(frozen=True)
class Stats(StatsOptions, Measuring):
    """Measure each channel's finite values: count, extremes, mean, standard deviation and histogram.

    `mask`, `mask_value`, `ignore` and `encoding` select and decode as for `MinMax`. `histogram` is a number
    of equal bins over `range`, which unless given is all that an integer type holds, or 0 to 1.
    """

    _white = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._select(self.mask, self.encoding)
        if self.range is not None:
            object.__setattr__(self, "range", as_range(self.range, "the histogram's range"))
            if self.histogram is None:
                raise UsageError("--range needs --histogram")
        elif self.histogram is not None and self._encoding:
            raise UsageError("a histogram of disparities needs a range, such as --range 0:256")

    @property
    def takes_ids(self) -> bool:
        return self.labels

    def for_tags(self, tags: Tags, source: Spec) -> Self:
        step = super().for_tags(tags, source)
        return step._with(_white=tags.white) if tags.white and not self._encoding else step

    def summary(self) -> BatchStats:
        return BatchStats()

    def counted(self, dtype: np.dtype[Any]) -> Counted:
        return counted_values(dtype, self._encoding, self.ignore, True, self._nodata)

    def bins(self, dtype: np.dtype[Any]) -> Bins | None:
        if self.histogram is None:
            return None
        low, high = self.range or whole_range(dtype)
        whole = dtype.kind != "f" and not self._encoding and low.is_integer() and high.is_integer()
        return Bins(int(self.histogram), low, high + whole, whole)

    def binning(self, bins: Bins) -> tuple[float, ...]:
        """`Binning` of histogram.cu."""
        offset, scale = (self._encoding.offset, self._encoding.scale) if self._encoding else (0.0, 1.0)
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
        name = "disparity" if self._encoding else dtype.name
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
        """`--ignore` takes a decoded value, and `--invalid` a stored one. Each takes only one."""
        if (encoding := self._encoding) and encoding.invalid is None:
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
        if (encoding := self._encoding) and encoding.scale != 1:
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
