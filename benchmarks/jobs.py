"""The whole jobs, beside the peer and against their targets."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import checks, tables
from benchmarks.bench import Bench
from benchmarks.catalogue import Job
from benchmarks.files import listing, total_bytes
from benchmarks.tables import NOT_MEASURED, Row, Section

_HOST_MEMORY_TARGET = 4 << 30


def measure(bench: Bench) -> Iterator[Row]:
    bench.prepare(bench.jobs)
    for job in bench.jobs:
        yield tables.attempt(job.name, _measure_job, bench, job)


def _measure_job(bench: Bench, job: Job) -> Row:
    inputs = bench.lay_out(job, bench.scaled(job.files))
    run, verdict = bench.time_ours(job, inputs)
    peer = None
    if bench.peer_scale is not None:
        shared = inputs[: max(1, round(len(inputs) * bench.peer_scale))]
        our_bytes = total_bytes(listing(bench.output)[: len(shared)])
        peer = {"files": len(shared), "seconds": bench.time_peer(job, shared).seconds}
        if job.writes:
            peer["size_ratio"] = our_bytes / total_bytes(listing(bench.output))
            verdict.problems += _disagreements(bench, job, shared)
    targets = {"target": job.target, "size_target": job.size_target}
    return {
        "title": job.title,
        "files": len(inputs),
        **targets,
        **run.figures(),
        **verdict.figures(),
        "peer": peer,
    }


def _disagreements(bench: Bench, job: Job, inputs: Sequence[Path]) -> list[str]:
    """The peer's outputs are an independent check of the CPU path, and show that both did the same work."""
    if not job.peer_has_same_pixels:
        return []
    return [f"the peer's {problem}" for problem in bench.check_output(job, inputs).problems]


def table(rows: list[Row]) -> str:
    speed = tables.markdown_table(
        ["job", "files", "seconds", "files/s", "peer, files/s", "ratio", "target", "size / peer's"],
        (
            [
                row["title"],
                f"{row['files']:,}",
                f"{row['seconds']:.2f}",
                tables.rate_cell(row),
                *_peer_cells(row),
            ]
            for row in rows
        ),
    )
    resources = tables.markdown_table(
        ["job", "peak host memory", "peak GPU memory", "files by codec", "against the CPU path"],
        (
            [
                row["title"],
                tables.memory_cell(row["host_bytes"])
                + ", **over 4 GiB**" * (row["host_bytes"] > _HOST_MEMORY_TARGET),
                tables.memory_cell(row["gpu_bytes"]),
                tables.codecs_cell(row),
                tables.check_cell(row),
            ]
            for row in rows
        ),
    )
    note = (
        "Times are of the whole process. GPU memory includes the CUDA context. A JPEG output may differ from"
        f" the CPU path's by {checks.JPEG_MEAN_TOLERANCE:g} levels on average and {checks.JPEG_MAX_TOLERANCE}"
        f" at most, and a float by {checks.FLOAT_TOLERANCE:g} of its magnitude."
    )
    return "\n\n".join([speed, resources, note])


def _peer_cells(row: Row) -> list[str]:
    peer, target = row["peer"], f"{row['target']:g}x"
    if peer is None:
        return [NOT_MEASURED, NOT_MEASURED, target, NOT_MEASURED]
    ratio = tables.rate(row) / tables.rate(peer)
    size = NOT_MEASURED
    if "size_ratio" in peer:
        size = f"{peer['size_ratio']:.2f}" + ", **larger**" * (peer["size_ratio"] > row["size_target"])
    fewer = f" (on {peer['files']:,})" * (peer["files"] != row["files"])
    return [
        tables.rate_cell(peer) + fewer,
        f"{ratio:.2f}x",
        tables.against(target, ratio >= row["target"]),
        size,
    ]


SECTIONS = [Section("jobs", "Whole jobs", measure, table)]
