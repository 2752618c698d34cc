"""timm's variant of RandAugment, which DeiT and many later recipes use."""

import math
import re
from typing import Any, NamedTuple, Self

from gpuproc.core.errors import UsageError
from gpuproc.ops.augment.color.operations import IDENTITY, Code, Operation
from gpuproc.ops.augment.draws import UNIT, below
from gpuproc.ops.geometry.placement import Placement, rotation

MOST_OPERATIONS = 16
# An operation's name, whether it is applied, its sign, and two for its magnitude.
DRAWS_EACH = 5

_ENHANCING = {
    "Color": Code.SATURATION,
    "Contrast": Code.CONTRAST,
    "Brightness": Code.BRIGHTNESS,
    "Sharpness": Code.SHARPNESS,
}
_PLAIN = {
    "AutoContrast": Operation(Code.AUTOCONTRAST),
    "Equalize": Operation(Code.EQUALIZE),
    "Invert": Operation(Code.SOLARIZE, 0),
}
_MOVING = ("Rotate", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel")
NAMES = (*_PLAIN, *_ENHANCING, *_MOVING, "Posterize", "Solarize", "SolarizeAdd")
# Each key of a configuration: its field, and the greatest value.
_KEYS = {
    "m": ("magnitude", 100),
    "n": ("layers", MOST_OPERATIONS),
    "p": ("p", 1),
    "mstd": ("deviation", math.inf),
    "mmax": ("most", 100),
    "inc": ("increases", 1),
}
# As in timm, a greater deviation stands for magnitudes that are uniform from 0 up.
_MOST_DEVIATION = 100


class TimmPolicy(NamedTuple):
    """`layers` operations, each applied with the probability `p`. A magnitude of 10 is the full strength.

    The magnitude is normal with that `deviation`, and is clamped to `most`. With `increases`, every operation
    grows stronger with it.
    """

    magnitude: float = 10
    layers: int = 2
    p: float = 0.5
    deviation: float = 0
    most: float = 10
    increases: int = 0

    @classmethod
    def parse(cls, text: Any) -> Self:
        first, *parts = text.split("-") if isinstance(text, str) else [""]
        found = [re.fullmatch(rf"({'|'.join(_KEYS)})([0-9]{{1,9}}(?:\.[0-9]+)?)", part) for part in parts]
        if first != "rand" or not all(found):
            raise UsageError(
                f'timm is "rand" and numbers for any of {", ".join(_KEYS)}, such as "rand-m9-mstd0.5-inc1";'
                f" got {text!r}"
            )
        fields: dict[str, Any] = {}
        for key, number in (match.groups() for match in found if match):
            (name, most), is_whole = _KEYS[key], key not in ("p", "mstd")
            if float(number) > most or (is_whole and "." in number):
                raise UsageError(
                    f"in timm, {key} is a {'whole ' * is_whole}number up to {most}; got {number}"
                )
            fields[name] = int(number) if is_whole else float(number)
        return cls(**fields)

    def picks(self, draws: tuple[int, ...]) -> list[tuple[str, float, int] | None]:
        """Each operation's name, magnitude and sign, or None if it is not applied."""
        picks: list[tuple[str, float, int] | None] = []
        for at in range(0, DRAWS_EACH * self.layers, DRAWS_EACH):
            name, applies, sign, first, second = draws[at : at + DRAWS_EACH]
            if applies * UNIT >= self.p:
                picks.append(None)
                continue
            if self.deviation > _MOST_DEVIATION:
                magnitude = self.magnitude * first * UNIT
            else:  # Box and Muller's normal number.
                normal = math.sqrt(-2 * math.log(1 - first * UNIT)) * math.cos(math.tau * second * UNIT)
                magnitude = self.magnitude + self.deviation * normal
            magnitude = min(max(magnitude, 0), self.most or 10)
            picks.append((NAMES[below(name, len(NAMES))], magnitude, 1 - 2 * below(sign, 2)))
        return picks

    def operations(self, draws: tuple[int, ...], width: int, height: int) -> list[Operation]:
        return [self.operation(*pick, width, height) if pick else IDENTITY for pick in self.picks(draws)]

    def operation(self, name: str, magnitude: float, sign: int, width: int, height: int) -> Operation:
        share = magnitude / 10
        if name in _PLAIN:
            return _PLAIN[name]
        if name in _ENHANCING:
            factor = max(0.1, 1 + sign * share * 0.9) if self.increases else share * 1.8 + 0.1
            return Operation(_ENHANCING[name], factor)
        if name == "Posterize":
            bits = 4 - int(share * 4) if self.increases else int(share * 4)
            return Operation(Code.POSTERIZE, min(max(bits, 0), 8))
        if name == "Solarize":
            threshold = min(256, int(share * 256))
            return Operation(Code.SOLARIZE, 256 - threshold if self.increases else threshold)
        if name == "SolarizeAdd":
            return Operation(Code.SOLARIZE_ADD, min(128, int(share * 110)))
        if name == "Rotate":
            return Operation(Code.MOVE, 0, rotation(width, height, sign * share * 30, expand=False))
        shear, shift = sign * share * 0.3, sign * share * 0.45
        matrix = {
            "ShearX": (1, shear, 0, 0, 1, 0),
            "ShearY": (1, 0, 0, shear, 1, 0),
            "TranslateXRel": (1, 0, shift * width, 0, 1, 0),
            "TranslateYRel": (1, 0, 0, 0, 1, shift * height),
        }[name]
        return Operation(Code.MOVE, 0, Placement(matrix, width, height))
