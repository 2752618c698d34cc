"""A job on pairs of files that prints a line of JSON for each, beside a peer that does the same."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import contest
from benchmarks.bench import Bench
from benchmarks.contest import Contender
from benchmarks.files import mean_bytes
from benchmarks.store import Inputs, write_originals
from benchmarks.tables import Row
from benchmarks.timing import Run, for_share


class PairJob(NamedTuple):
    """`peer` is a module. `command` is ours, from its name to the flag of the second folder.

    `agree` takes a record and the expected one.
    """

    title: str
    target: float
    peer: str
    command: Sequence[object]
    agree: Callable[[Row, Row], bool]

    def disagreements(self, records: Sequence[Row], expected: dict[str, Row]) -> list[str]:
        """`expected` is by file name."""
        found = {os.path.basename(record["input"]): record for record in records if "input" in record}
        if found.keys() != expected.keys():
            return [f"{len(found):,} results for {len(expected):,} pairs, or not for the same ones"]
        wrong = [name for name in found if not self.agree(found[name], expected[name])]
        return [f"{len(wrong):,} results are not as expected, such as that of {wrong[0]}"] if wrong else []

    def measure(self, bench: Bench, first: Inputs, second: Inputs, known: list[Row]) -> Iterator[Row]:
        """`known` has the right record for each pair of originals."""

        def inspect(files: Inputs, run: Run) -> Row:
            expected = files.by_name(known, [".png"] * len(known))
            return {"files": len(files), "problems": self.disagreements(run.records(), expected)}

        peer = None
        if bench.peer_scale is not None:
            part = bench.store.first(first, max(1, round(len(first) * bench.peer_scale)))
            peer = Contender(
                lambda: for_share(
                    bench.run_script(self.peer, part.folder, second.folder), len(part) / len(first)
                ),
                partial(inspect, part),
                contest.SECONDS_OF_A_STEADY_PEER,
            )
        arguments = *self.command, second.folder, first.folder, "--json", "--stats", "--device", bench.device
        ours = [
            Contender(partial(bench.gpuproc, *arguments, side=side), partial(inspect, first))
            for side in bench.sides
        ]
        contest.hold([*ours, peer], bench.repeats)
        for side, contender in zip(bench.sides, ours, strict=True):
            yield {"label": side.naming(self.title), "target": self.target} | contest.beside(
                contender, peer=peer
            )


def lay_out(
    bench: Bench, kind: str, name: str, write: Callable[[Sequence[Path], Path, int], None], count: int
) -> tuple[Inputs, Inputs]:
    """Copies of what `write` makes of each original of that kind, and copies of those originals."""
    originals = bench.originals(kind)
    folder = bench.store.root / "originals" / f"{name}-{len(originals)}"
    made = write_originals(folder, partial(write, originals), len(originals))
    # Room is kept for the second folder. Otherwise the store would delete the first to make it.
    first = bench.store.copies(made, count, mean_bytes(originals))
    second = bench.store.copies(originals, len(first), 0)
    return bench.store.first(first, len(second)), second
