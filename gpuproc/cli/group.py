"""The `gpuproc` command and its subcommands."""

import click

from gpuproc import __version__
from gpuproc.cli import colordisp, convert, filter, info, makefilter, minmax, pyrdown, reproject
from gpuproc.cli.chain import ChainGroup


@click.group(
    cls=ChainGroup,
    commands=[
        module.command
        for module in (pyrdown, minmax, reproject, colordisp, makefilter, filter, convert, info)
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="""\b
Examples:
  gpuproc pyrdown photos/ -r -o thumbs/ --levels 2
  gpuproc colordisp disp/ --ndisp 192 --encoding kitti + pyrdown -o previews/""",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def gpuproc() -> None:
    """Process folders of images on the GPU, or with the same results on the CPU.

    Join commands with a bare + and the pixels stay on the device between them.

    \b
    Exit status: 0 all done, 1 some files failed, 2 usage, 3 cannot run, 130 interrupted.
    """
