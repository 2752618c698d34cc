"""The resize step."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Column, Rectangle, Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.geometry.resampling import depth_hole, fill_for
from gpuproc.ops.geometry.rounding import rounding_of
from gpuproc.ops.geometry.window import Axis, Cutting, Scaling, Window, check_pixels, fill_pixel
from gpuproc.ops.holes.holes import Holes, checked_channels, holes_of, tags_after_scaling
from gpuproc.ops.interface.shared_options import check_at_most_one, checked_fill, checked_pair
from gpuproc.ops.resize.options import ResizeOptions
from gpuproc.ops.resize.sizes import fitted
from gpuproc.ops.step import Step
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DEPTH, DISPARITY, MASK, Fill, Kind
from gpuproc.samples.rounding import Rounding
from gpuproc.stereo.encoding import as_encoding

# How many pixels a filter spans, in the coarser of the two images.
SUPPORTS = {"bicubic": 4, "bilinear": 2, "box": 1, "lanczos": 6, "nearest": 0, "mode": 1}
# The mode filter reads its pixels once for each value among them, so their number is limited.
MOST_MODE_PIXELS = 1 << 16
_CHOOSING = ("nearest", "mode")
_OVERSHOOTING = ("bicubic", "lanczos")
_SIZE_OPTIONS = ("size", "shorter", "longer", "factor")


@dataclass(frozen=True)
class Resize(ResizeOptions, Scaling):
    """Scale to fit `size`, which is (width, height), to a `shorter` or `longer` side, or by a `factor`.

    `multiple_of` makes each side a multiple of that number.
    """

    # The value of opaque alpha, if it is below the greatest value of the type.
    _white = None
    # The crop that came next, if this step does its work too and computes only what is kept.
    _crop = None
    # The window of a random crop, which replaces the one that the options give.
    _window = None

    def __post_init__(self) -> None:
        if self.size is not None:
            object.__setattr__(self, "size", checked_pair("size", self.size))
        object.__setattr__(self, "fill", checked_fill(self.fill))
        super().__post_init__()
        sizes = sum(getattr(self, name) is not None for name in _SIZE_OPTIONS)
        if sizes > 1 or not (sizes or self.multiple_of):
            raise UsageError("give one of --size, --shorter, --longer and --factor")
        if self.fit != "inside" and self.size is None and not self.multiple_of:
            raise UsageError("--fit needs --size or --multiple-of")
        if self.size and self.multiple_of and min(self.size) < self.multiple_of:
            raise UsageError(f"a side of --size is shorter than --multiple-of {self.multiple_of}")
        check_at_most_one(alpha=self.alpha, **{"no-alpha": self.no_alpha})
        is_disparity = as_encoding(self.encoding) is not None
        check_at_most_one(labels=self.labels, nodata=self.nodata is not None, encoding=is_disparity)
        if self.labels and self.blends:
            raise UsageError(f"--filter {self.filter} would blend the ids of --labels: use nearest or mode")
        if (is_disparity or self.nodata is not None) and self.filter in _OVERSHOOTING:
            raise UsageError(self._overshoot_message("a disparity map" if is_disparity else "--nodata"))
        is_stretched = bool(self.multiple_of) and self.fit in (
            ("inside", "stretch") if sizes else ("stretch",)
        )
        vars(self)["scales"] = is_stretched or (sizes > 0 and self.factor != 1)
        self._open_calibration(self.calib, self.cameras, self.doffs)

    @property
    def chosen_filter(self) -> str:
        if self.filter is not None:
            return self.filter
        if self.labels or self.encoding is not None:
            return "nearest"
        return "bicubic" if self.nodata is None else "bilinear"

    @property
    def blends(self) -> bool:
        return self.chosen_filter not in _CHOOSING

    def takes(self, kind: Kind) -> Kind:
        kind = super().takes(kind)
        if not kind.is_inferred and (problem := self._filter_problem(kind)):
            raise UsageError(problem)
        return kind

    def joined(self, later: Step) -> Step | None:
        # With pad there may be two fills. After cover or another cut, the crop may add a border where the
        # input has pixels, which one geometry cannot describe.
        if type(self) is not Resize or self._crop or self.fit in ("pad", "cover") or self.multiple_of:
            return None
        if not isinstance(later, Cutting) or later.encoding is not None or (later.labels and not self.labels):
            return None
        return self._with(_crop=later, fill=later.fill, needs=self.needs + later.needs)

    def handles(self, image: ImageInfo) -> bool:
        """The engine would ignore a filter or a fill, so with either, a type that has no kernel fails."""
        has_options = self.fill is not None or self.filter not in (None, "nearest")
        return super().handles(image) or (has_options and not image.kind.is_follower)

    def bind(self, image: ImageInfo, *members: Any) -> Self:
        kind, tags = image.kind, image.kind.tags
        if self.fill is not None and kind.name == MASK and not super().handles(image):
            raise InputError(f"--fill is not for a mask of {image.spec.dtype.name}: give --mask-fill instead")
        filter = None if kind.is_follower or self._filter_problem(kind) else self.filter
        options = self._options_for(image, has_filter=filter not in (None, "nearest"))
        nodata = options["nodata"]
        if nodata is not None and filter in _OVERSHOOTING:
            raise InputError(
                f"it has the no-data value {nodata:g}, and --filter {filter} gives wrong values beside holes:"
                " use bilinear, box, nearest or mode"
            )
        alpha, no_alpha = (False, False) if kind.is_follower else (self.alpha, self.no_alpha)
        is_alpha = tags.last_channel == "alpha" or (alpha and tags.last_channel != "premultiplied")
        return self._with(
            **options,
            filter=filter,
            fill=fill_for(image, nodata if self.fill is None else self.fill),
            no_alpha=no_alpha or not is_alpha,
            _white=tags.white if image.spec.channels % 2 == 0 else None,
        )

    def window(self, source: Spec) -> Window:
        """The part of the input that is read, and its place in the result. Both forms follow this."""
        if self._window is not None:
            return self._window
        # Binding asks five times in a row, for each new size of image.
        key, last = (source.width, source.height, id(self._crop)), vars(self).get("_last_window")
        if last is None or last[0] != key:
            window = fitted(self, source.width, source.height)
            last = vars(self)["_last_window"] = key, window if self._crop is None else self._crop.cut(window)
        return last[1]

    def geometry(self, source: Spec) -> list[Geometry]:
        return [self.window(source).geometry]

    def rounding(self, source: Spec) -> Rounding:
        return rounding_of(self.window(source))

    def values(self, source: Spec) -> tuple[float, ...]:
        return self.window(source).values

    def reads(self, values: tuple[Any, ...]) -> Rectangle:
        fields, support = len(Axis._fields), SUPPORTS[self.chosen_filter]
        (x, width), (y, height) = (Axis(*values[at : at + fields]).reach(support) for at in (0, fields))
        return Rectangle(x, y, width, height)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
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
            fill_pixel(self.border_fill(source.dtype), made)
        return [made]

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags_after_scaling(tags, source, self.blends, self.nodata, self.encoding)

    def border_fill(self, dtype: np.dtype[Any]) -> Fill | None:
        if self.fill is not None:
            return self.fill
        encoding = as_encoding(self.encoding)
        return encoding.marker(dtype) if encoding else self.nodata

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        if source is not None:
            x, y, _ = self.window(source)
            check_pixels(self._size_flag, x.size, y.size, max_pixels, source)
        elif not self.no_enlarge or self.fit == "pad":
            side = int(self.shorter or 1)
            check_pixels(self._size_flag, *self.size or (side, side), max_pixels, None)

    def cpu_seconds(self, source: Spec) -> float:
        seconds = super().cpu_seconds(source) + super().cpu_seconds(self.outputs(source)[0])
        is_plain = (
            source.channels % 2 and self.nodata is None and self.encoding is None and self.filter != "mode"
        )
        return seconds / (4 if is_plain else 1)

    def holes(self, dtype: np.dtype[Any]) -> Holes | None:
        return holes_of(self.encoding, self.nodata, dtype)

    def weighs_alpha(self, channels: int, window: Window) -> Column:
        """True if colours are weighted by alpha. An image that keeps its size is left unchanged."""
        changes = (window.x.length != window.x.scaled) | (window.y.length != window.y.scaled)
        return changes & (channels % 2 == 0 and not self.no_alpha)

    def taps(self, axis: Axis) -> Column:
        """The most source pixels that one new pixel is made from, along this axis."""
        # Arithmetic instead of max() and `if`, because the axis may hold one number or an array of them.
        coarser = axis.scaled + (axis.length > axis.scaled) * (axis.length - axis.scaled)
        return 1 + (axis.length != axis.scaled) * (SUPPORTS[self.chosen_filter] * coarser // axis.scaled)

    def _filter_problem(self, kind: Kind) -> str | None:
        """Why --filter does not suit this kind, or None if it does."""
        if kind.name == MASK and self.filter not in (None, *_CHOOSING):
            return f"--filter {self.filter} would blend the ids of a mask: use nearest or mode"
        has_holes = kind.name == DISPARITY or (kind.name == DEPTH and depth_hole(kind) is not None)
        if has_holes and self.filter in _OVERSHOOTING:
            return self._overshoot_message(f"a {kind.name} map")
        return None

    def _overshoot_message(self, what: str) -> str:
        return (
            f"--filter {self.filter} has negative weights, which give wrong values beside the holes of"
            f" {what}: use bilinear, box, nearest or mode"
        )

    @property
    def _size_flag(self) -> str:
        return next((f"--{name}" for name in _SIZE_OPTIONS if getattr(self, name)), "--multiple-of")
