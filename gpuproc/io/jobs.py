"""The inputs of a run, each with the name of its output."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from typing import Any, NamedTuple, Self

from gpuproc.core.spec import Array
from gpuproc.io.find.columns import folders_of
from gpuproc.io.sources.entries import Entries, Entry


class Job(NamedTuple):
    """One input. `output` is the file to write, before a step's suffix is added to its stem.

    If it is a `member` of an archive, `path` leads through the archive as through a folder. It has a
    `frame` where a run takes all the frames of each file. `side` is the extension of the file that goes
    beside each output, if one does.
    """

    path: str
    relative: str
    output: str | None = None
    member: Entry | None = None
    frame: int | None = None
    side: str = ""

    @property
    def refusal(self) -> str | None:
        """Why it will fail, where the plan already knows."""
        return self.member.refusal if self.member else None

    def outputs(self, suffixes: tuple[str, ...]) -> tuple[str, ...]:
        """The images, and then their side files."""
        if self.output is None or (self.member and self.member.refusal):
            return ()
        if (suffixes == ("",) and not self.side) or (self.member and self.member.is_carried):
            return (self.output,)
        stem, extension = os.path.splitext(self.output)
        endings = (extension, self.side) if self.side else (extension,)
        return tuple(stem + suffix + ending for ending in endings for suffix in suffixes)


@dataclass(frozen=True, slots=True)
class Jobs:
    """Jobs as columns, so that a million of them are planned and shared out with no object for each.

    `outputs` is None if nothing is written, and `members` if no input is in an archive.
    """

    paths: Sequence[str]
    relatives: Sequence[str]
    outputs: Sequence[str] | None = None
    members: Entries | None = None
    frames: Sequence[int | None] | None = None
    side: str = ""

    @classmethod
    def of(cls, jobs: Iterable[Job]) -> Self:
        listed = list(jobs)
        outputs = [job.output for job in listed if job.output is not None]
        return cls([job.path for job in listed], [job.relative for job in listed], outputs or None)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Job:
        output = self.outputs[index] if self.outputs else None
        member = None if self.members is None else self.members[index]
        frame = self.frames[index] if self.frames else None
        return Job(self.paths[index], self.relatives[index], output, member, frame, self.side)

    def __iter__(self) -> Iterator[Job]:
        rest = (column or repeat(None) for column in (self.outputs, self.members, self.frames))
        return map(Job, self.paths, self.relatives, *rest, repeat(self.side))

    def part(self, start: int, end: int) -> "Jobs":
        outputs = self.outputs[start:end] if self.outputs else None
        members = self.members and self.members.take(slice(start, end))
        frames = self.frames and self.frames[start:end]
        return Jobs(self.paths[start:end], self.relatives[start:end], outputs, members, frames, self.side)

    def take(self, indices: Array) -> "Jobs":
        """The jobs of these numbers, in this order."""
        numbers = indices.tolist()
        if numbers == list(range(len(self))):
            return Jobs(self.paths, self.relatives, self.outputs, self.members, self.frames, self.side)

        def taken(column: Sequence[Any]) -> list[Any]:
            return list(map(list(column).__getitem__, numbers))

        outputs = None if self.outputs is None else taken(self.outputs)
        members, frames = self.members and self.members.take(indices), self.frames and taken(self.frames)
        return Jobs(taken(self.paths), taken(self.relatives), outputs, members, frames, self.side)

    def without_outputs(self) -> "Jobs":
        return Jobs(self.paths, self.relatives, None, self.members, self.frames)

    def image_outputs(self) -> Iterator[str]:
        """The outputs, less those of members that are refused or carried over."""
        if self.members is None:
            return iter(self.outputs or ())
        return compress(self.outputs or (), ~(self.members.refused | self.members.carried))

    def output_folders(self) -> set[str]:
        return folders_of(self.outputs or ())

    def size_of(self, index: int) -> int:
        """An input's bytes. Raises OSError."""
        job = self[index]
        return os.path.getsize(job.path) if job.member is None else job.member.size
