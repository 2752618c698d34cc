from typing import Any

import click

from gpuproc.choices import COLORMAPS, LAYOUTS
from gpuproc.cli.chain import Place, Request, StepCommand
from gpuproc.cli.step_options import disparity_options, encoding_of
from gpuproc.cli.values import PATH, RANGE
from gpuproc.core.errors import UsageError


@click.command(
    "colordisp",
    cls=StepCommand,
    epilog="""\b
Examples:
  gpuproc colordisp disp/ --encoding kitti --ndisp 192 -o pictures/
  gpuproc colordisp frames/ --range batch --colormap turbo --legend legend.png -o pictures/""",
)
@click.option("--ndisp", type=float, metavar="N", help="Spread the colours over 0 to N.")
@click.option(
    "--range",
    "span",
    type=RANGE,
    metavar="LO:HI|image|batch",
    help="Or over LO to HI, each image's own values (the default), or those of all the inputs.",
)
@click.option(
    "--colormap",
    default=COLORMAPS[0],
    metavar="NAME",
    shell_complete=lambda _, __, word: [name for name in COLORMAPS if name.startswith(word)],
    help=f"{', '.join(COLORMAPS)}, or any of Matplotlib's; NAME_r reverses it. Default: {COLORMAPS[0]}.",
)
@click.option(
    "--layout", type=click.Choice(LAYOUTS), default=LAYOUTS[0], help="Alpha makes holes transparent."
)
@click.option("--legend", type=PATH, metavar="FILE", help="Also draw a colour bar with numbers.")
@disparity_options
def command(
    place: Place,
    ndisp: float | None,
    span: tuple[float, float] | str | None,
    colormap: str,
    layout: str,
    legend: str | None,
    **disparity: Any,
) -> Request:
    """Turn disparity maps into colour pictures.

    Values outside the range take the colour of its nearer end, and holes are black. --range batch keeps a
    sequence from flickering: it reads the inputs twice, and prints the range for reuse.
    """
    from gpuproc.ops.colordisp.step import ColorDisp

    if ndisp is not None and span is not None:
        raise UsageError("give --ndisp or --range, not both")
    place.require_disparity("colordisp")
    encoding = encoding_of(**disparity) or place.encoding
    # A legend needs the range beforehand, and with one input that of the batch is the image's own.
    measured = legend is not None and ndisp is None and not isinstance(span, tuple)
    op = ColorDisp(ndisp, "batch" if measured else span, colormap, layout, encoding)
    return Request(op, makes="a picture", batch_range=span == "batch", legend=legend)
