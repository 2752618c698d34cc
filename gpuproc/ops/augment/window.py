"""Cut a window of a fixed size at a random place."""

from dataclasses import dataclass
from numbers import Integral
from struct import Struct
from typing import Any, Self

import numpy as np

from gpuproc.choices import BORDERS
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, struct
from gpuproc.ops.augment import arguments
from gpuproc.ops.augment.choosing import Moving, border_of
from gpuproc.ops.augment.draws import below
from gpuproc.ops.crop.step import Crop
from gpuproc.ops.geometry.window import Axis, Window, check_pixels, fill_pixel
from gpuproc.ops.pixels.tabled import launch_tabled, pixel_tiles
from gpuproc.ops.step import Operands, Outcome, Queued
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DISPARITY, Fill

KERNEL = Kernel("ops/augment/window.cu", "cut_with_border")
_JOB = struct(("source", IMAGE), ("target", IMAGE), ("left", "i4"), ("top", "i4"))
# Our name for each of torchvision's padding modes, which are also NumPy's.
_BORDERS = {"constant": "constant", "edge": "replicate", "reflect": "reflect101", "symmetric": "reflect"}


@dataclass(frozen=True)
class RandomCrop(Moving[Window]):
    """Cut out a window of `size`, which is (width, height) or the side of a square, at a random place.

    The image is first padded by `padding`: one number, (left and right, top and bottom), or (left, top,
    right, bottom). An image that is still too small fails, unless `pad_if_needed`. `padding_mode` is
    constant, edge, reflect or symmetric. A constant border is `fill` in pictures, `mask_fill` in masks, and
    holes in depths and disparities.
    """

    size: int | tuple[int, int]
    padding: int | tuple[int, ...] | None = None
    pad_if_needed: bool = False
    fill: Fill | None = 0
    padding_mode: str = "constant"

    # Crop's forms do the work, if the border is constant.
    _folder = Crop._folder
    _name, _layout = b"window", Struct("<2I")
    _crop = Crop((1, 1))
    _padding = 0, 0, 0, 0
    _lacks_hole = False

    def __post_init__(self) -> None:
        size, fill = arguments.sides("size", self.size), arguments.picture_fill(self.fill)
        given: Any = (self.padding or 0,) if isinstance(self.padding, Integral | None) else self.padding
        padding = arguments.numbers(given, 0, MAX_SIDE)
        if len(padding) not in (1, 2, 4) or not all(each.is_integer() for each in padding):
            raise UsageError(f"padding is 1, 2 or 4 whole numbers from 0 to {MAX_SIDE}; got {self.padding!r}")
        if self.padding_mode not in tuple(_BORDERS):
            raise UsageError(f"unknown padding_mode {self.padding_mode!r}: choose from {', '.join(_BORDERS)}")
        sides = tuple(map(int, padding)) * (4 // len(padding))
        self._set(size=size, fill=fill, _padding=sides, _crop=Crop(size, (0, 0), fill or 0))

    def handles(self, image: ImageInfo) -> bool:
        return True

    def bind(self, image: ImageInfo, *members: Any) -> Self:
        kind, fill = image.kind, border_of(image, self.fill)
        lacks_hole = fill is None and kind.name == DISPARITY and bool(kind.encoding or not kind.is_inferred)
        return self._with(_crop=self._crop._with(fill=fill), _lacks_hole=lacks_hole)

    def choose(self, position: int, source: Spec) -> Window:
        axes = []
        for draw, length, size, (before, after) in zip(
            self.draws(position),
            (source.width, source.height),
            self._crop.size,
            self._pads(source),
            strict=True,
        ):
            corner = below(draw, before + length + after - size + 1) - before
            axes.append(Axis.scaling(length, length).cut(corner, size))
        return Window(*axes)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        if any(map(any, self._pads(source))):
            if self._lacks_hole:
                raise InputError(
                    "its disparities have no value for a hole, so they cannot be padded: put"
                    ' Convert(to_encoding="raw") before RandomCrop',
                    kind="mismatch",
                )
            fill_pixel(self._crop.fill, source)
        return [Spec(*self._crop.size, source.channels, source.dtype)]

    def geometry_of(self, chosen: Window, source: Spec) -> Geometry:
        return chosen.geometry

    def values_of(self, chosen: Window) -> tuple[float, ...]:
        return chosen.values

    def border_fill(self, dtype: np.dtype[Any]) -> Fill | None:
        return self._crop.fill

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        check_pixels("RandomCrop", *self._crop.size, max_pixels, source)

    def apply(self, chosen: Window, image: Array) -> Outcome:
        if self.padding_mode == "constant":
            return self._crop._with(at=(chosen.x.offset, chosen.y.offset)).cpu(image)
        return Outcome([image.take(self._places(chosen.y), axis=0).take(self._places(chosen.x), axis=1)])

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        if self.padding_mode == "constant":
            return self._crop.cuda(lane, operands)
        sources, (x, y, _) = operands.images, Window.of(operands)
        targets = lane.images(Spec(x.size, y.size, sources.spec.channels, sources.spec.dtype), sources.count)
        jobs = records(_JOB, sources.count, sources.descriptor, targets.descriptor, x.offset, y.offset)
        border, pixel_bytes = BORDERS.index(_BORDERS[self.padding_mode]), sources.spec.pixel_bytes
        launch_tabled(
            lane, KERNEL[()], jobs, pixel_tiles(targets.spec), np.int32(border), np.int32(pixel_bytes)
        )
        return Queued([targets])

    def _pads(self, source: Spec) -> tuple[tuple[int, int], tuple[int, int]]:
        """The border before and after each axis. As in torchvision, what is missing is added at both ends."""
        (left, top, right, bottom), (width, height) = self._padding, self._crop.size
        across, down = (
            max(width - source.width - left - right, 0),
            max(height - source.height - top - bottom, 0),
        )
        if (across or down) and not self.pad_if_needed:
            raise InputError(
                f"it is {source.width} x {source.height}, which is too small for a RandomCrop of {width} x"
                f" {height}: give pad_if_needed=True, or resize it first",
                kind="mismatch",
            )
        return (left + across, right + across), (top + down, bottom + down)

    def _places(self, axis: Axis) -> Array:
        """The source's index for each pixel of the window."""
        before, after = max(-axis.offset, 0), max(axis.offset + axis.size - axis.length, 0)
        mode: Any = self.padding_mode
        return np.pad(np.arange(axis.length), (before, after), mode)[axis.offset + before :][: axis.size]
