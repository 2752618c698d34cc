from typing import Any

import click

from gpuproc.cli.chain import Place, Request, StepCommand
from gpuproc.cli.step_options import disparity_options, encoding_of
from gpuproc.cli.values import PATH


@click.command(
    "minmax",
    cls=StepCommand,
    writes=False,
    epilog="""\b
Examples:
  gpuproc minmax disp/ --encoding kitti --summary
  gpuproc minmax depth/ -r --finite --mask masks/ --csv > extremes.csv""",
)
@click.option("--mask", type=PATH, metavar="FILE|DIR", help="Look only where the mask is not 0.")
@click.option("--ignore", type=float, metavar="V", help="Leave out pixels of this value.")
@click.option("--finite", is_flag=True, help="Leave out infinities. NaN is always left out.")
@click.option("--summary", is_flag=True, help="End with the extremes of the whole batch, and their files.")
@click.option("--csv", is_flag=True, help="Print a table, one row a channel.")
@disparity_options
def command(
    place: Place,
    mask: str | None,
    ignore: float | None,
    finite: bool,
    summary: bool,
    csv: bool,
    **disparity: Any,
) -> Request:
    """Find the least and greatest values, and where they are.

    Each channel of each image has its own result. Places are (x, y) from the top left, and a tie goes to the
    first in reading order. Values are as stored, unless --encoding or --scale makes them disparities.
    """
    from gpuproc.ops.minmax.step import MinMax

    encoding = encoding_of(**disparity)
    if encoding is not None:
        place.require_disparity("minmax with an encoding")
    return Request(MinMax(mask, ignore, finite, encoding), csv=csv, summary=summary)
