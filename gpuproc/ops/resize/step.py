"""Images at another size."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Column, Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.geometry.moving import Moving
from gpuproc.ops.geometry.window import Axis, Cutting, Window, check_pixels, fill_pixel
from gpuproc.ops.holes.holes import (
    Holes,
    agreed_nodata,
    checked_channels,
    holes_of,
    tagged_encoding,
    tagged_nodata,
    tags_after_scaling,
)
from gpuproc.ops.interface.shared_options import Fill, check_one_content, checked_fill, checked_pair
from gpuproc.ops.resize.options import ResizeOptions
from gpuproc.ops.resize.sizes import fitted
from gpuproc.ops.step import PixelMap, Reading, Step
from gpuproc.stereo.encoding import as_encoding
from gpuproc.stereo.layouts import mistaken

# How many pixels a filter spans, in the coarser of the two images.
SUPPORTS = {"bicubic": 4, "bilinear": 2, "box": 1, "lanczos": 6, "nearest": 0, "mode": 1}
# The mode takes a pass over these pixels for each value among them.
MOST_MODE_PIXELS = 1 << 16
_OVERSHOOTING = ("bicubic", "lanczos")
_SIZE_OPTIONS = ("size", "shorter", "longer", "factor")
_CAMERA_OPTIONS = ("calib", "cameras", "doffs")


@dataclass(frozen=True)
class Resize(ResizeOptions, Moving):
    """Scale to fit `size`, which is (width, height), to a `shorter` or `longer` side, or by a `factor`."""

    # The value of opaque alpha, in samples that do not fill their type.
    _white = None

    def __post_init__(self) -> None:
        if self.size is not None:
            object.__setattr__(self, "size", checked_pair("size", self.size))
        object.__setattr__(self, "fill", checked_fill(self.fill))
        super().__post_init__()
        if sum(getattr(self, name) is not None for name in _SIZE_OPTIONS) != 1:
            raise UsageError("give one of --size, --shorter, --longer and --factor")
        if self.fit != "inside" and self.size is None:
            raise UsageError("--fit needs --size")
        check_one_content(alpha=self.alpha, **{"no-alpha": self.no_alpha})
        is_disparity = as_encoding(self.encoding) is not None
        check_one_content(labels=self.labels, nodata=self.nodata is not None, encoding=is_disparity)
        if self.labels and self.blends:
            raise UsageError(f"--filter {self.filter} would blend the ids of --labels: use nearest or mode")
        if (is_disparity or self.nodata is not None) and self.filter in _OVERSHOOTING:
            raise UsageError(
                f"--filter {self.filter} has negative weights, which go wrong beside the holes of"
                f" {'a disparity map' if is_disparity else '--nodata'}: use bilinear, box, nearest or mode"
            )
        self._open_calibrations(self.calib, self.cameras, self.doffs)

    @property
    def chosen_filter(self) -> str:
        if self.filter is not None:
            return self.filter
        if self.labels or self.encoding is not None:
            return "nearest"
        return "bicubic" if self.nodata is None else "bilinear"

    @property
    def reading(self) -> Reading | None:
        return None if self.encoding is None else Reading(self.encoding)

    @property
    def blends(self) -> bool:
        return self.chosen_filter not in ("nearest", "mode")

    def caution(self, path: str) -> str | None:
        is_disparity = self.encoding is not None
        return mistaken(path, as_disparities=is_disparity, as_labels=not (is_disparity or self.blends))

    def joined(self, later: Step) -> Step | None:
        # A padded image and its crop may have two fills.
        if type(self) is not Resize or not isinstance(later, Cutting) or self.fit == "pad":
            return None
        # The calibration has been read already.
        own: Any = {each.name: getattr(self, each.name) for each in fields(self)} | dict.fromkeys(
            _CAMERA_OPTIONS
        )
        return CutResize(**own, cutting=later)._with(_calibrations=self.side_output or later.side_output)

    def window(self, source: Spec) -> Window:
        """All the geometry that the two forms know. A subclass may choose any box, cut and flip."""
        return fitted(self, source.width, source.height)

    def values(self, source: Spec) -> tuple[float, ...]:
        return self.window(source).values

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        channels = checked_channels("resize", source, self.encoding, self.nodata)
        x, y, _ = window = self.window(source)
        if max(x.scaled, y.scaled) > MAX_SIDE:
            raise InputError(
                f"{self._size_flag} asks for {x.scaled} x {y.scaled} pixels;"
                f" a side must be 1 to {MAX_SIDE:,}",
                kind="limit",
            )
        if self.filter == "mode" and (x.length // x.scaled) * (y.length // y.scaled) > MOST_MODE_PIXELS:
            raise InputError(
                f"--filter mode takes the commonest of at most {MOST_MODE_PIXELS:,} pixels, and"
                f" {x.length} x {y.length} to {x.scaled} x {y.scaled} needs more: use --filter nearest",
                kind="limit",
            )
        made = Spec(x.size, y.size, channels, source.dtype)
        if window.has_border:
            fill_pixel(self.border(source.dtype), made)
        return [made]

    @property
    def takes_ids(self) -> bool:
        return self.labels

    def for_tags(self, tags: Tags, source: Spec) -> Self:
        is_alpha = tags.last_channel == "alpha" or (self.alpha and tags.last_channel != "premultiplied")
        step = self if is_alpha else self._with(no_alpha=True)
        if tags.white and source.channels % 2 == 0:
            step = step._with(_white=tags.white)
        nodata = tagged_nodata(tags, source.dtype)
        if nodata is not None and self.labels and self.fill is None:
            return step._with(fill=nodata)
        if nodata is None or self.labels:
            return step
        if self.encoding is not None:
            return step._with(encoding=tagged_encoding(self.encoding, tags, source))
        if self.nodata is not None:
            return step._with(nodata=agreed_nodata(self.nodata, tags, source.dtype))
        if self.filter in _OVERSHOOTING:
            raise InputError(
                f"it has the no-data value {nodata:g}, beside which --filter {self.filter} goes wrong:"
                " use bilinear, box, nearest or mode"
            )
        return step._with(nodata=nodata)

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags_after_scaling(tags, source, self.blends, self.nodata, self.encoding)

    def maps(self, source: Spec) -> list[PixelMap]:
        return [self.window(source).map]

    def padding(self, source: Spec) -> Fill | None:
        return (self.border(source.dtype) or 0) if self.window(source).has_border else None

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        if source is not None:
            x, y, _ = self.window(source)
            check_pixels(self._size_flag, x.size, y.size, max_pixels, source)
        elif not self.no_enlarge or self.fit == "pad":
            side = int(self.shorter or 1)
            check_pixels(self._size_flag, *self.size or (side, side), max_pixels, None)

    def cpu_seconds(self, source: Spec) -> float:
        return super().cpu_seconds(source) + super().cpu_seconds(self.outputs(source)[0])

    def holes(self, dtype: np.dtype[Any]) -> Holes | None:
        return holes_of(self.encoding, self.nodata, dtype)

    def border(self, dtype: np.dtype[Any]) -> Fill | None:
        holes = self.holes(dtype)
        return holes.marker if self.fill is None and holes else self.fill

    def weighs_alpha(self, channels: int, window: Window) -> Column:
        """An image that keeps its size is left as it is."""
        changes = (window.x.length != window.x.scaled) | (window.y.length != window.y.scaled)
        return changes & (channels % 2 == 0 and not self.no_alpha)

    def taps(self, axis: Axis) -> Column:
        """The most source pixels that one pixel is made from along the axis."""
        # Plain operators, which are quick on one number and also take columns.
        coarser = axis.scaled + (axis.length > axis.scaled) * (axis.length - axis.scaled)
        return 1 + (axis.length != axis.scaled) * (SUPPORTS[self.chosen_filter] * coarser // axis.scaled)

    @property
    def _size_flag(self) -> str:
        return next(f"--{name}" for name in _SIZE_OPTIONS if getattr(self, name) is not None)


@dataclass(frozen=True)
class CutResize(Resize):
    """A resize and the crop after it, which computes only what is kept."""

    cutting: Cutting = field(kw_only=True)

    @property
    def name(self) -> str:
        return "resize"

    def window(self, source: Spec) -> Window:
        return self.cutting.cut(super().window(source))

    def border(self, dtype: np.dtype[Any]) -> Fill | None:
        return self.cutting.fill

    def for_tags(self, tags: Tags, source: Spec) -> Self:
        step = super().for_tags(tags, source)
        cutting = self.cutting.for_tags(step.tags_after(tags, source), source)
        return step if cutting is self.cutting else step._with(cutting=cutting)
