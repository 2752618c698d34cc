"""How disparities are stored in pixels. `disparity.cuh` is the same on the GPU, bit for bit."""

import copy
import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from gpuproc.choices import ENCODINGS
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.tables import struct

DISPARITY_TYPES = tuple(np.dtype(name) for name in ("u1", "u2", "i2", "i4", "f4", "f8"))

# `Codec` of disparity.cuh; `Encoding.descriptor` is one of these as a tuple.
CODEC = struct(
    *((name, "f8") for name in ("scale", "reciprocal", "offset", "invalid_low", "invalid_high", "marker")),
    ("has_marker", "i4"),
    ("is_sintel", "i4"),
)

NEEDS_SCALE = (
    "16-bit disparity needs a scale: give --encoding kitti (/256), cityscapes or sgbm (/16), or --scale 1"
)
COLOUR_PICTURE = (
    "looks like a colour picture, not a disparity map: its channels differ"
    " (Sintel's maps need --encoding sintel)"
)

_SINTEL_GREATEST = (1 << 24) - 1
_SGBM_MARKER = -16
# The type that a named encoding is written in, then others that it is found in: Pillow widens 16-bit
# files to int32, and PNG holds OpenCV's int16 only as the same bits unsigned.
_STORED_TYPES = {
    "kitti": (np.dtype("u2"), np.dtype("i4")),
    "cityscapes": (np.dtype("u2"), np.dtype("i4")),
    "sintel": (np.dtype("u1"),),
    "sgbm": (np.dtype("i2"), np.dtype("u2"), np.dtype("i4")),
}
_IN_OTHER_TYPES = {
    "kitti": "--scale 256 --invalid 0",
    "cityscapes": "save them as uint16",
    "sgbm": f"--scale 16 --invalid {_SGBM_MARKER}",
}


@dataclass(frozen=True, slots=True)
class Encoding:
    """Disparity is the stored value over `scale`. A stored `invalid`, NaN or infinity marks a hole.

    >>> Encoding(scale=4, invalid=0)  # Middlebury 2003, quarter size
    Encoding(scale=4.0, invalid=0.0, name=None)
    """

    scale: float = 1.0
    invalid: float | None = None
    name: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        try:
            scale, invalid = float(self.scale), None if self.invalid is None else float(self.invalid)
        except (TypeError, ValueError, OverflowError):
            raise UsageError("scale and invalid must be numbers; Encoding.named takes a name") from None
        if not 1e-300 < abs(scale) < 1e300:
            raise UsageError(f"the disparity scale must be finite and not 0; got {scale:g}")
        object.__setattr__(self, "scale", scale)
        object.__setattr__(
            self, "invalid", invalid if invalid is not None and math.isfinite(invalid) else None
        )

    @staticmethod
    def named(name: str) -> "Encoding":
        if not isinstance(name, str) or name not in _NAMED:
            raise UsageError(f"unknown encoding {name!r}: choose from {', '.join(ENCODINGS)}")
        return _NAMED[name]

    @property
    def offset(self) -> float:
        """The stored value that means a disparity of 0."""
        return 1.0 if self.name == "cityscapes" else 0.0

    @property
    def is_sintel(self) -> bool:
        """True if a pixel's three bytes are one stored value."""
        return self.name == "sintel"

    @property
    def survives_blending(self) -> bool:
        """True if a weighted mean of stored values gives the mean of the disparities, or else a hole."""
        return self.is_guess or (self.invalid is None and self.name in (None, "raw"))

    @property
    def stored_type(self) -> np.dtype[Any] | None:
        """The integer type that this encoding is written in, if it names one."""
        return _STORED_TYPES[self.name][0] if self.name in _STORED_TYPES else None

    @property
    def negated(self) -> str | None:
        """The options that read the same pixels with the other sign, unless it is a data set's encoding."""
        if self.is_guess:
            return RAW.negated
        if self.name not in (None, "raw"):
            return None
        return f"--scale {-self.scale:.12g}" + (
            "" if self.invalid is None else f" --invalid {self.invalid:.12g}"
        )

    @property
    def is_guess(self) -> bool:
        """True if no encoding was given. Then -1 marks a hole only in a map with no other negative value."""
        return self.name == "unstated"

    def settled(self, stored: Array) -> "Encoding":
        """Return the encoding for one map. A guess is checked against the map's values."""
        if not self.is_guess:
            return self
        negative = stored[stored < 0]
        return self if negative.size and np.all((negative == -1) | np.isinf(negative)) else RAW

    def with_nodata(self, nodata: float | None, dtype: np.dtype[Any]) -> "Encoding":
        """This encoding for a file with that no-data value. Raises InputError if it has other holes."""
        if nodata is None or (self.is_hole(nodata, dtype) and not self.is_guess):
            return self
        if not self.is_guess and (self.invalid is not None or self.name == "sgbm"):
            raise InputError(
                f"its no-data value is {nodata:g}, but its encoding marks holes with another value:"
                f" give --scale {self.scale:.12g} --invalid={nodata!r} instead",
                kind="mismatch",
            )
        marked = copy.copy(RAW if self.is_guess else self)
        object.__setattr__(marked, "invalid", self.filled_with(nodata))
        return marked

    def is_hole(self, stored: float, dtype: np.dtype[Any]) -> bool:
        low, high = self.invalid_range(dtype)
        return low <= stored <= high

    def check(self, spec: Spec) -> None:
        """Raise InputError unless such an image can be a disparity map in this encoding."""
        if spec.dtype not in DISPARITY_TYPES:
            names = ", ".join(dtype.name for dtype in DISPARITY_TYPES)
            raise InputError(f"a disparity map is one of {names}; this is {spec}")
        if spec.channels not in (1, 3):
            raise InputError(
                f"looks like a colour picture, not a disparity map: it has {spec.channels} channels"
            )
        if self.is_sintel and (spec.channels != 3 or spec.dtype != np.uint8):
            raise InputError(f"sintel disparity is 8-bit RGB; this is {spec}")
        if self.name in _STORED_TYPES and spec.dtype not in _STORED_TYPES[self.name]:
            advice = _IN_OTHER_TYPES[self.name]
            raise InputError(
                f"{self.name} disparity is 16-bit ({self.stored_type}); this is {spec.dtype.name}:"
                f" if it holds plain disparities, give --encoding raw; if {self.name}'s values, {advice}"
            )

    def descriptor(self, dtype: np.dtype[Any]) -> tuple[float, ...]:
        """A CODEC record for pixels of this type."""
        return _descriptor(self, dtype)

    def invalid_range(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        """The inclusive range of finite stored values that mark a hole.

        With none, its low end is the higher.
        """
        if self.name == "sgbm":
            return (32768.0, math.inf) if dtype == np.uint16 else (-math.inf, -1.0)
        if self.invalid is None:
            return math.inf, -math.inf
        with np.errstate(over="ignore"):
            value = float(np.float32(self.invalid)) if dtype == np.float32 else self.invalid
        return value, value

    def marker(self, dtype: np.dtype[Any]) -> float | None:
        """What to store for a hole, or None where this type has no way to mark one."""
        if self.name == "sgbm":
            return _SGBM_MARKER % 65536 if dtype == np.uint16 else _SGBM_MARKER
        if dtype.kind == "f":
            return math.inf if self.invalid is None else self.invalid_range(dtype)[0]
        limits = np.iinfo(dtype)
        if (
            self.invalid is not None
            and self.invalid.is_integer()
            and limits.min <= self.invalid <= limits.max
        ):
            return self.invalid
        return None

    def filled_with(self, value: float) -> float:
        """The stored value of a pixel that has `value` in every channel."""
        return value * 0x010101 if self.is_sintel else value

    def stored(self, image: Array) -> Array:
        """Return one stored value for each pixel. Raise InputError for three channels that differ."""
        if image.ndim == 2:
            return image
        if self.is_sintel:
            red, green, blue = (image[..., channel].astype(np.int32) for channel in range(3))
            return red << 16 | green << 8 | blue
        first = image[..., 0]
        for channel in range(1, image.shape[2]):
            if not np.array_equal(first, image[..., channel], equal_nan=image.dtype.kind == "f"):
                raise InputError(COLOUR_PICTURE)
        return first

    def decode(self, image: Array) -> Array:
        """A float64 plane of disparities, NaN where there is none."""
        low, high = self.invalid_range(image.dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.stored(image).astype(np.float64, order="C")
            holes = (low <= values) & (values <= high)
            values -= self.offset
            values /= self.scale
        values[holes | ~np.isfinite(values)] = np.nan
        return values

    def encode(self, disparity: Array, dtype: np.dtype[Any]) -> tuple[Array, int]:
        """Pixels for a float64 plane with NaN holes, and how many did not fit and were written invalid.

        Integers are rounded to nearest, ties to even. Where 0 marks a hole, a disparity from 0 up that would
        round to it is stored as 1, as KITTI's kit does. Sintel gives three channels and the others one.
        Where holes cannot be marked they are written as 0 and counted too.
        """
        low, high = self.invalid_range(dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            values = disparity * self.scale + self.offset
            if dtype.kind == "f":
                values = values.astype(dtype).astype(np.float64)
                fits = np.isfinite(values)
            else:
                values = np.rint(values)
                if low <= 0 <= high:
                    values[(values == 0) & (disparity >= 0)] = 1
                limits = np.iinfo(dtype)
                fits = (limits.min <= values) & (
                    values <= (_SINTEL_GREATEST if self.is_sintel else limits.max)
                )
        fits &= (values < low) | (values > high)
        marker = self.marker(dtype)
        misfits = int(np.count_nonzero(~fits if marker is None else ~fits & ~np.isnan(disparity)))
        values[~fits] = marker or 0
        if self.is_sintel:
            packed = values.astype(np.int32)
            return np.stack([packed >> 16, packed >> 8, packed], axis=-1).astype(np.uint8), misfits
        return values.astype(dtype), misfits

    def misfit_warnings(self, count: int, dtype: np.dtype[Any]) -> tuple[str, ...]:
        """Return the warning for the count of misfits that `encode` returned, if it is not 0."""
        if not count:
            return ()
        target = f"{self.name or 'scaled'} disparity ({dtype.name})"
        if self.marker(dtype) is None:
            return (
                f"{count:,} pixels are invalid or do not fit {target}, which marks no holes: written as 0",
            )
        return (f"{count:,} values do not fit {target}: written as invalid",)


def _name(name: str, scale: float, invalid: float | None = None) -> tuple[str, Encoding]:
    encoding = Encoding(scale, invalid)
    object.__setattr__(encoding, "name", name)
    return name, encoding


_NAMED = dict(
    [
        _name("raw", 1),
        _name("kitti", 256, 0),
        _name("cityscapes", 256, 0),
        _name("sintel", 16384),
        _name("sgbm", 16),
    ]
)
RAW = _NAMED["raw"]
# For floats with no encoding given. OpenCV's `compute() / 16` leaves -1 where there is no match.
UNSTATED = _name("unstated", 1, -1)[1]


@lru_cache(maxsize=256)
def _descriptor(encoding: Encoding, dtype: np.dtype[Any]) -> tuple[float, ...]:
    marker = encoding.marker(dtype)
    return (
        encoding.scale,
        1 / encoding.scale,
        encoding.offset,
        *encoding.invalid_range(dtype),
        marker or 0,
        marker is not None,
        encoding.is_sintel,
    )


def as_encoding(value: Encoding | str | None) -> Encoding | None:
    return value if value is None or isinstance(value, Encoding) else Encoding.named(value)


def stated_or_guessed(value: Encoding | str | None, dtype: np.dtype[Any]) -> Encoding:
    encoding = as_encoding(value) or UNSTATED
    return RAW if encoding.is_guess and dtype.kind != "f" else encoding


def is_ambiguous(dtype: np.dtype[Any]) -> bool:
    """True if disparities of this type are commonly stored scaled, by factors that differ."""
    return dtype.kind in "iu" and dtype.itemsize == 2


def encoding_for(spec: Spec, value: Encoding | str | None, scale_matters: bool = True) -> Encoding:
    """The encoding to read an image in. Raises InputError if it does not suit, or is needed and missing."""
    encoding = stated_or_guessed(value, spec.dtype)
    encoding.check(spec)
    if value is None and scale_matters and is_ambiguous(spec.dtype):
        raise InputError(NEEDS_SCALE)
    return encoding
