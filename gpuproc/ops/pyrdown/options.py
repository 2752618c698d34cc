"""The options of pyrdown."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.core.limits import MAX_LEVELS
from gpuproc.core.options import Command, Options, option
from gpuproc.ops.interface.shared_options import (
    border_option,
    border_value_option,
    calib_option,
    cameras_option,
    doffs_option,
    encoding_option,
    labels_option,
    nodata_option,
)

if TYPE_CHECKING:
    from gpuproc.samples.cameras import Camera
    from gpuproc.stereo.encoding import Encoding


@dataclass(frozen=True)
class PyrDownOptions(Options):
    levels: int = option(1, "Halve N times.", metavar="N", minimum=1, maximum=MAX_LEVELS)
    all_levels: bool = option(False, "Write every level, as {stem}_L1, {stem}_L2 ...")
    border: str = border_option()
    border_value: float = border_value_option()
    encoding: "Encoding | str | None" = encoding_option()
    labels: bool = labels_option()
    nodata: float | None = nodata_option()
    premultiply: bool = option(False, "Weight colours by alpha, so that transparent pixels do not show.")
    calib: "Camera | None" = calib_option()
    cameras: tuple[int, int] | None = cameras_option()
    doffs: float | None = doffs_option()


COMMAND = Command(
    PyrDownOptions,
    """Blur and halve images: a Gaussian pyramid.

    The blur is the 5 x 5 binomial kernel of OpenCV's pyrDown. With --encoding or --scale a disparity map
    stays one: holes are left out of the blur, and the values are halved with the image. Masks and depths
    are not blurred: every second pixel is kept. --nodata is for other data with holes.
    """,
    examples=(
        "photos/ -r -o thumbs/ --levels 2",
        "disp/ --encoding kitti --levels 3 --all-levels -o pyramid/",
    ),
)
