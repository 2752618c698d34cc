"""gpuproc filter."""

import click

from gpuproc.choices import REDUCTIONS
from gpuproc.cli.chain import Place, Request, StepCommand
from gpuproc.cli.step_options import border_of, border_options
from gpuproc.cli.values import PATH
from gpuproc.core.errors import InputError, UsageError


@click.command(
    "filter",
    cls=StepCommand,
    epilog="""\b
Examples:
  gpuproc filter photos/ --kernel gaussian.npy --separable --keep-type -o blurred/
  gpuproc filter scans/ --kernel bank.npz --reduce max-abs -o edges/""",
)
@click.option("--kernel", type=PATH, required=True, metavar="FILE", help="A kernel, or a bank as .npz.")
@click.option(
    "--separable",
    is_flag=True,
    help="Filter rows, then columns, which is faster. A 1-D kernel is used for both.",
)
@border_options
@click.option("--reduce", type=click.Choice(REDUCTIONS), help="Make one image of a bank's responses.")
@click.option("--keep-type", is_flag=True, help="Round and saturate to the input's type, not float32.")
def command(
    place: Place,
    kernel: str,
    separable: bool,
    border: str,
    border_value: float | None,
    reduce: str | None,
    keep_type: bool,
) -> Request:
    """Correlate images with a kernel or a bank of kernels.

    The result is float32, written as TIFF unless --format says otherwise. A bank gives one file a kernel,
    as {stem}_NAME, unless it is reduced. `gpuproc makefilter` makes kernels.
    """
    from gpuproc.ops.filter.kernel_files import load_kernels
    from gpuproc.ops.filter.step import Filter

    if place.encoding not in (None, "raw"):
        raise UsageError("filter would blend encoded disparities: put + convert --to-encoding raw before it")
    try:
        kernels = load_kernels(kernel)
    except InputError as error:
        raise UsageError(str(error)) from error
    op = Filter(kernels, separable, **border_of(border, border_value), reduce=reduce, keep_type=keep_type)
    if place.extension and not keep_type and reduce != "argmax":
        _check_holds_floats(place.extension)
    return Request(op, reads=(kernel,))


def _check_holds_floats(extension: str) -> None:
    from gpuproc.codecs import format_for
    from gpuproc.core.spec import Spec
    from gpuproc.ops.filter.step import FLOAT32

    if not format_for(extension).holds(Spec(1, 1, 1, FLOAT32)):
        raise UsageError(f"{extension} cannot hold filter's float32 result; give --keep-type, or write .tif")
