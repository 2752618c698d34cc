"""Paths stored as a folder and its names, so that a plan's columns share one string a file."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple, overload

import numpy as np

from gpuproc.core.spec import Array


class Group(NamedTuple):
    """Inputs that follow one another in one folder. A path is `folder + name`.

    A relative path is `relative_folder + relative_name`, and has no `..` and no root. The other fields
    record what a folder's listing showed, so that checks can be skipped.
    """

    folder: str
    names: list[str]
    relative_folder: str
    relative_names: list[str]
    # The names that are symbolic links, or None if any may be.
    links: frozenset[str] | None = None
    # The extension that every name has, if there is one.
    extension: str | None = None
    # Whether the names are known to differ by more than letter case and Unicode form.
    distinct: bool = False
    # For an archive's members, their numbers among the plan's. They are not narrowed by `keeping`.
    rows: Sequence[int] | Array | None = None
    # Whether this is a member that will fail unread, and so has no output.
    is_refused: bool = False

    def keeping(self, indices: Sequence[int]) -> "Group":
        if len(indices) == len(self.names):
            return self
        names = [self.names[index] for index in indices]
        shared = self.names is self.relative_names
        relatives = names if shared else [self.relative_names[index] for index in indices]
        return self._replace(names=names, relative_names=relatives)


class Outputs(NamedTuple):
    """A group's outputs before suffixes are added. `distinct` means what it does in Group."""

    inputs: Group
    folder: str
    names: list[str]
    distinct: bool = False

    def with_extension(self, extension: str) -> "Outputs":
        return Outputs(
            self.inputs, self.folder, [os.path.splitext(name)[0] + extension for name in self.names]
        )


class PathColumn(Sequence[str]):
    """Paths that are joined when asked for. A slice is a plain list, and so pickles without the rest."""

    def __init__(self, runs: Iterable[tuple[str, list[str]]]) -> None:
        self.runs = list(runs)
        self._starts = [0, *accumulate(len(names) for _, names in self.runs)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(folder.__add__, names) for folder, names in self.runs)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> list[str]: ...

    def __getitem__(self, index: int | slice) -> str | list[str]:
        wanted = range(self._starts[-1])[index]
        if isinstance(wanted, int):
            run = bisect_right(self._starts, wanted) - 1
            folder, names = self.runs[run]
            return folder + names[wanted - self._starts[run]]
        if wanted.step != 1:
            return [self[each] for each in wanted]
        paths: list[str] = []
        run = bisect_right(self._starts, wanted.start) - 1
        while (first := self._starts[run]) < wanted.stop:
            folder, names = self.runs[run]
            paths += [folder + name for name in names[max(wanted.start - first, 0) : wanted.stop - first]]
            run += 1
        return paths


def split(path: str) -> tuple[str, str]:
    """The folder with its final slash, if any, and the name."""
    cut = path.rfind("/") + 1
    return path[:cut], path[cut:]


def sample_of(path: str) -> str:
    """What the members of a sample share: the path up to the first dot of its last part."""
    dot = path.find(".", path.rfind("/") + 1)
    return path if dot < 0 else path[:dot]


def rows_of(groups: Iterable[Group]) -> Array:
    """Each input's number among the plan's members, or 0."""
    return np.concatenate(
        [np.zeros(len(each.names), int) if each.rows is None else each.rows for each in groups]
    )


def folders_of(paths: Sequence[str]) -> set[str]:
    if isinstance(paths, PathColumn):
        return {folder for folder, _ in paths.runs}
    return {path[: path.rfind("/") + 1] for path in paths}
