"""From what the user named to jobs, refusing a run that would harm an input or lose an output."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from gpuproc.core.errors import FatalError, InputError, UsageError
from gpuproc.engine.chain import check_chain, output_extension
from gpuproc.io.inputs import Identity, find_inputs, identity
from gpuproc.io.jobs import Job, Jobs
from gpuproc.io.naming import Destination
from gpuproc.io.writing import sweep
from gpuproc.ops.base import Step

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

_MOST_LINKS = 40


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
    """One job an input, with no output if there is no destination. Nothing on disk is changed.

    `also_read` and `also_written` are the run's other files, such as a kernel and a legend.
    """
    if steps:
        check_chain(steps)
    if destination is not None and not steps[-1].suffixes:
        raise UsageError("the last step only measures, so there is nothing to write: leave the output out")
    arguments = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    found = find_inputs(
        [os.fsdecode(argument) for argument in arguments],
        listed,
        recursive,
        [include] if isinstance(include, str) else include,
        None if destination is None else destination.location,
        keep_repeats,
    )
    if destination is None:
        jobs = [Job(path, relative) for path, relative in found]
    else:
        jobs = destination.jobs(found, output_extension(steps))
    if destination is not None or also_written:
        suffixes = steps[-1].suffixes
        outputs = itertools.chain(also_written, (path for job in jobs for path in job.outputs(suffixes)))
        _refuse_overwriting(outputs, itertools.chain(also_read, _files_read(jobs, steps)))
        _refuse_collisions(jobs, suffixes, also_written)
    return Jobs.of(jobs)


def prepare_output_folders(jobs: Jobs) -> None:
    """Remove what killed runs left, and spare a run that could write nothing a failure for every file."""
    folders = sorted({_split(job.output)[0] for job in jobs if job.output is not None})
    if folders and all(map(_why_unwritable, folders)):
        raise FatalError(f"cannot write to {folders[0] or '.'}: {_why_unwritable(folders[0])}")
    for folder in folders:
        sweep(folder)


def _why_unwritable(folder: str) -> str | None:
    """A folder yet to be made is judged by the nearest one above it."""
    folder = folder.rstrip(os.sep) or folder
    while folder != os.path.dirname(folder) and not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    folder = folder or "."
    if not os.path.isdir(folder):
        return f"{folder} is not a folder"
    return None if os.access(folder, os.W_OK | os.X_OK) else f"no permission to write in {folder}"


def _refuse_collisions(jobs: list[Job], suffixes: tuple[str, ...], also_written: Sequence[str]) -> None:
    # Unless one suffix ends in another, different stems give different names, and a bank has many suffixes.
    ambiguous = any(one.endswith(other) for one, other in itertools.permutations(suffixes, 2))
    compared = suffixes if ambiguous else suffixes[:1]
    sources: dict[str, str] = {}
    for job in jobs:
        for output in job.outputs(compared):
            if output in sources:
                raise UsageError(
                    f"{sources[output]} and {job.path} would both be written to {output}: name a folder"
                    " above both (with -r), or tell them apart with --name '{stem}_{ext}'"
                )
            sources[output] = job.path
    for extra in also_written:
        name, place = os.path.basename(extra), os.path.realpath(extra)
        for job in jobs:
            if any(path.endswith(name) and os.path.realpath(path) == place for path in job.outputs(suffixes)):
                raise UsageError(f"{extra} is also the output of {job.path}")


def _files_read(jobs: list[Job], steps: Sequence[Step]) -> Iterator[str]:
    for job in jobs:
        yield job.path
        for step in steps:
            with contextlib.suppress(InputError):  # The file fails in its turn.
                yield from step.side_inputs(job.path, job.relative)


def _refuse_overwriting(outputs: Iterable[str], inputs: Iterable[str]) -> None:
    """Writing replaces a name in a folder, so no output may be a name that some input is reached by."""
    # Resolved by name first, since `new/../in` leads to `in` only once `new` has been made.
    real = cache(os.path.realpath)
    folder_identity = cache(lambda folder: identity(real(folder)))

    def entry(path: str) -> tuple[Identity | None, str]:
        folder, name = _split(path)
        return folder_identity(folder), name.casefold()

    @cache
    def names_in(folder: str) -> frozenset[str]:
        try:
            return frozenset(name.casefold() for name in os.listdir(real(folder)))
        except OSError:
            return frozenset()

    # Only an output that exists can be an input, so most runs never look at the inputs at all.
    taken: dict[tuple[Identity | None, str], list[str]] = {}
    for output in outputs:
        folder, name = _split(output)
        if name.casefold() in names_in(folder):
            taken.setdefault(entry(output), []).append(output)
    if not taken:
        return
    for path in inputs:
        for name in _names_on_the_way(path):
            for output in taken.get(entry(name), ()):
                # Letter case was folded in case the file system folds it; this settles whether it does.
                if identity(os.path.realpath(output)) == identity(name):
                    raise UsageError(
                        f"writing {output} would overwrite the input {path}: choose another -o, or if an"
                        " earlier run wrote it, narrow the inputs with --include or --files-from"
                    )


def _names_on_the_way(path: str) -> Iterator[str]:
    """The path, and each that its symbolic links lead through."""
    for _ in range(_MOST_LINKS):
        yield path
        try:
            path = os.path.join(os.path.dirname(path), os.readlink(path))
        except OSError:
            return


def _split(path: str) -> tuple[str, str]:
    """As `os.path.split`, at a fifth of its cost."""
    cut = path.rfind(os.sep) + 1
    return path[:cut], path[cut:]
