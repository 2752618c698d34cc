"""The options of convert."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.choices import ENCODINGS
from gpuproc.core.options import Command, Options, option
from gpuproc.ops.shared_options import encoding_option

if TYPE_CHECKING:
    from gpuproc.stereo.encoding import Encoding


@dataclass(frozen=True)
class ConvertOptions(Options):
    encoding: "Encoding | str | None" = encoding_option()
    to_encoding: "Encoding | str | None" = option(
        None, "Store disparities this way. Default: raw.", choices=ENCODINGS, open_choices=True
    )


COMMAND = Command(
    ConvertOptions,
    """Change the file type, or how disparities are stored.

    Pixels are kept as they are: a type that cannot hold them is an error. Under --to-encoding, a value
    that does not fit is written as a hole and counted in a warning.
    """,
    examples=(
        "scans/ -r --format png -o pngs/",
        "predictions/ --to-encoding kitti --format png -o submission/",
    ),
)
