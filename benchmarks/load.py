"""`gpuproc.load` beside torchvision's GPU decoder."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import contest, tables
from benchmarks.bench import Bench
from benchmarks.catalogue import PHOTO
from benchmarks.contest import Contender
from benchmarks.sides import Side
from benchmarks.store import Inputs
from benchmarks.tables import Row, Section
from benchmarks.timing import Run, finish

_TARGET = 2


def measure(bench: Bench) -> Iterator[Row]:
    def enter(loader: str, files: Inputs, side: Side) -> Contender:
        def run() -> Run:
            child = bench.start("-m", "benchmarks.loaders", loader, files.folder, bench.device, side=side)
            done = finish(child, 2 * bench.timeout)
            return replace(done, seconds=done.records()[-1]["seconds"])

        def inspect(first: Run) -> Row:
            return {name: value for name, value in first.records()[-1].items() if name != "seconds"}

        return Contender(
            run, inspect, contest.SECONDS_OF_A_STEADY_PEER if loader != "gpuproc" else float("inf")
        )

    inputs = bench.store.copies(bench.originals(PHOTO.kind), max(2, bench.scaled(PHOTO.files)), 0)
    # Flags are the command line's, so only the variants' environments differ here.
    sides = {side.environment: side for side in reversed(bench.sides)}.values()
    ours, peer = {side: enter("gpuproc", inputs, side) for side in sides}, None
    if bench.peer_scale is not None:
        part = bench.store.first(inputs, max(1, round(len(inputs) * bench.peer_scale)))
        peer = enter("torchvision", part, Side())
    contest.hold([*ours.values(), peer], bench.repeats)
    for side, contender in ours.items():
        label = side.naming("photo") if side.environment else "photo"
        yield {"label": label, "target": _TARGET} | contest.beside(contender, peer=peer)


def table(rows: list[Row]) -> str:
    return tables.markdown_table(
        [
            "corpus",
            "files",
            "steady files/s",
            "with start and end",
            "torchvision",
            "ratio",
            "target",
            "checks",
        ],
        (
            [
                row["label"],
                f"{row['files']:,}",
                tables.rate_cell(row),
                tables.rate_cell(row | {"seconds": row["whole_seconds"]}),
                *tables.peer_cells(row),
                tables.check_cell(row),
            ]
            for row in rows
        ),
    )


SECTION = Section("load", "Loading to the device", measure, table)
