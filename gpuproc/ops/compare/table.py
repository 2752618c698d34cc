"""Comparisons as text, CSV and JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gpuproc.ops.compare.findings import Difference, Differences
from gpuproc.ops.measure.printing import csv_line, path_cell, quantity, strict_json

_FORMATS = {"psnr": ".2f", "ssim": ".6f", "max_diff": "g", "differing": "d"}
_WIDTH = 11


@dataclass(frozen=True, slots=True)
class CompareTable:
    as_csv: bool
    as_json: bool
    summarizes: bool

    def heading(self) -> list[str]:
        if self.as_csv:
            return [",".join(["input", *Difference._fields])]
        return [] if self.as_json else ["".join(name.rjust(_WIDTH) for name in _FORMATS) + "  file"]

    def lines(self, path: str, finding: Difference) -> list[str]:
        if self.as_csv:
            return [csv_line([path_cell(path), *finding[:-1], int(finding.passed)])]
        return [
            "".join(f" {_text(name, getattr(finding, name)):>{_WIDTH - 1}}" for name in _FORMATS)
            + f"  {path}"
        ]

    def fields(self, finding: Difference | None) -> dict[str, Any]:
        return {name: finding and strict_json(getattr(finding, name)) for name in _FORMATS}

    def summary_lines(self, summary: Differences) -> Iterator[str]:
        yield ""
        counts = f"{summary.equal:,} equal, {summary.files - summary.passed:,} beyond the limits"
        yield f"{quantity(summary.files, 'pair', ',')} compared, {counts}"
        for name, (value, path) in summary.worst.items():
            yield f"worst {name}: {_text(name, value)} in {path}"

    def summary_fields(self, summary: Differences) -> dict[str, Any]:
        worst = {
            name: {"value": strict_json(value), "input": path}
            for name, (value, path) in summary.worst.items()
        }
        return {"files": summary.files, "equal": summary.equal, "passed": summary.passed, "worst": worst}


def _text(name: str, value: float | None) -> str:
    return "-" if value is None else format(value, "d" if isinstance(value, int) else _FORMATS[name])
