"""Windows: which part of an image a step scales or cuts, and where it lies in the result."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array, Column, Rectangle, Spec
from gpuproc.ops.geometry.resampling import Resampling
from gpuproc.ops.pixels.elements import as_element
from gpuproc.ops.step import Narrowing, Operands
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.kinds import Fill


class Axis(NamedTuple):
    """One direction of a `Window`. In a batch, each field is an array with a number for each image.

    The `length` source pixels from `start` on are scaled to `scaled` pixels, as if they were the whole image.
    Pixel i of the result's `size` is scaled pixel `offset + i` if `low <= i < high`, and else the fill.
    """

    start: Column
    length: Column
    scaled: Column
    offset: Column
    size: Column
    low: Column
    high: Column

    @classmethod
    def scaling(cls, length: int, scaled: int, start: int = 0) -> "Axis":
        return cls(start, length, scaled, 0, scaled, 0, scaled)

    def cut(self, corner: int, size: int) -> "Axis":
        """The axis of `size` pixels of this one's result, starting at `corner`."""
        low, high = min(max(self.low - corner, 0), size), min(max(self.high - corner, 0), size)
        return Axis(self.start, self.length, self.scaled, self.offset + corner, size, low, high)

    def centred(self, size: int) -> "Axis":
        """The middle `size` pixels, rounded as in torchvision's CenterCrop."""
        spare = self.size - size
        return self.cut(round(spare / 2) if spare >= 0 else -(-spare // 2), size)

    @property
    def scale_and_shift(self) -> tuple[float, float]:
        """A pixel's position in the source is `scale * position + shift`."""
        ratio = self.length / self.scaled
        return ratio, self.start + self.offset * ratio + (ratio - 1) / 2

    def reach(self, support: int) -> tuple[int, int]:
        """The first source pixel that a filter of this width may read, and the number of them."""
        if self.has_border:
            return self.start, self.length
        ratio = self.length / self.scaled
        margin = (support / 2 + 1) * max(ratio, 1)
        first = max(int(self.offset * ratio - margin), 0)
        return self.start + first, min(int((self.offset + self.size) * ratio + margin), self.length) - first

    @property
    def has_border(self) -> Column:
        return self.high - self.low < self.size


# Where the second axis starts in `Window.values`.
_Y = len(Axis._fields)


class Window(NamedTuple):
    """With `flip`, the finished result is mirrored from left to right."""

    x: Axis
    y: Axis
    flip: Column = False

    @classmethod
    def of(cls, operands: Operands) -> "Window":
        """The windows of a batch, as arrays. A single image gets plain numbers, which are faster."""
        table, fields = operands.values.astype(np.int64), len(Axis._fields)
        columns = list(table.T) if isinstance(operands.images.ptr, np.ndarray) else table[0].tolist()
        return cls(Axis(*columns[:fields]), Axis(*columns[fields:-1]), columns[-1])

    @property
    def values(self) -> tuple[int, ...]:
        return (*self.x, *self.y, self.flip)

    @property
    def has_border(self) -> Column:
        return self.x.has_border | self.y.has_border

    @property
    def geometry(self) -> Geometry:
        (xx, x0), (yy, y0) = self.x.scale_and_shift, self.y.scale_and_shift
        if self.flip:
            xx, x0 = -xx, x0 + xx * (self.x.size - 1)
        return Geometry(xx=xx, x0=x0, yy=yy, y0=y0)

    @property
    def inner_columns(self) -> tuple[Column, Column]:
        """`x.low` and `x.high` after the flip."""
        shift = self.flip * (self.x.size - self.x.low - self.x.high)
        return self.x.low + shift, self.x.high + shift


class Scaling(Resampling, Narrowing):
    """A step whose `values` are those of a Window, and which reads nothing outside it."""

    def reads(self, values: tuple[Any, ...]) -> Rectangle:
        return Rectangle(values[0], values[_Y], values[1], values[_Y + 1])

    def values_from(self, values: tuple[float, ...], x: int, y: int) -> tuple[float, ...]:
        return values[0] - x, *values[1:_Y], values[_Y] - y, *values[_Y + 1 :]


class Cutting(Resampling):
    """A step that only keeps a window. A resize before it can do its work too, and compute fewer pixels."""

    if TYPE_CHECKING:

        @property
        def fill(self) -> Fill | None: ...

    @abstractmethod
    def cut(self, window: Window) -> Window:
        """The part of `window` that this step keeps. Raises InputError if that is not allowed."""


def fill_pixel(fill: Fill | None, made: Spec) -> Array:
    """The fill as one pixel of such an image. Raises InputError if there is no such pixel."""
    values = fill if isinstance(fill, tuple) else (fill or 0,) * made.channels
    if len(values) != made.channels:
        raise InputError(
            f"--fill has {len(values)} values, and this image has {made.channels} channel(s)", kind="mismatch"
        )
    for value in values:
        if value not in (0, 1) and (made.dtype.kind == "b" or as_element(value, made.dtype) is None):
            raise InputError(f"--fill {value:g} does not fit {made.dtype.name} pixels", kind="mismatch")
    return np.array(values, made.dtype)


def fill_border(image: Array, window: Window, fill: Fill | None) -> Array:
    """Fill the window's border in place. `frame.fill_borders` does this on the GPU."""
    if window.has_border:
        pixel, (left, right) = fill_pixel(fill, Spec.of(image)), window.inner_columns
        image[: window.y.low] = image[window.y.high :] = image[:, :left] = image[:, right:] = pixel
    return image


def check_pixels(option: str, width: int, height: int, max_pixels: int, source: Spec | None) -> None:
    """Raise the error of `Geometric.check_limit` if this size is over the limit."""
    if width * height > max_pixels:
        why = f"{option} asks for {width} x {height} pixels, over the limit of {max_pixels:,} (--max-pixels)"
        raise UsageError(why) if source is None else InputError(why, kind="limit")
