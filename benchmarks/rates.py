"""How the rate depends on the number of files, the device and the GPU memory budget."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks import contest, tables
from benchmarks.bench import Bench
from benchmarks.catalogue import PHOTO, PYRDOWN_PNG, Job
from benchmarks.contest import Contender
from benchmarks.tables import NOT_MEASURED, Row, Section

# Closest together where the devices change places.
_COUNTS = {
    "photo": (1, 600, 1000, 1500, 10_000),
    "resize": (300, 600, 1000, 1500, 3000),
    "pyrdown-png": (30, 60, 100),
    "label": (100, 200, 400),
    "minmax-pfm": (100, 500),
}
_MAIN_JOBS = PHOTO, PYRDOWN_PNG
_LEAST_REPEATS = 3
_AUTO_MAY_LAG = 0.1
# Under a small budget few files are in flight, so fewer are enough to reach the steady rate.
_SHARE_OF_FILES_UNDER_A_BUDGET = 0.25


def measure_counts(bench: Bench) -> Iterator[Row]:
    for job in bench.jobs:
        for files in sorted({bench.scaled(count) for count in _COUNTS.get(job.name, ())}):
            yield tables.attempt(f"{job.name} on {files:,}", _measure_count, bench, job, files)


def _measure_count(bench: Bench, job: Job, files: int) -> Row:
    inputs = bench.lay_out(job, files)

    def on(device: str) -> Contender:
        run = partial(bench.run_job, job, inputs, "--device", device)
        return Contender(run, lambda done: bench.check(job, inputs, done).figures())

    auto, cpu, cuda, peer = on("auto"), on("cpu"), on("cuda") if bench.on_gpu else None, None
    if bench.peer_scale is not None:
        opencv = replace(job, peer=job.second_peer or job.peer)
        peer = Contender(partial(bench.run_peer, opencv, inputs, "processes"), long_enough=1)
    contest.hold([auto, cpu, cuda, peer], max(bench.repeats, _LEAST_REPEATS))
    return {"title": job.title, "files": len(inputs)} | contest.beside(auto, cpu=cpu, cuda=cuda, peer=peer)


def count_table(rows: list[Row]) -> str:
    header = ["job", "files", "`auto`, seconds", "`cuda`", "`cpu`", "OpenCV", "chosen", "auto / the better"]
    return tables.markdown_table(header, map(_count_cells, rows))


def _count_cells(row: Row) -> list[str]:
    times = [row, row["cuda"], row["cpu"], row["peer"]]
    lag = row["seconds"] / min((each["seconds"] for each in times[1:3] if each), default=row["seconds"])
    return [
        row["title"],
        f"{row['files']:,}",
        *(f"{each['seconds']:.2f}" if each else NOT_MEASURED for each in times),
        "`cuda`" if " on cuda:" in row["stats"] else "`cpu`",
        f"{lag:.2f}" + ", **slower**" * (lag > 1 + _AUTO_MAY_LAG),
    ]


def measure_budgets(bench: Bench) -> Iterator[Row]:
    jobs = [job for job in bench.jobs if job.device is None and job.reads_a_plain_folder]
    bench.prepare(jobs)
    for job in jobs:
        for gib in (1, 8) if job in _MAIN_JOBS else (1,):
            yield tables.attempt(f"{job.name} in {gib}G", _measure_budget, bench, job, gib)


def _measure_budget(bench: Bench, job: Job, gib: int) -> Row:
    share = 1 if job in _MAIN_JOBS else _SHARE_OF_FILES_UNDER_A_BUDGET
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


COUNTS = Section("counts", "Rate by number of files", measure_counts, count_table)
BUDGETS = Section("budgets", "Rate under a GPU memory budget", measure_budgets, budget_table)
