"""A section of the results, and how its figures are written in Markdown."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.bench import Bench
from benchmarks.timing import RunError

Row = dict[str, Any]

NOT_MEASURED = "-"

_HOST_MEMORY_TARGET = 4 << 30


@dataclass(frozen=True)
class Section:
    """Rows hold plain JSON values. Each has a "label", and may have "problems" or an "error".

    What `table` gives begins with a Markdown table.
    """

    name: str
    title: str
    measure: Callable[[Bench], Iterator[Row]]
    table: Callable[[list[Row]], str]

    def markdown(self, rows: Sequence[Row]) -> str:
        measured = [row for row in rows if "error" not in row]
        blocks = [f"## {self.title}", self.table(measured) if measured else "Nothing was measured."]
        if failures := [line for row in rows for line in failures_of(row)]:
            blocks += ["Failures:", "\n".join(f"    {line}" for line in "\n".join(failures).splitlines())]
        return "\n\n".join(blocks) + "\n"

    def line(self, row: Row) -> str:
        """One row's cells with their headings, to be read before the table is complete."""
        findings = []
        if "error" not in row:
            header, _, cells = (line[2:-2].split(" | ") for line in self.table([row]).splitlines()[:3])
            pairs = zip(header[1:], cells[1:], strict=True)
            findings = [f"{name} {cell}" for name, cell in pairs if cell != NOT_MEASURED]
        failures = [f"  FAILED {failure}" for failure in failures_of(row)]
        return "\n".join([f"{self.name}, {row['label']}: {'; '.join(findings)}", *failures])


def attempt(label: str, measure: Callable[..., Row], *arguments: Any) -> Row:
    """A measurement that fails becomes a row that says so, and the rest go on."""
    try:
        return {"label": label, **measure(*arguments)}
    except Exception as error:
        return failed_row(label, error)


def failed_row(label: str, error: Exception) -> Row:
    if not isinstance(error, RunError):
        traceback.print_exception(error, file=sys.stderr)
    return {"label": label, "error": str(error) or type(error).__name__}


def failures_of(row: Row) -> list[str]:
    causes = [row["error"]] if "error" in row else row.get("problems", [])
    return [f"{row['label']}: {cause}" for cause in causes]


def one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def skipped(rows: Iterable[Row]) -> list[str]:
    """Why peers were left out, each reason once."""
    return list(dict.fromkeys(reason for row in rows for reason in row.get("skipped", [])))


def markdown_table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *lines))


def against(target: str, met: bool) -> str:
    return f"{target}, {'met' if met else '**missed**'}"


def rate(row: Row) -> float:
    return row["files"] / row["seconds"]


def rate_cell(row: Row | None) -> str:
    return NOT_MEASURED if row is None else f"{rate(row):,.{0 if rate(row) >= 100 else 1}f}"


def memory_cell(size: int | None) -> str:
    return NOT_MEASURED if size is None else f"{size / 2**20:,.0f} MiB"


def host_memory_cell(size: int | None) -> str:
    return memory_cell(size) + ", **over 4 GiB**" * ((size or 0) > _HOST_MEMORY_TARGET)


def budget_cell(row: Row) -> str:
    """Peak GPU memory beyond the CUDA context's own, against `--memory`."""
    if row["gpu_bytes"] is None or row["context_bytes"] is None:
        return NOT_MEASURED
    taken = max(0, row["gpu_bytes"] - row["context_bytes"])
    return memory_cell(taken) + ("" if taken <= row["budget_gib"] << 30 else ", **over**")


def codecs_cell(row: Row) -> str:
    return ", ".join(f"{codec} {files:,}" for codec, files in row["codecs"].items()) or NOT_MEASURED


def check_cell(row: Row) -> str:
    if row["problems"]:
        return "**failed**"
    found = row["differences"].get("float")
    return f"floats within {found:.0e}" if found else "equal"


def peer_cells(row: Row) -> list[str]:
    """The peer's rate, our multiple of it, and the target."""
    peer, target = row["peer"], f"{row['target']:.3g}x"
    if peer is None:
        return [NOT_MEASURED] * 3
    ratio = rate(row) / rate(peer)
    fewer = f" (on only {peer['files']:,})" * (peer["files"] != row["files"])
    return [rate_cell(peer) + fewer, f"{ratio:.2f}x", against(target, ratio >= row["target"])]
