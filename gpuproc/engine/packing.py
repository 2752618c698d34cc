"""A run whose outputs go into archives. The workers spool them, and the caller's thread joins them."""

import contextlib
import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpuproc.core.errors import KILLED, NO_MEMORY, Cause, Error, FatalError, InputError
from gpuproc.core.names import is_open, shown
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
from gpuproc.resume.fingerprints import digest_of_numbers, fingerprint_of
from gpuproc.resume.resumption import Resumption, outputs_in
from gpuproc.samples.packs import Pack, PackedSamples
from gpuproc.samples.table import Samples, main_of, refusal_of, sources_of, suffixes_of

if TYPE_CHECKING:
    from gpuproc.engine.cluster.client import Cluster
    from gpuproc.engine.table_writer import TableWriter
    from gpuproc.io.output.spool import Spools
    from gpuproc.resume.archive_record import Record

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
            samples.take(outcomes.in_reading_order()),
        )
        engine = stack.enter_context(open_engine(steps, spooling, wanted, cluster, notice))
        yield Packer(engine, wanted, outcomes, settings, folder, resumption)


class PackStatuses:
    """Each sample's status. Archives that exist settle theirs at once, and the others are `wanted`."""

    def __init__(self, samples: PackedSamples, suffixes: tuple[str, ...], existing: str) -> None:
        self.samples, self.suffixes = samples, suffixes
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

    def in_reading_order(self) -> Array:
        """Order the wanted samples for the engine, and return them.

        Shuffled samples of a compressed source are processed in the order that they had before. Their
        outputs then wait in the spools.
        """
        samples = self.samples
        if samples.places is not None and samples.entries and samples.entries.needs_order:
            order = samples.places.argsort()
            self.wanted = order[self.statuses[order] == PENDING]
        return self.wanted

    def fail(self, indices: Sequence[int], cause: str | InputError) -> None:
        self.statuses[indices] = FAILED
        self.details.update(dict.fromkeys(indices, Details(Cause.of(cause))))

    def foreseen(self) -> Iterator[Result]:
        """The results of a run in which no file is damaged."""
        self.statuses[self.wanted] = OK
        self.suffixes = tuple(map(shown, self.suffixes))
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
            yield Results(samples, self.suffixes, statuses, details, held=0 if unseen else -samples.inputs)

    def _skip(self, pack: Pack) -> None:
        """An archive's name does not say what it holds, so that is looked at."""
        from gpuproc.resume.archive_record import names_in, record_in

        present = names_in(pack.path)
        is_complete = is_open(self.suffixes) and (record := record_in(pack.path)) and record.is_complete
        self.statuses[pack.start : pack.end] = SKIPPED
        missing = Cause(
            f"{pack.path} exists without it; remove that archive and run again to add it", "exists"
        )
        samples = self.samples.part(pack.start, pack.end)
        for index, (sample, outputs) in enumerate(
            zip(samples, outputs_in(present, samples, self.suffixes), strict=True), pack.start
        ):
            if (refusal := refusal_of(sample)) or not (is_complete or present.issuperset(outputs)):
                self.fail([index], refusal or missing)
            elif is_open(self.suffixes):
                own = suffixes_of(sample, self.suffixes, present.intersection(outputs))
                self.details[index] = Details(suffixes=own)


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
        # How many of the wanted samples have results, and every sample's piece.
        self._received, self._inputs = 0, outcomes.samples.inputs_in_each()
        self._pieces = np.zeros((len(outcomes.samples), PIECE_COLUMNS), np.int64)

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
                        if not (self._settings.fail_fast and FAILED in outcomes.statuses[pack.start :]):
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

        outcomes, done, fail_fast = self._outcomes, pack.start, self._settings.fail_fast
        is_complete = 0 if is_open(outcomes.suffixes) else None
        record = Record(self._resumption.recipe, self._resumption.listing, digest_of_numbers([]), is_complete)
        with contextlib.ExitStack() as stack:
            with _failing_as_fatal(pack.path):
                file = stack.enter_context(contextlib.closing(StagedFile(self._place_of(pack))))
                writer = stack.enter_context(contextlib.closing(self._writer(file, record)))
            while done < pack.end:
                statuses = outcomes.statuses[done : min(done + _MOST_FILES_AT_ONCE, pack.end)]
                if fail_fast and FAILED in statuses:
                    return False
                if (end := done + int(np.append(statuses == PENDING, True).argmax())) == done:
                    if not self._receive(run):
                        return False
                    continue
                with _failing_as_fatal(pack.path), self.stats.timing("pack"):
                    self._copy(done, end, writer)
                if fail_fast and FAILED in outcomes.statuses[done:end]:
                    return False
                yield Results(Samples((), ()), (), b"", {}, held=int(self._inputs[done:end].sum()))
                done = end
            self._publish(pack, file, writer, record)
        return True

    def _writer(self, file: StagedFile, record: "Record") -> "TarWriter | TableWriter":
        if (layout := self._outcomes.samples.layout) is None:
            return TarWriter(file, self._spools, record)
        from gpuproc.engine.table_writer import TableWriter

        return TableWriter(file, self._spools, layout)

    def _publish(
        self, pack: Pack, file: StagedFile, writer: "TarWriter | TableWriter", record: "Record"
    ) -> None:
        from gpuproc.resume.archive_record import save_stamps

        outcomes, existing = self._outcomes, self._settings.existing
        statuses = outcomes.statuses[pack.start : pack.end]
        done, failed = ((np.flatnonzero(statuses == each) + pack.start).tolist() for each in (OK, FAILED))
        for index in failed:
            # The file may be sound, and a resumed run adds nothing to an archive that exists.
            if outcomes.details[index].error in (KILLED, NO_MEMORY):
                culprit = main_of(outcomes.samples[index]).path
                why = f"{pack.path} is left for a resumed run, since memory ran out at {culprit}"
                outcomes.fail(done, Cause(why, "limit"))
                return
        packed = covered = [index for index in done if self._pieces[index, 2]]
        # An old archive is replaced even by an empty one, or its samples would pass for this run's.
        if not (packed or (existing == "overwrite" and os.path.isfile(self._place_of(pack)))):
            return
        if record.is_complete is not None and all(refusal_of(outcomes.samples[index]) for index in failed):
            record, covered = record._replace(is_complete=1), done
            for index in sorted(set(done).difference(packed)):  # No worker has written anything for these.
                self._pieces[index, 3:] = fingerprint_of(sources_of(outcomes.samples[index]))
        checksums, stamps = map(digest_of_numbers, self._pieces[covered, 3:].T)
        try:
            with _failing_as_fatal(pack.path):
                writer.finish(record._replace(inputs=checksums), is_empty=not packed)
                file.publish(existing)
            save_stamps(self._place_of(pack), stamps)
        except InputError as error:
            outcomes.fail(done, error)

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
        if results.pieces is not None:
            self._pieces[indices] = results.pieces
        return True

    def _copy(self, start: int, end: int, writer: "TarWriter | TableWriter") -> None:
        outcomes, pieces = self._outcomes, self._pieces[start:end]
        packed = np.flatnonzero((outcomes.statuses[start:end] == OK) & (pieces[:, 2] > 0))
        if isinstance(writer, TarWriter):
            writer.add(pieces[packed, :3])
        else:
            samples = outcomes.samples.part(start, end).take(packed)
            for at, error in writer.add(samples, pieces[packed, :3]).items():
                outcomes.fail([start + int(packed[at])], error)
        self._spools.release(pieces)


class TarWriter:
    """Writes a tar from the spools. Its methods raise OSError."""

    def __init__(self, file: StagedFile, spools: "Spools", record: "Record") -> None:
        self._file, self._spools = file, spools
        file.write(record.header())

    def add(self, pieces: Array) -> None:
        self._spools.gather(pieces, self._file.write)

    def finish(self, record: "Record", is_empty: bool) -> None:
        from gpuproc.io.output.spool import END_OF_ARCHIVE

        if not is_empty:
            self._file.write(END_OF_ARCHIVE)
        # Python's tarfile rejects a record that no member follows.
        self._file.write_at_start(bytes(len(record.header())) if is_empty else record.header())

    def close(self) -> None:
        """The file is its owner's to close."""


@contextlib.contextmanager
def _failing_as_fatal(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FatalError(f"cannot write {path}: {error.strerror or error}") from error
