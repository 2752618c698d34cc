"""The samples of a run, stored as columns so that a million of them need no object each."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, repeat, takewhile
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import Cause
from gpuproc.core.names import NUMBER, is_open
from gpuproc.core.records import record
from gpuproc.core.spec import Array, Rectangle
from gpuproc.io.find.columns import PathColumn, folders_of
from gpuproc.io.sources.entries import Archive, Entries, EntriesBuilder, Entry
from gpuproc.io.sources.source import Source
from gpuproc.samples.kinds import Kind


class Role(NamedTuple):
    """What a member is to its sample. Many members share one role.

    kind: None for a member that is of the chain's own kind, and goes through every step.
    inferred: the kind that such a member's name shows. It counts if the user has stated none.
    is_input: the member was found among the inputs, so it has a line of its own in the report.
    need: its position among the chain's needs, if a step asked for it.
    is_shared: every sample has this same file, so it is decoded once.
    content: the bytes of a member that is made up and not read, such as a class.
    may_be_copied: if it turns out not to be an image that fits, it is copied.
    refusal: why the sample will fail, if the plan already knows.
    window: the part of a large image that this sample takes, and the width and the height of the whole.
    """

    kind: Kind | None = None
    inferred: Kind | None = None
    is_input: bool = False
    need: int | None = None
    is_shared: bool = False
    content: bytes | None = None
    may_be_copied: bool = False
    refusal: Cause | None = None
    window: tuple[Rectangle, tuple[int, int]] | None = None


MAIN = Role(is_input=True)


class Member(NamedTuple):
    """One source of bytes, and the file that is made of it.

    `path` leads through an archive as through a folder, and `entry` then says where the bytes lie.
    `frame` is set where a run takes all the frames of each file.
    """

    path: str
    relative: str
    output: str | None = None
    entry: Entry | None = None
    frame: int | None = None
    role: Role = MAIN

    @property
    def name(self) -> str:
        return self.relative[self.relative.rfind("/") + 1 :]

    @property
    def label(self) -> str:
        return self.path if self.frame is None else f"{self.path}[{self.frame}]"

    @property
    def refusal(self) -> str | None:
        return self.role.refusal or (self.entry.refusal if self.entry else None)


# This takes half the time of `Member(...)`, which runs Python code.
_new_member: Callable[[Iterable[Any]], Member] = partial(tuple.__new__, Member)
# A lone picture is a sample of one member.
Sample = tuple[Member, ...]


def main_of(sample: Sequence[Member]) -> Member:
    """The member that the sample is named after: its first picture, if it has one."""
    for member in sample:
        if member.role.kind is None:
            return member
    return sample[0]


def refusal_of(sample: Sequence[Member]) -> str | None:
    """Why the sample will fail, if the plan already knows."""
    return next(filter(None, (member.refusal for member in sample)), None)


def repeats_names(sample: Sequence[Member]) -> bool:
    """True for the windows of a large image after its first, which all reserve the same names."""
    window = main_of(sample).role.window
    return window is not None and window[0][:2] != (0, 0)


def common_start(lists: Sequence[list[str]]) -> list[str]:
    return [parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*lists, strict=False))]


def shared_key(names: Sequence[str]) -> str:
    """The start that these names have in common, up to a dot."""
    stems = [os.path.splitext(name)[0].split(".") for name in names]
    return ".".join(common_start(stems))


def sources_of(sample: Sample) -> tuple[Source, ...]:
    """The files that are this sample's own."""
    return tuple([Source(each.path, each.entry) for each in sample if each.path and not each.role.is_shared])


def own_files(sample: Sample, images: bool) -> list[str]:
    """The paths of its images, the main one first, or else of its other members. None is in an archive."""
    members = [each for each in sample if each.entry is None and each.frame is None and each.path]
    return [
        path
        for path, *_, role in sorted(members, key=lambda each: each.role.kind is not None)
        if images == (role.kind is None or role.kind.is_image)
        and not (role.is_shared or role.window or role.refusal or role.content is not None)
    ]


def outputs_of(sample: Sample, suffixes: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Each member's files: one for each suffix, which goes after the part of the name that they all share."""
    if suffixes == ("",) or main_of(sample).role.kind is not None:
        return [(member.output,) if member.output else () for member in sample]
    key = shared_key([os.path.basename(member.output) for member in sample if member.output])
    outputs: list[tuple[str, ...]] = []
    for member in sample:
        if path := member.output:
            cut = path.rfind("/") + 1 + len(key) if key else len(os.path.splitext(path)[0])
            outputs.append(tuple(path[:cut] + suffix + path[cut:] for suffix in suffixes))
        else:
            outputs.append(())
    return outputs


def all_outputs_of(sample: Sample, suffixes: tuple[str, ...]) -> list[str]:
    if len(sample) == 1 and suffixes == ("",):
        return [sample[0].output] if sample[0].output else []
    return [path for paths in outputs_of(sample, suffixes) for path in paths]


def suffixes_of(sample: Sample, reserved: tuple[str, ...], found: Iterable[str]) -> tuple[str, ...]:
    """The suffixes of a sample that is not run. Its main member's `found` outputs settle the open ones."""
    if not is_open(reserved):
        return reserved
    marked = "".join(outputs_of(sample, (NUMBER,))[sample.index(main_of(sample))])
    start, _, end = marked.partition(NUMBER)
    if NUMBER not in marked:  # A sample with no image keeps its names.
        return ("",)
    suffixes = (
        path[len(start) : len(path) - len(end)]
        for path in ([] if repeats_names(sample) else sorted(found))
        if path.startswith(start) and path.endswith(end)
    )
    return tuple(suffix for suffix in suffixes if "." not in suffix)


@record
class Samples:
    """Each column has a row for each member, and is None where it would hold only the default.

    `starts` has the first row of each sample, and then the number of rows. It is None if every sample is
    one member.
    """

    paths: Sequence[str]
    relatives: Sequence[str]
    outputs: Sequence[str | None] | None = None
    entries: Entries | None = None
    frames: Sequence[int | None] | None = None
    roles: Sequence[Role] | None = None
    starts: Array | None = None

    @classmethod
    def of(cls, samples: Iterable[Sequence[Member]]) -> "Samples":
        paths, relatives, outputs, frames, roles = columns = [list[Any]() for _ in range(5)]
        entries, starts = EntriesBuilder(), array("q", [0])
        for sample in samples:
            for path, relative, output, entry, frame, role in sample:
                paths.append(path)
                relatives.append(relative)
                outputs.append(output)
                entries.append(entry)
                frames.append(frame)
                roles.append(role)
            starts.append(len(paths))
        for column, default in zip(columns[2:], (None, None, MAIN), strict=True):
            if column.count(default) == len(column):
                column.clear()
        bounds = None if len(starts) == len(paths) + 1 else np.array(starts)
        return cls(
            paths, relatives, outputs or None, entries.finished(), frames or None, roles or None, bounds
        )

    def __len__(self) -> int:
        return len(self.paths) if self.starts is None else len(self.starts) - 1

    def __getitem__(self, index: int) -> Sample:
        if self.starts is None:
            return (self._member(index),)
        return tuple(map(self._member, range(*self.starts[index : index + 2].tolist())))

    def __iter__(self) -> Iterator[Sample]:
        members = self.members()
        if self.starts is None:
            return zip(members)
        return (tuple(islice(members, size)) for size in np.diff(self.starts).tolist())

    def members(self) -> Iterator[Member]:
        optional = (column or repeat(None) for column in (self.outputs, self.entries, self.frames))
        rows = zip(self.paths, self.relatives, *optional, self.roles or repeat(MAIN), strict=False)
        return map(_new_member, rows)

    def mains(self) -> "Samples":
        """Each sample's main member alone."""
        return self if self.starts is None else Samples.of([main_of(sample)] for sample in self)

    @property
    def inputs(self) -> int:
        """How many lines they have in a report."""
        return len(self) if self.starts is None else int(self.inputs_in_each().sum())

    def inputs_in_each(self) -> Array:
        if self.roles is None:
            return np.ones(len(self), np.int64) if self.starts is None else np.diff(self.starts)
        return self._summed(np.array([role.is_input for role in self.roles], np.int64))

    def refused(self) -> Array:
        """Whether each sample is already known to fail."""
        flags = np.zeros(len(self.paths), np.int64)
        if self.roles is not None:
            flags += [role.refusal is not None for role in self.roles]
        return self._summed(flags if self.entries is None else flags + self.entries.refused) > 0

    def other_files(self) -> Iterator[str]:
        """The files and the archives that hold the members which are no inputs."""
        others = (each for each in self.members() if not each.role.is_input) if self.roles else ()
        origins = (each.path if each.entry is None else each.entry.origin for each in others)
        yield from {origin.path if isinstance(origin, Archive) else origin for origin in origins} - {""}

    def part(self, start: int, end: int) -> "Samples":
        """It pickles without the rest."""
        starts = None
        if self.starts is not None:
            starts = self.starts[start : end + 1]
            start, end, starts = int(starts[0]), int(starts[-1]), starts - starts[0]
        rows = slice(start, end)
        outputs, frames, roles = (
            column and column[rows] for column in (self.outputs, self.frames, self.roles)
        )
        entries = self.entries and self.entries.take(rows)
        return Samples(self.paths[rows], self.relatives[rows], outputs, entries, frames, roles, starts)  # type: ignore[arg-type]

    def take(self, indices: Array) -> "Samples":
        """The samples with these numbers, in this order."""
        if np.array_equal(indices, np.arange(len(self))):
            return self
        rows, starts = indices, None
        if self.starts is not None:
            sizes = np.diff(self.starts)[indices]
            starts = np.concatenate([[0], sizes.cumsum()])
            rows = np.repeat(self.starts[indices] - starts[:-1], sizes) + np.arange(starts[-1])
        numbers = rows.tolist()

        def taken(column: Any) -> Any:
            return column and list(map(list(column).__getitem__, numbers))

        paths, relatives, outputs, frames, roles = map(
            taken, (self.paths, self.relatives, self.outputs, self.frames, self.roles)
        )
        return Samples(
            paths, relatives, outputs, self.entries and self.entries.take(rows), frames, roles, starts
        )

    def without_outputs(self) -> "Samples":
        return Samples(self.paths, self.relatives, None, self.entries, self.frames, self.roles, self.starts)

    def output_folders(self) -> set[str]:
        outputs: Any = self.outputs or ()
        return folders_of(outputs if isinstance(outputs, PathColumn) else list(filter(None, outputs)))

    def size_of(self, index: int) -> int:
        """The bytes of a sample's main member. Raises OSError."""
        member = main_of(self[index])
        return os.path.getsize(member.path) if member.entry is None else member.entry.size

    def _summed(self, column: Array) -> Array:
        return column if self.starts is None or not len(self) else np.add.reduceat(column, self.starts[:-1])

    def _member(self, row: int) -> Member:
        output, frame = self.outputs and self.outputs[row], self.frames and self.frames[row]
        entry = self.entries and self.entries[row]
        role = self.roles[row] if self.roles else MAIN
        return _new_member((self.paths[row], self.relatives[row], output, entry, frame, role))
