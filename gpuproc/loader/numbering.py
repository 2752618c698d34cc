"""The numbers that `batches` gives to its images, which the caller uses to look up their labels."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.engine.plan.planning import Paths
from gpuproc.io.archives.contents import is_archive_name
from gpuproc.io.find.walking import WILDCARD
from gpuproc.io.jobs import Jobs


class Numbered(NamedTuple):
    """`places` has each job's index in `paths`. It is None where that is the job's own number."""

    jobs: Jobs
    paths: Sequence[str]
    places: Array | None = None


def numbered(inputs: Paths, plan: Callable[[list[str]], Jobs]) -> Numbered:
    """A file keeps its place in the caller's list. What folders, archives and globs hold comes after its end.

    Where the list names no file, or every file stands for its frames, the images are numbered from 0.
    """
    given = list(map(os.fsdecode, [inputs] if isinstance(inputs, str | os.PathLike) else inputs))
    jobs = _plain(plan(given))
    if jobs.frames:
        names = zip(jobs.paths, jobs.frames, strict=True)
        return Numbered(jobs, tuple(path if frame is None else f"{path}[{frame}]" for path, frame in names))
    if jobs.paths == tuple(given):
        return Numbered(jobs, jobs.paths)
    files = {place: path for place, path in enumerate(given) if not _holds_files(path)}
    if not files:
        return Numbered(jobs, jobs.paths)
    files_first = [*files.values(), *(path for place, path in enumerate(given) if place not in files)]
    if files_first != given:
        jobs = _plain(plan(files_first))
    places: list[int] = []
    for place, path in files.items():
        # The jobs start with these files, in this order, less those that `include` left out.
        if len(places) < len(jobs) and jobs.paths[len(places)] == path:
            places.append(place)
    paths = (*given, *jobs.paths[len(places) :])
    return Numbered(jobs, paths, np.array([*places, *range(len(given), len(paths))], np.int64))


def _holds_files(path: str) -> bool:
    is_glob = WILDCARD.search(path) and not os.path.lexists(path)
    return bool(is_glob or is_archive_name(path) or os.path.isdir(path))


def _plain(jobs: Jobs) -> Jobs:
    """With tuples for columns, which are quick to shuffle."""
    return Jobs(tuple(jobs.paths), tuple(jobs.relatives), None, jobs.members, jobs.frames)
