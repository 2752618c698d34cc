"""A run whose outputs go into archives. The workers spool them, and the caller's thread joins them."""

import contextlib
import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuproc.core.errors import Cause, Error, FatalError, InputError, UsageError
from gpuproc.engine.engine import Engine
from gpuproc.engine.results import FAILED, OK, PENDING, SKIPPED, Details, Result, Results, Stats
from gpuproc.engine.running import Notice, open_engine
from gpuproc.engine.settings import Settings
from gpuproc.io.hidden import hidden_name, remove_folder
from gpuproc.io.jobs import Jobs
from gpuproc.io.output_folders import are_new, prepare_output_folders
from gpuproc.io.packs import Pack, PackedJobs
from gpuproc.io.writing import GrowingFile, check_existing
from gpuproc.ops.base import Step

if TYPE_CHECKING:
    from gpuproc.engine.cluster import Cluster

_MOST_FILES_AT_ONCE = 4096


@contextlib.contextmanager
def open_run(
    steps: Sequence[Step], settings: Settings, jobs: Jobs, cluster: str | None, notice: Notice
) -> Iterator["Engine | Cluster | Packer"]:
    """As `open_engine`, for jobs of any destination, whose output folders it makes ready."""
    prepare_output_folders(jobs)
    with contextlib.ExitStack() as stack:
        if not (isinstance(jobs, PackedJobs) and jobs.packs):
            settings = replace(settings, folders_are_new=are_new(jobs.output_folders()))
            yield stack.enter_context(open_engine(steps, settings, jobs, cluster, notice))
            return
        for message in jobs.notices():
            notice(message)
        fates = Fates(jobs, steps[-1].suffixes, settings.existing)
        folder = hidden_name(os.path.dirname(jobs.packs[0].path))
        if len(fates.wanted):
            with _failing_as_fatal(jobs.packs[0].path):
                os.makedirs(folder)
            stack.callback(remove_folder, folder)
        spooling = replace(settings, existing="overwrite", spool_folder=folder)
        wanted = jobs.take(fates.wanted)
        engine = stack.enter_context(open_engine(steps, spooling, wanted, cluster, notice))
        yield Packer(engine, wanted, fates, settings, folder)


class Fates:
    """What becomes of each job. Archives that exist settle theirs at once; the other jobs are `wanted`."""

    def __init__(self, jobs: PackedJobs, suffixes: tuple[str, ...], existing: str) -> None:
        self.jobs, self._suffixes = jobs, suffixes
        self.statuses = np.zeros(len(jobs), np.uint8)
        self.details: dict[int, Details] = {}
        for pack in jobs.packs:
            try:
                if check_existing([pack.path], existing):
                    self._skip(pack)
                elif os.path.isdir(pack.path):
                    raise InputError(f"cannot write {pack.path}: it is a folder", kind="io")
            except InputError as error:
                self.fail(range(pack.start, pack.end), error)
        self.wanted = np.flatnonzero(self.statuses == PENDING)

    def fail(self, indices: Sequence[int], cause: str | InputError) -> None:
        self.statuses[indices] = FAILED
        self.details.update(dict.fromkeys(indices, Details(Cause.of(cause))))

    def leave_out_broken_samples(self, start: int, end: int) -> None:
        statuses, samples = self.statuses[start:end], self.jobs.samples[start:end]
        if self.jobs.is_data_set and len(failed := np.flatnonzero(statuses == FAILED)):
            culprits = dict(zip(samples[failed].tolist(), (failed + start).tolist(), strict=True))
            for at in np.flatnonzero(np.isin(samples, samples[failed]) & (statuses == OK)).tolist():
                culprit = self.jobs.paths[culprits[samples[at]]]
                self.fail(
                    [start + at], Cause(f"left out with its sample, since {culprit} failed", "mismatch")
                )

    def foreseen(self) -> Iterator[Result]:
        """The results of a run in which all that is read is sound."""
        self.statuses[self.wanted] = OK
        for index in self.wanted.tolist() if self.jobs.members else ():
            if refusal := self.jobs[index].refusal:
                self.fail([index], refusal)
        self.leave_out_broken_samples(0, len(self.jobs))
        return (each for pack in self.jobs.packs for results in self.told(pack, True) for each in results)

    def told(self, pack: Pack, unseen: bool) -> Iterator[Results]:
        """`unseen` says that no progress has been shown for these jobs."""
        for start in range(pack.start, pack.end, _MOST_FILES_AT_ONCE):
            end = min(start + _MOST_FILES_AT_ONCE, pack.end)
            numbers = range(start, end) if self.details else ()
            details = {index - start: self.details.pop(index) for index in numbers if index in self.details}
            jobs, statuses = self.jobs.as_reported(pack, start, end), self.statuses[start:end].tobytes()
            yield Results(jobs, self._suffixes, statuses, details, held=0 if unseen else start - end)

    def _skip(self, pack: Pack) -> None:
        """An archive's name does not say what it holds, so that is looked at."""
        present, planned = _names_in(pack.path), set[str]()
        self.statuses[pack.start : pack.end] = SKIPPED
        missing = Cause(
            f"{pack.path} exists without it; remove that archive and run again to add it", "exists"
        )
        for index, job in enumerate(self.jobs.part(pack.start, pack.end), pack.start):
            planned.update(names := job.outputs(self._suffixes))
            if job.refusal is not None or not present.issuperset(names):
                self.fail([index], job.refusal or missing)
        if strangers := present - planned:
            raise UsageError(
                f"{pack.path} holds {min(strangers)}, so it was packed from other inputs or with other"
                " options and cannot be resumed: give --overwrite instead, or another -o"
            )


class Packer:
    """Stands where an Engine does. An archive's results are held back until it has its name."""

    def __init__(
        self, engine: "Engine | Cluster", wanted: Jobs, fates: Fates, settings: Settings, folder: str
    ) -> None:
        from gpuproc.io.spool import Spools

        self._engine, self._wanted, self._fates, self._settings = engine, wanted, fates, settings
        self._spools = Spools(folder)
        # How many of the wanted jobs have been heard of, and the pieces of those that are not yet packed.
        self._heard = 0
        self._pieces = np.zeros((0, 3), np.int64)

    @property
    def device(self) -> str:
        return self._engine.device

    @property
    def stats(self) -> Stats:
        return self._engine.stats

    @property
    def summary(self) -> Any:
        return self._engine.summary

    def run(self, jobs: Jobs) -> Generator[Results, None, None]:
        fates = self._fates
        assert jobs is fates.jobs
        is_wanted = np.isin([pack.start for pack in fates.jobs.packs], fates.wanted)
        with contextlib.closing(self._engine.run(self._wanted)) as run:
            for pack, is_new in zip(fates.jobs.packs, is_wanted, strict=True):
                statuses, error = fates.statuses[pack.start : pack.end], None
                try:
                    if is_new and not (yield from self._fill(pack, run)):
                        statuses[statuses == OK] = PENDING
                        if not (self._settings.fail_fast and FAILED in statuses):
                            raise FatalError(f"the run ended before {pack.path} was whole")
                except Error as fatal:
                    statuses[statuses == OK], error = PENDING, fatal
                yield from fates.told(pack, unseen=not is_new)
                if error is not None:
                    raise error
                if self._settings.fail_fast and FAILED in statuses:
                    return
            all(True for _ in run)

    def _fill(self, pack: Pack, run: Iterator[Results]) -> Generator[Results, None, bool]:
        """Write the archive as its results come. False if the run ends first."""
        from gpuproc.io.spool import END_OF_ARCHIVE

        fates, samples, done = self._fates, self._fates.jobs.samples, pack.start
        with _failing_as_fatal(pack.path):
            file = GrowingFile(pack.path)
        with contextlib.closing(file):
            while done < pack.end:
                end = min(done + len(self._pieces), pack.end)
                if self._settings.fail_fast and FAILED in fates.statuses[done:end]:
                    return False
                if end < pack.end:
                    end = int(samples.searchsorted(samples[end]))  # Only whole samples are packed.
                if end == done or PENDING in fates.statuses[done:end]:
                    if not self._hear(run):
                        return False
                    continue
                with _failing_as_fatal(pack.path), self.stats.timing("pack"):
                    self._copy(done, end, file)
                yield Results(Jobs((), ()), (), b"", {}, held=end - done)
                done = end
            packed = np.flatnonzero(fates.statuses[pack.start : pack.end] == OK) + pack.start
            if len(packed):
                try:
                    with _failing_as_fatal(pack.path):
                        file.write(END_OF_ARCHIVE)
                        file.publish(self._settings.existing)
                except InputError as error:
                    fates.fail(packed.tolist(), error)
        return True

    def _hear(self, run: Iterator[Results]) -> bool:
        if (results := next(run, None)) is None:
            return False
        fates, count = self._fates, len(results.jobs)
        indices = fates.wanted[self._heard : self._heard + count]
        self._heard += count
        fates.statuses[indices] = np.frombuffer(results.statuses, np.uint8)
        fates.details.update({int(indices[at]): details for at, details in results.details.items()})
        pieces = np.zeros((count, 3), np.int64) if results.pieces is None else results.pieces
        self._pieces = np.concatenate([self._pieces, pieces])
        return True

    def _copy(self, start: int, end: int, file: GrowingFile) -> None:
        self._fates.leave_out_broken_samples(start, end)
        pieces, self._pieces = self._pieces[: end - start], self._pieces[end - start :]
        self._spools.gather(pieces[self._fates.statuses[start:end] == OK], file.write)
        self._spools.release(pieces)


def _names_in(path: str) -> set[str]:
    from gpuproc.io.tar_index import index_tar

    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            index = index_tar(file.fileno(), os.fstat(file.fileno()).st_size)
        if not index.losses:
            return set(index.names)
    except OSError as error:
        raise InputError(f"{path} exists, and cannot be read: {error.strerror}", kind="io") from None
    except InputError:
        pass
    raise InputError(f"{path} exists, but is not a whole tar archive; remove it and run again", kind="exists")


@contextlib.contextmanager
def _failing_as_fatal(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FatalError(f"cannot write {path}: {error.strerror or error}") from error
