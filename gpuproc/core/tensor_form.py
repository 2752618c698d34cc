"""A training batch's type, layout and normalisation, and the images that it can take."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Spec

# The types of image that can be stacked, each with the value that becomes 1.
WHITES: dict[np.dtype[Any], int] = {np.dtype("u1"): 255, np.dtype("u2"): 65535, np.dtype("f4"): 1}
# The types of mask or map that can be stacked.
VALUE_TYPES = tuple(map(np.dtype, "?BbHhIiLlfd"))
_TYPES = ("float32", "float16", "uint8")
_LAYOUTS = ("nchw", "nhwc")
_CHANNELS = {3: "rgb", 4: "rgba"}


def whites_of(dtype: np.dtype[Any], own: Array) -> Array:
    """Return the value that becomes 1 in each image. `own` has each file's white, or 0 for the type's."""
    full = WHITES.get(dtype, 1)
    return np.where((own > 0) & (own < full), own, full).astype(np.float32)


class Mix(NamedTuple):
    """How each image of a batch is mixed with the one before it. Its own label keeps `share`.

    With a `box` of left, top, right and bottom, that box comes from the other image. Without one, the two are
    blended by `share`.
    """

    share: float
    box: tuple[int, int, int, int] | None = None


class Levels(NamedTuple):
    """A stored value stands for (value - offset) / scale. Those between the two bounds are holes."""

    scale: float
    offset: float
    least_hole: float
    most_hole: float


AS_STORED = Levels(1, 0, math.inf, -math.inf)


class ValueForm(NamedTuple):
    """How masks or maps are stacked: as int64 ids, or as float32 in true units with NaN for a hole.

    Unless it `has_channels`, a source of three channels holds one value in three bytes, the highest first.
    """

    dtype: np.dtype[Any]
    has_channels: bool
    is_planar: bool

    def shape(self, count: int, spec: Spec) -> tuple[int, ...]:
        plane, channels = (spec.height, spec.width), (spec.channels,) * self.has_channels
        return (count, *channels, *plane) if self.is_planar else (count, *plane, *channels)

    def stack(self, images: Sequence[Array], levels: Array, spec: Spec) -> Array:
        made = np.empty(self.shape(len(images), spec), self.dtype)
        for image, (scale, offset, least, most), target in zip(images, levels, made, strict=True):
            image = np.atleast_3d(image)
            if not self.has_channels:
                image = image[..., 0] if image.shape[2] == 1 else image @ np.array([1 << 16, 1 << 8, 1])
            elif self.is_planar:
                image = image.transpose(2, 0, 1)
            if self.dtype.kind != "f":
                target[...] = image
                continue
            with np.errstate(all="ignore"):
                stored = image.astype(np.float64)
                target[...] = (stored - offset) / scale
            target[((least <= stored) & (stored <= most)) | ~np.isfinite(target)] = np.nan
        return made


class TensorForm:
    """The type, layout and normalisation of a training batch.

    `mean` and `std` are float32, with one value or one for each channel.
    """

    def __init__(self, mean: Any, std: Any, dtype: Any, layout: str) -> None:
        name = str(dtype).removeprefix("torch.")
        with contextlib.suppress(TypeError, ValueError):
            name = np.dtype(dtype).name
        if name not in _TYPES:
            raise UsageError(f"dtype is one of {', '.join(_TYPES)}; got {dtype!r}")
        if str(layout).lower() not in _LAYOUTS:
            raise UsageError(f"layout is {' or '.join(_LAYOUTS)}; got {layout!r}")
        if name == "uint8" and not (mean is None and std is None):
            raise UsageError("uint8 cannot hold normalised values: leave out mean and std, or the dtype")
        self.dtype, self.is_planar = np.dtype(name), layout.lower() == "nchw"
        mean, std = _numbers("mean", mean, 0), _numbers("std", std, 1)
        if (std <= 0).any():
            raise UsageError(f"std must be above 0; got {std.min():g}")
        if len(mean) != len(std) and min(len(mean), len(std)) > 1:
            raise UsageError(f"mean has {len(mean)} values, and std has {len(std)}")
        self.mean, self.std = np.broadcast_arrays(mean, std)

    def shape(self, count: int, spec: Spec) -> tuple[int, ...]:
        plane = spec.height, spec.width
        return (count, spec.channels, *plane) if self.is_planar else (count, *plane, spec.channels)

    def for_values(self, is_mask: bool, has_channels: bool) -> ValueForm:
        return ValueForm(np.dtype(np.int64 if is_mask else np.float32), has_channels, self.is_planar)

    def objection(self, spec: Spec, white: float) -> str | None:
        """Say why such images cannot be stacked and what to do, or return None if they can."""
        if spec.dtype not in WHITES or (self.dtype == np.uint8 and spec.dtype != np.uint8):
            return f"{spec.dtype} pixels do not make a {self.dtype} batch: {_advice([self._retyping])}"
        if (values := len(self.mean)) not in (1, spec.channels):
            advice = "give one value for all"
            if values in _CHANNELS:
                advice = _advice([f"Convert(channels={_CHANNELS[values]!r})"])
            return f"it has {spec.channels} channel(s), and mean and std are for {values}: {advice}"
        if spec.dtype.kind == "u" and self.mean.max() > 1:
            return (
                f"its pixels are scaled to 0 to 1, and the mean is {self.mean.max():g}:"
                f" divide mean and std by {white:.0f}"
            )
        return None

    def remedy(self, first: Spec, other: Spec, sizes_vary: bool) -> str:
        """Suggest the steps that give two images the same size, type and channels."""
        steps = []
        if first.dtype != other.dtype:
            steps.append(self._retyping)
        if first.channels != other.channels:
            steps.append(f"Convert(channels={_CHANNELS.get(len(self.mean), 'rgb')!r})")
        if not sizes_vary and (first.width, first.height) != (other.width, other.height):
            steps.append(f"Resize(size=({first.width}, {first.height}), fit='cover')")
        return _advice(steps)

    def stack(self, images: Sequence[Array], whites: Array, spec: Spec, mix: Mix | None = None) -> Array:
        """Normalise the images and then mix them, each operation in float32 as torchvision does it."""
        made = np.empty(self.shape(len(images), spec), self.dtype)
        with np.errstate(all="ignore"):
            before = self._planes(images[-1], whites[-1]) if mix else None
            for image, white, target in zip(images, whites, made, strict=True):
                planes = own = self._planes(image, white)
                if mix and before is not None:
                    planes, before = _mixed(own, before, mix), own
                target[...] = planes if self.is_planar else planes.transpose(1, 2, 0)
        return made

    def _planes(self, image: Array, white: np.float32) -> Array:
        planes = np.atleast_3d(image).transpose(2, 0, 1)
        if self.dtype.kind == "f":
            planes = planes.astype(np.float32, order="C")
            planes /= white
            planes -= self.mean[:, None, None]
            planes /= self.std[:, None, None]
        return planes

    @property
    def _retyping(self) -> str:
        return f"Convert(type={'float32' if self.dtype.kind == 'f' else 'uint8'!r})"


def _mixed(own: Array, other: Array, mix: Mix) -> Array:
    if mix.box is None:
        return other * np.float32(1 - mix.share) + own * np.float32(mix.share)
    (left, top, right, bottom), planes = mix.box, own.copy()
    planes[:, top:bottom, left:right] = other[:, top:bottom, left:right]
    return planes


def _advice(steps: list[str]) -> str:
    return f"end the steps with {', '.join(f'gpuproc.{step}' for step in steps)}"


def _numbers(name: str, given: Any, default: float) -> Array:
    with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
        numbers = np.asarray(default if given is None else given, np.float32).ravel()
        if 1 <= len(numbers) <= 4 and np.isfinite(numbers).all():
            return numbers
    raise UsageError(f"{name} is a finite number, or one for each channel; got {given!r}")
