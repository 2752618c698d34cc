"""How a step finds the old pixel that a new pixel of a mask takes. Run-length masks must take the same."""

from typing import NamedTuple

from gpuproc.samples.geometry import Geometry


class ScaledSide(NamedTuple):
    """Along one side, `length` old pixels from `start` on become `scaled`, of which `offset` are cut off."""

    start: int
    length: int
    scaled: int
    offset: int
    is_reversed: bool = False


# A geometry with rounded coefficients, or the scaled width and height.
Rounding = Geometry | tuple[ScaledSide, ScaledSide]
