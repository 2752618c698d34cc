"""Holes are pixels with no value. A disparity encoding or a no-data value marks them."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.tables import struct
from gpuproc.ops.pixels.elements import as_element, check_element_type, finite_nodata
from gpuproc.stereo.encoding import Encoding, as_encoding


class Holes(NamedTuple):
    """`Holes` of holes.cuh. Stored values from `low` to `high` are holes, and so are NaN and infinity.

    `marker` is written for a hole. `offset` is the stored value that means 0. The type holds the values from
    `least` to `greatest`.
    """

    low: float
    high: float
    marker: float
    offset: float
    least: float
    greatest: float

    @property
    def record(self) -> Array:
        return np.array([tuple(self)], _RECORD)

    def valid(self, values: Array) -> Array:
        return np.isfinite(values) & ((values < self.low) | (values > self.high))

    def settle(self, exact: Array, dtype: np.dtype[Any]) -> tuple[Array, int]:
        """Round float64 values, with NaN for holes, to `dtype`. Also return how many did not fit.

        Those become holes. A value that would be rounded to the marker becomes its nearest neighbour instead.
        """
        with np.errstate(all="ignore"):
            stored = exact.astype(dtype) if dtype.kind == "f" else np.rint(exact)
            if self.low == self.high:
                marked = stored == self.low
                side = np.where(exact[marked] < self.low, -1, 1).astype(stored.dtype)
                near = stored[marked]
                stored[marked] = np.nextafter(near, side * np.inf) if dtype.kind == "f" else near + side
            lost = ~(self.valid(stored) & (self.least <= stored) & (stored <= self.greatest))
        stored[lost] = self.marker
        return stored.astype(dtype, copy=False), int(np.count_nonzero(lost & ~np.isnan(exact)))


_RECORD = struct(*((name, "f8") for name in Holes._fields))


@lru_cache(maxsize=256)
def holes_of(encoding: Encoding | str | None, nodata: float | None, dtype: np.dtype[Any]) -> Holes | None:
    """The holes in images of this type, if there can be any. Raises InputError if `nodata` cannot occur."""
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    least, greatest = float(limits.min), float(limits.max)
    if stored_as := as_encoding(encoding):
        greatest = stored_as.filled_with(greatest)
        marker = stored_as.marker(dtype) or 0
        return Holes(*stored_as.invalid_range(dtype), marker, stored_as.offset, least, greatest)
    if nodata is None:
        return None
    if (held := as_element(nodata, dtype)) is None:
        raise InputError(f"--nodata {nodata:g} does not fit {dtype.name} pixels", kind="mismatch")
    low, high = (held, held) if math.isfinite(held) else (math.inf, -math.inf)
    return Holes(low, high, held, 0, least, greatest)


def checked_channels(
    operation: str, source: Spec, encoding: Encoding | str | None, nodata: float | None
) -> int:
    """The result's number of channels. Raises InputError if the image does not suit the options."""
    if stored_as := as_encoding(encoding):
        stored_as.check(source)
        return 3 if stored_as.is_sintel else 1
    check_element_type(operation, source)
    if nodata is not None:
        holes_of(None, nodata, source.dtype)
    return source.channels


def tagged_nodata(tags: Tags, dtype: np.dtype[Any]) -> float | None:
    """A file's own no-data value, if its pixels can have it."""
    return None if tags.nodata is None or as_element(tags.nodata, dtype) is None else tags.nodata


def agreed_nodata(given: float | None, tags: Tags, dtype: np.dtype[Any]) -> float | None:
    """The value of `--nodata`, or the file's own. Raises InputError if both are finite and they differ."""
    own = tagged_nodata(tags, dtype)
    if given is None or own is None:
        return own if given is None else given
    if not math.isfinite(own) or as_element(given, dtype) == as_element(own, dtype):
        return given
    if not math.isfinite(given):
        return own
    raise InputError(
        f"its own no-data value is {own:g}, which --nodata {given:g} would blend as data: leave out --nodata",
        kind="mismatch",
    )


def tagged_encoding(given: Encoding | str | None, tags: Tags, source: Spec) -> Encoding | None:
    """The encoding, in which the file's own no-data value is a hole."""
    encoding = as_encoding(given)
    return encoding and encoding.with_nodata(finite_nodata(tags, source), source.dtype)


def tags_after_scaling(
    tags: Tags, source: Spec, blends: bool, nodata: float | None, encoding: Encoding | str | None
) -> Tags:
    """The tags that are still true after a resize or a pyrdown with these options."""
    if stored_as := as_encoding(encoding):
        is_tagged = finite_nodata(tags, source) is not None
        return Tags(geo=tags.geo, nodata=stored_as.marker(source.dtype) if is_tagged else None)
    if blends:
        return tags._replace(palette=None, nodata=nodata)
    return tags if nodata is None else tags._replace(nodata=nodata)
