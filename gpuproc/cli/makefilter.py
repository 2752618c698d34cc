"""gpuproc makefilter."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import click

from gpuproc.choices import FILTER_KINDS, NORMALIZATIONS
from gpuproc.cli.terminal import complain, emit
from gpuproc.cli.values import DEVICE, PATH
from gpuproc.core.errors import UsageError

if TYPE_CHECKING:
    from gpuproc.core.spec import Array

_PARAMETERS = {
    "sigma": "Standard deviation, in pixels.",
    "sigma2": "The wide Gaussian's sigma. Default: 1.6 sigma.",
    "coeff": "The centre tap. Default: that of unit area.",
    "max-half": "The most taps on each side of the centre.",
    "threshold": "Cut where taps fall to this per cent of the centre. Default: 1.",
    "half": "Taps on each side of the centre. Default: from sigma.",
    "major": "The envelope's sigma along the wave.",
    "minor": "The envelope's sigma across the wave.",
    "period": "Wavelength, in pixels.",
    "phase": "The wave's phase, in degrees. Default: 0.",
    "theta": "Orientation, in degrees. Default: 0.",
    "size": "Taps on a side. Default for gabor: auto.",
    "div": "The wavelength is 2 size / div.",
    "gamma": "The envelope's aspect ratio. Default: 0.3.",
}


class _Numbers(click.ParamType):  # type: ignore[type-arg]
    name = "N[,N...]"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "auto" and param and param.name == "size":
            return value
        try:
            numbers = [float(word) for word in value.split(",")]
        except ValueError:
            self.fail(f"{value!r} is not a number or a comma list of numbers", param, ctx)
        return numbers if len(numbers) > 1 else numbers[0]


def _parameter_options(function: Callable[..., None]) -> Callable[..., None]:
    for name, text in reversed(_PARAMETERS.items()):
        function = click.option(f"--{name}", type=_Numbers(), help=text)(function)
    return function


@click.command(
    "makefilter",
    short_help="Make a filter kernel or a bank of them.",
    epilog="""\b
Examples:
  gpuproc makefilter gaussian --sigma 2 --normalize sum -o gaussian.npy
  gpuproc makefilter gabor --major 3 --minor 2 --period 6 --theta 0,45,90,135 -o bank.npz""",
)
@click.argument("kind", type=click.Choice(FILTER_KINDS), metavar="KIND")
@_parameter_options
@click.option(
    "--normalize", type=click.Choice(NORMALIZATIONS), help="Scale each kernel to a sum or a norm of 1."
)
@click.option(
    "-o", "--output", type=PATH, metavar="FILE", help="A .npy, .csv, .tif or .pfm file; .npz for a bank."
)
@click.option(
    "--preview", type=PATH, metavar="FILE", help="Draw a labelled contact sheet, such as sheet.png."
)
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
@click.option("--skip-existing", is_flag=True, help="Leave files that exist as they are.")
@click.option("--device", type=DEVICE, metavar="DEVICE", help="auto (the default), cuda, cuda:N or cpu.")
@click.option("-q", "--quiet", is_flag=True, help="Say nothing on stderr but errors.")
def command(
    kind: str,
    normalize: str | None,
    output: str | None,
    preview: str | None,
    overwrite: bool,
    skip_existing: bool,
    device: str | None,
    quiet: bool,
    **parameters: Any,
) -> None:
    """Make a float32 filter kernel. It is printed unless -o is given.

    \b
    KIND               needs                    also takes
    gaussian (1-D)     --sigma                  --coeff --max-half --threshold
    dog                --sigma                  --theta --half
    gabor              --major --minor --period --phase --theta --size
    hmax               --size --div             --gamma --theta
    diff-of-gaussians  --sigma                  --sigma2
    hmax-s1            nothing: the 64 kernels of HMAX's first layer

    dog is not a difference of Gaussians: it is the second derivative of one, along --theta. For a
    difference, use diff-of-gaussians.

    A comma list makes a bank, with a kernel for every combination of the values.
    """
    from gpuproc import codecs
    from gpuproc.codecs.base import WriteOptions
    from gpuproc.cuda import probe
    from gpuproc.io.writing import check_existing, write_files
    from gpuproc.ops.filter.kernel_files import encode_kernels, kernel_extension
    from gpuproc.ops.makefilter.function import make_on
    from gpuproc.ops.makefilter.preview import draw_preview
    from gpuproc.ops.makefilter.step import MakeFilter

    request = MakeFilter(kind, parameters, normalize)
    extension = kernel_extension(output, request.is_bank) if output is not None else ""
    if preview is not None:
        _check_preview(preview, output)
    if overwrite and skip_existing:
        raise UsageError("give --overwrite or --skip-existing, not both")
    existing = "overwrite" if overwrite else "skip" if skip_existing else "fail"
    check_existing([path for path in (output, preview) if path], existing)

    gpu, fallback = probe.choose_device(device)
    if fallback and not quiet:
        complain(f"using the CPU: {fallback}")
    kernels = make_on(gpu, request)

    files = [(output, encode_kernels(kernels, extension))] if output else []
    if preview:
        files.append((preview, codecs.format_for(preview).encode(draw_preview(kernels), WriteOptions())))
    write_files(files, existing)
    if not output:
        _print(kernels, request.is_bank)


def _check_preview(preview: str, output: str | None) -> None:
    import numpy as np

    from gpuproc import codecs
    from gpuproc.core.spec import Spec

    if not codecs.format_for(preview).holds(Spec(1, 1, 3, np.dtype(np.uint8))):
        raise UsageError(f"{preview}: the preview is a colour picture; write it to a .png file")
    if output and os.path.realpath(output) == os.path.realpath(preview):
        raise UsageError("-o and --preview name the same file")


def _print(kernels: Mapping[str, "Array"], titled: bool) -> None:
    """Titles are not comments, so that a printed bank is never read back as one tall kernel."""
    for index, (name, kernel) in enumerate(kernels.items()):
        if index:
            emit("")
        if titled:
            emit(f"{name}:")
        rows = [[str(tap) for tap in row] for row in kernel]
        width = max(len(cell) for row in rows for cell in row)
        for row in rows:
            emit(" ".join(cell.rjust(width) for cell in row))
