"""The random steps that only change colours."""

from dataclasses import dataclass
from numbers import Real
from struct import Struct
from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.lane import Lane
from gpuproc.ops.augment import arguments
from gpuproc.ops.augment.choosing import Retouching
from gpuproc.ops.augment.color import cpu, cuda
from gpuproc.ops.augment.color.operations import IDENTITY, Code, Operation
from gpuproc.ops.augment.draws import UNIT, uniform
from gpuproc.ops.step import Operands, Outcome, Queued

Range = float | tuple[float, float] | None

_JITTERS = {
    "brightness": Code.BRIGHTNESS,
    "contrast": Code.CONTRAST,
    "saturation": Code.SATURATION,
    "hue": Code.HUE,
}


class _Recoloring(Retouching[list[Operation]]):
    def values_of(self, chosen: list[Operation]) -> tuple[float, ...]:
        return cuda.values(chosen)

    def scratch_bytes(self, source: Spec) -> int:
        return cuda.HISTOGRAM_BYTES

    def apply(self, chosen: list[Operation], image: Array) -> Outcome:
        return Outcome([cpu.run(chosen, image)])

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        return Queued([cuda.run(lane, operands)])


@dataclass(frozen=True)
class ColorJitter(_Recoloring):
    """Change brightness, contrast, saturation and hue by random amounts, in a random order.

    Each is (least, greatest). For the first three these are factors, and one number x stands for
    (max(0, 1 - x), 1 + x). `hue` is a share of the colour circle, from -0.5 to 0.5, and x stands for (-x, x).
    """

    brightness: Range = None
    contrast: Range = None
    saturation: Range = None
    hue: Range = None

    _name, _layout = b"color jitter", Struct("<8I")

    def __post_init__(self) -> None:
        self._set(**{name: _checked_range(name, getattr(self, name)) for name in _JITTERS})

    def amounts(self, position: int) -> list[tuple[str, float]]:
        """The name and the amount of each change, in their order."""
        draws = self.draws(position)
        ranked = sorted(zip(draws[:4], draws[4:], _JITTERS, strict=True))
        return [(name, uniform(draw, bounds)) for _, draw, name in ranked if (bounds := getattr(self, name))]

    def choose(self, position: int, source: Spec) -> list[Operation]:
        return [
            Operation(_JITTERS[name], int(amount * 255) % 256 if name == "hue" else amount)
            for name, amount in self.amounts(position)
        ] or [IDENTITY]


@dataclass(frozen=True)
class RandomGrayscale(_Recoloring):
    """Make a picture grey, with the probability `p`. It keeps its number of channels."""

    p: float = 0.1

    _name, _layout = b"grayscale", Struct("<I")

    def __post_init__(self) -> None:
        self._set(p=arguments.probability(self.p))

    def choose(self, position: int, source: Spec) -> list[Operation]:
        return [Operation(Code.SATURATION, 0) if self.draws(position)[0] * UNIT < self.p else IDENTITY]


@dataclass(frozen=True)
class RandomSolarize(_Recoloring):
    """Invert the values from `threshold` up, with the probability `p`. `threshold` is a level, 0 to 255."""

    threshold: float
    p: float = 0.5

    _name, _layout = b"solarize", Struct("<I")

    def __post_init__(self) -> None:
        self._set(threshold=arguments.finite("threshold", self.threshold), p=arguments.probability(self.p))
        if 0 < self.threshold < 1:
            raise UsageError(
                f"threshold is a level from 0 to 255, and {self.threshold:g} would invert all but black:"
                f" give {255 * self.threshold:g} for that share of white"
            )

    def choose(self, position: int, source: Spec) -> list[Operation]:
        applies = self.draws(position)[0] * UNIT < self.p
        return [Operation(Code.SOLARIZE, self.threshold) if applies else IDENTITY]


def _checked_range(name: str, value: Any) -> tuple[float, float] | None:
    """None if it changes nothing."""
    if value is None:
        return None
    neutral, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0, 1e9)
    if isinstance(value, Real):
        if not 0 <= (spread := float(value)) <= most:
            raise UsageError(f"{name} as one number is from 0 to {most:g}; got {value!r}")
        value = max(neutral - spread, least), min(neutral + spread, most)
    bounds = arguments.bounds(name, value, "(-0.1, 0.1)" if name == "hue" else "(0.6, 1.4)", least, most)
    return None if bounds == (neutral, neutral) else bounds
