"""How long the shortest commands take."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import tables
from benchmarks.bench import Bench, median_run
from benchmarks.catalogue import PYRDOWN_THUMBNAILS
from benchmarks.tables import Row, Section

_REPEATS = 5


def measure(bench: Bench) -> Iterator[Row]:
    yield tables.attempt("`gpuproc --help`", _measure_help, bench)
    yield tables.attempt(f"one small file with `--device {bench.device}`", _measure_one_file, bench)


def _measure_help(bench: Bench) -> Row:
    return {"seconds": median_run(lambda: bench.gpuproc("--help"), _REPEATS).seconds, "target": 0.15}


def _measure_one_file(bench: Bench) -> Row:
    inputs = bench.lay_out(PYRDOWN_THUMBNAILS, 1)
    run, verdict = replace(bench, repeats=_REPEATS).time_ours(PYRDOWN_THUMBNAILS, inputs)
    return {"target": 1.2, **run.figures(), **verdict.figures()}


def table(rows: list[Row]) -> str:
    return tables.markdown_table(
        ["command", f"seconds, median of {_REPEATS}", "target"],
        (
            [
                row["label"],
                f"{row['seconds']:.3f}",
                tables.against(f"{row['target']} s", row["seconds"] <= row["target"]),
            ]
            for row in rows
        ),
    )


SECTIONS = [Section("startup", "Start-up", measure, table)]
