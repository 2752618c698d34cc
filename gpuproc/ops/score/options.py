"""The options of score."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuproc.choices import ENCODINGS
from gpuproc.core.errors import UsageError
from gpuproc.core.options import REQUIRED, Command, Options, Syntax, option
from gpuproc.ops.interface.shared_options import encoding_option, range_option

if TYPE_CHECKING:
    from gpuproc.stereo.encoding import Encoding

KITTI, KITTI_2012, MIDDLEBURY, ETH3D = BENCHMARKS = "kitti2015", "kitti2012", "middlebury", "eth3d"
KITTIS = KITTI, KITTI_2012
THRESHOLDS = (0.5, 1, 2, 3, 4)
THRESHOLDS_OF = {KITTI_2012: (2, 3, 4, 5), ETH3D: (0.5, 1, 2, 4)}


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
        REQUIRED, "The true disparities or depths: one map, or a folder paired by name.", metavar="FILE|DIR"
    )
    encoding: "Encoding | str | None" = encoding_option()
    truth_encoding: "Encoding | str | None" = option(None, flags=_TruthFlags)
    mask: str | os.PathLike[str] | None = option(
        None, "Score only where the mask is not 0.", metavar="FILE|DIR"
    )
    mask_value: float | None = option(None, "Or only where it is V.", metavar="V", noun="the mask's value")
    benchmark: str | None = option(
        None, "Follow a benchmark's rules and print its table.", choices=BENCHMARKS
    )
    thresholds: Sequence[float] | None = option(
        None,
        "The errors above which a pixel is bad. Default: 0.5,1,2,3,4, or the benchmark's.",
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
    max_truth: float | None = option(
        None, "Score only true depths up to V, or true disparities below V.", metavar="V", positive=True
    )
    fill: bool = option(False, "First fill the prediction's holes from the background.")
    crop: str | None = option(None, "Score only in this window of KITTI or NYU.", choices=("eigen", "garg"))
    align: str = option(
        "none", "Fit each map of depths to its truth.", choices=("none", "median", "scale-shift")
    )
    clip: tuple[float, float] | None = range_option("Then clip the predicted depths to this range.")


@dataclass
class _Extras:
    csv: bool = option(False, "Print a table for a spreadsheet.")
    legend: str | None = option(None, "Where the pictures' legend goes, if not beside them.", metavar="FILE")


COMMAND = Command(
    ScoreOptions,
    """Score predicted disparities or depths against the truth.

    Prints the end-point error, RMS, bad-pixel shares, D1 and density of each file, pooled over all pixels,
    and as the mean of the files. With --kind depth the figures are abs_rel, rmse, silog, delta1 and the like.
    A truth with no prediction fails the run. -o also writes error pictures.
    """,
    examples=(
        "predictions/ --truth kitti2015/ --benchmark kitti2015",
        "predictions/ --truth truths/ --truth-encoding kitti -o errors/",
        "depth/ --kind depth --truth lidar/ --truth-scale 256 --max-truth 80 --crop garg --align median",
    ),
    extras=_Extras,
)
