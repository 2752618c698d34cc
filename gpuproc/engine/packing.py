"""A run whose outputs go into archives. The workers spool them, and the caller's thread joins them."""

import contextlib
import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuproc.core.errors import KILLED, NO_MEMORY, Cause, Error, FatalError, InputError
from gpuproc.core.spec import Array
from gpuproc.engine.engine import Engine
from gpuproc.engine.plan.resuming import Resumption
from gpuproc.engine.results import FAILED, OK, PENDING, SKIPPED, Details, Result, Results, Timings
from gpuproc.engine.running import Notice, open_engine
from gpuproc.engine.settings import Settings
from gpuproc.io.jobs import Jobs
from gpuproc.io.output.folders import are_new, prepare_output_folders
from gpuproc.io.output.hidden import hidden_name, remove_folder
from gpuproc.io.output.writing import GrowingFile, check_existing
from gpuproc.io.packs import Pack, PackedJobs
from gpuproc.io.sources.fingerprints import digest_of_numbers, fingerprint_of
from gpuproc.ops.step import Step

if TYPE_CHECKING:
    from gpuproc.engine.cluster.client import Cluster

_MOST_FILES_AT_ONCE = 4096


@contextlib.contextmanager
def open_run(
    steps: Sequence[Step],
    settings: Settings,
    jobs: Jobs,
    cluster: str | None,
    notice: Notice,
    resumption: Resumption | None,
) -> Iterator["Engine | Cluster | Packer"]:
    """As `open_engine`, for jobs of any destination, whose output folders it makes ready."""
    prepare_output_folders(jobs)
    with contextlib.ExitStack() as stack:
        if not (isinstance(jobs, PackedJobs) and jobs.packs):
            settings = replace(settings, folders_are_new=are_new(jobs.output_folders()))
            engine = open_engine(steps, settings, jobs, cluster, notice)
            with engine as opened, resumption.recording() if resumption else contextlib.nullcontext():
                yield opened
            return
        assert resumption is not None
        stack.enter_context(resumption.recording())
        for message in jobs.notices():
            notice(message)
        outcomes = PackStatuses(jobs, steps[-1].suffixes, settings.existing)
        folder = hidden_name(os.path.dirname(jobs.packs[0].path))
        if len(outcomes.wanted):
            with _failing_as_fatal(jobs.packs[0].path):
                os.makedirs(folder)
            stack.callback(remove_folder, folder)
        spooling = replace(settings, existing="overwrite", spool_folder=folder)
        wanted = jobs.take(outcomes.wanted)
        opened = stack.enter_context(open_engine(steps, spooling, wanted, cluster, notice))
        yield Packer(opened, wanted, outcomes, settings, folder, resumption)


class PackStatuses:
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
        from gpuproc.io.output.archive_record import names_in

        present = names_in(pack.path)
        self.statuses[pack.start : pack.end] = SKIPPED
        missing = Cause(
            f"{pack.path} exists without it; remove that archive and run again to add it", "exists"
        )
        for index, job in enumerate(self.jobs.part(pack.start, pack.end), pack.start):
            if job.refusal is not None or not present.issuperset(job.outputs(self._suffixes)):
                self.fail([index], job.refusal or missing)


class Packer:
    """Stands where an Engine does. An archive's results are held back until it has its name."""

    def __init__(
        self,
        engine: "Engine | Cluster",
        wanted: Jobs,
        outcomes: PackStatuses,
        settings: Settings,
        folder: str,
        resumption: Resumption,
    ) -> None:
        from gpuproc.io.output.spool import Spools

        self._engine, self._wanted, self._outcomes, self._settings = engine, wanted, outcomes, settings
        self._spools, self._resumption = Spools(folder), resumption
        # How many of the wanted jobs have been heard of, and the pieces of those that are not yet packed.
        self._heard = 0
        self._pieces = np.zeros((0, 3), np.int64)

    @property
    def device(self) -> str:
        return self._engine.device

    @property
    def stats(self) -> Timings:
        return self._engine.stats

    @property
    def summary(self) -> Any:
        return self._engine.summary

    def run(self, jobs: Jobs) -> Generator[Results, None, None]:
        outcomes = self._outcomes
        assert jobs is outcomes.jobs
        is_wanted = np.isin([pack.start for pack in outcomes.jobs.packs], outcomes.wanted)
        with contextlib.closing(self._engine.run(self._wanted)) as run:
            for pack, is_new in zip(outcomes.jobs.packs, is_wanted, strict=True):
                statuses, error = outcomes.statuses[pack.start : pack.end], None
                try:
                    if is_new and not (yield from self._fill(pack, run)):
                        statuses[statuses == OK] = PENDING
                        if not (self._settings.fail_fast and FAILED in statuses):
                            raise FatalError(f"the run ended before {pack.path} was whole")
                except Error as fatal:
                    statuses[statuses == OK], error = PENDING, fatal
                yield from outcomes.told(pack, unseen=not is_new)
                if error is not None:
                    raise error
                if self._settings.fail_fast and FAILED in statuses:
                    return
            all(True for _ in run)

    def _fill(self, pack: Pack, run: Iterator[Results]) -> Generator[Results, None, bool]:
        """Write the archive as its results come. False if the run ends first."""
        from gpuproc.io.output.archive_record import Record

        outcomes, samples, done = self._outcomes, self._outcomes.jobs.samples, pack.start
        with _failing_as_fatal(pack.path):
            file = GrowingFile(pack.path)
        record = Record(self._resumption.recipe, self._resumption.listing, digest_of_numbers([]))
        fingerprints = []
        with contextlib.closing(file):
            with _failing_as_fatal(pack.path):
                file.write(record.header())
            while done < pack.end:
                end = min(done + len(self._pieces), pack.end)
                if self._settings.fail_fast and FAILED in outcomes.statuses[done:end]:
                    return False
                if end < pack.end:
                    end = int(samples.searchsorted(samples[end]))  # Only whole samples are packed.
                if end == done or PENDING in outcomes.statuses[done:end]:
                    if not self._hear(run):
                        return False
                    continue
                with _failing_as_fatal(pack.path), self.stats.timing("pack"):
                    fingerprints.append(self._copy(done, end, file))
                yield Results(Jobs((), ()), (), b"", {}, held=end - done)
                done = end
            checksums, stamps = map(digest_of_numbers, np.concatenate(fingerprints).T)
            self._publish(pack, file, record._replace(inputs=checksums).header(), stamps)
        return True

    def _publish(self, pack: Pack, file: GrowingFile, header: bytes, stamps: str) -> None:
        from gpuproc.io.output.archive_record import save_stamps
        from gpuproc.io.output.spool import END_OF_ARCHIVE

        outcomes, existing = self._outcomes, self._settings.existing
        statuses = outcomes.statuses[pack.start : pack.end]
        packed, failed = ((np.flatnonzero(statuses == each) + pack.start).tolist() for each in (OK, FAILED))
        for index in failed:
            # The file may be sound, and a resumed run adds nothing to an archive that exists.
            if outcomes.details[index].error in (KILLED, NO_MEMORY):
                culprit = outcomes.jobs.paths[index]
                why = f"{pack.path} is left for a resumed run, since memory ran out at {culprit}"
                outcomes.fail(packed, Cause(why, "limit"))
                return
        # An old archive is replaced even by an empty one, or its samples would pass for this run's.
        if packed or (existing == "overwrite" and os.path.isfile(pack.path)):
            try:
                with _failing_as_fatal(pack.path):
                    if packed:
                        file.write(END_OF_ARCHIVE)
                    # Python's tarfile rejects a record that no member follows.
                    file.write_at_start(header if packed else bytes(len(header)))
                    file.publish(existing)
                save_stamps(pack.path, stamps)
            except InputError as error:
                outcomes.fail(packed, error)

    def _hear(self, run: Iterator[Results]) -> bool:
        if (results := next(run, None)) is None:
            return False
        outcomes, count = self._outcomes, len(results.jobs)
        indices = outcomes.wanted[self._heard : self._heard + count]
        self._heard += count
        outcomes.statuses[indices] = np.frombuffer(results.statuses, np.uint8)
        outcomes.details.update({int(indices[at]): details for at, details in results.details.items()})
        pieces = np.zeros((count, 3), np.int64) if results.pieces is None else results.pieces
        self._pieces = np.concatenate([self._pieces, pieces])
        return True

    def _copy(self, start: int, end: int, file: GrowingFile) -> Array:
        """Gives the checksum and the stamp of each input that is packed."""
        self._outcomes.leave_out_broken_samples(start, end)
        pieces, self._pieces = self._pieces[: end - start], self._pieces[end - start :]
        is_packed = self._outcomes.statuses[start:end] == OK
        self._spools.gather(pieces[is_packed], file.write)
        self._spools.release(pieces)
        jobs = compress(self._outcomes.jobs.part(start, end), is_packed)
        return np.array([fingerprint_of(job.path, job.member) for job in jobs], np.int64).reshape(-1, 2)


@contextlib.contextmanager
def _failing_as_fatal(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FatalError(f"cannot write {path}: {error.strerror or error}") from error
