"""The RandomErasing step."""

from dataclasses import dataclass
from functools import lru_cache
from math import sqrt
from numbers import Real
from statistics import NormalDist
from struct import Struct
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.augment import arguments
from gpuproc.ops.augment.choosing import Retouching
from gpuproc.ops.augment.draws import UNIT, below, uniform
from gpuproc.ops.step import Outcome, form_of

# As in erasing.cu. Noise picks one of 2^10 equally likely levels for each channel.
NOISE_BITS = 10
# Tries to find a box that fits, as in torchvision. Each takes two draws.
_ATTEMPTS = 10

_Numbers = tuple[float, ...]


class Box(NamedTuple):
    """What is erased, and the seed of its noise. It is empty if nothing is."""

    left: int = 0
    top: int = 0
    width: int = 0
    height: int = 0
    seed: int = 0


@dataclass(frozen=True)
class RandomErasing(Retouching[Box]):
    """With the probability `p`, fill a random box with `value`: a number, a colour, or "random".

    The box's share of the area is drawn from `scale`, and its height over its width from `ratio`. In
    `batches` of floats, `value` is what the box holds after normalising, as in torchvision's recipes: 0 is
    the mean colour, and "random" is unit normal noise. Elsewhere it is a level from 0 to 255, and the noise
    is uniform. `inplace` has no effect.
    """

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: float | tuple[float, ...] | str = 0.0
    inplace: bool = False

    takes_data = True
    _name, _layout = b"erasing", Struct(f"<{4 + 2 * _ATTEMPTS}I")
    # The values, or none for noise.
    _values = (0.0,)
    # The mean and the standard deviation by which the image will be normalised.
    _normalization = None

    def __post_init__(self) -> None:
        is_noise = isinstance(self.value, str) and self.value == "random"
        values = arguments.numbers((self.value,) if isinstance(self.value, Real) else self.value)
        if not (is_noise or 1 <= len(values) <= 4):
            raise UsageError(f'value is a number, one for each channel, or "random"; got {self.value!r}')
        self._set(
            p=arguments.probability(self.p),
            scale=arguments.bounds("scale", self.scale, "(0.02, 0.33)", 0, 1),
            ratio=arguments.bounds("ratio", self.ratio, "(0.3, 3.3)"),
            value=self.value if is_noise else values[0] if len(values) == 1 else values,
            _values=values,
        )

    def for_normalized(self, mean: ArrayLike | None, std: ArrayLike | None) -> Self:
        """This step for images that will become `(pixel / 255 - mean) / std`, with `value` in those units.

        The box gets the nearest 8-bit levels, so noise is clipped at black and white.
        """
        pair = 0 if mean is None else mean, 1 if std is None else std
        return self._with(_normalization=tuple(tuple(np.ravel(each).astype(float).tolist()) for each in pair))

    def choose(self, position: int, source: Spec) -> Box:
        applies, left, top, seed, *attempts = self.draws(position)
        width, height, (lowest, highest) = source.width, source.height, self.ratio
        for at in range(0, len(attempts) if applies * UNIT < self.p else 0, 2):
            area = width * height * uniform(attempts[at], self.scale)
            ratio = lowest * (highest / lowest) ** (attempts[at + 1] * UNIT)
            across, down = round(sqrt(area / ratio)), round(sqrt(area * ratio))
            if across < width and down < height:
                return Box(below(left, width - across + 1), below(top, height - down + 1), across, down, seed)
        return Box()

    def values_of(self, chosen: Box) -> tuple[float, ...]:
        return chosen

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        self.levels(source.channels)
        return [source]

    def levels(self, channels: int) -> Array:
        """A row for each channel, of the levels that the noise picks from. For a `value` they are equal."""
        return _levels(self._values, self._normalization, channels)

    def cpu_seconds(self, source: Spec) -> float:
        return super().cpu_seconds(source) / 10

    def apply(self, chosen: Box, image: Array) -> Outcome:
        return Outcome([form_of(self, "cpu").erased(self, chosen, image)])


@lru_cache(64)
def _levels(values: _Numbers, normalization: tuple[_Numbers, _Numbers] | None, channels: int) -> Array:
    for name, given in zip(("value", "mean", "std"), (values, *(normalization or ())), strict=False):
        if len(given) not in (0, 1, channels):
            why = f"RandomErasing's {name} has {len(given)} numbers, and this image has {channels} channel(s)"
            raise InputError(why, kind="mismatch")
    shares = (np.arange(1 << NOISE_BITS) + 0.5) / (1 << NOISE_BITS)
    levels: Any = np.array(values)[:, None]
    if normalization:
        mean, std = (np.array(each)[:, None] for each in normalization)
        levels = 255 * (mean + std * (levels if values else np.array([*map(NormalDist().inv_cdf, shares)])))
    elif not values:
        levels = np.floor(256 * shares)
    elif not all(0 <= each <= 255 for each in values):
        raise InputError("RandomErasing's value is a level from 0 to 255, where images are not normalised")
    return np.broadcast_to(np.rint(levels).clip(0, 255), (channels, len(shares))).astype(np.uint8, order="C")
