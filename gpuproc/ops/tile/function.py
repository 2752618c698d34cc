"""`gpuproc.tile`."""

from typing import Any

from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import Spec
from gpuproc.cuda.arrays import on_device, to_host
from gpuproc.ops.interface import dispatch
from gpuproc.ops.interface.shared_options import Fill
from gpuproc.ops.tile.step import Tile
from gpuproc.stereo.encoding import Encoding

__all__ = ["Tile", "tile"]


def tile(
    image: Any,
    size: tuple[int, int],
    overlap: int = 0,
    edge: str = "shift",
    *,
    fill: Fill | None = None,
    encoding: Encoding | str | None = None,
    max_pixels: int = MAX_PIXELS,
    device: str | None = None,
) -> dict[tuple[int, int], Any]:
    """Copies of the image's tiles, by their corners (x, y), row by row. They are on the image's device.

    `size` is (width, height), and neighbours share `overlap` pixels. Where the last tile would leave the
    image, `edge` is "shift" to move it inward, "pad" to fill it, or "drop". An image that is smaller than a
    tile is padded. `fill` and `encoding` are as for `crop`.

    >>> import numpy as np, gpuproc
    >>> tiles = gpuproc.tile(np.array([[1, 2, 3, 4, 5]], np.uint8), (3, 1))
    >>> {corner: each.tolist() for corner, each in tiles.items()}
    {(0, 0): [[1, 2, 3]], (2, 0): [[3, 4, 5]]}
    """
    step = Tile(size, overlap, edge, fill=fill, encoding=encoding)
    step.check_limit(max_pixels)
    image = image if on_device(image) else to_host(image)
    source = Spec.of(image)
    columns, rows = step.corners(source)
    tiles = (dispatch.single(part.step, image, device=device) for part in step.parts(source))
    return dict(zip([(x, y) for y in rows for x in columns], tiles, strict=True))
