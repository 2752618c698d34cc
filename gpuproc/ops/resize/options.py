"""The options of resize."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.core.limits import MAX_SIDE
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
    size_option,
)

if TYPE_CHECKING:
    from gpuproc.samples.cameras import Camera
    from gpuproc.stereo.encoding import Encoding

FITS = ("inside", "cover", "pad", "stretch")
# The kernels know a filter by its position here.
FILTERS = ("bicubic", "bilinear", "box", "lanczos", "nearest", "mode")


@dataclass(frozen=True)
class ResizeOptions(Options):
    size: tuple[int, int] | None = size_option(None, "The width and height to fit.")
    fit: str = option(
        "inside",
        "With --size: keep the shape and lie inside it, cover it and be cut, or be padded; or stretch to it.",
        choices=FITS,
    )
    shorter: int | None = option(None, "Or: the shorter side.", metavar="N", minimum=1, maximum=MAX_SIDE)
    longer: int | None = option(None, "Or: the longer side.", metavar="N", minimum=1, maximum=MAX_SIDE)
    factor: float | None = option(None, "Or: multiply both sides by F.", metavar="F", positive=True)
    filter: str | None = option(
        None,
        "Default: bicubic; bilinear with --nodata; nearest for masks, depths and disparities.",
        choices=FILTERS,
    )
    no_enlarge: bool = option(False, "Never make a side longer.")
    fill: Fill | None = fill_option(
        "The border of --fit pad: one value, or R,G,B. Default: 0, or a hole.", needs=("fit", "pad")
    )
    no_alpha: bool = option(False, "The last of 2 or 4 channels is data, so do not weight by it.")
    labels: bool = labels_option()
    nodata: float | None = nodata_option()
    encoding: "Encoding | str | None" = encoding_option()
    calib: "Camera | None" = calib_option()
    cameras: tuple[int, int] | None = cameras_option()
    doffs: float | None = doffs_option()
    alpha: bool = option(False, "The last of 2 or 4 channels is alpha, even if the file does not say so.")
    multiple_of: int | None = option(
        None,
        "Make each side a multiple of N. Given alone, it cuts off the last rows and columns.",
        metavar="N",
        minimum=1,
        maximum=MAX_SIDE,
    )


COMMAND = Command(
    ResizeOptions,
    """Make images smaller or larger.

    Give one of --size, --shorter, --longer and --factor, or --multiple-of alone. 8-bit results are Pillow's.
    If the images are not pictures, say what they are with --kind, --nodata, or for disparities --encoding
    or --scale.
    """,
    examples=(
        "train/ -r --shorter 256 + crop --size 224x224 -o small/",
        "photos/ --size 640x640 --fit pad --fill 114 -o boxed/",
        "masks/ --labels --factor 0.5 -o half/",
        "photos/ --longer 640 --multiple-of 32 --fit pad -o boxed/",
    ),
)
