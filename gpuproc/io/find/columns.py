"""Paths stored as a folder and a list of names, so that a plan needs only one string for each file."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple, overload

from gpuproc.io.sources.entries import Entries


class InputGroup(NamedTuple):
    """Inputs that follow one another in one folder. A path is `folder + name`.

    A relative path is `relative_folder + relative_name`, and has no `..` and no root. The other fields
    record what the folder's listing showed, so that checks can be skipped.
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
    # Where the bytes of the files are, if they are in an archive.
    entries: Entries | None = None
    # True for an archive's damage or misnamed member. It is reported as a failure, and has no output.
    is_refused: bool = False

    def keeping(self, indices: Sequence[int]) -> "InputGroup":
        if len(indices) == len(self.names):
            return self
        names = [self.names[index] for index in indices]
        shared = self.names is self.relative_names
        relatives = names if shared else [self.relative_names[index] for index in indices]
        return self._replace(
            names=names, relative_names=relatives, entries=self.entries and self.entries.take(indices)
        )


class OutputGroup(NamedTuple):
    """The names of a group's outputs, before suffixes are added. `distinct` is as in InputGroup."""

    inputs: InputGroup
    folder: str
    names: list[str]
    distinct: bool = False
    in_archive: bool = False


class PathColumn(Sequence[str]):
    """Paths that are joined when asked for. A pickled one arrives as a list, so that workers join them."""

    def __init__(self, runs: Iterable[tuple[str, list[str]]]) -> None:
        self.runs = list(runs)
        self._starts = [0, *accumulate(len(names) for _, names in self.runs)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(folder.__add__, names) for folder, names in self.runs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _joined, (self.runs,)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...

    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        wanted = range(self._starts[-1])[index]
        if isinstance(wanted, int):
            run = bisect_right(self._starts, wanted) - 1
            folder, names = self.runs[run]
            return folder + names[wanted - self._starts[run]]
        if wanted.step != 1:
            return [self[each] for each in wanted]
        runs, run = [], bisect_right(self._starts, wanted.start) - 1
        while (first := self._starts[run]) < wanted.stop:
            folder, names = self.runs[run]
            runs.append((folder, names[max(wanted.start - first, 0) : wanted.stop - first]))
            run += 1
        return PathColumn(runs)


def _joined(runs: list[tuple[str, list[str]]]) -> list[str]:
    return list(PathColumn(runs))


def split(path: str) -> tuple[str, str]:
    """The folder with its final slash, if any, and the name."""
    cut = path.rfind("/") + 1
    return path[:cut], path[cut:]


def extension_of(name: str) -> str:
    """The part from the last dot on, in lower case. It is empty if there is no dot."""
    return name[name.rfind(".") :].lower() if "." in name else ""


def folders_of(paths: Sequence[str]) -> set[str]:
    if isinstance(paths, PathColumn):
        return {folder for folder, _ in paths.runs}
    return {path[: path.rfind("/") + 1] for path in paths}
