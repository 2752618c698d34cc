"""The options of tile."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.core.options import REQUIRED, Command, Options, option
from gpuproc.ops.interface.shared_options import (
    Fill,
    calib_option,
    cameras_option,
    doffs_option,
    encoding_option,
    fill_option,
    size_option,
)

if TYPE_CHECKING:
    from gpuproc.samples.cameras import Camera
    from gpuproc.stereo.encoding import Encoding


@dataclass(frozen=True)
class TileOptions(Options):
    size: tuple[int, int] = size_option(REQUIRED, "A tile's width and height.")
    overlap: int = option(0, "The pixels that neighbouring tiles share.", metavar="N", minimum=0)
    edge: str = option(
        "shift",
        "Where the last tile would leave the image: shift moves it inward, pad fills it, drop leaves it out.",
        choices=("shift", "pad", "drop"),
    )
    skip_empty: bool = option(
        False, "Leave out tiles that are all holes or, with boxes or a mask, have no object."
    )
    fill: Fill | None = fill_option(
        "What lies outside the image: one value, or R,G,B. Default: 0, or a hole."
    )
    labels: bool = option(False, "The pixels are class ids, as with --kind mask.")
    calib: "Camera | None" = calib_option()
    cameras: tuple[int, int] | None = cameras_option()
    doffs: float | None = doffs_option()
    encoding: "Encoding | str | None" = encoding_option()


COMMAND = Command(
    TileOptions,
    """Cut images into tiles, each named {stem}_{x}_{y} after its top left pixel.

    Masks, boxes, calibrations and georeferencing follow each tile, and later steps run on each. An image that
    is smaller than a tile is padded. If this is the first step, a large TIFF is read by windows, and may be
    larger than memory.
    """,
    examples=(
        "scans/ --size 512x512 --overlap 64 -o tiles/",
        "aerial.tif --with mask=buildings.tif --size 1024x1024 --skip-empty -o tiles/",
    ),
)
