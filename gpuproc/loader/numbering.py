"""The numbers that `batches` gives to its images, which the caller uses to look up their labels."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.engine.plan.planning import Paths
from gpuproc.io.archives.contents import is_archive_name
from gpuproc.io.find.walking import WILDCARD
from gpuproc.samples.table import Samples


class Numbered(NamedTuple):
    """`places` has each sample's index in `paths`. It is None where that is the sample's own number.

    `given` is what the caller has named. Each sample's main member is its first.
    """

    samples: Samples
    paths: Sequence[str]
    given: list[str]
    places: Array | None = None


def numbered(inputs: Paths, plan: Callable[[list[str]], Samples]) -> Numbered:
    """A file keeps its place in the caller's list. What folders, archives and globs hold comes after its end.

    Where the list names no file, or every file stands for its frames, the images are numbered from 0.
    """
    given = list(map(os.fsdecode, [inputs] if isinstance(inputs, str | os.PathLike) else inputs))
    samples = _plain(plan(given))
    if samples.frames:
        return Numbered(samples, tuple(member.label for member in samples.mains().members()), given)
    found = main_paths(samples)
    if found == tuple(given):
        return Numbered(samples, found, given)
    files = {place: path for place, path in enumerate(given) if not _holds_files(path)}
    if not files:
        return Numbered(samples, found, given)
    files_first = [*files.values(), *(path for place, path in enumerate(given) if place not in files)]
    if files_first != given:
        samples = _plain(plan(files_first))
        found = main_paths(samples)
    places: list[int] = []
    for place, path in files.items():
        # The samples start with these files, in this order, less those that `include` left out.
        if len(places) < len(samples) and found[len(places)] == path:
            places.append(place)
    paths = (*given, *found[len(places) :])
    return Numbered(samples, paths, given, np.array([*places, *range(len(given), len(paths))], np.int64))


def main_paths(samples: Samples) -> tuple[str, ...]:
    return _of_mains(samples, tuple(samples.paths))


def main_relatives(samples: Samples) -> tuple[str, ...]:
    return _of_mains(samples, tuple(samples.relatives))


def _of_mains(samples: Samples, paths: tuple[str, ...]) -> tuple[str, ...]:
    return paths if samples.starts is None else tuple(map(paths.__getitem__, samples.starts[:-1].tolist()))


def _holds_files(path: str) -> bool:
    is_glob = WILDCARD.search(path) and not os.path.lexists(path)
    return bool(is_glob or is_archive_name(path) or os.path.isdir(path))


def _plain(samples: Samples) -> Samples:
    """With tuples for columns, which are quick to shuffle."""
    return replace(samples, paths=tuple(samples.paths), relatives=tuple(samples.relatives))
