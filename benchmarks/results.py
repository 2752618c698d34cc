"""Collecting the rows, and saving them after each so that a run that is cut off loses little."""

import json
import platform
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import cv2

import gpuproc
from benchmarks import pss, tables
from benchmarks.bench import Bench
from benchmarks.files import CORES
from benchmarks.tables import Row, Section


class Results:
    def __init__(self, title: str, bench: Bench, out: Path | None, show_stats: bool) -> None:
        self._title = title
        self._show_stats = show_stats
        self._bench = bench
        self._out = out
        self._started = time.perf_counter()
        self._rows: dict[Section, list[Row]] = {}
        self._setting = {
            "gpu": bench.cards.describe() if bench.cards else None,
            "device": bench.device,
            "cores": bench.cores or CORES,
            "folder": str(bench.store.root.parent),
            "gpuproc": gpuproc.__version__,
            "python": platform.python_version(),
            "opencv": cv2.__version__,
            "scale": bench.scale,
            "peer_scale": bench.peer_scale,
            "repeats": bench.repeats,
            "baseline": str(bench.baseline.checkout) if bench.baseline else None,
            "host_memory": pss.METHOD,
        }

    @property
    def failed(self) -> bool:
        return any(tables.failures_of(row) for rows in self._rows.values() for row in rows)

    def heading(self) -> str:
        findings = "; ".join(f"{name} {value}" for name, value in self._setting.items() if value is not None)
        return f"# {self._title}\n\n{findings}\n"

    def measure(self, section: Section) -> str:
        """The section's Markdown. Progress goes to stderr."""
        rows = self._rows[section] = []
        for row in self._rows_of(section):
            rows.append(row)
            self._save()
            elapsed = time.perf_counter() - self._started
            print(f"[{elapsed:4.0f} s] {section.line(row)}", file=sys.stderr, flush=True)
            if self._show_stats and "stats" in row:
                print(row["stats"], file=sys.stderr, flush=True)
        return section.markdown(rows)

    def _rows_of(self, section: Section) -> Iterator[Row]:
        try:
            yield from section.measure(self._bench)
        except Exception as error:
            yield tables.failed_row(section.name, error)

    def _save(self) -> None:
        if self._out is None:
            return
        sections = {section.name: rows for section, rows in self._rows.items()}
        document = {"setting": self._setting, "sections": sections}
        (self._out / "results.json").write_text(json.dumps(document, indent=1) + "\n")
        pages = [section.markdown(rows) for section, rows in self._rows.items()]
        (self._out / "results.md").write_text("\n".join([self.heading(), *pages]))
