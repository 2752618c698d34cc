"""Random numbers that depend only on the seed, the epoch, the sample's index and the step."""

from collections.abc import Callable
from hashlib import shake_128
from struct import Struct
from typing import ClassVar, Self

from gpuproc.ops.step import Random

# A draw times this is uniform in [0, 1).
UNIT = 2.0**-32
# Gives the seed, the epoch and the index of the sample at a position in the run.
Identify = Callable[[int], tuple[int, int, int]]

_IDENTITY = Struct("<3Q")


class RandomStep(Random):
    """Outside `batches` the seed and the epoch are 0.

    A subclass sets `_name`, which makes its draws differ from those of other steps, and `_layout`, which says
    how many 32-bit numbers it draws.
    """

    _name: ClassVar[bytes]
    _layout: ClassVar[Struct]
    _identify: Identify | None = None

    def drawing_by(self, identify: Identify) -> Self:
        return self._with(_identify=identify)

    def draws(self, position: int) -> tuple[int, ...]:
        """They come from a hash, which starts faster than a generator and is the same in every version."""
        identity = (0, 0, position) if self._identify is None else self._identify(position)
        name = b"%s %d" % (self._name, self.occurrence) if self.occurrence else self._name
        layout = self._layout
        return layout.unpack(shake_128(name + _IDENTITY.pack(*identity)).digest(layout.size))


def uniform(draw: int, bounds: tuple[float, float]) -> float:
    return bounds[0] + (bounds[1] - bounds[0]) * draw * UNIT


def below(draw: int, count: int) -> int:
    """A whole number from 0 to `count - 1`."""
    return draw * count >> 32
