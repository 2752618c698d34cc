"""The timings by CUDA events, each in a process of its own so that it leaves no GPU memory taken."""

import importlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.tables import Row, Section
from benchmarks.timing import run_python


def _section(name: str, title: str) -> Section:
    def measure(bench: Bench) -> Iterator[Row]:
        if not bench.on_gpu:
            print(f"{name}: left out, because it needs a GPU", file=sys.stderr)
            return
        results = bench.folder / f"{name}.json"
        run = run_python("-m", "benchmarks.isolated", name, results, timeout=2 * bench.timeout)
        sys.stderr.write(run.stderr)
        yield {"label": name, **json.loads(results.read_text())}

    return Section(name, title, measure, lambda rows: rows[0]["table"].strip())


def _measure_here(name: str, results: str) -> None:
    module = importlib.import_module(f"benchmarks.{name}")
    rows = module.measure()
    problems = [f"{row.name}: {row.failure}" for row in rows if getattr(row, "failure", None)]
    found = {"rows": rows, "table": module.table(rows), "problems": problems}
    Path(results).write_text(json.dumps(found, default=vars))


KERNELS = [_section("kernels", "Kernels")]
FILTERS = [_section("filters", "Filters")]
OVERLAP = [_section("overlap", "Overlap of copies and kernels")]

if __name__ == "__main__":
    _measure_here(*sys.argv[1:])
