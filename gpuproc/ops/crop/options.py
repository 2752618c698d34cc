"""The options of crop."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.core.options import REQUIRED, Command, Options, Syntax, groups, option
from gpuproc.ops.interface.shared_options import (
    Fill,
    calib_option,
    cameras_option,
    doffs_option,
    encoding_option,
    fill_option,
    size_option,
)

if TYPE_CHECKING:
    from gpuproc.samples.cameras import Camera
    from gpuproc.stereo.encoding import Encoding

PLACES = ("center", "top-left", "top-right", "bottom-left", "bottom-right")


def _place(text: str) -> str | tuple[int, ...]:
    return text if text in PLACES else tuple(map(int, groups(r"(-?\d+) *, *(-?\d+)", text)))


@dataclass(frozen=True)
class CropOptions(Options):
    size: tuple[int, int] = size_option(REQUIRED, "The window's width and height.")
    at: str | tuple[int, int] = option(
        "center",
        f"Where the window lies: {', '.join(PLACES)}, or its top left pixel as X,Y.",
        metavar="PLACE",
        choices=PLACES,
        open_choices=True,
        syntax=Syntax(_place, f"{', '.join(PLACES)} or X,Y"),
    )
    fill: Fill | None = fill_option(
        "What lies outside the image: one value, or R,G,B. Default: 0, or a hole."
    )
    labels: bool = option(False, "The pixels are class ids, as with --kind mask.")
    calib: "Camera | None" = calib_option()
    cameras: tuple[int, int] | None = cameras_option()
    doffs: float | None = doffs_option()
    encoding: "Encoding | str | None" = encoding_option()


COMMAND = Command(
    CropOptions,
    """Cut a window out of images.

    A window that is larger than the image is filled. One that is placed at X,Y and leaves the image fails
    that file, unless --fill is given. Disparities and depths are filled with holes. After a resize, only the
    window is computed.
    """,
    examples=("photos/ --size 224x224 -o middles/", "scans/ --size 640x480 --at 100,50 -o parts/"),
)
