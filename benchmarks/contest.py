"""Several contenders timed in turns, so that a host which drifts treats them alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from benchmarks import tables
from benchmarks.bench import median
from benchmarks.checks import Verdict
from benchmarks.tables import NOT_MEASURED, Row
from benchmarks.timing import Run

# A peer that takes longer is timed once: it varies little, and would be most of the wait.
SECONDS_OF_A_STEADY_PEER = 4

_MOST_SLOWER_THAN_THE_BASELINE = 1.05


@dataclass
class Contender:
    """`inspect` sees the first run while its outputs are there. A run over `long_enough` s is the last."""

    run: Callable[[], Run]
    inspect: Callable[[Run], Row] = lambda _: {}
    long_enough: float = float("inf")
    _runs: list[Run] = field(default_factory=list)
    _findings: Row = field(default_factory=dict)

    def take_turn(self) -> None:
        if "error" in self._findings or any(run.seconds > self.long_enough for run in self._runs):
            return
        try:
            self._runs.append(self.run())
            if len(self._runs) == 1:
                self._findings = self.inspect(self._runs[0])
        except Exception as error:
            self._findings = {"error": tables.failed_row("", error)["error"]}

    def figures(self) -> Row:
        if "error" in self._findings:
            return self._findings
        times = {"all_seconds": [run.seconds for run in self._runs]}
        return median(self._runs).figures() | times | Verdict().figures() | self._findings


def hold(contenders: Sequence[Contender | None], repeats: int) -> None:
    """Every second round is backwards, so that none always comes first."""
    present = list(filter(None, contenders))
    for turn in range(repeats):
        for contender in present[:: -1 if turn % 2 else 1]:
            contender.take_turn()


def beside(ours: Contender, **rivals: Contender | None) -> Row:
    """Our figures, with each rival's under its name. A rival's failure is a problem of the row."""
    row = ours.figures()
    if "error" not in row:
        for name, rival in rivals.items():
            found = rival.figures() if rival else {}
            row["problems"] = row["problems"] + tables.failures_of({"label": f"the {name}", **found})
            row[name] = found if "seconds" in found else None
    return row


def seconds_cell(row: Row, digits: int = 2) -> str:
    times = row["all_seconds"]
    spread = f" ({min(times):.{digits}f} to {max(times):.{digits}f})" * (len(times) > 1)
    return f"{row['seconds']:.{digits}f}{spread}"


def rate_table(unit: str, note: str, rows: Sequence[Row]) -> str:
    """Whole jobs beside their peers. `unit` is what a row's "files" counts, such as "pairs"."""

    def cells(row: Row) -> list[str]:
        ours = [row["label"], f"{row['files']:,}", seconds_cell(row), tables.rate_cell(row)]
        return [*ours, *tables.peer_cells(row), tables.codecs_cell(row), tables.check_cell(row)]

    rates = f"{unit}/s", f"peer, {unit}/s"
    header = ["job", unit, "seconds", *rates, "ratio", "target", "files by codec", "checks"]
    return f"{tables.markdown_table(header, map(cells, rows))}\n\nTimes are of the whole process. {note}"


def baseline_columns(rows: Sequence[Row], digits: int = 2) -> tuple[list[str], Callable[[Row], list[str]]]:
    """The headings, and what gives a row's cells. There are none if no row has a baseline."""
    if not any(row["baseline"] for row in rows):
        return [], lambda _: []

    def cells(row: Row) -> list[str]:
        if row["baseline"] is None:
            return [NOT_MEASURED] * 2
        ratio = row["seconds"] / row["baseline"]["seconds"]
        slower = ", **slower**" * (ratio > _MOST_SLOWER_THAN_THE_BASELINE)
        return [seconds_cell(row["baseline"], digits), f"{ratio:.3f}{slower}"]

    return ["baseline, seconds", "time / baseline's"], cells
