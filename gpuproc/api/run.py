"""The batch engine from Python."""

import contextlib
import os
import warnings
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from gpuproc.core.errors import Error, UsageError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.engine.engine import MAX_THREADED_SAMPLES
from gpuproc.engine.plan.planning import Destination, PathLike, Paths, Selection, seed_for
from gpuproc.engine.planned import PlannedRun
from gpuproc.engine.results import Result, Results
from gpuproc.engine.settings import Settings, working_folder
from gpuproc.ops.chains.chain import as_steps
from gpuproc.ops.step import Step
from gpuproc.samples.annotations import MIN_VISIBLE
from gpuproc.samples.packs import PackedSamples
from gpuproc.samples.requests import Members, member_requests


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
    kind: str | None = None,
    members: Members | None = None,
    mask_fill: int | None = None,
    min_visible: float = MIN_VISIBLE,
    classes: str | None = None,
    shuffle: bool = False,
    seed: int | None = None,
) -> Generator[Result, None, None]:
    """Put files, folders, archives or globs through `steps`, and yield each input's Result in input order.

    The options are the command line's: `existing` is "fail", "overwrite" or "skip", `memory` is in bytes
    and `shard` is (I, N). With no `output` nothing is written, and the pixels are in `Result.images`.
    With one, a file that is named twice is done once. It may be NAME.tar, or with `pack` a folder for shards
    of so many samples; an archive's results come once it is whole.

    `members` is --with, as in {"mask": "masks/", "copy": [".txt", ".json"]}. With no output, the images of
    those members follow the picture in `Result.images`. {"boxes": "annotations.json"} names annotations, and
    an object that keeps less than `min_visible` of its area is left out. A COCO file is written when the
    loop ends.

    A run that cannot work raises UsageError at once; the work is done as the results are asked for, and
    leaving the loop stops it and frees its memory. A bad file is a Result whose status is "failed".

        for result in gpuproc.run("photos/", [gpuproc.PyrDown(levels=2)], "thumbs/"):
            print(result.input, result.status, result.error or result.outputs)
    """
    if not (chain := as_steps(steps)):
        raise UsageError("give one or more steps, such as [gpuproc.PyrDown()]")
    settings = Settings(
        *(device, workers, memory, codec, max_pixels, quality, existing, fail_fast, subsampling),
        frame=frame,
        bands=bands,
        orient=orient,
        strict=strict,
        keep_metadata=keep_metadata,
        keep_gps=keep_gps,
        kind=kind,
        mask_fill=mask_fill,
        min_visible=min_visible,
        reports_transforms=True,
    )
    if classes not in (None, "folders"):
        raise UsageError(f'classes is "folders" or None; got {classes!r}')
    if shard is not None and not (isinstance(shard, tuple | list) and len(shard) == 2):
        raise UsageError(f"shard is (I, N), such as (0, 8); got {shard!r}")
    if output is None and (format is not None or name is not None):
        raise UsageError("format and name need an output")
    if output is None and pack is not None:
        raise UsageError("pack needs an output")
    destination = None if output is None else Destination(os.fsdecode(output), format, name, pack)
    selection = Selection(
        recursive,
        include,
        keep_repeats=output is None,
        all_frames=frame == "all",
        members=member_requests(members),
        classes=classes is not None,
        seed=seed_for(shuffle, seed),
    )
    planned = PlannedRun(
        inputs, chain, settings if cluster else settings.anchored(), destination, selection, shard
    )
    if output is None and cluster is not None and planned.chain.ends_in_images:
        raise UsageError("pixels do not come back from a cluster: give an output")
    is_relative = cluster is not None or (destination is not None and not os.path.isabs(destination.location))
    return results_of(planned, cluster, working_folder() if is_relative else None)


def results_of(
    planned: PlannedRun, cluster: str | None = None, folder: str | None = None
) -> Generator[Result, None, None]:
    """`folder` must be the working folder when the run starts, since the outputs are made ready there."""
    said = set()

    def notice(message: str) -> None:
        if message not in said:
            said.add(message)
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    if folder not in (None, working_folder()):
        raise UsageError(
            f"this run was planned in {folder}, and the working folder has changed: give absolute paths"
        )
    # A few files are done at once by threads, before the caller can change the folder that those follow.
    samples, settings = planned.samples, planned.settings
    waits_for_caller = isinstance(samples, PackedSamples) or (
        samples.outputs is None and planned.chain.ends_in_images
    )
    is_short = (
        len(samples) <= MAX_THREADED_SAMPLES and settings.folder == working_folder() and not waits_for_caller
    )
    if is_short:
        planned.settings = replace(settings, folder="")
    with planned.open(cluster, notice) as engine, contextlib.closing(engine.run(planned.samples)) as run:
        for results in _finished(run) if is_short else run:
            yield from results
    yield from planned.unpaired


def _finished(run: Iterator[Results]) -> Iterator[Results]:
    """The same results and the same error, once the run has ended."""
    done: list[Results] = []
    try:
        done.extend(run)
    except Error:
        yield from done
        raise
    yield from done
