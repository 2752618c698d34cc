"""The options of reproject."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.choices import AXES
from gpuproc.core.errors import UsageError
from gpuproc.core.options import Command, Options, option
from gpuproc.ops.interface.shared_options import cameras_option, encoding_option

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from gpuproc.samples.cameras import Camera
    from gpuproc.stereo.encoding import Encoding

MOST_INT32 = 2**31 - 1
ONE_CAMERA = "give the camera in one way: --calib, --q, or --focal and --baseline"
BOTH_NUMBERS = (
    "a camera given by numbers needs both --focal and --baseline, or for --kind depth --focal alone"
)


@dataclass
class _CameraFlags:
    calib: str | None = option(None, "A calibration, or a folder paired by name.", metavar="FILE|DIR")
    q: str | None = option(None, "Or the 4 x 4 reprojection matrix, row by row.", metavar='"16 NUMBERS"')
    focal: float | None = option(
        None, "Or the focal length in pixels. Disparities also need --baseline.", metavar="F"
    )
    focal_y: float | None = option(None, "The vertical focal length, if it differs.", metavar="F")
    baseline: float | None = option(None, "The cameras' distance, in the points' unit.", metavar="B")
    cx: float | None = option(None, "The principal point's x. Default: the image's centre.", metavar="X")
    cy: float | None = option(None, "The principal point's y. Default: the image's centre.", metavar="Y")

    def value(self) -> "Camera | None":
        from gpuproc.stereo.calibration import Rig, parse_q

        has_rig = any(
            value is not None for value in (self.focal, self.focal_y, self.baseline, self.cx, self.cy)
        )
        if (ways := (self.calib is not None) + (self.q is not None) + has_rig) > 1:
            raise UsageError(ONE_CAMERA)
        if not ways:
            return None
        if self.calib is not None:
            return self.calib
        if self.q is not None:
            return parse_q(self.q)
        if self.focal is None:
            raise UsageError(BOTH_NUMBERS)
        return Rig(self.focal, self.baseline, self.cx, self.cy, focal_y=self.focal_y)


@dataclass(frozen=True, eq=False)
class ReprojectOptions(Options):
    calibration: "Camera | None" = option(None, flags=_CameraFlags)
    cameras: tuple[int, int] | None = cameras_option()
    encoding: "Encoding | str | None" = encoding_option()
    form: str = option("cloud", choices=("cloud", "dense", "depth"))
    homogeneous: bool = option(False, "Give a dense output a fourth channel of 1.")
    color: str | os.PathLike[str] | None = option(
        None,
        "Colour the cloud from the left image, or the picture that goes with the depths.",
        metavar="FILE|DIR",
    )
    min_depth: float | None = option(None, "Drop nearer points.", metavar="Z", noun="the least depth")
    max_depth: float | None = option(None, "Drop farther points.", metavar="Z", noun="the greatest depth")
    stride: int = option(1, "Take every Nth row and column.", metavar="N", minimum=1, maximum=MOST_INT32)
    depth_scale: float = option(
        1.0,
        "Multiply --depth by S, such as 1000 for m to mm.",
        metavar="S",
        positive=True,
        noun="the depth scale",
    )
    depth_dtype: "DTypeLike" = option("float32", choices=("float32", "uint16"), noun="depth type")
    axes: str = option(
        "opencv",
        "Where x, y and z point: right, down, forward; right, up, back; or forward, left, up.",
        choices=AXES,
    )
    doffs: float | None = option(
        None, "The right camera's cx less the left's, in place of the calibration's. Else 0.", metavar="D"
    )


@dataclass
class _Extras:
    depth: bool = option(False, "Keep Z alone: as floats, or as 16 bits in a PNG.")


COMMAND = Command(
    ReprojectOptions,
    """Turn disparity or depth maps into 3-D points or depth.

    The output is a PLY cloud of the valid points unless another type is asked for: npy, tif, pfm and exr
    are dense images of X, Y and Z, with NaN where there is no point.
    """,
    examples=(
        "disp0GT.pfm --calib calib.txt --color im0.png -o scene.ply",
        "disp/ --encoding kitti --calib calib/ --depth --depth-scale 256 --format png -o depth/",
        "depth/ --kind depth --scale 5000 --focal 525 --cx 319.5 --cy 239.5 --color rgb/ -o clouds/",
    ),
    extras=_Extras,
)
