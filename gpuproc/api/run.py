"""The batch engine from Python."""

import contextlib
import os
import warnings
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Literal

from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.engine.packing import open_run
from gpuproc.engine.plan.chain import as_chain
from gpuproc.engine.plan.lacking import lacking
from gpuproc.engine.plan.planning import Destination, PathLike, Paths, keeps_types, plan
from gpuproc.engine.plan.resuming import Resume, resuming
from gpuproc.engine.results import Result, Results
from gpuproc.engine.running import surveyed
from gpuproc.engine.settings import Settings
from gpuproc.io.jobs import Jobs
from gpuproc.io.shard import take_shard
from gpuproc.ops.step import Step


def run(
    inputs: Paths,
    steps: Step | Sequence[Step],
    output: PathLike | None = None,
    *,
    recursive: bool = False,
    include: str | Sequence[str] = (),
    format: str | None = None,
    name: str | None = None,
    quality: int | None = None,
    existing: str = "fail",
    fail_fast: bool = False,
    device: str | None = None,
    workers: int | None = None,
    memory: int | None = None,
    codec: str = "auto",
    max_pixels: int = MAX_PIXELS,
    shard: tuple[int, int] | None = None,
    cluster: str | None = None,
    subsampling: str | None = None,
    pack: int | None = None,
    frame: int | Literal["all"] | None = None,
    bands: Sequence[int] | None = None,
    orient: bool = True,
    strict: bool = False,
    keep_metadata: bool = False,
    keep_gps: bool = False,
) -> Generator[Result, None, None]:
    """Put files, folders, archives or globs through `steps`, and yield each input's Result in input order.

    The options are the command line's: `existing` is "fail", "overwrite" or "skip", `memory` is in bytes
    and `shard` is (I, N). With no `output` nothing is written, and the pixels are in `Result.images`.
    With one, a file that is named twice is done once. It may be NAME.tar, or with `pack` a folder for shards
    of so many samples; an archive's results come once it is whole.

    A run that cannot work raises UsageError at once; the work is done as the results are asked for, and
    leaving the loop stops it and frees its memory. A bad file is a Result whose status is "failed".

        for result in gpuproc.run("photos/", [gpuproc.PyrDown(levels=2)], "thumbs/"):
            print(result.input, result.status, result.error or result.outputs)
    """
    if not (chain := as_chain(steps)):
        raise UsageError("give one or more steps, such as [gpuproc.PyrDown()]")
    settings = Settings(device, workers, memory, codec, max_pixels, quality, existing, fail_fast, subsampling)
    settings = replace(
        settings,
        frame=frame,
        bands=bands,
        orient=orient,
        strict=strict,
        keep_metadata=keep_metadata,
        keep_gps=keep_gps,
    )
    if shard is not None and not (isinstance(shard, tuple | list) and len(shard) == 2):
        raise UsageError(f"shard is (I, N), such as (0, 8); got {shard!r}")
    if output is None and (format is not None or name is not None):
        raise UsageError("format and name need an output")
    if output is None and pack is not None:
        raise UsageError("pack needs an output")
    if output is None and cluster is not None and chain[-1].suffixes:
        raise UsageError("pixels do not come back from a cluster: give an output")
    destination = None if output is None else Destination(os.fsdecode(output), format, name, pack)
    jobs = plan(
        inputs,
        chain,
        destination,
        recursive=recursive,
        include=include,
        keep_repeats=output is None,
        all_frames=frame == "all",
    )
    settings = replace(settings, keeps_types=keeps_types(chain, destination))
    own = jobs if shard is None else take_shard(jobs, *shard)
    resume = None if destination is None else resuming(chain, settings, destination, own, jobs)
    return results_of(own, jobs, chain, settings, cluster, lacking(chain, jobs), resume)


def results_of(
    jobs: Jobs,
    all_jobs: Jobs,
    steps: Sequence[Step],
    settings: Settings,
    cluster: str | None,
    last: Results | None = None,
    resume: Resume | None = None,
) -> Generator[Result, None, None]:
    """`all_jobs` are those of every shard. `last` follows the jobs' own results."""
    said = set()

    def notice(message: str) -> None:
        if message not in said:
            said.add(message)
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    steps = surveyed(steps, settings, all_jobs, cluster, notice)
    with (
        open_run(steps, settings, jobs, cluster, notice, resume and resume(steps)) as engine,
        contextlib.closing(engine.run(jobs)) as run,
    ):
        for results in run:
            yield from results
    yield from last or ()
