"""The `gpuproc` command and its subcommands."""

from collections.abc import Iterator, Mapping
from functools import cache

import click

from gpuproc import __version__
from gpuproc.cli import info
from gpuproc.cli.chain import ChainGroup
from gpuproc.cli.commands import command_for
from gpuproc.core.exports import operations


class _Commands(Mapping[str, click.Command]):
    """The subcommands. Each is made on first use, so that a run imports only the operations it names."""

    def __getitem__(self, name: str) -> click.Command:
        return _command(name)

    def __iter__(self) -> Iterator[str]:
        return iter([*operations(), "info"])

    def __len__(self) -> int:
        return len(operations()) + 1


@cache
def _command(name: str) -> click.Command:
    return info.command if name == "info" else command_for(name, operations()[name])


@click.group(
    cls=ChainGroup,
    commands=_Commands(),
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
