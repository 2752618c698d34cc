"""World files, such as `.tfw`: six numbers that say where a picture lies on a map."""

import numpy as np

from gpuproc.codecs.orientation import upright_to_stored
from gpuproc.core.errors import InputError
from gpuproc.core.text import decode_text
from gpuproc.samples.annotations.placement import Grid, Moves


def moved_world_file(data: bytes, path: str, grid: Grid, moves: Moves) -> bytes:
    """The file for the picture that the moves make. Raises InputError if it is malformed.

    The numbers are the columns of the matrix that takes a stored pixel's centre to the map.
    """
    try:
        # As in GDAL, a decimal comma is allowed, and any lines after the sixth are ignored.
        numbers = [float(word.replace(",", ".")) for word in decode_text(data).split()[:6]]
        matrix = np.reshape(numbers, (3, 2)).T
    except ValueError:
        raise InputError(f"{path}: a world file has six numbers, one on each line", kind="damaged") from None
    stored = (grid.height, grid.width) if grid.orientation >= 5 else (grid.width, grid.height)
    for affine in upright_to_stored(*stored, grid.orientation), *(move.geometry.affine for move in moves):
        matrix = matrix @ [*affine, (0, 0, 1)]
    return "".join(f"{number + 0.0!r}\n" for number in matrix.T.ravel().tolist()).encode()
