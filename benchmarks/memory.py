"""The peak memory of the whole jobs, from runs of their own, because measuring it slows them."""

from collections.abc import Iterator

from benchmarks import tables
from benchmarks.bench import Bench
from benchmarks.catalogue import Job
from benchmarks.sides import Side
from benchmarks.tables import Row, Section


def measure(bench: Bench) -> Iterator[Row]:
    jobs = [job for job in bench.jobs if job.reads_a_plain_folder]
    bench.prepare(jobs)
    for job in jobs:
        for side in bench.sides:
            yield tables.attempt(side.naming(job.name), _measure_job, bench, job, side)


def _measure_job(bench: Bench, job: Job, side: Side) -> Row:
    inputs = bench.lay_out(job, bench.scaled(job.files))
    run = bench.run_job(job, inputs, side=side, watch_host=True)
    return {"files": len(inputs), **run.figures(), **bench.check(job, inputs, run).figures()}


def table(rows: list[Row]) -> str:
    peaks = tables.markdown_table(
        ["job", "files", "peak host memory", "peak GPU memory"],
        (
            [
                row["label"],
                f"{row['files']:,}",
                tables.host_memory_cell(row["host_bytes"]),
                tables.memory_cell(row["gpu_bytes"]),
            ]
            for row in rows
        ),
    )
    return f"{peaks}\n\nHost memory is over all processes of the run. GPU memory includes the CUDA context."


SECTION = Section("memory", "Memory", measure, table)
