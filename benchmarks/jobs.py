"""The whole jobs, beside the peer and a baseline, and against their targets."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cache, partial

from benchmarks import checks, containers, contest, storages, tables
from benchmarks.bench import Bench
from benchmarks.catalogue import Job
from benchmarks.contest import Contender
from benchmarks.files import names_in
from benchmarks.sides import Side
from benchmarks.store import Inputs
from benchmarks.tables import NOT_MEASURED, Row, Section
from benchmarks.timing import Run, for_share

# A job of so few files is timed whole on both sides, and three times, because start-up is most of it.
_FEW_FILES = 200
_MOST_FILES_WEIGHED = 4096


def measure(bench: Bench) -> Iterator[Row]:
    bench.prepare(bench.jobs)
    for job in bench.jobs:
        try:
            with ExitStack() as stack:
                yield from _measure_job(bench, job, stack)
        except Exception as error:
            yield tables.failed_row(job.name, error)


def _measure_job(bench: Bench, job: Job, stack: ExitStack) -> Iterator[Row]:
    inputs = bench.lay_out(job, bench.scaled(job.files))
    is_short = job.files <= _FEW_FILES or job.group == "small"
    share = 1 if is_short else bench.peer_scale or 1
    shared = min(len(inputs), max(_FEW_FILES, round(len(inputs) * share)))
    weighed = replace(inputs, count=min(shared, _MOST_FILES_WEIGHED))

    def inspect(files: Inputs, has_our_pixels: bool, run: Run) -> Row:
        verdict = bench.check(job, files, run) if has_our_pixels else checks.Verdict()
        if job.writes and not has_our_pixels:
            written = len(names_in(bench.output))
            expected = len(bench.expectations(job, files)) + len(containers.label_files(files))
            verdict.problems += [f"{written:,} outputs, not {expected:,}"] * (written != expected)
        size = None
        if job.writes and not verdict.problems:
            size = sum(os.path.getsize(bench.output / name) for name in bench.expectations(job, weighed))
        return {"files": len(files), "bytes": size, **verdict.figures()}

    @cache
    def first(count: int) -> Inputs:
        return stack.enter_context(storages.placed(bench.store.first(inputs, count), job.storage, bench.disk))

    def gpuproc(source: Inputs, side: Side, has_our_pixels: bool = True) -> Contender:
        def run() -> Run:
            storages.make_cold(source, job.storage)
            return bench.run_job(job, source, side=side)

        return Contender(run, partial(inspect, source, has_our_pixels))

    def script(peers_job: Job, pool: str) -> Contender:
        part = first(shared)

        def run() -> Run:
            storages.make_cold(part, job.storage)
            return for_share(bench.run_peer(peers_job, part, pool), len(part) / len(inputs))

        # The peer's outputs are an independent check of the CPU path, and show that both did the same work.
        inspect_peer = partial(inspect, part, job.writes and peers_job.peer_has_same_pixels)
        return Contender(run, inspect_peer, contest.SECONDS_OF_A_STEADY_PEER)

    peers, pool = {}, None
    if bench.peer_scale is not None and job.container:
        peers["gpuproc on the folder"] = gpuproc(inputs, bench.sides[0])
    elif bench.peer_scale is not None:
        pool = bench.faster_pool(job)
        peers[job.peer or job.command] = script(job, pool)
        if name := job.second_peer:
            peers[name] = script(replace(job, peer=name, peer_has_same_pixels=False), pool)
    container = bench.folder / f"inputs{job.container}"
    with containers.packed(inputs, container) if job.container else nullcontext(first(len(inputs))) as source:
        ours = [gpuproc(source, side) for side in bench.sides]
        baseline = gpuproc(source, bench.baseline, False) if bench.baseline else None
        is_close = bool(job.container) or is_short
        contest.hold([*ours, baseline, *peers.values()], max(bench.repeats, 3 * is_close))

    for side, contender in zip(bench.sides, ours, strict=True):
        row = contest.beside(contender, baseline=baseline, **peers)
        timed = {name: found for name in peers if (found := row.pop(name, None))}
        row["peer"] = max(timed.values(), key=tables.rate, default=None)
        if job.second_peer or job.container:
            row["peer_rates"] = {name: tables.rate(found) for name, found in timed.items()}
        if row.get("bytes") and row["peer"] and (peers_bytes := row["peer"]["bytes"]):
            row["size_ratio"] = row["bytes"] / peers_bytes
            row["problems"] += checks.check_size(row["bytes"], peers_bytes, job.size_target).problems
        names = {"label": side.naming(job.name), "title": side.naming(job.title)}
        yield names | {"target": job.target, "peer_pool": pool} | row


def speed_table(rows: list[Row]) -> str:
    baseline_header, baseline_cells = contest.baseline_columns(rows)
    peer_header = ["peer, files/s", "ratio", "target", "size / peer's"]
    return tables.markdown_table(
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


def table(rows: list[Row]) -> str:
    resources = tables.markdown_table(
        ["job", "files by codec", "checks"],
        ([row["label"], tables.codecs_cell(row), tables.check_cell(row)] for row in rows),
    )
    note = (
        "Times are of the whole process. A sample of outputs must equal the CPU path's, floats to"
        f" {checks.FLOAT_TOLERANCE:g} of their magnitude."
    )
    if any(row["peer"] and row["peer"]["files"] != row["files"] for row in rows):
        note += " A peer on a share of the files is charged that share of its start-up."
    return "\n\n".join([speed_table(rows), resources, note])


def _peer_cells(row: Row) -> list[str]:
    size = f"{row['size_ratio']:.3f}" if "size_ratio" in row else NOT_MEASURED
    rate, *against = tables.peer_cells(row)
    if rates := row.get("peer_rates"):
        rate += f" ({'; '.join(f'{name}: {each:,.0f}' for name, each in rates.items())})"
    return [rate + ", threads" * (row["peer_pool"] == "threads"), *against, size]


SECTION = Section("jobs", "Whole jobs", measure, table)
