"""Planning output archives: which samples go into which, and in what order."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array
from gpuproc.io.find.columns import folders_of, sample_of
from gpuproc.io.jobs import Job, Jobs

_MOST_USUAL_MEMBERS = 32


class Pack(NamedTuple):
    """One output archive, and its jobs."""

    path: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class PackedJobs(Jobs):
    """Jobs whose outputs are names in archives. `samples` numbers each one's sample, and never falls.

    `next_shard` is the path that would follow the last shard, or None if there is a single archive.
    `is_data_set` says that a sample is of use only whole. It is not so for a mere archive of cat.1.jpg,
    cat.2.jpg and so on.
    """

    samples: Array = field(kw_only=True)
    packs: Sequence[Pack] = field(kw_only=True)
    next_shard: str | None = field(kw_only=True)
    is_data_set: bool = field(kw_only=True)

    def output_folders(self) -> set[str]:
        return folders_of([pack.path for pack in self.packs])

    def as_reported(self, pack: Pack, start: int, end: int) -> Jobs:
        """Some of a pack's jobs, with the archive as their outputs' folder."""
        jobs = self.part(start, end)
        return replace(jobs, outputs=[f"{pack.path}/{name}" for name in jobs.outputs or ()])

    def keeping(self, is_kept: Array) -> "PackedJobs":
        """Whole samples or packs. A pack that is left empty is dropped."""
        before = np.concatenate([[0], is_kept.cumsum()])
        packs = [Pack(path, int(before[start]), int(before[end])) for path, start, end in self.packs]
        packs = [pack for pack in packs if pack.start < pack.end]
        columns = _columns(self.take(np.flatnonzero(is_kept)))
        return replace(self, **columns, samples=self.samples[is_kept], packs=packs)

    def notices(self) -> Iterator[str]:
        if self.next_shard is None:
            return
        sizes = np.bincount(self.samples)
        if sizes.max() > _MOST_USUAL_MEMBERS:
            key = sample_of(self.relatives[int(self.samples.searchsorted(sizes.argmax()))])
            yield f"{sizes.max():,} files are one sample, because all their names begin with {key} and a dot"


def plan_packs(
    jobs: Jobs, suffixes: tuple[str, ...], is_renamed: bool, location: str, samples_a_shard: int | None
) -> PackedJobs:
    """Put each sample's jobs together, where its first is. Raises UsageError if the names cannot work."""
    numbers: dict[str, int] = {}
    samples = np.array([numbers.setdefault(key, len(numbers)) for key in map(sample_of, jobs.relatives)])
    if (np.diff(samples) < 0).any():
        order = samples.argsort(kind="stable")
        jobs, samples = jobs.take(order), samples[order]
    names = jobs.outputs or ()
    if suffixes != ("",) or jobs.side or len(set(names)) < len(names):
        _refuse_collisions(jobs, suffixes)
    if jobs.members is not None and (is_renamed or suffixes != ("",)):
        _refuse_parting(jobs, samples, suffixes)
    if samples_a_shard is None:
        is_data_set = (
            jobs.members is not None and (np.bincount(samples)[samples[jobs.members.carried]] > 1).any()
        )
        packs, next_shard = [Pack(location, 0, len(jobs))], None
    else:
        is_data_set = True
        *packs, (next_shard, _, _) = _shards(jobs, samples, location, samples_a_shard)
    return PackedJobs(
        **_columns(jobs), samples=samples, packs=packs, next_shard=next_shard, is_data_set=bool(is_data_set)
    )


def _shards(jobs: Jobs, samples: Array, folder: str, size: int) -> list[Pack]:
    """An empty one follows the last. A sample that is already known to fail takes no room."""
    takes_room = np.ones(samples[-1] + 1, bool)
    if jobs.members is not None:
        takes_room[samples[jobs.members.refused]] = False
    starts = [0, *samples.searchsorted(np.flatnonzero(takes_room)[size::size]).tolist(), len(jobs)]
    paths = [os.path.join(folder, f"shard-{number:06}.tar") for number in range(len(starts))]
    return list(map(Pack, paths, starts, [*starts[1:], len(jobs)]))


def _columns(jobs: Jobs) -> dict[str, Any]:
    return {column.name: getattr(jobs, column.name) for column in fields(Jobs)}


def _refuse_collisions(jobs: Jobs, suffixes: tuple[str, ...]) -> None:
    writers: dict[str, int] = {}
    for index, job in enumerate(jobs):
        for name in job.outputs(suffixes):
            if (other := writers.setdefault(name, index)) != index:
                first = jobs[other]
                raise UsageError(
                    f"{first.path} and {job.path} would both be packed as {name}: {_cure(first, job)}"
                )


def _cure(first: Job, second: Job) -> str:
    if first.relative == second.relative:
        in_archive = first.member is not None or second.member is not None
        return (
            "give each archive a run and an -o of its own"
            if in_archive
            else "name a folder above both (with -r)"
        )
    if os.path.splitext(first.relative)[0] == os.path.splitext(second.relative)[0]:
        return "tell them apart with --name '{stem}.from_{ext}'"
    return "put {stem} in --name, or rename one"


def _refuse_parting(jobs: Jobs, samples: Array, suffixes: tuple[str, ...]) -> None:
    """Readers tell a sample by its members' names, so those from an archive must still agree."""
    for index in np.flatnonzero(np.diff(samples) == 0).tolist():
        first, second = jobs[index], jobs[index + 1]
        names = [*first.outputs(suffixes), *second.outputs(suffixes)]
        if (first.member or second.member) and len(set(map(sample_of, names))) > 1:
            cure = (
                "start --name with '{stem}.', as in '{stem}.small'"
                if suffixes == ("",)
                else "give --name '{stem}.out', which puts the step's suffixes after the dot"
            )
            raise UsageError(
                f"{first.path} and {second.path} are one sample, which the names {' and '.join(names)} would"
                f" part: {cure}"
            )
