"""From what the user named to jobs: gives `gpuproc.io` what it must know of formats and steps."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence

from gpuproc.codecs import READABLE_EXTENSIONS, format_for
from gpuproc.core.errors import InputError, UsageError
from gpuproc.engine.chain import check_chain, output_extension
from gpuproc.io.columns import Column
from gpuproc.io.guards import refuse_collisions, refuse_overwriting
from gpuproc.io.inputs import find_inputs
from gpuproc.io.jobs import Jobs
from gpuproc.io.naming import Naming
from gpuproc.io.places import Places
from gpuproc.ops.base import Step, overrides

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


class Destination(Naming):
    """Where outputs go: -o, --format and --name, checked against the formats that can be written."""

    def __init__(self, location: str, format: str | None = None, name: str | None = None) -> None:
        super().__init__(location, format, name, lambda path: format_for(path).name)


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
) -> Jobs:
    """One job an input, with no output if there is no destination.

    Raises UsageError if an output would replace an input or another output.
    `also_read` and `also_written` are the run's other files, such as a list and a legend.
    """
    if steps:
        check_chain(steps)
    if destination is not None and not steps[-1].suffixes:
        raise UsageError("the last step only measures, so there is nothing to write: leave the output out")
    arguments = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    places = Places()
    groups = find_inputs(
        [os.fsdecode(argument) for argument in arguments],
        READABLE_EXTENSIONS,
        places,
        listed=listed,
        recursive=recursive,
        include=[include] if isinstance(include, str) else include,
        output_folder=None if destination is None else destination.location,
        keep_repeats=keep_repeats,
    )
    outputs = [] if destination is None else destination.outputs(groups, output_extension(steps))
    jobs = Jobs(
        Column((group.folder, group.names) for group in groups),
        Column((group.relative_folder, group.relative_names) for group in groups),
        Column((each.folder, each.names) for each in outputs) if outputs else None,
    )
    if outputs or also_written:
        suffixes = steps[-1].suffixes
        read = itertools.chain(also_read, *(step.reads for step in steps), _side_inputs(jobs, steps))
        refuse_overwriting(groups, read, outputs, suffixes, also_written, places)
        refuse_collisions(outputs, suffixes, also_written, places)
    return jobs


def _side_inputs(jobs: Jobs, steps: Sequence[Step]) -> Iterator[str]:
    for step in filter(_may_have_side_inputs, steps):
        found: dict[str, None] = {}
        for path, relative in zip(jobs.paths, jobs.relatives, strict=True):
            with contextlib.suppress(InputError):  # The file fails in its turn.
                found.update(dict.fromkeys(step.side_inputs(path, relative)))
        yield from found


def _may_have_side_inputs(step: Step) -> bool:
    return overrides(step, "side_inputs", "companion_path", "companion_paths")
