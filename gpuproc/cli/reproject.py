from typing import TYPE_CHECKING, Any

import click

from gpuproc.choices import AXES
from gpuproc.cli.chain import Place, Request, StepCommand
from gpuproc.cli.step_options import disparity_options, encoding_of
from gpuproc.cli.values import CAMERAS, PATH
from gpuproc.core.errors import UsageError

if TYPE_CHECKING:
    from gpuproc.stereo.calibration import Calibration, Rig


@click.command(
    "reproject",
    cls=StepCommand,
    epilog="""\b
Examples:
  gpuproc reproject disp0GT.pfm --calib calib.txt --color im0.png -o scene.ply
  gpuproc reproject disp/ --encoding kitti --calib calib/ --depth --depth-scale 256 --format png -o depth/""",
)
@click.option("--calib", type=PATH, metavar="FILE|DIR", help="A calibration, or a folder paired by name.")
@click.option("--cameras", type=CAMERAS, metavar="L,R", help="Which two cameras of a KITTI calibration.")
@click.option("--q", metavar='"16 NUMBERS"', help="Or the 4 x 4 reprojection matrix, row by row.")
@click.option("--focal", type=float, metavar="F", help="Or the focal length in pixels, with --baseline.")
@click.option("--baseline", type=float, metavar="B", help="The cameras' distance, in the points' unit.")
@click.option("--cx", type=float, metavar="X", help="The principal point's x. Default: the image's centre.")
@click.option("--cy", type=float, metavar="Y", help="The principal point's y. Default: the image's centre.")
@click.option("--doffs", type=float, metavar="D", help="The right camera's cx less the left's. Default: 0.")
@disparity_options
@click.option("--color", type=PATH, metavar="FILE|DIR", help="Colour the cloud from the left image.")
@click.option("--min-depth", type=float, metavar="Z", help="Drop nearer points.")
@click.option("--max-depth", type=float, metavar="Z", help="Drop farther points.")
@click.option(
    "--stride", type=click.IntRange(1), default=1, metavar="N", help="Take every Nth row and column."
)
@click.option("--axes", type=click.Choice(AXES), help="Default: opencv (x right, y down, z forward).")
@click.option("--homogeneous", is_flag=True, help="Give a dense output a fourth channel of 1.")
@click.option("--depth", is_flag=True, help="Keep Z alone: as floats, or as 16 bits in a PNG.")
@click.option(
    "--depth-scale", type=float, metavar="S", help="Multiply --depth by S, such as 1000 for m to mm."
)
def command(
    place: Place,
    cameras: tuple[int, int] | None,
    encoding: str | None,
    scale: float | None,
    invalid: float | None,
    color: str | None,
    min_depth: float | None,
    max_depth: float | None,
    stride: int,
    axes: str | None,
    homogeneous: bool,
    depth: bool,
    depth_scale: float | None,
    **camera: Any,
) -> Request:
    """Turn disparity maps into 3-D points or depth.

    The output is a PLY cloud of the valid points unless another type is asked for: npy, tif, pfm and exr
    are dense images of X, Y and Z, with NaN where there is no point.
    """
    from gpuproc.ops.reproject.step import Reproject

    place.require_disparity("reproject")
    form, depth_dtype = _form(place, depth)
    for given, needed, message in (
        (cameras is not None, camera["calib"] is not None, "--cameras needs --calib"),
        (depth_scale is not None, depth, "--depth-scale needs --depth"),
        (axes not in (None, "opencv"), not depth, "--axes does not change --depth, which is always forward"),
    ):
        if given and not needed:
            raise UsageError(message)
    op = Reproject(
        _camera(**camera),
        cameras=cameras,
        encoding=encoding_of(encoding, scale, invalid) or place.encoding,
        form=form,
        homogeneous=homogeneous,
        color=color,
        min_depth=min_depth,
        max_depth=max_depth,
        stride=stride,
        depth_scale=1.0 if depth_scale is None else depth_scale,
        depth_dtype=depth_dtype,
        axes=axes or "opencv",
    )
    notice = None
    if depth_dtype == "uint16" and depth_scale is None:
        notice = "depths are rounded to whole units of the baseline: --depth-scale 1000 turns m into mm"
    return Request(op, makes=None if depth else "points", makes_depth=depth, notice=notice)


def _form(place: Place, depth: bool) -> tuple[str, str]:
    """What to make, and a depth image's type, from what the output can hold."""
    import numpy as np

    from gpuproc.codecs import format_for
    from gpuproc.core.spec import Spec

    if place.extension is None:
        return "depth" if depth else "cloud" if place.is_last else "dense", "float32"
    holds = format_for(place.extension).holds
    if depth:
        for dtype in "float32", "uint16":
            if holds(Spec(1, 1, 1, np.dtype(dtype))):
                return "depth", dtype
        raise UsageError(f"{place.extension} cannot hold depth: write tif, pfm or npy, or png for 16 bits")
    if place.extension == ".ply":
        return "cloud", "float32"
    if not holds(Spec(1, 1, 3, np.dtype("float32"))):
        raise UsageError(f"{place.extension} cannot hold points: write ply, npy, tif or pfm, or give --depth")
    return "dense", "float32"


def _camera(calib: str | None, q: str | None, **rig: float | None) -> "Calibration | Rig | str":
    from gpuproc.stereo.calibration import Rig, parse_q

    has_rig = any(value is not None for value in rig.values())
    if (calib is not None) + (q is not None) + has_rig != 1:
        raise UsageError("give the camera in one way: --calib, --q, or --focal and --baseline")
    if calib is not None:
        return calib
    if q is not None:
        return parse_q(q)
    if rig["focal"] is None or rig["baseline"] is None:
        raise UsageError("a camera given by numbers needs both --focal and --baseline")
    return Rig(rig["focal"], rig["baseline"], rig["cx"], rig["cy"], rig["doffs"] or 0.0)
