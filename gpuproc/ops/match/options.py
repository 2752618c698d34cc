"""The options of match."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.core.options import Command, Options, option
from gpuproc.ops.interface.shared_options import cameras_option, right_option

if TYPE_CHECKING:
    from gpuproc.samples.cameras import Camera

USUAL_NDISP, MOST_NDISP = 128, 512
MOST_SHIFT = 8192


@dataclass(frozen=True, eq=False)
class MatchOptions(Options):
    right: str | os.PathLike[str] | None = right_option()
    ndisp: int | None = option(
        None,
        f"How many disparities to try, up to {MOST_NDISP}. Default: the calibration's, else {USUAL_NDISP}.",
        metavar="N",
        minimum=1,
        maximum=MOST_NDISP,
    )
    min_disp: int = option(0, "The least disparity.", metavar="D", minimum=-MOST_SHIFT, maximum=MOST_SHIFT)
    paths: int = option(8, "The number of paths. 4 are faster, and less exact on roads.", metavar="8|4")
    fill: bool = option(False, "Fill the holes from the background.")
    calib: "Camera | None" = option(
        None, "The pair's calibration, for its ndisp and for later steps.", metavar="FILE|DIR"
    )
    cameras: tuple[int, int] | None = cameras_option()
    to_encoding: str | None = option(
        None,
        "Write floats, or 16 bits times 256. Default: raw, and kitti for a PNG.",
        choices=("raw", "kitti"),
    )
    unchecked: bool = option(False, "Match even views that look swapped, unrectified or unrelated.")


COMMAND = Command(
    MatchOptions,
    """Find the disparities of rectified stereo pairs.

    The output is the left view's disparity map, as PFM unless another type is asked for. It has holes where
    the match is unsure. A pair whose views are swapped or not rectified fails.
    """,
    examples=(
        "im0.png --right im1.png --ndisp 96 -o disparity.pfm",
        "image_2/ --right image_3/ --fill --format png -o disp/",
    ),
)
