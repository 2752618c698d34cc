"""The options of rotate."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.core.options import Command, Options, option
from gpuproc.ops.interface.shared_options import (
    Fill,
    calib_option,
    cameras_option,
    doffs_option,
    encoding_option,
    fill_option,
    labels_option,
    nodata_option,
)

if TYPE_CHECKING:
    from gpuproc.samples.cameras import Camera
    from gpuproc.stereo.encoding import Encoding


@dataclass(frozen=True)
class RotateOptions(Options):
    degrees: float | None = option(None, "Turn anticlockwise by D degrees, about the centre.", metavar="D")
    flip: str | None = option(
        None,
        "Mirror, after any turn: horizontal swaps left and right, and vertical swaps top and bottom.",
        choices=("horizontal", "vertical"),
    )
    expand: bool = option(False, "Make the result large enough for the corners of the turned image.")
    filter: str | None = option(
        None,
        "Default: bicubic; bilinear with --nodata; nearest for masks and depths.",
        choices=("bicubic", "bilinear", "nearest"),
    )
    fill: Fill | None = fill_option(
        "What lies outside the turned image: one value, or R,G,B. Default: 0, or a hole."
    )
    no_alpha: bool = option(False, "The last of 2 or 4 channels is data, so do not weight by it.")
    alpha: bool = option(False, "The last of 2 or 4 channels is alpha, even if the file does not say so.")
    labels: bool = labels_option()
    nodata: float | None = nodata_option()
    encoding: "Encoding | str | None" = encoding_option()
    calib: "Camera | None" = calib_option()
    cameras: tuple[int, int] | None = cameras_option()
    doffs: float | None = doffs_option()


COMMAND = Command(
    RotateOptions,
    """Turn or mirror images.

    Flips and multiples of 90 degrees are exact, and keep every pixel: a quarter turn swaps the width and the
    height. At other angles the size stays and the corners are cut off, unless --expand is given. 8-bit
    results are Pillow's.
    """,
    examples=(
        "photos/ --degrees 90 -o upright/",
        "photos/ --with mask=masks/ --flip horizontal -o mirrored/",
        "scans/ --degrees 1.5 --expand --fill 255 -o straight/",
    ),
)
