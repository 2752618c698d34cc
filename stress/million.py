"""A million tiles through pyrdown, killed and resumed on the way, every output checked against OpenCV."""

import os
import signal
from collections.abc import Iterator

from benchmarks import checks, pss, tables
from benchmarks.bench import Bench
from benchmarks.catalogue import TILE
from benchmarks.files import listing, names_in
from benchmarks.store import Inputs
from benchmarks.tables import NOT_MEASURED, Row, Section
from benchmarks.timing import bad_ending

_FILES = 1_000_000
# Early, which leaves one long run to show whether memory grows.
_KILLED_AT = 0.1, 0.25, 0.4
_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_READINGS = 0.01, 0.2
_STRETCHES = 5
_MOST_GROWTH = 1.1


def measure(bench: Bench) -> Iterator[Row]:
    originals = bench.originals("numbered")
    bench.run_peer(TILE, Inputs(originals[0].parent, originals, len(originals)), "processes")
    references = listing(bench.output.rename(bench.folder / "references"))
    inputs = Inputs(bench.folder / "tiles", originals, bench.scaled(_FILES))
    inputs.fill(copy=os.link)
    done = 0
    for share in *_KILLED_AT, None:
        row = _run(bench, inputs, done, share)
        done = row["done"]
        yield row
    verdict = checks.check_folder(bench.output, inputs.expectations(references))
    yield {"label": "every output against OpenCV", "done": done, **verdict.figures()}


def _run(bench: Bench, inputs: Inputs, done: int, share: float | None) -> Row:
    """One run, killed when the output at `share` of the inputs appears."""

    def output_at(index: float) -> str:
        return f"{bench.output}/{inputs.name(min(int(index), len(inputs) - 1))}"

    arguments = "pyrdown", inputs.folder, "-o", bench.output, "--device", bench.device, "--skip-existing"
    # A little beyond what is done, because outputs do not appear strictly in order.
    sign_of_work = output_at(done + len(inputs) / 100)
    readings: list[tuple[float, int, bool]] = []
    with bench.start_gpuproc(*arguments) as child:
        for elapsed in child.polls(_SECONDS_BETWEEN_LOOKS, 3 * bench.timeout):
            if not readings or elapsed > readings[-1][0] + _SECONDS_BETWEEN_READINGS:
                readings.append((elapsed, pss.total(child.family()), os.path.exists(sign_of_work)))
            if share and os.path.exists(output_at(share * len(inputs))):
                child.send(signal.SIGKILL)
                child.wait(bench.timeout)
        problem = bad_ending(child, -signal.SIGKILL if share else 0)
        return {
            "label": f"killed at {share:.0%}" if share else "resumed to the end",
            "seconds": child.seconds if child.wait(0) else None,
            "survivors": len(child.family()),
            "done": len(names_in(bench.output)),
            "readings": readings,
            "problems": [problem] if problem else [],
            "differences": {},
        }


def _memory_cells(row: Row) -> list[str]:
    if not row.get("readings"):
        return [NOT_MEASURED] * 3
    peak = tables.host_memory_cell(max(size for _, size, _ in row["readings"]))
    working = [size for _, size, at_work in row["readings"] if at_work]
    count = min(_STRETCHES, len(working))
    peaks = [max(working[len(working) * i // count : len(working) * (i + 1) // count]) for i in range(count)]
    course = " ".join(f"{size >> 20:,}" for size in peaks) or NOT_MEASURED
    if count < _STRETCHES:
        return [peak, course, NOT_MEASURED]
    # Buffers are still filling in the first stretch.
    growth = max(peaks[2:]) / peaks[1]
    return [peak, course, f"{growth - 1:+.1%}" + ", **not flat**" * (growth > _MOST_GROWTH)]


def table(rows: list[Row]) -> str:
    runs = tables.markdown_table(
        ["run", "seconds", "outputs", "peak host memory", "MiB over time", "growth", "survivors", "checks"],
        (
            [
                row["label"],
                f"{row['seconds']:.1f}" if row.get("seconds") else NOT_MEASURED,
                f"{row['done']:,}",
                *_memory_cells(row),
                str(row.get("survivors", NOT_MEASURED)),
                tables.check_cell(row) if row["problems"] or "readings" not in row else NOT_MEASURED,
            ]
            for row in rows
        ),
    )
    return (
        f"{runs}\n\nMemory is over all processes: the peak in each fifth of the time from the first new"
        " outputs to the end, and its growth after the second fifth."
    )


SECTION = Section("million", "A million tiles, killed and resumed", measure, table)
