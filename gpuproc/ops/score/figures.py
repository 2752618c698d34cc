"""From the sums over a map's pixels to the figures that people quote."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import add
from typing import Any, NamedTuple

from gpuproc.ops.score.options import ETH3D, KITTI, KITTI_2012, MIDDLEBURY

Row = dict[str, Any]

_HEADLINE = "count", "density", "epe", "rms", "d1"
# ETH3D's quantiles of the error, in per cent.
QUANTILES = 50, 90, 95, 99


class Sums(NamedTuple):
    """Counts and sums over one selection of a map that has `pixels` pixels.

    The `scored` pixels have a truth, and the `predicted` ones have a prediction too. The other fields are
    over the predicted pixels: D1's `outliers`, errors, squared errors, and the count `above` each threshold.
    """

    pixels: float
    scored: float
    predicted: float
    outliers: float
    errors: float
    squares: float
    above: tuple[float, ...]

    @property
    def mean_error(self) -> float | None:
        return self.errors / self.predicted if self.predicted else None

    @property
    def rms(self) -> float | None:
        return math.sqrt(self.squares / self.predicted) if self.predicted else None

    def flat(self) -> tuple[float, ...]:
        return (*self[:-1], *self.above)  # type: ignore[return-value]

    @classmethod
    def from_flat(cls, numbers: Sequence[float]) -> "Sums":
        return cls._make((*numbers[:6], tuple(numbers[6:])))

    def plus(self, other: "Sums") -> "Sums":
        return Sums.from_flat(list(map(add, self.flat(), other.flat())))


@dataclass(frozen=True, slots=True)
class Figures:
    """A score. Shares are in per cent, and a figure over no pixel is None.

    `row` has them all by name. `bad` is by threshold, and `table` has a benchmark's rows.
    """

    row: Row
    sums: tuple[Sums, ...] = field(default=(), repr=False, compare=False)
    rules: Any = field(default=None, repr=False, compare=False)

    @property
    def count(self) -> Any:
        return self.row["count"]

    @property
    def density(self) -> Any:
        return self.row["density"]

    @property
    def epe(self) -> Any:
        return self.row["epe"]

    @property
    def rms(self) -> Any:
        return self.row["rms"]

    @property
    def d1(self) -> Any:
        return self.row["d1"]

    @property
    def bad(self) -> dict[float, Any]:
        return {float(name): value for name, value in self._bad().items()}

    @property
    def table(self) -> dict[str, Row]:
        table: dict[str, Row] = {}
        for name, value in self.row.items():
            region, _, column = name.rpartition(" ")
            if region:
                table.setdefault(region, {})[column] = value
        return table

    def as_json(self) -> Row:
        fields = {name: self.row[name] for name in _HEADLINE} | {"bad": self._bad()}
        return fields | {"table": table} if (table := self.table) else fields

    def _bad(self) -> Row:
        return {name[3:]: value for name, value in self.row.items() if name.startswith("bad")}


class Worst(NamedTuple):
    input: str
    d1: float
    epe: float | None


class Rules(NamedTuple):
    """Which figures there are. `Score.selections` gives the order of the sums."""

    benchmark: str | None
    thresholds: tuple[float, ...]
    fills: bool = False

    def figures(self, sums: Sequence[Sums], quantiles: Sequence[Sequence[float]] = ((), ())) -> Figures:
        """`quantiles` are those of one file, for each of ETH3D's regions."""
        table: dict[str, Row] = {}
        if self.benchmark == KITTI:
            for region, parts in ("all", sums[:4]), ("noc", sums[4:]):
                table[region], table[f"{region}_estimated"] = _kitti_rows(*parts)
            row = self._headline(sums[0].plus(sums[1])) | {"density": table["all"]["density"]}
        elif self.benchmark == KITTI_2012:
            for region, parts in ("all", sums[:2]), ("noc", sums[2:]):
                table[region], table[f"{region}_estimated"] = self._kitti_2012_rows(*parts)
            row = self._headline(sums[0]) | {"density": table["all"]["density"]}
        else:
            row = self._headline(sums[0])
            row["density"] = share(sums[-1 if self.fills else 0].predicted, sums[0].scored)
        if self.benchmark == MIDDLEBURY:
            table = {"nonocc": self._middlebury_row(sums[0]), "all": self._middlebury_row(sums[1])}
        elif self.benchmark == ETH3D:
            table = dict(zip(("nonocc", "all"), map(self._eth3d_row, sums, quantiles), strict=True))
        for region, cells in table.items():
            row |= {f"{region} {column}": value for column, value in cells.items()}
        return Figures(row, tuple(sums), self)

    def pooled(self, rows: Sequence[Sequence[float]]) -> Figures:
        return self.figures([Sums.from_flat(row) for row in rows])

    def blank(self) -> Figures:
        """Every figure, over no pixel."""
        return self.pooled([[0] * (6 + len(self.thresholds))] * (8 if self.benchmark == KITTI else 4))

    def worst(self, path: str, figures: Figures) -> Worst:
        return Worst(path, figures.d1, figures.epe)

    def _headline(self, sums: Sums) -> Row:
        holes = sums.scored - sums.predicted
        return {
            "count": int(sums.scored),
            "density": share(sums.predicted, sums.scored),
            "epe": sums.mean_error,
            "rms": sums.rms,
            "d1": _d1(sums),
            **self._shares("bad", sums, holes),
        }

    def _middlebury_row(self, sums: Sums) -> Row:
        holes = sums.scored - sums.predicted
        return {
            "mask": share(sums.scored, sums.pixels),
            **self._shares("bad", sums, 0),
            "invalid": share(holes, sums.scored),
            **self._shares("totbad", sums, holes),
            "avgerr": sums.mean_error,
        }

    def _eth3d_row(self, sums: Sums, quantiles: Sequence[float]) -> Row:
        """All but the coverage is over the pixels that have a prediction."""
        known = quantiles if quantiles and sums.predicted else [None] * len(QUANTILES)
        return {
            "coverage": share(sums.predicted, sums.scored),
            **self._shares("bad", sums._replace(scored=sums.predicted), 0),
            "avgerr": sums.mean_error,
            "rms": sums.rms,
            **{f"a{percent}": error for percent, error in zip(QUANTILES, known, strict=True)},
        }

    def _kitti_2012_rows(self, filled: Sums, as_given: Sums) -> list[Row]:
        """Over every pixel once holes are filled, and over only those that were estimated."""
        density = share(as_given.predicted, as_given.scored)
        return [
            self._shares("out", sums, sums.scored - sums.predicted)
            | {"avg": sums.mean_error, "density": density}
            for sums in (filled, as_given._replace(scored=as_given.predicted))
        ]

    def _shares(self, name: str, sums: Sums, holes: float) -> Row:
        pairs = zip(self.thresholds, sums.above, strict=True)
        return {f"{name}{limit:.15g}": share(above + holes, sums.scored) for limit, above in pairs}


def _kitti_rows(background: Sums, foreground: Sums, *as_given: Sums) -> tuple[Row, Row]:
    """D1 over every pixel once holes are filled, and over only those that were estimated."""
    names, whole = ("d1_bg", "d1_fg", "d1_all"), as_given[0].plus(as_given[1])
    density = {"density": share(whole.predicted, whole.scored)}
    filled = map(_d1, (background, foreground, background.plus(foreground)))
    estimated = (share(sums.outliers, sums.predicted) for sums in (*as_given, whole))
    return dict(zip(names, filled, strict=True)) | density, dict(zip(names, estimated, strict=True)) | density


def _d1(sums: Sums) -> float | None:
    return share(sums.outliers + sums.scored - sums.predicted, sums.scored)


def share(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None
