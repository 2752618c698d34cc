from typing import Any

import click

from gpuproc.choices import ENCODINGS
from gpuproc.cli.chain import Place, Request, StepCommand
from gpuproc.cli.step_options import disparity_options, encoding_of
from gpuproc.core.errors import UsageError


@click.command(
    "convert",
    cls=StepCommand,
    epilog="""\b
Examples:
  gpuproc convert scans/ -r --format png -o pngs/
  gpuproc convert predictions/ --to-encoding kitti --format png -o submission/""",
)
@disparity_options
@click.option("--to-encoding", type=click.Choice(ENCODINGS), help="Store disparities this way. Default: raw.")
def command(place: Place, to_encoding: str | None, **disparity: Any) -> Request:
    """Change the file type, or how disparities are stored.

    Pixels are kept as they are: a type that cannot hold them is an error. Under --to-encoding, a value
    that does not fit is written as a hole and counted in a warning.
    """
    from gpuproc.ops.convert.step import Convert

    encoding = encoding_of(**disparity)
    if encoding is not None or to_encoding is not None:
        place.require_disparity("convert with an encoding")
        return Request(Convert(encoding or place.encoding, to_encoding), to_encoding or "raw")
    if place.is_last and place.extension is None:
        raise UsageError("say what to convert to: --format EXT, -o FILE.EXT or --to-encoding NAME")
    return Request(Convert(), place.encoding)
