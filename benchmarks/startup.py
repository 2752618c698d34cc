"""How long the shortest commands take."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks import contest, tables
from benchmarks.bench import Bench
from benchmarks.catalogue import TILE
from benchmarks.contest import Contender
from benchmarks.sides import Side
from benchmarks.tables import Row, Section

_LEAST_REPEATS = 5


def measure(bench: Bench) -> Iterator[Row]:
    def show_help(side: Side) -> Contender:
        return Contender(partial(bench.gpuproc, "--help", side=replace(side, flags=())))

    def halve_one_file(side: Side) -> Contender:
        return Contender(
            partial(bench.run_job, TILE, inputs, side=side),
            lambda run: bench.check(TILE, inputs, run).figures(),
        )

    yield from _compare(bench, "`gpuproc --help`", 0.15, show_help)
    inputs = bench.lay_out(TILE, 1)
    yield from _compare(bench, f"one small file on {bench.device}", 1.2, halve_one_file)


def _compare(bench: Bench, label: str, target: float, enter: Callable[[Side], Contender]) -> Iterator[Row]:
    ours, baseline = [enter(side) for side in bench.sides], bench.baseline and enter(bench.baseline)
    contest.hold([*ours, baseline], max(bench.repeats, _LEAST_REPEATS))
    for side, contender in zip(bench.sides, ours, strict=True):
        yield {"label": side.naming(label), "target": target} | contest.beside(contender, baseline=baseline)


def table(rows: list[Row]) -> str:
    baseline_header, baseline_cells = contest.baseline_columns(rows, 3)
    return tables.markdown_table(
        ["command", "seconds", "target", *baseline_header],
        (
            [
                row["label"],
                contest.seconds_cell(row, 3),
                tables.against(f"{row['target']} s", row["seconds"] <= row["target"]),
                *baseline_cells(row),
            ]
            for row in rows
        ),
    )


SECTION = Section("startup", "Start-up", measure, table)
