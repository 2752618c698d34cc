"""A change of element type and channels, as the numbers that both devices work with.

Values are first mapped onto the new type and rounded. Then alpha is removed, and then colour.
"""

import math
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import FLOAT32_MAX, Spec
from gpuproc.core.tags import LastChannel
from gpuproc.ops.pixels.elements import ELEMENT_TYPES, as_element, whole_range
from gpuproc.ops.step import Findings

SOURCE_TYPES = (*ELEMENT_TYPES, np.dtype(np.uint32))
_CHANNELS = {"gray": 1, "rgb": 3, "rgba": 4}
_WHITE = (255.0, 255.0, 255.0)

# What a new type must keep, in place of mapping black and white: "values" may be rounded, and "ids" may not.
Keep = Literal["values", "ids"]


class Change(NamedTuple):
    """The numbers of one change. `channels` and `dtype` are the result's.

    maps: colour goes from `black` and `white`, and alpha from `clear` and `opaque`, to `low` and `high`.
    counts: values that are NaN or outside `clear` to `opaque` are counted, because there may be some.
    range_is_given: the user asked for the clamping, so it needs no warning.
    least_weight: the least weight of a colour when alpha is removed. It is the full weight if the colour is
        premultiplied, or if the last channel is not alpha.
    background: the colour under the picture, in the new type.
    with_holes: in this many first channels, `nodata` and NaN are holes, and become the `marker`. Any other
        value that would become the marker becomes `beside_marker`.
    checks_ids: the values that the new type cannot hold exactly are counted, and fail the image.
    """

    channels: int
    dtype: np.dtype[Any]
    maps: bool
    counts: bool
    range_is_given: bool
    black: float
    white: float
    clear: float
    opaque: float
    low: float
    high: float
    least_weight: float
    background: tuple[float, ...]
    with_holes: int = 0
    nodata: float = math.nan
    marker: float = math.nan
    beside_marker: float = math.nan
    checks_ids: bool = False

    @property
    def numbers(self) -> tuple[float, ...]:
        """The start of `Change` in pixels.cu."""
        ends = self.black, self.white, self.clear, self.opaque, self.low, self.high
        return *ends, self.least_weight, *self.background, self.nodata, self.marker, self.beside_marker

    def keeping_holes(self, nodata: float, channels: int) -> "Change":
        """Integers mark holes with what the no-data value becomes. Floats use NaN if it would change."""
        marker = as_element(nodata, self.dtype)
        if self.dtype.kind == "f":
            marker = beside = math.nan if self.maps or marker is None else marker
        else:
            if self.maps or marker is None:
                part = 0 if math.isnan(nodata) else (nodata - self.black) / (self.white - self.black)
                marker = self.low + round(min(max(part, 0), 1) * (self.high - self.low))
            beside = marker + 1 if marker < self.high else marker - 1
        return self._replace(with_holes=channels, nodata=nodata, marker=marker, beside_marker=beside)

    @property
    def line(self) -> tuple[float, float]:
        """The gain and the shift that take a value to the new type."""
        gain = (self.high - self.low) / (self.white - self.black)
        return (gain, self.low - gain * self.black) if self.maps else (1.0, 0.0)

    def applied_to(self, source: Spec) -> Spec:
        return Spec(source.width, source.height, self.channels, self.dtype)

    def report(self, outside: int, nans: int) -> Findings:
        if self.checks_ids:
            if outside:
                raise InputError(
                    f"it is a mask, and {self.dtype.name} cannot hold the ids of {outside:,} of its values:"
                    " give a wider --type, or --kind picture to scale them",
                    kind="mismatch",
                )
            return Findings()
        warnings = []
        if outside and not self.maps:
            warnings.append(f"{outside:,} values do not fit float32, and became infinite")
        elif outside and not self.range_is_given:
            warnings.append(
                f"{outside:,} values are outside 0 to 1, and were clamped: give --from-range LO:HI"
            )
        if nans and self.dtype.kind != "f":
            warnings.append(f"{nans:,} values are NaN, and were written as {self.low:.0f}")
        return Findings(warnings=tuple(warnings))


@lru_cache(maxsize=256)
def change_for(
    channels: int,
    dtype: np.dtype[Any],
    to_channels: str | None,
    background: tuple[float, ...] | None,
    to_type: Any,
    from_range: tuple[float, float] | None,
    last_channel: LastChannel = "alpha",
    white: int | None = None,
    nodata: float | None = None,
    keep: Keep | None = None,
) -> Change | None:
    """Work out the change for such pixels. Returns None if they are already as asked."""
    count = _CHANNELS[to_channels] if to_channels else channels - (channels % 2 == 0 and bool(background))
    target = np.dtype(to_type or dtype)
    widens = white is not None and to_type is not None
    if (count, target) == (channels, dtype) and from_range is None and not widens:
        return None
    if dtype not in SOURCE_TYPES or target not in ELEMENT_TYPES:
        names = ", ".join(each.name for each in (SOURCE_TYPES if to_type else ELEMENT_TYPES))
        raise InputError(f"convert changes pixels of {names}; these are {dtype.name}")
    keeps_values = keep is not None or target == dtype or dtype.kind == target.kind == "f"
    maps = from_range is not None or widens or not keeps_values
    stored = whole_range(dtype) if white is None else (0.0, float(white))
    low, high = whole_range(target) if maps or white is None else stored
    color = [low + part * (high - low) / 255 for part in background or _WHITE]
    rounded = tuple(part if target.kind == "f" else float(round(part)) for part in color)
    counts = dtype.kind == "f" and (maps or target.itemsize < dtype.itemsize)
    whole = stored if maps else (-FLOAT32_MAX, FLOAT32_MAX)
    colors = from_range or whole
    is_band = last_channel == "unspecified" and channels % 2 == 0
    ends = *colors, *(colors if is_band else whole), low, high
    least_weight = high - low if is_band or last_channel == "premultiplied" else 0.0
    under = (0.0, 0.0, 0.0) if is_band else rounded
    change = Change(count, target, maps, counts, bool(from_range), *ends, least_weight, under)
    if keep == "ids":
        may_not_fit = not np.can_cast(dtype, target)
        return change._replace(counts=may_not_fit, checks_ids=may_not_fit)
    if nodata is None:
        return change
    return change.keeping_holes(nodata, channels if is_band or channels % 2 else channels - 1)


def as_color(value: Any) -> tuple[float, float, float]:
    try:
        red, green, blue = map(float, () if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        red = green = blue = math.nan
    if not all(0 <= part <= 255 for part in (red, green, blue)):
        raise UsageError(f"the background is red, green and blue, each from 0 to 255; got {value!r}")
    return red, green, blue
