"""What a sample's headers say about where its annotations go. It does not depend on the annotations."""

from typing import NamedTuple

from gpuproc.samples.geometry import Geometry
from gpuproc.samples.rounding import Rounding


class Move(NamedTuple):
    """One step's geometry, the size of the image that it makes, and its `rounding` if it has its own."""

    geometry: Geometry
    width: int
    height: int
    rounding: Rounding | None = None


Moves = tuple[Move, ...]


class Grid(NamedTuple):
    """The size of the upright picture, and the EXIF orientation that was applied to make it upright."""

    width: int
    height: int
    orientation: int = 1


class Placement(NamedTuple):
    """`members` are the positions of a sample's members that may hold annotations.

    `moves` has, for each of the sample's branches, the moves that lead from `grid` to its output.
    `grid` is None for a sample that has no picture. `only_scales` then says that the steps change nothing
    but the size of pictures. If the picture `is_remapped`, no annotation can follow it.
    """

    members: tuple[int, ...]
    grid: Grid | None
    moves: tuple[Moves, ...]
    only_scales: bool = False
    is_remapped: bool = False
