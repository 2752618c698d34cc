"""A training batch's type, layout and normalisation, and the images that it can take."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Spec

# The types of image that can be stacked, each with the value that becomes 1.
WHITES: dict[np.dtype[Any], int] = {np.dtype("u1"): 255, np.dtype("u2"): 65535, np.dtype("f4"): 1}
_TYPES = ("float32", "float16", "uint8")
_LAYOUTS = ("nchw", "nhwc")
_CHANNELS = {3: "rgb", 4: "rgba"}


def whites_of(dtype: np.dtype[Any], own: Array) -> Array:
    """Return the value that becomes 1 in each image. `own` has each file's white, or 0 for the type's."""
    full = WHITES.get(dtype, 1)
    return np.where((own > 0) & (own < full), own, full).astype(np.float32)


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

    def remedy(self, first: Spec, other: Spec) -> str:
        """Suggest the steps that give two images the same size, type and channels."""
        steps = []
        if first.dtype != other.dtype:
            steps.append(self._retyping)
        if first.channels != other.channels:
            steps.append(f"Convert(channels={_CHANNELS.get(len(self.mean), 'rgb')!r})")
        if (first.width, first.height) != (other.width, other.height):
            steps.append(f"Resize(size=({first.width}, {first.height}), fit='cover')")
        return _advice(steps)

    def stack(self, images: Sequence[Array], whites: Array, spec: Spec) -> Array:
        """Divide by white, subtract the mean and divide by std, each in float32 as torchvision does."""
        made = np.empty(self.shape(len(images), spec), self.dtype)
        values = np.empty((spec.channels, spec.height, spec.width), np.float32)
        mean, std = self.mean[:, None, None], self.std[:, None, None]
        with np.errstate(all="ignore"):
            for image, white, target in zip(images, whites, made, strict=True):
                planes = np.atleast_3d(image).transpose(2, 0, 1)
                if self.dtype.kind == "f":
                    values[...] = planes
                    values /= white
                    values -= mean
                    planes = np.divide(values, std, out=values)
                target[...] = planes if self.is_planar else planes.transpose(1, 2, 0)
        return made

    @property
    def _retyping(self) -> str:
        return f"Convert(type={'float32' if self.dtype.kind == 'f' else 'uint8'!r})"


def _advice(steps: list[str]) -> str:
    return f"end the steps with {', '.join(f'gpuproc.{step}' for step in steps)}"


def _numbers(name: str, given: Any, default: float) -> Array:
    with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
        numbers = np.asarray(default if given is None else given, np.float32).ravel()
        if 1 <= len(numbers) <= 4 and np.isfinite(numbers).all():
            return numbers
    raise UsageError(f"{name} is a finite number, or one for each channel; got {given!r}")
