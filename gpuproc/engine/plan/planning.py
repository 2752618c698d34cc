"""From what the user named to jobs: gives `gpuproc.io` what it must know of formats and steps."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np

from gpuproc.codecs import READABLE_EXTENSIONS, format_for
from gpuproc.codecs.registry import READABLE, UNWRITTEN_EXTENSIONS
from gpuproc.core.errors import InputError, UsageError
from gpuproc.engine.plan.chain import check_chain, output_extension
from gpuproc.engine.plan.side_outputs import side_extension, side_output_of
from gpuproc.io.archives.contents import Archives
from gpuproc.io.find.columns import Group, Outputs, PathColumn, rows_of
from gpuproc.io.find.frames import by_frame
from gpuproc.io.find.inputs import find_inputs
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.find.places import Places
from gpuproc.io.jobs import Jobs
from gpuproc.io.output.guards import refuse_collisions, refuse_overwriting
from gpuproc.io.output.naming import Naming
from gpuproc.io.packs import plan_packs
from gpuproc.ops.step import Step, overrides

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


class Destination(Naming):
    """Where outputs go: -o, --format, --name and --pack, checked against the formats that can be written."""

    def __init__(
        self, location: str, format: str | None = None, name: str | None = None, pack: int | None = None
    ) -> None:
        if pack is not None and not (isinstance(pack, Integral) and pack >= 1):
            raise UsageError(f"pack is a whole number from 1 up; got {pack!r}")
        super().__init__(
            location, format, name, lambda path: format_for(path).name, pack, UNWRITTEN_EXTENSIONS
        )


def plan(
    inputs: Paths,
    steps: Sequence[Step] = (),
    destination: Destination | None = None,
    *,
    recursive: bool = False,
    include: str | Sequence[str] = (),
    listed: Sequence[str] = (),
    also_read: Sequence[str] = (),
    also_written: Sequence[str] = (),
    keep_repeats: bool = False,
    passed_over: PassedOver | None = None,
    all_frames: bool = False,
) -> Jobs:
    """One job an input, with no output if there is no destination.

    Raises UsageError if an output would replace an input or another output.
    `also_read` and `also_written` are the run's other files, such as a list and a legend.
    `passed_over` is told of the files that are found and not taken.
    """
    if steps:
        check_chain(steps)
    if destination is not None and not steps[-1].suffixes:
        raise UsageError("the last step only measures, so there is nothing to write: leave the output out")
    side = side_extension(steps, destination is not None)
    arguments = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    places, passed_over = Places(), passed_over or PassedOver()
    is_packed = destination is not None and destination.is_packed
    archives = Archives(READABLE_EXTENSIONS, _is_image, is_packed, passed_over)
    groups = find_inputs(
        [os.fsdecode(argument) for argument in arguments],
        READABLE_EXTENSIONS,
        places,
        archives,
        passed_over,
        listed=listed,
        recursive=recursive,
        include=[include] if isinstance(include, str) else include,
        output_folder=None if destination is None else destination.location,
        keep_repeats=keep_repeats,
    )
    frames = None
    if all_frames:
        from gpuproc.engine.plan.frame_counts import frame_counts

        # After a dot, the frames stay in the sample that has their labels.
        separator = "." if archives.carried_rows else "_"
        groups, frames = by_frame(groups, frame_counts(_jobs(groups, [], archives)), separator)
    outputs = [] if destination is None else destination.outputs(groups, output_extension(steps))
    jobs = replace(_jobs(groups, outputs, archives), frames=frames, side=side)
    if destination is not None and is_packed:
        jobs = _with_carried(jobs, groups, archives)
        jobs = plan_packs(
            jobs, steps[-1].suffixes, destination.is_renamed, destination.location, destination.pack
        )
        outputs, also_written = [], [*also_written, *(pack.path for pack in jobs.packs)]
    if outputs or also_written:
        suffixes = steps[-1].suffixes
        read = itertools.chain(
            also_read, archives.paths, *(step.reads for step in steps), _side_inputs(jobs, steps)
        )
        outputs = [each for each in outputs if not each.inputs.is_refused]
        outputs += [each.with_extension(side) for each in outputs if side]
        refuse_overwriting(
            [group for group in groups if group.rows is None], read, outputs, suffixes, also_written, places
        )
        refuse_collisions(outputs, suffixes, also_written, places)
    return jobs


def keeps_types(steps: Sequence[Step], destination: Destination | None) -> bool:
    return destination is not None and not (destination.extension or output_extension(steps))


def _jobs(groups: list[Group], outputs: list[Outputs], archives: Archives) -> Jobs:
    return Jobs(
        PathColumn((group.folder, group.names) for group in groups),
        PathColumn((group.relative_folder, group.relative_names) for group in groups),
        PathColumn((each.folder, each.names) for each in outputs) if outputs else None,
        archives.members(rows_of(groups if archives.paths else groups[:1])),
    )


def _is_image(start: bytes) -> bool:
    return any(format.matches(start) for format in READABLE)


def _with_carried(jobs: Jobs, groups: list[Group], archives: Archives) -> Jobs:
    """The jobs, and among them in their archives' order one for each member that is carried over."""
    if not archives.carried_rows:
        return jobs
    rows, names, carried = rows_of(groups), archives.carried_names, np.array(archives.carried_rows)
    together = Jobs(
        [*jobs.paths, *archives.carried_paths],
        [*jobs.relatives, *names],
        [*(jobs.outputs or ()), *names],
        archives.members(np.concatenate([rows, carried])),
        jobs.frames and [*jobs.frames, *[None] * len(names)],
        jobs.side,
    )
    # A file that is in no archive stays after the member before it.
    return together.take(np.concatenate([np.maximum.accumulate(rows), carried]).argsort(kind="stable"))


def _side_inputs(jobs: Jobs, steps: Sequence[Step]) -> Iterator[str]:
    finders = [step.side_inputs for step in filter(_may_have_side_inputs, steps)]
    for find in [*finders, side.inputs] if (side := side_output_of(steps)) else finders:
        found: dict[str, None] = {}
        for path, relative in zip(jobs.paths, jobs.relatives, strict=True):
            with contextlib.suppress(InputError):  # The file fails in its turn.
                found.update(dict.fromkeys(find(path, relative)))
        yield from found


def _may_have_side_inputs(step: Step) -> bool:
    return overrides(step, "side_inputs", "companion_path", "companion_paths")
