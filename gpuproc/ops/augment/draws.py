"""Random numbers that depend on nothing but the seed, the epoch, the file's index and the kind of step."""

from collections.abc import Callable, Sequence
from hashlib import shake_128
from struct import Struct
from typing import ClassVar, Self

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.step import PixelMap, Step

# A draw times this is evenly spread from 0 up to 1.
UNIT = 2.0**-32
# Gives the seed, the epoch and the index of the file at a position in the run.
Identify = Callable[[int], tuple[int, int, int]]

_IDENTITY = Struct("<3Q")


class RandomStep(Step):
    """Outside `batches` the seed and the epoch are 0. A subclass names its draws, and lays them out."""

    _name: ClassVar[bytes]
    _layout: ClassVar[Struct]
    _identify: Identify | None = None

    def drawing_by(self, identify: Identify) -> Self:
        return self._with(_identify=identify)

    def draws(self, position: int) -> tuple[int, ...]:
        """A hash has no state to set up, as a generator has, and is the same in every version."""
        identity = (0, 0, position) if self._identify is None else self._identify(position)
        layout = self._layout
        return layout.unpack(shake_128(self._name + _IDENTITY.pack(*identity)).digest(layout.size))

    def check_after(self, earlier: Sequence[Step]) -> None:
        if any(isinstance(step, RandomStep) and step._name == self._name for step in earlier):
            raise UsageError(f"give {type(self).__name__} once: a second would draw the same numbers")

    def maps(self, source: Spec) -> list[PixelMap]:
        raise InputError(f"no calibration holds after {type(self).__name__}, which moves pixels at random")
