"""The inputs of a run, each with the name of its output."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple, Self


class Job(NamedTuple):
    """One input. `output` is the file to write, before a step's suffix is added to its stem."""

    path: str
    relative: str
    output: str | None = None

    def outputs(self, suffixes: tuple[str, ...]) -> tuple[str, ...]:
        if self.output is None:
            return ()
        if suffixes == ("",):
            return (self.output,)
        stem, extension = os.path.splitext(self.output)
        return tuple(stem + suffix + extension for suffix in suffixes)


@dataclass(frozen=True, slots=True)
class Jobs:
    """Jobs as columns, so that a million of them are planned and shared out with no object for each.

    `outputs` is None if nothing is written.
    """

    paths: Sequence[str]
    relatives: Sequence[str]
    outputs: Sequence[str] | None = None

    @classmethod
    def of(cls, jobs: Iterable[Job]) -> Self:
        listed = list(jobs)
        outputs = [job.output for job in listed if job.output is not None]
        return cls([job.path for job in listed], [job.relative for job in listed], outputs or None)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Job:
        return Job(self.paths[index], self.relatives[index], self.outputs[index] if self.outputs else None)

    def __iter__(self) -> Iterator[Job]:
        return map(Job, self.paths, self.relatives, self.outputs or repeat(None))

    def part(self, start: int, end: int) -> "Jobs":
        outputs = self.outputs[start:end] if self.outputs else None
        return Jobs(self.paths[start:end], self.relatives[start:end], outputs)

    def without_outputs(self) -> "Jobs":
        return Jobs(self.paths, self.relatives)
