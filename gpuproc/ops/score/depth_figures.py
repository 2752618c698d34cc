"""From the sums over a map of depths to the figures that papers quote."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpuproc.ops.score.figures import Row, share

# A prediction is close if it is within these factors of the truth.
DELTAS = 1.25, 1.25**2, 1.25**3
# Predictions that are this many times too large or too small on average are probably in another unit.
_OTHER_UNIT = 4


class DepthSums(NamedTuple):
    """The `scored` pixels have a truth t, and the `predicted` ones a prediction p too.

    `dropped` had one until it was aligned to 0 or less. The rest are over the predicted pixels, with
    e = ln p - ln t. `DepthSlot` of depth.cu has the same order.
    """

    scored: float
    predicted: float
    dropped: float
    relative: float  # |p - t| / t
    relative_squares: float  # (p - t)^2 / t
    squares: float
    logs: float
    log_squares: float
    log_sizes: float  # |e|
    within1: float
    within2: float
    within3: float

    def flat(self) -> tuple[float, ...]:
        return self


@dataclass(frozen=True, slots=True)
class DepthFigures:
    """A score of depths. Each figure of `row` is also an attribute. A figure over no pixel is None."""

    row: Row
    sums: tuple[DepthSums, ...] = field(default=(), repr=False, compare=False)
    rules: Any = field(default=None, repr=False, compare=False)

    def __getattr__(self, name: str) -> Any:
        if name == "row" or name not in self.row:
            raise AttributeError(name)
        return self.row[name]

    def as_json(self) -> Row:
        return self.row


class WorstDepths(NamedTuple):
    input: str
    abs_rel: float | None
    rmse: float | None


class DepthRules(NamedTuple):
    """With `fills`, the first sums are of the filled prediction, and the last of the one that was given."""

    is_aligned: bool
    fills: bool

    def figures(
        self, sums: Sequence[DepthSums], line: Sequence[float] = (math.nan, math.nan)
    ) -> DepthFigures:
        """`line` is the scale and the shift that aligned this one file."""
        own = sums[0]
        pixels = own.predicted or math.nan
        log_mean, log_square = own.logs / pixels, own.log_squares / pixels
        row = {
            "count": int(own.scored),
            "density": share(sums[-1].predicted, own.scored),
            "abs_rel": own.relative / pixels,
            "sq_rel": own.relative_squares / pixels,
            "rmse": math.sqrt(own.squares / pixels),
            "rmse_log": math.sqrt(log_square),
            "log10": own.log_sizes / pixels / math.log(10),
            "silog": 100 * math.sqrt(max(log_square - log_mean * log_mean, 0)),
            **{f"delta{power}": share(count, own.scored) for power, count in enumerate(own[-3:], 1)},
            **({"scale": line[0], "shift": line[1]} if self.is_aligned else {}),
        }
        known = {name: value if value == value else None for name, value in row.items()}
        return DepthFigures(known, tuple(sums), self)

    def pooled(self, rows: Sequence[Sequence[float]]) -> DepthFigures:
        return self.figures([DepthSums(*row) for row in rows])

    def blank(self) -> DepthFigures:
        """Every figure, over no pixel."""
        return self.pooled([[0] * len(DepthSums._fields)])

    def worst(self, path: str, figures: DepthFigures) -> WorstDepths:
        return WorstDepths(path, figures.abs_rel, figures.rmse)

    def warnings(self, sums: DepthSums) -> list[str]:
        warnings = []
        if sums.dropped:
            warnings.append(
                f"{int(sums.dropped):,} predictions are 0 or less once they are aligned, and count as holes:"
                " give --clip LO:HI to score them"
            )
        log_mean = sums.logs / (sums.predicted or 1)
        if not self.is_aligned and abs(log_mean) > math.log(_OTHER_UNIT):
            warnings.append(
                f"the predictions are about {math.exp(min(log_mean, 700)):.3g} times the truths:"
                " check --scale and --truth-scale, or give --align median if they have no unit"
            )
        return warnings
