"""The options of minmax."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.core.options import Command, Options, option
from gpuproc.ops.interface.shared_options import (
    encoding_option,
    ignore_option,
    mask_option,
    mask_value_option,
)

if TYPE_CHECKING:
    from gpuproc.stereo.encoding import Encoding


@dataclass(frozen=True)
class MinMaxOptions(Options):
    mask: str | os.PathLike[str] | None = mask_option()
    ignore: float | None = ignore_option()
    finite: bool = option(False, "Leave out infinities. NaN is always left out.")
    encoding: "Encoding | str | None" = encoding_option()
    mask_value: float | None = mask_value_option()


@dataclass
class _Extras:
    summary: bool = option(False, "End with the extremes of the whole batch, and their files.")
    csv: bool = option(False, "Print a table, one row a channel.")


COMMAND = Command(
    MinMaxOptions,
    """Find the least and greatest values, and where they are.

    Each channel of each image has its own result. Places are (x, y) from the top left, and a tie goes to the
    first in reading order. Values are as stored, unless --encoding or --scale makes them disparities.
    """,
    examples=("disp/ --encoding kitti --summary", "depth/ -r --finite --mask masks/ --csv > extremes.csv"),
    extras=_Extras,
    writes=False,
)
