"""A run whose outputs go into archives. The workers spool them, and the caller's thread joins them."""

import contextlib
import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpuproc.core.errors import KILLED, NO_MEMORY, Cause, Error, FatalError, InputError
from gpuproc.core.spec import Array
from gpuproc.engine.engine import Engine
from gpuproc.engine.results import (
    FAILED,
    OK,
    PENDING,
    PIECE_COLUMNS,
    SKIPPED,
    Details,
    Result,
    Results,
    Timings,
)
from gpuproc.engine.running import Notice, drain, open_engine
from gpuproc.engine.settings import Settings
from gpuproc.io.output.hidden import hidden_name, remove_folder
from gpuproc.io.output.writing import StagedFile, check_existing
from gpuproc.ops.step import Step, Summary
from gpuproc.resume.fingerprints import digest_of_numbers
from gpuproc.resume.resumption import Resumption, outputs_in
from gpuproc.samples.packs import Pack, PackedSamples
from gpuproc.samples.table import Samples, main_of, refusal_of

if TYPE_CHECKING:
    from gpuproc.engine.cluster.client import Cluster

_MOST_FILES_AT_ONCE = 4096


@contextlib.contextmanager
def open_packer(
    steps: Sequence[Step],
    settings: Settings,
    samples: PackedSamples,
    suffixes: tuple[str, ...],
    cluster: str | None,
    notice: Notice,
    resumption: Resumption,
) -> Iterator["Packer"]:
    outcomes = PackStatuses(samples, suffixes, settings.existing)
    folder = hidden_name(os.path.dirname(os.path.join(settings.folder, samples.packs[0].path)))
    with contextlib.ExitStack() as stack:
        if len(outcomes.wanted):
            with _failing_as_fatal(samples.packs[0].path):
                os.makedirs(folder)
            stack.callback(remove_folder, folder)
        spooling, wanted = (
            replace(settings, existing="overwrite", spool_folder=folder),
            samples.take(outcomes.wanted),
        )
        engine = stack.enter_context(open_engine(steps, spooling, wanted, cluster, notice))
        yield Packer(engine, wanted, outcomes, settings, folder, resumption)


class PackStatuses:
    """Each sample's status. Archives that exist settle theirs at once, and the others are `wanted`."""

    def __init__(self, samples: PackedSamples, suffixes: tuple[str, ...], existing: str) -> None:
        self.samples, self._suffixes = samples, suffixes
        self.statuses = np.zeros(len(samples), np.uint8)
        self.details: dict[int, Details] = {}
        for pack in samples.packs:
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

    def foreseen(self) -> Iterator[Result]:
        """The results of a run in which no file is damaged."""
        self.statuses[self.wanted] = OK
        for index in self.wanted[self.samples.refused()[self.wanted]].tolist():
            self.fail([index], refusal_of(self.samples[index]) or "")
        return (
            each for pack in self.samples.packs for results in self.reported(pack, True) for each in results
        )

    def reported(self, pack: Pack, unseen: bool) -> Iterator[Results]:
        """`unseen` says that no progress has been shown for these samples."""
        for start in range(pack.start, pack.end, _MOST_FILES_AT_ONCE):
            end = min(start + _MOST_FILES_AT_ONCE, pack.end)
            numbers = range(start, end) if self.details else ()
            details = {index - start: self.details.pop(index) for index in numbers if index in self.details}
            samples, statuses = self.samples.as_reported(pack, start, end), self.statuses[start:end].tobytes()
            yield Results(samples, self._suffixes, statuses, details, held=0 if unseen else -samples.inputs)

    def _skip(self, pack: Pack) -> None:
        """An archive's name does not say what it holds, so that is looked at."""
        from gpuproc.resume.archive_record import names_in

        present = names_in(pack.path)
        self.statuses[pack.start : pack.end] = SKIPPED
        missing = Cause(
            f"{pack.path} exists without it; remove that archive and run again to add it", "exists"
        )
        samples = self.samples.part(pack.start, pack.end)
        for index, (sample, outputs) in enumerate(
            zip(samples, outputs_in(present, samples, self._suffixes), strict=True), pack.start
        ):
            if (refusal := refusal_of(sample)) or not present.issuperset(outputs):
                self.fail([index], refusal or missing)


class Packer:
    """Is used like an Engine. An archive's results are held back until it has its name."""

    def __init__(
        self,
        engine: "Engine | Cluster",
        wanted: Samples,
        outcomes: PackStatuses,
        settings: Settings,
        folder: str,
        resumption: Resumption,
    ) -> None:
        from gpuproc.io.output.spool import Spools

        self._engine, self._wanted, self._outcomes, self._settings = engine, wanted, outcomes, settings
        self._spools, self._resumption = Spools(folder), resumption
        # How many of the wanted samples have results, and the pieces of those that are not yet packed.
        self._received, self._inputs = 0, outcomes.samples.inputs_in_each()
        self._pieces = np.zeros((0, PIECE_COLUMNS), np.int64)

    @property
    def device(self) -> str:
        return self._engine.device

    @property
    def stats(self) -> Timings:
        return self._engine.stats

    @property
    def summaries(self) -> list[Summary]:
        return self._engine.summaries

    def run(self, samples: Samples) -> Generator[Results, None, None]:
        outcomes = self._outcomes
        assert samples is outcomes.samples
        is_wanted = np.isin([pack.start for pack in outcomes.samples.packs], outcomes.wanted)
        with contextlib.closing(self._engine.run(self._wanted)) as run:
            for pack, is_new in zip(outcomes.samples.packs, is_wanted, strict=True):
                statuses, error = outcomes.statuses[pack.start : pack.end], None
                try:
                    if is_new and not (yield from self._fill(pack, run)):
                        statuses[statuses == OK] = PENDING
                        if not (self._settings.fail_fast and FAILED in statuses):
                            raise FatalError(f"the run ended before {pack.path} was whole")
                except Error as fatal:
                    statuses[statuses == OK], error = PENDING, fatal
                yield from outcomes.reported(pack, unseen=not is_new)
                if error is not None:
                    raise error
                if self._settings.fail_fast and FAILED in statuses:
                    return
            drain(run)

    def _fill(self, pack: Pack, run: Iterator[Results]) -> Generator[Results, None, bool]:
        """Write the archive as its results come. False if the run ends first."""
        from gpuproc.resume.archive_record import Record

        outcomes, done = self._outcomes, pack.start
        with _failing_as_fatal(pack.path):
            file = StagedFile(self._place_of(pack))
        record = Record(self._resumption.recipe, self._resumption.listing, digest_of_numbers([]))
        fingerprints = []
        with contextlib.closing(file):
            with _failing_as_fatal(pack.path):
                file.write(record.header())
            while done < pack.end:
                end = min(done + len(self._pieces), pack.end)
                if self._settings.fail_fast and FAILED in outcomes.statuses[done:end]:
                    return False
                if end == done or PENDING in outcomes.statuses[done:end]:
                    if not self._receive(run):
                        return False
                    continue
                with _failing_as_fatal(pack.path), self.stats.timing("pack"):
                    fingerprints.append(self._copy(done, end, file))
                yield Results(Samples((), ()), (), b"", {}, held=int(self._inputs[done:end].sum()))
                done = end
            checksums, stamps = map(digest_of_numbers, np.concatenate(fingerprints).T)
            self._publish(pack, file, record._replace(inputs=checksums).header(), stamps)
        return True

    def _publish(self, pack: Pack, file: StagedFile, header: bytes, stamps: str) -> None:
        from gpuproc.io.output.spool import END_OF_ARCHIVE
        from gpuproc.resume.archive_record import save_stamps

        outcomes, existing = self._outcomes, self._settings.existing
        statuses = outcomes.statuses[pack.start : pack.end]
        packed, failed = ((np.flatnonzero(statuses == each) + pack.start).tolist() for each in (OK, FAILED))
        for index in failed:
            # The file may be sound, and a resumed run adds nothing to an archive that exists.
            if outcomes.details[index].error in (KILLED, NO_MEMORY):
                culprit = main_of(outcomes.samples[index]).path
                why = f"{pack.path} is left for a resumed run, since memory ran out at {culprit}"
                outcomes.fail(packed, Cause(why, "limit"))
                return
        # An old archive is replaced even by an empty one, or its samples would pass for this run's.
        if packed or (existing == "overwrite" and os.path.isfile(self._place_of(pack))):
            try:
                with _failing_as_fatal(pack.path):
                    if packed:
                        file.write(END_OF_ARCHIVE)
                    # Python's tarfile rejects a record that no member follows.
                    file.write_at_start(header if packed else bytes(len(header)))
                    file.publish(existing)
                save_stamps(self._place_of(pack), stamps)
            except InputError as error:
                outcomes.fail(packed, error)

    def _place_of(self, pack: Pack) -> str:
        """The caller may change the working folder between two results."""
        return os.path.join(self._settings.folder, pack.path)

    def _receive(self, run: Iterator[Results]) -> bool:
        if (results := next(run, None)) is None:
            return False
        outcomes, count = self._outcomes, len(results.samples)
        indices = outcomes.wanted[self._received : self._received + count]
        self._received += count
        outcomes.statuses[indices] = np.frombuffer(results.statuses, np.uint8)
        outcomes.details.update({int(indices[at]): details for at, details in results.details.items()})
        pieces = np.zeros((count, PIECE_COLUMNS), np.int64) if results.pieces is None else results.pieces
        self._pieces = np.concatenate([self._pieces, pieces])
        return True

    def _copy(self, start: int, end: int, file: StagedFile) -> Array:
        """Gives the checksum and the stamp of each input that is packed."""
        pieces, self._pieces = self._pieces[: end - start], self._pieces[end - start :]
        is_packed = self._outcomes.statuses[start:end] == OK
        self._spools.gather(pieces[is_packed, :3], file.write)
        self._spools.release(pieces)
        return pieces[is_packed, 3:]


@contextlib.contextmanager
def _failing_as_fatal(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FatalError(f"cannot write {path}: {error.strerror or error}") from error
