"""The options of score."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.choices import ENCODINGS
from gpuproc.core.errors import UsageError
from gpuproc.core.options import REQUIRED, Command, Options, Syntax, option
from gpuproc.ops.interface.shared_options import encoding_option

if TYPE_CHECKING:
    from gpuproc.stereo.encoding import Encoding

KITTI, MIDDLEBURY = "kitti2015", "middlebury"
THRESHOLDS = (0.5, 1, 2, 3, 4)


@dataclass
class _TruthFlags:
    truth_encoding: str | None = option(None, "How the truth is stored.", choices=ENCODINGS)
    truth_scale: float | None = option(None, "Or: the truth is its stored value divided by S.", metavar="S")
    truth_invalid: float | None = option(None, "With --truth-scale: the value of a hole.", metavar="V")

    def value(self) -> "Encoding | str | None":
        from gpuproc.stereo.encoding import Encoding

        if self.truth_encoding is not None and (self.truth_scale, self.truth_invalid) != (None, None):
            raise UsageError("give --truth-encoding, or --truth-scale and --truth-invalid, not both")
        if self.truth_scale is not None:
            return Encoding(self.truth_scale, self.truth_invalid)
        if self.truth_invalid is not None:
            raise UsageError("--truth-invalid needs --truth-scale (--truth-scale 1 keeps the stored values)")
        return self.truth_encoding


def _parse_thresholds(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


@dataclass(frozen=True)
class ScoreOptions(Options):
    truth: str | os.PathLike[str] | None = option(
        REQUIRED, "The true disparities: one map, or a folder paired by name.", metavar="FILE|DIR"
    )
    encoding: "Encoding | str | None" = encoding_option()
    truth_encoding: "Encoding | str | None" = option(None, flags=_TruthFlags)
    mask: str | os.PathLike[str] | None = option(
        None, "Score only where the mask is not 0.", metavar="FILE|DIR"
    )
    mask_value: float | None = option(None, "Or only where it is V.", metavar="V", noun="the mask's value")
    benchmark: str | None = option(
        None, "Follow a benchmark's rules and print its table.", choices=(KITTI, MIDDLEBURY)
    )
    thresholds: Sequence[float] | None = option(
        None,
        "The errors above which a pixel is bad. Default: 0.5,1,2,3,4.",
        metavar="T,...",
        syntax=Syntax(_parse_thresholds, "numbers with commas between them, such as 0.5,1,2"),
    )
    ndisp: float | None = option(
        None,
        "Clip to 0 .. N of the truth's pixels, whatever calib.txt says.",
        metavar="N",
        positive=True,
        needs=("benchmark", MIDDLEBURY),
    )
    subset: bool = option(False, "Pass over the truths that have no prediction.")
    pictures: bool = option(False)


@dataclass
class _Extras:
    csv: bool = option(False, "Print a table for a spreadsheet.")
    legend: str | None = option(None, "Where the pictures' legend goes, if not beside them.", metavar="FILE")


COMMAND = Command(
    ScoreOptions,
    """Score predicted disparities against the truth.

    Prints the end-point error, RMS, bad-pixel shares, D1 and density of each file, pooled over all pixels,
    and as the mean of the files. A truth with no prediction fails the run. -o also writes error pictures.
    """,
    examples=(
        "predictions/ --truth kitti2015/ --benchmark kitti2015",
        "predictions/ --truth truths/ --truth-encoding kitti -o errors/",
    ),
    extras=_Extras,
)
