"""The whole jobs, beside the peer and a baseline, and against their targets."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks import checks, contest, tables
from benchmarks.bench import Bench
from benchmarks.catalogue import Job
from benchmarks.contest import Contender
from benchmarks.files import names_in
from benchmarks.store import Inputs
from benchmarks.tables import NOT_MEASURED, Row, Section
from benchmarks.timing import Run

# A job of so few files is timed whole on both sides, and three times, because start-up is most of it.
_FEW_FILES = 200
_MOST_FILES_WEIGHED = 4096


def measure(bench: Bench) -> Iterator[Row]:
    bench.prepare(bench.jobs)
    for job in bench.jobs:
        try:
            yield from _measure_job(bench, job)
        except Exception as error:
            yield tables.failed_row(job.name, error)


def _measure_job(bench: Bench, job: Job) -> Iterator[Row]:
    inputs = bench.lay_out(job, bench.scaled(job.files))
    shared = min(len(inputs), max(_FEW_FILES, round(len(inputs) * (bench.peer_scale or 1))))
    weighed = replace(inputs, count=min(shared, _MOST_FILES_WEIGHED))

    def inspect(files: Inputs, has_our_pixels: bool, run: Run) -> Row:
        verdict = bench.check(job, files, run) if has_our_pixels else checks.Verdict()
        if job.writes and not has_our_pixels and (written := len(names_in(bench.output))) != len(files):
            verdict.problems.append(f"{written:,} outputs for {len(files):,} inputs")
        size = None
        if job.writes and not verdict.problems:
            size = sum(os.path.getsize(bench.output / name) for name in bench.expectations(job, weighed))
        return {"files": len(files), "bytes": size, **verdict.figures()}

    run = partial(bench.run_job, job, inputs)
    ours = [Contender(partial(run, side=side), partial(inspect, inputs, True)) for side in bench.sides]
    baseline = peer = pool = None
    if side := bench.baseline_of(job):
        baseline = Contender(partial(run, side=side), partial(inspect, inputs, False))
    if bench.peer_scale is not None:
        part, pool = bench.store.first(inputs, shared), bench.faster_pool(job)
        # The peer's outputs are an independent check of the CPU path, and show that both did the same work.
        inspect_peer = partial(inspect, part, job.writes and job.peer_has_same_pixels)

        def run_peer() -> Run:
            done = bench.run_peer(job, part, pool)
            # Its start-up would weigh too much on a share of the files, so only its pool's time counts.
            return done if len(part) == len(inputs) else replace(done, seconds=float(done.stdout))

        peer = Contender(run_peer, inspect_peer, contest.SECONDS_OF_A_STEADY_PEER)
    contest.hold([*ours, baseline, peer], max(bench.repeats, 3 * (job.files <= _FEW_FILES)))

    for side, contender in zip(bench.sides, ours, strict=True):
        row = contest.beside(contender, baseline=baseline, peer=peer)
        if row.get("bytes") and row["peer"] and (peers := row["peer"]["bytes"]):
            row["size_ratio"] = row["bytes"] / peers
            row["problems"] += checks.check_size(row["bytes"], peers, job.size_target).problems
        names = {"label": side.naming(job.name), "title": side.naming(job.title)}
        yield names | {"target": job.target, "peer_pool": pool} | row


def table(rows: list[Row]) -> str:
    baseline_header, baseline_cells = contest.baseline_columns(rows)
    peer_header = ["peer, files/s", "ratio", "target", "size / peer's"]
    speed = tables.markdown_table(
        ["job", "files", "seconds", "files/s", *baseline_header, *peer_header],
        (
            [
                row["title"],
                f"{row['files']:,}",
                contest.seconds_cell(row),
                tables.rate_cell(row),
                *baseline_cells(row),
                *_peer_cells(row),
            ]
            for row in rows
        ),
    )
    resources = tables.markdown_table(
        ["job", "files by codec", "checks"],
        ([row["label"], tables.codecs_cell(row), tables.check_cell(row)] for row in rows),
    )
    note = (
        "Times are of the whole process. A sample of outputs must equal the CPU path's, floats to"
        f" {checks.FLOAT_TOLERANCE:g} of their magnitude."
    )
    if any(row["peer"] and row["peer"]["files"] != row["files"] for row in rows):
        note += " A peer on fewer files is not charged for its start-up, so those ratios are a little low."
    return "\n\n".join([speed, resources, note])


def _peer_cells(row: Row) -> list[str]:
    size = f"{row['size_ratio']:.3f}" if "size_ratio" in row else NOT_MEASURED
    rate, *against = tables.peer_cells(row)
    return [rate + ", threads" * (row["peer_pool"] == "threads"), *against, size]


SECTION = Section("jobs", "Whole jobs", measure, table)
