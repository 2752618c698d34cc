"""The `rounding` of the steps that find a mask's nearest pixel as Pillow does."""

from gpuproc.ops.geometry.placement import Placement
from gpuproc.ops.geometry.window import Window
from gpuproc.samples.rounding import Rounding, ScaledSide


def rounding_of(move: Window | Placement) -> Rounding:
    if isinstance(move, Placement):
        return move._replace(matrix=move.matrix_for("nearest")).geometry
    x, y, flip = move
    return (
        ScaledSide(x.start, x.length, x.scaled, x.offset, bool(flip)),
        ScaledSide(y.start, y.length, y.scaled, y.offset),
    )
