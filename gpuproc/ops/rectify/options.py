"""The options of rectify."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gpuproc.core.options import REQUIRED, Command, Options, Syntax, groups, option
from gpuproc.ops.interface.shared_options import (
    Fill,
    encoding_option,
    fill_option,
    labels_option,
    right_option,
    size_option,
)

if TYPE_CHECKING:
    from gpuproc.stereo.encoding import Encoding


def _cameras(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in groups(r"(\d+)(?: *, *(\d+))?", text) if number)


@dataclass(frozen=True, eq=False)
class RectifyOptions(Options):
    calib: str | os.PathLike[str] | Mapping[str, Any] = option(
        REQUIRED,
        "The raw calibration: a file, the rig's folder, or a folder paired by name.",
        metavar="FILE|DIR",
    )
    right: str | os.PathLike[str] | None = right_option()
    alpha: float | None = option(
        None,
        "0 shows only what the cameras saw, and 1 all of it, with a border. Default: the calibration's own"
        " rectification, or else 0.",
        metavar="A",
        minimum=0,
        maximum=1,
    )
    size: tuple[int, int] | None = size_option(None, "The new width and height. Default: the frames' own.")
    cameras: tuple[int, ...] | None = option(
        None,
        "Which cameras of the calibration, from 0: the left and the right, or one without --right.",
        metavar="L,R",
        syntax=Syntax(_cameras, "one or two camera numbers, such as 0,1"),
    )
    lens: str | None = option(
        None, "The lens model, if the calibration does not say.", choices=("pinhole", "fisheye")
    )
    fill: Fill | None = fill_option(
        "What lies outside the frame: one value, or R,G,B. Default: 0, or a hole."
    )
    labels: bool = labels_option()
    encoding: "Encoding | str | None" = encoding_option()


COMMAND = Command(
    RectifyOptions,
    """Undistort raw frames, and rectify stereo pairs.

    With --right it writes OUT/left/, OUT/right/ and OUT/calibration.yml, and a point then has the same row in
    both views. Without it, one camera's frames go into OUT. In a chain, both views and the new calibration
    are handed on.
    """,
    examples=(
        "left/ --right right/ --calib camchain.yaml -o rectified/",
        "mav0/cam0/data --right mav0/cam1/data --calib mav0 + match + reproject -o clouds/",
        "frames/ --with mask=masks/ --calib camera.yaml -o undistorted/",
    ),
)
