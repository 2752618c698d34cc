"""The options of stats."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.core.options import Command, Options, option
from gpuproc.ops.interface.shared_options import (
    encoding_option,
    ignore_option,
    mask_option,
    mask_value_option,
    range_option,
)

if TYPE_CHECKING:
    from gpuproc.stereo.encoding import Encoding


@dataclass(frozen=True)
class StatsOptions(Options):
    mask: str | os.PathLike[str] | None = mask_option()
    mask_value: float | None = mask_value_option()
    ignore: float | None = ignore_option()
    histogram: int | None = option(
        None,
        "Count the values in equal bins: 256 for 8-bit labels.",
        metavar="BINS",
        minimum=1,
        maximum=65536,
    )
    range: tuple[float, float] | None = range_option(
        "What the bins cover, both ends included. Default: all that the type holds; 0:1 for floats."
    )
    encoding: "Encoding | str | None" = encoding_option()
    labels: bool = option(False, "The pixels are class ids, as with --kind mask.")


@dataclass
class _Extras:
    summary: bool = option(False, "End with all the pixels pooled, and the sizes, types and formats met.")
    csv: bool = option(False, "Print a table, one row a channel.")


COMMAND = Command(
    StatsOptions,
    """Measure the mean, standard deviation and histogram.

    Each channel of each image has its own result, over its finite values. --summary pools the pixels of the
    whole batch, which gives the numbers to normalise a training set with.
    """,
    examples=("train/ -r --summary", "labels/ -r --labels --histogram 256 --ignore 255 --summary --json"),
    extras=_Extras,
    writes=False,
)
