"""The options of colordisp."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.choices import COLORMAPS, LAYOUTS
from gpuproc.core.options import Command, Options, Syntax, groups, option
from gpuproc.ops.interface.shared_options import encoding_option

if TYPE_CHECKING:
    from gpuproc.stereo.encoding import Encoding


def _parse_range(text: str) -> str | tuple[float, ...]:
    return text if text in ("image", "batch") else tuple(map(float, groups(r"(.+):(.+)", text)))


@dataclass(frozen=True)
class ColorDispOptions(Options):
    ndisp: float | None = option(None, "Spread the colours over 0 to N.", metavar="N", positive=True)
    range: tuple[float, float] | str | None = option(
        None,
        "Or over LO to HI, each image's own values (the default), or those of all the inputs.",
        metavar="LO:HI|image|batch",
        syntax=Syntax(_parse_range, "LO:HI, image or batch"),
    )
    colormap: str = option(
        "hue",
        f"{', '.join(COLORMAPS)}, or any of Matplotlib's; NAME_r reverses it.",
        metavar="NAME",
        choices=COLORMAPS,
        open_choices=True,
    )
    layout: str = option("rgb", "Alpha makes holes transparent.", choices=LAYOUTS)
    encoding: "Encoding | str | None" = encoding_option()


@dataclass
class _Extras:
    legend: str | None = option(None, "Also draw a colour bar with numbers.", metavar="FILE")


COMMAND = Command(
    ColorDispOptions,
    """Turn disparity or depth maps into colour pictures.

    Values outside the range take the colour of its nearer end, and holes are black. --range batch keeps a
    sequence from flickering: it reads the inputs twice, and prints the range for reuse.
    """,
    examples=(
        "disp/ --encoding kitti --ndisp 192 -o pictures/",
        "frames/ --range batch --colormap turbo --legend legend.png -o pictures/",
        "depth/ --kind depth --scale 1000 --range 0.5:4 --colormap turbo_r -o pictures/",
    ),
    extras=_Extras,
)
