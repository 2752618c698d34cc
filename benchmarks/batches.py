"""`gpuproc.batches` beside PyTorch's DataLoader and torchvision's GPU path."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import contest, tables
from benchmarks.bench import Bench
from benchmarks.catalogue import PHOTO
from benchmarks.contest import Contender
from benchmarks.files import CORES
from benchmarks.sides import Side
from benchmarks.tables import NOT_MEASURED, Row, Section
from benchmarks.timing import Run, finish

_TARGET = 15


def measure(bench: Bench) -> Iterator[Row]:
    inputs = bench.store.copies(bench.originals(PHOTO.kind), max(2, bench.scaled(PHOTO.files)), 0)

    def enter(who: str, files: int, side: Side) -> Contender:
        def run() -> Run:
            arguments = who, inputs.folder, files, bench.device, bench.cores or CORES
            done = finish(
                bench.start("-m", "benchmarks.batch_loaders", *arguments, side=side), 2 * bench.timeout
            )
            return replace(done, seconds=done.records()[-1]["seconds"])

        def inspect(first: Run) -> Row:
            return {name: value for name, value in first.records()[-1].items() if name != "seconds"}

        return Contender(run, inspect, contest.SECONDS_OF_A_STEADY_PEER if who == "peers" else float("inf"))

    # Flags are the command line's, so only the variants' environments differ here.
    sides = {side.environment: side for side in reversed(bench.sides)}.values()
    ours, peers = {side: enter("gpuproc", len(inputs), side) for side in sides}, None
    if bench.peer_scale is not None:
        peers = enter("peers", max(1, round(len(inputs) * bench.peer_scale)), Side())
    contest.hold([*ours.values(), peers], bench.repeats)
    for side, contender in ours.items():
        label = side.naming("photo") if side.environment else "photo"
        yield {"label": label, "target": _TARGET} | contest.beside(contender, peer=peers)


def table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        decoder = row["peer"] and row["peer"].get("torchvision")
        return [
            row["label"],
            f"{row['files']:,}",
            tables.rate_cell(row),
            tables.rate_cell(row | {"seconds": row["whole_seconds"]}),
            *tables.peer_cells(row),
            tables.rate_cell(decoder),
            f"{tables.rate(row) / tables.rate(decoder):.2f}x" if decoder else NOT_MEASURED,
            tables.check_cell(row),
        ]

    ours = ["corpus", "files", "second epoch, files/s", "first, with start"]
    peers = ["DataLoader", "ratio", "target", "torchvision's decoder", "its ratio"]
    return tables.markdown_table([*ours, *peers, "checks"], map(cells, rows))


SECTION = Section("batches", "Batches for training", measure, table)
