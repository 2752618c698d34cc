"""What the three annotation formats have in common."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from gpuproc.codecs.orientation import upright_to_stored
from gpuproc.core.errors import InputError
from gpuproc.samples.annotations.placement import Grid, Move, Moves
from gpuproc.samples.annotations.shapes import Moved, Shape, Shapes, area_scale
from gpuproc.samples.geometry import Geometry

# No picture is near this size, and arithmetic on larger numbers could overflow.
MAX_COORDINATE = 1e9
_ASSUMED = (
    "it was turned upright, and its boxes are taken to have been made on the upright picture: if they were"
    " made on the stored one, give --no-orient"
)


class Picture(NamedTuple):
    """An output, as its annotation describes it. `objects` have their positions in the document.

    `scale` is the factor by which areas have changed. It is negative if the picture was mirrored.
    """

    name: str
    width: int
    height: int
    objects: list[tuple[int, Moved]]
    scale: float
    is_moved: bool


class Document(ABC):
    """One picture's annotations. Its methods raise InputError, which names the file and the line."""

    def __init__(self, path: str, grid: Grid) -> None:
        self.path, self.warning = path, None if grid.orientation == 1 else _ASSUMED
        self._grid, self._size = grid, (grid.width, grid.height)
        self._first: Moves = ()
        self._shapes = Shapes([], *self._size)

    def picture(self, name: str, moves: Moves, min_visible: float) -> Picture:
        """The objects that are left after these moves."""
        moves = self._first + moves
        width, height = moves[-1][1:3] if moves else self._size
        try:
            objects = self._shapes.moved(moves, min_visible)
        except ValueError as error:
            raise InputError(f"{self.path}: {error}", kind="limit") from None
        return Picture(name, width, height, objects, area_scale(moves), bool(moves))

    @abstractmethod
    def written(self, picture: Picture) -> bytes:
        """The file for this output, in the document's own format."""

    @abstractmethod
    def label(self, number: int) -> Any:
        """The class of an object, as the file gives it. None for a part of an object, and for a crowd."""

    def _set_shapes(self, shapes: list[Shape]) -> None:
        self._shapes = Shapes(shapes, *self._size)

    def _check_size(self, width: float, height: float) -> None:
        """The size that the file states shows whether it was made on the upright picture or the stored."""
        grid, stated = self._grid, (width, height)
        if grid.orientation >= 5 and grid.width != grid.height:
            self.warning = None
            if stated == (grid.height, grid.width):
                self._size = grid.height, grid.width
                turn = Geometry.of(upright_to_stored(*self._size, grid.orientation))
                self._first = (Move(turn, grid.width, grid.height),)
        if stated != self._size:
            raise InputError(
                f"{self.path} is for a picture of {width:.10g} x {height:.10g}, but the picture is"
                f" {grid.width} x {grid.height}: give the pictures that were annotated, or correct the size",
                kind="mismatch",
            )

    def _fault(self, line: int | None, why: object) -> InputError:
        return fault(self.path, line, why)

    def _refusal(self, line: int | None, why: str) -> InputError:
        """For something that is valid, and that cannot be moved."""
        return InputError(str(self._fault(line, why)), kind="mismatch")


def fault(path: str, line: int | None, why: object) -> InputError:
    return InputError(f"{path}, line {line}: {why}" if line else f"{path}: {why}", kind="damaged")
