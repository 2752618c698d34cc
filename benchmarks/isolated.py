"""The timings by CUDA events, in a process of their own so that they leave no GPU memory taken."""

import itertools
import json
import sys
from collections.abc import Iterator

from benchmarks import filters, kernels, match, score, tables
from benchmarks.bench import Bench
from benchmarks.tables import Row, Section
from benchmarks.timing import bad_ending

MODULES = {"kernels": kernels, "filters": filters, "score-kernels": score, "match-kernels": match}


def _section(part: str) -> Section:
    def measure(bench: Bench) -> Iterator[Row]:
        if not bench.on_gpu:
            print(f"{part}: left out, because it needs a GPU", file=sys.stderr)
            return
        names = list(MODULES[part].CASES)
        waiting = [name for name in names if name in bench.only] or names
        while waiting:
            for row in _rows_of_one_process(bench, part, list(waiting)):
                waiting.remove(row["label"])
                yield row

    return Section(part, part.title(), measure, MODULES[part].table)


def _rows_of_one_process(bench: Bench, part: str, names: list[str]) -> Iterator[Row]:
    """Up to the first that fails, which may have taken the CUDA context with it."""
    rows: list[Row] = []
    peers = bench.peer_scale is not None
    with bench.start("-m", "benchmarks.isolated", part, bench.scale, int(peers), *names) as child:
        for _ in itertools.chain(child.polls(0.1, 2 * bench.timeout), ["after its end"]):
            for line in child.stdout.split("\n")[len(rows) : -1]:
                rows.append(json.loads(line))
                yield rows[-1]
        if len(rows) < len(names) and not any("error" in row for row in rows):
            yield {"label": names[len(rows)], "error": bad_ending(child, 0) or "it gave no result"}


def _measure_here(part: str, scale: str, peers: str, *names: str) -> None:
    for name in names:
        row = tables.attempt(name, MODULES[part].measure, name, float(scale), peers == "1")
        print(json.dumps(row), flush=True)
        if "error" in row:
            return


KERNELS, FILTERS, SCORE_KERNELS, MATCH_KERNELS = map(_section, MODULES)

if __name__ == "__main__":
    _measure_here(*sys.argv[1:])
