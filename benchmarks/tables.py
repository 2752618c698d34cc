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


@dataclass(frozen=True)
class Section:
    """Rows hold plain JSON values. Each has a "label", and may have "problems" or an "error"."""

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


def budget_cell(row: Row) -> str:
    """Peak GPU memory beyond the CUDA context's own, against `--memory`."""
    if row["gpu_bytes"] is None or row["context_bytes"] is None:
        return NOT_MEASURED
    taken = max(0, row["gpu_bytes"] - row["context_bytes"])
    return memory_cell(taken) + ("" if taken <= row["budget_gib"] << 30 else ", **over**")


def codecs_cell(row: Row) -> str:
    return "; ".join(f"{codec} {files:,}" for codec, files in row["codecs"].items()) or NOT_MEASURED


def check_cell(row: Row) -> str:
    if row["problems"]:
        return "**wrong**"
    found = row["differences"]
    within = [f"floats within {found['float']:.0e}"] if found.get("float") else []
    if found.get("jpeg_max"):
        within.append(f"JPEG within {found['jpeg_max']:.0f}, mean {found['jpeg_mean']:.2f}")
    return "; ".join(within) or "equal"
