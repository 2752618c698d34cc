from typing import Any

import click

from gpuproc.cli.chain import Place, Request, StepCommand
from gpuproc.cli.step_options import border_of, border_options, disparity_options, encoding_of
from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_LEVELS


@click.command(
    "pyrdown",
    cls=StepCommand,
    epilog="""\b
Examples:
  gpuproc pyrdown photos/ -r -o thumbs/ --levels 2
  gpuproc pyrdown disp/ --encoding kitti --levels 3 --all-levels -o pyramid/""",
)
@click.option(
    "--levels", type=click.IntRange(1, MAX_LEVELS), default=1, metavar="N", help="Halve N times. Default: 1."
)
@click.option("--all-levels", is_flag=True, help="Write every level, as {stem}_L1, {stem}_L2 ...")
@border_options
@disparity_options
def command(
    place: Place, levels: int, all_levels: bool, border: str, border_value: float | None, **disparity: Any
) -> Request:
    """Blur and halve images: a Gaussian pyramid.

    The blur is the 5 x 5 binomial kernel of OpenCV's pyrDown. With --encoding or --scale a disparity map
    stays one: holes are left out of the blur, and the values are halved with the image.
    """
    from gpuproc.ops.pyrdown.step import PyrDown

    encoding = encoding_of(**disparity) or place.encoding
    if encoding is not None:
        place.require_disparity("pyrdown with an encoding")
        if any(step.makes_depth for step in place.earlier):
            raise UsageError("pyrdown with an encoding would halve the depths: give reproject --stride N")
    return Request(
        PyrDown(levels, all_levels, **border_of(border, border_value), encoding=encoding), encoding
    )
