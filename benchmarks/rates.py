"""How the rate depends on the number of files, the codec and the GPU memory budget."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks import tables
from benchmarks.bench import Bench, median_run
from benchmarks.catalogue import PYRDOWN_PNG, Job
from benchmarks.store import Inputs
from benchmarks.tables import NOT_MEASURED, Row, Section

SERIES = {"auto": "--codec auto", "gpu": "--codec gpu", "cpu": "--codec cpu", "peer": "OpenCV on every core"}

_BATCH_SIZES = 1, 10, 100, 1000, 4000
_MOST_FILES_ON_THE_HOST = 1000
_MOST_FILES_OF_A_SHORT_RUN = 100
_AUTO_MAY_LAG = 0.15
# Under a small budget few files are in flight, so fewer are enough to reach the steady rate.
_SHARE_OF_FILES_UNDER_A_BUDGET = 0.25


def measure_batch_sizes(bench: Bench) -> Iterator[Row]:
    if PYRDOWN_PNG not in bench.jobs:
        return
    most = bench.scaled(PYRDOWN_PNG.files)
    for files in [size for size in _BATCH_SIZES if size < most] + [most]:
        inputs = bench.lay_out(PYRDOWN_PNG, files)
        on_host = files <= _MOST_FILES_ON_THE_HOST
        wanted = {
            "auto": True,
            "gpu": bench.on_gpu,
            "cpu": on_host,
            "peer": on_host and bench.peer_scale is not None,
        }
        for series in filter(wanted.get, SERIES):
            yield tables.attempt(f"{SERIES[series]} on {files:,}", _measure_series, bench, inputs, series)


def _measure_series(bench: Bench, inputs: Inputs, series: str) -> Row:
    if len(inputs) <= _MOST_FILES_OF_A_SHORT_RUN:
        bench = replace(bench, repeats=max(bench.repeats, 3))
    row = {"series": series, "files": len(inputs)}
    if series == "peer":
        once = partial(bench.run_peer, PYRDOWN_PNG, inputs, bench.faster_pool(PYRDOWN_PNG))
        return row | {"seconds": median_run(once, bench.repeats).seconds}
    run, verdict = bench.time_ours(PYRDOWN_PNG, inputs, "--codec", series)
    return row | run.figures() | verdict.figures()


def batch_size_table(rows: list[Row]) -> str:
    lines = []
    for files in sorted({row["files"] for row in rows}):
        found = {row["series"]: row for row in rows if row["files"] == files}
        lines.append(
            [f"{files:,}", *(tables.rate_cell(found.get(name)) for name in SERIES), _auto_cell(found)]
        )
    header = ["files", "`--codec auto`", "`gpu`", "`cpu`", "peer", "auto / the better codec"]
    return f"{tables.markdown_table(header, lines)}\n\nFiles a second: {PYRDOWN_PNG.title}."


def _auto_cell(found: dict[str, Row]) -> str:
    rivals = [tables.rate(found[series]) for series in ("gpu", "cpu") if series in found]
    if "auto" not in found or not rivals:
        return NOT_MEASURED
    share = tables.rate(found["auto"]) / max(rivals)
    return f"{share:.2f}" + f", **below {1 - _AUTO_MAY_LAG:g}**" * (share < 1 - _AUTO_MAY_LAG)


def measure_budgets(bench: Bench) -> Iterator[Row]:
    jobs = [job for job in bench.jobs if job.device is None]
    bench.prepare(jobs)
    for job in jobs:
        for gib in (1, 8) if job is PYRDOWN_PNG else (1,):
            yield tables.attempt(f"{job.name} in {gib}G", _measure_budget, bench, job, gib)


def _measure_budget(bench: Bench, job: Job, gib: int) -> Row:
    share = 1 if job is PYRDOWN_PNG else _SHARE_OF_FILES_UNDER_A_BUDGET
    inputs = bench.lay_out(job, bench.scaled(round(job.files * share)))
    run, verdict = bench.time_ours(job, inputs, "--memory", f"{gib}G")
    budget = {"budget_gib": gib, "context_bytes": bench.context_bytes}
    return {"title": job.title, "files": len(inputs), **budget, **run.figures(), **verdict.figures()}


def budget_table(rows: list[Row]) -> str:
    table = tables.markdown_table(
        [
            "job",
            "`--memory`",
            "files",
            "files/s",
            "peak GPU memory",
            "files by codec",
            "against the CPU path",
        ],
        (
            [
                row["title"],
                f"{row['budget_gib']}G",
                f"{row['files']:,}",
                tables.rate_cell(row),
                tables.budget_cell(row),
                tables.codecs_cell(row),
                tables.check_cell(row),
            ]
            for row in rows
        ),
    )
    if (context := rows[0]["context_bytes"]) is None:
        return table
    return (
        f"{table}\n\nGPU memory is what is held beyond an idle CUDA context's {tables.memory_cell(context)}."
    )


BATCH_SIZES = Section("batch_sizes", "Rate by batch size", measure_batch_sizes, batch_size_table)
BUDGETS = Section("budgets", "Rate under a GPU memory budget", measure_budgets, budget_table)
