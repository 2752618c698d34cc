"""Disparities as colours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from gpuproc.choices import LAYOUTS
from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Spec, ceil_div
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import IMAGE, Lane, struct
from gpuproc.ops.base import Call, Operation, Outcome, Reading, group_indices
from gpuproc.ops.colordisp.colormaps import HUE_DEGREES, color_table, is_hue
from gpuproc.ops.convert.step import stored_plane_bytes, stored_planes
from gpuproc.ops.runs import count_tiles
from gpuproc.stereo.encoding import CODEC, DISPARITY_TYPES, RAW, Encoding, as_encoding, encoding_for

FIND_RANGE = Kernel("ops/colordisp/colordisp.cu", "find_range", [(dtype,) for dtype in DISPARITY_TYPES])
COLORDISP = Kernel(
    "ops/colordisp/colordisp.cu",
    "colordisp",
    [(dtype, channels) for dtype in DISPARITY_TYPES for channels in (3, 4)],
)

_THREADS = 256
_RUN = 512
_JOB = struct(("source", IMAGE), ("target", IMAGE), ("codec", CODEC), ("range_keys", "u8"))
_RANGE_BYTES = 8
_BAND_PIXELS = 1 << 16
_LARGEST = float(np.finfo(np.float32).max)
_HOLE = 256  # a hole's place in `_palette`


@dataclass(frozen=True)
class ColorDisp(Operation):
    """Colour disparities over `range`, over 0 to `ndisp`, or else over each image's own valid values.

    Values outside the range take the colour of its nearer end. If its ends are equal, that value takes the
    low end's colour. Invalid pixels are black, and transparent where there is alpha.
    """

    ndisp: float | None = None
    range: tuple[float, float] | None = None
    colormap: str = "hue"
    layout: str = "rgb"
    encoding: Encoding | str | None = None

    def __post_init__(self) -> None:
        if self.ndisp is not None and self.range is not None:
            raise UsageError("give ndisp or a range, not both")
        try:
            low, high = self.fixed_range or (0, 0)
        except (TypeError, ValueError, OverflowError):
            raise UsageError("ndisp is a number, and a range is two numbers: low and high") from None
        if self.ndisp is not None and not 0 < high <= _LARGEST:
            raise UsageError(f"ndisp must be positive and finite; got {high:g}")
        if not (abs(low) <= _LARGEST and abs(high) <= _LARGEST):
            raise UsageError(f"the range must be finite in float32; got {low:g} to {high:g}")
        if low > high:
            raise UsageError(
                f"the range runs from low to high; got {low:g} to {high:g} (add _r to reverse a colour map)"
            )
        if self.layout not in LAYOUTS:
            raise UsageError(f"unknown layout {self.layout!r}: choose from {', '.join(LAYOUTS)}")
        if not isinstance(self.colormap, str):
            raise UsageError(f"give the colour map by name; got {type(self.colormap).__name__}")
        color_table(self.colormap)
        as_encoding(self.encoding)

    @property
    def fixed_range(self) -> tuple[float, float] | None:
        """The range, unless it is each image's own."""
        if self.range is None:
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
        return Reading(self.encoding, scale_matters=self.ndisp is not None or self.range is not None)

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        encoding_for(source, *self.reading)
        return [Spec(source.width, source.height, len(self.layout), np.dtype(np.uint8))]

    def scratch_bytes(self, source: Spec) -> int:
        return stored_plane_bytes(source, as_encoding(self.encoding) or RAW)

    def cpu(self, image: Array, companion: Array | None = None) -> Outcome[Array]:
        self.outputs(Spec.of(image))
        encoding = as_encoding(self.encoding) or RAW
        stored = encoding.stored(image)
        low, high = self.fixed_range or _valid_range(stored, encoding)
        palette = np.ascontiguousarray(_palette(self.colormap, self.layout)[:, : len(self.layout)])

        def find_levels(values: Array) -> Array:
            disparity = _to_disparity(values, encoding)
            return _levels(disparity, np.float32(low), np.float32(high), is_hue(self.colormap))

        by_value = stored.dtype.kind == "u" and stored.size > 1 << 8 * stored.itemsize
        if by_value:
            palette = palette[find_levels(np.arange(1 << 8 * stored.itemsize, dtype=stored.dtype))]
        colors = np.empty((*stored.shape, len(self.layout)), np.uint8)
        for band in _bands(stored):
            colors[band] = palette.take(stored[band] if by_value else find_levels(stored[band]), axis=0)
        return Outcome([colors])

    def cuda(self, lane: Lane, calls: Sequence[Call[Self]]) -> list[Outcome[DeviceImage]]:
        encoding = as_encoding(self.encoding) or RAW
        channels = len(self.layout)
        planes = stored_planes(lane, [call.image for call in calls], encoding)
        sources = [plane.images[0] for plane in planes]
        targets = [
            lane.image(Spec(item.width, item.height, channels, np.dtype(np.uint8))) for item in sources
        ]
        palette = lane.upload(_palette(self.colormap, self.layout))
        ranges = None if self.fixed_range else lane.filled(len(calls) * _RANGE_BYTES, 0xFF)
        low, high = self.fixed_range or (0, 0)
        ramp = np.float32(low), np.float32(high), np.int32(is_hue(self.colormap))
        for dtype, indices in group_indices(source.dtype for source in sources).items():
            codec = encoding.descriptor(dtype)
            records = [
                (
                    sources[i].descriptor,
                    targets[i].descriptor,
                    codec,
                    ranges.ptr + i * _RANGE_BYTES if ranges else 0,
                )
                for i in indices
            ]
            jobs = np.array(records, _JOB)
            tiles = [count_tiles(sources[i].width, sources[i].height, _THREADS, _RUN) for i in indices]
            if ranges:
                lane.launch_tiles(FIND_RANGE[dtype], jobs, tiles, _THREADS)
            lane.launch_tiles(COLORDISP[dtype, channels], jobs, tiles, _THREADS, palette, *ramp)
        return [Outcome([target], plane.facts) for target, plane in zip(targets, planes, strict=True)]


@cache
def _palette(colormap: str, layout: str) -> Array:
    """Four bytes a level in the layout's order, and zeros for a hole."""
    table = color_table(colormap)
    palette = np.zeros((_HOLE + 1, 4), np.uint8)
    palette[: len(table), :3] = table[:, ::-1] if layout == "bgra" else table
    palette[: len(table), 3] = 255
    return palette


def _bands(plane: Array) -> list[slice]:
    """Rows in groups small enough that NumPy's temporaries stay in the cache."""
    rows = ceil_div(_BAND_PIXELS, plane.shape[1])
    return [slice(top, top + rows) for top in range(0, len(plane), rows)]


def _valid_range(stored: Array, encoding: Encoding) -> tuple[float, float]:
    """Both ends are NaN if there are only holes."""
    low = high = np.nan
    for band in _bands(stored):
        disparity = _to_disparity(stored[band], encoding)
        low, high = (
            np.fmin.reduce(disparity, None, initial=low),
            np.fmax.reduce(disparity, None, initial=high),
        )
    return low, high


def _to_disparity(stored: Array, encoding: Encoding) -> Array:
    """Float32 with NaN for holes, as `to_disparity` of colordisp.cu."""
    if encoding == RAW and stored.dtype == np.float32:
        return np.where(np.isfinite(stored), stored, np.float32(np.nan))
    low, high = encoding.invalid_range(stored.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        values = stored.astype(np.float64)
        marked = (low <= values) & (values <= high)
        values -= encoding.offset
        values *= 1 / encoding.scale
    values[marked | ~np.isfinite(values)] = np.nan
    return values.clip(-_LARGEST, _LARGEST, out=values).astype(np.float32)


def _levels(disparity: Array, low: np.float32, high: np.float32, hue: bool) -> Array:
    """Each disparity's place in the palette, in float32 throughout. `Ramp` of colordisp.cu explains it."""
    unit = np.float32(2.0**-10 if max(abs(low), abs(high)) > 2.0**100 else 1)
    origin, gain, bottom, top = (high, HUE_DEGREES, 0, HUE_DEGREES) if hue else (low, 256, -255, 0)
    with np.errstate(all="ignore"):
        level = (origin * unit - disparity * unit) * gain / abs(high * unit - low * unit)
    levels = np.abs(np.fmax(np.fmin(level, top), bottom)).astype(np.uint16)
    levels[np.isnan(disparity)] = _HOLE
    return levels
