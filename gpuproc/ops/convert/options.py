"""The options of convert."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.choices import ENCODINGS
from gpuproc.core.options import Command, Options, Syntax, groups, option
from gpuproc.ops.interface.shared_options import encoding_option, range_option

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from gpuproc.stereo.encoding import Encoding


def _parse_color(text: str) -> tuple[float, ...]:
    return tuple(map(float, groups(r"(.+),(.+),(.+)", text)))


@dataclass(frozen=True)
class ConvertOptions(Options):
    encoding: "Encoding | str | None" = encoding_option()
    to_encoding: "Encoding | str | None" = option(
        None, "Store disparities this way. Default: raw.", choices=ENCODINGS, open_choices=True
    )
    channels: str | None = option(None, "Make these channels.", choices=("gray", "rgb", "rgba"))
    background: tuple[float, float, float] | None = option(
        None,
        "Remove alpha by laying the picture over this colour, from 0 to 255. Default: white.",
        metavar="R,G,B",
        syntax=Syntax(_parse_color, "R,G,B, such as 255,255,255"),
    )
    type: "DTypeLike | None" = option(
        None,
        "Make this type, from black to white: all that an integer holds, or 0 to 1.",
        choices=("uint8", "int8", "uint16", "int16", "int32", "float32", "float64"),
    )
    from_range: tuple[float, float] | None = range_option("The input's black and white, if not its type's.")
    srgb: bool = option(False, "Convert colours to sRGB through the file's profile.")


COMMAND = Command(
    ConvertOptions,
    """Change the file type, channels, depth, or how disparities are stored.

    Pixels are kept as they are unless an option says otherwise: a file type that cannot hold them is an
    error. Under --to-encoding, a value that does not fit is written as a hole and counted in a warning.
    """,
    examples=(
        "scans/ -r --format png -o pngs/",
        "scraped/ -r --channels rgb --type uint8 --format jpg -o clean/",
        "predictions/ --to-encoding kitti --format png -o submission/",
    ),
)
