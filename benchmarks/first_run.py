"""The README's first command with empty caches, as in a new container."""

import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks import checks, contest, tables
from benchmarks.bench import Bench
from benchmarks.child import REPOSITORY
from benchmarks.contest import Contender
from benchmarks.files import delete, listing
from benchmarks.sides import Side
from benchmarks.tables import NOT_MEASURED, Row, Section
from benchmarks.timing import Run, finish

_INPUTS = REPOSITORY / "sample_data" / "images"
_JOB = "resize", _INPUTS, "--shorter", "256", "+", "crop", "--size", "224x224"
_TARGETS = {"cpu": 1.5, "cuda": 3.0}
_LEAST_REPEATS = 3


def measure(bench: Bench) -> Iterator[Row]:
    # This also leaves the bytecode, as pip does.
    bench.untimed(*_JOB, "-o", bench.folder / "expected", "--device", "cpu")
    for device in dict.fromkeys(["cpu", bench.device]):
        yield tables.attempt(f"the README's job on {device}", _measure_on, bench, device)


def _measure_on(bench: Bench, device: str) -> Row:
    def run(side: Side) -> Run:
        delete(bench.output)
        with tempfile.TemporaryDirectory(dir=bench.folder) as empty:
            # NVRTC keeps a cache of its own, in the driver's folder.
            caches = dict.fromkeys(("GPUPROC_CACHE_DIR", "NUMBA_CACHE_DIR", "CUDA_CACHE_PATH"), empty)
            child = bench.start_gpuproc(*_JOB, "-o", bench.output, "--device", device, side=side, **caches)
            return finish(child, bench.timeout)

    def run_peer() -> Run:
        delete(bench.output)
        arguments = "-m", "benchmarks.peer", "resize_opencv", _INPUTS, bench.output, "threads"
        return finish(bench.start(*arguments, side=Side()), bench.timeout)

    expected = {path.name: path for path in listing(bench.folder / "expected")}
    ours = Contender(
        partial(run, bench.sides[0]), lambda _: checks.check_folder(bench.output, expected).figures()
    )
    baseline = bench.baseline and Contender(partial(run, bench.baseline))
    peer = None if bench.peer_scale is None else Contender(run_peer)
    contest.hold([ours, baseline, peer], max(bench.repeats, _LEAST_REPEATS))
    return {"target": _TARGETS[device]} | contest.beside(ours, baseline=baseline, peer=peer)


def table(rows: list[Row]) -> str:
    baseline_header, baseline_cells = contest.baseline_columns(rows)
    return tables.markdown_table(
        ["with empty caches", "seconds", "target", "OpenCV, seconds", *baseline_header],
        (
            [
                row["label"],
                contest.seconds_cell(row),
                tables.against(f"{row['target']:g} s", row["seconds"] <= row["target"]),
                contest.seconds_cell(row["peer"]) if row["peer"] else NOT_MEASURED,
                *baseline_cells(row),
            ]
            for row in rows
        ),
    )


SECTION = Section("first-run", "The first run", measure, table)
