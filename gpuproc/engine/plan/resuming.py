"""The checks that keep a resumed or repeated run from mixing two data sets. They come before any output."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence

from gpuproc.core.errors import FatalError, InputError, UsageError
from gpuproc.engine.plan.recording import recipe_of
from gpuproc.engine.settings import Settings
from gpuproc.io.find.columns import split
from gpuproc.io.jobs import Job, Jobs
from gpuproc.io.output.folder_record import check_folder, recording_file, recording_folder
from gpuproc.io.output.naming import Naming
from gpuproc.io.output.recipes import difference
from gpuproc.io.packs import Pack, PackedJobs
from gpuproc.io.sources.fingerprints import checksum_of, digest_of_names, digest_of_numbers, stamp_of
from gpuproc.ops.step import Step

# How the calibrations that we write begin.
_CALIBRATION, _CALIBRATION_START = ".yml", b"%YAML:1.0\n---\nimage_width: "
_START_AGAIN = "give --overwrite to make it again, or give another -o"
# Enough to hide the waits of a network's storage.
_THREADS = 16


class Resumption:
    """Making one raises UsageError if the run cannot go with the outputs that exist.

    `all_jobs` are those of every shard, and `jobs` this run's own.
    """

    def __init__(
        self, steps: Sequence[Step], settings: Settings, naming: Naming, jobs: Jobs, all_jobs: Jobs
    ) -> None:
        self.recipe = recipe_of(steps, settings, naming)
        self._naming, self._existing, self._jobs, self._all_jobs = naming, settings.existing, jobs, all_jobs
        self._suffixes, self._started = steps[-1].suffixes, time.time_ns()
        self._writes_files = not naming.is_packed
        if isinstance(jobs, PackedJobs):
            self.listing = digest_of_names(all_jobs.relatives)
            self._check_archives(jobs)
        else:
            outputs = (path for job in jobs for path in job.outputs(self._suffixes))
            self._writes_files = check_folder(naming.location, self.recipe, outputs, self._existing)
            if self._existing == "overwrite" and not jobs.side:
                self._refuse_stale_calibrations()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """The context in which the outputs are written. An archive holds its own record."""
        with contextlib.ExitStack() as stack:
            if self._writes_files:
                record = recording_file if self._naming.is_file else recording_folder
                stack.enter_context(record(self._naming.location, self.recipe))
            yield
        # Runs that start together can see each other's shards only now.
        if why := self._why_other_shards_differ(self._started if self._existing == "overwrite" else 0):
            raise FatalError(why)

    def _refuse_stale_calibrations(self) -> None:
        stems = set()
        for folder in self._jobs.output_folders():
            with contextlib.suppress(OSError):
                names = os.listdir(folder or ".")
                stems |= {
                    folder + name[: -len(_CALIBRATION)] for name in names if name.endswith(_CALIBRATION)
                }
        for job in self._jobs if stems else ():
            for path in job.outputs(self._suffixes):
                stem = os.path.splitext(path)[0]
                if stem in stems and os.path.exists(path) and _is_calibration(stem + _CALIBRATION):
                    raise UsageError(
                        f"{stem}{_CALIBRATION} is the calibration of an image that would be replaced:"
                        " give --calib to replace it too, or remove it"
                    )

    def _check_archives(self, jobs: PackedJobs) -> None:
        from gpuproc.io.output.archive_record import shard_path, shards_in

        assert isinstance(self._all_jobs, PackedJobs)
        if self._naming.pack is not None:
            folder, count = self._naming.location, len(self._all_jobs.packs)
            if spare := [shard_path(folder, number) for number in shards_in(folder) if number >= count]:
                which = spare[0] if len(spare) == 1 else f"{spare[0]} to {split(spare[-1])[1]}"
                raise UsageError(
                    f"this run writes {count:,} shard(s), and {which} from another run would stay in the set:"
                    " remove the old shards, or give another -o"
                )
        present = [pack for pack in jobs.packs if os.path.isfile(pack.path)]
        if self._existing == "overwrite" or (
            self._existing == "fail" and 0 < len(present) == len(jobs.packs)
        ):
            return
        for pack in present:
            with contextlib.suppress(InputError):  # Its inputs fail with that cause.
                self._check_archive(pack, jobs.part(pack.start, pack.end))
        if why := self._why_other_shards_differ(0):
            raise UsageError(why)

    def _check_archive(self, pack: Pack, jobs: Jobs) -> None:
        from gpuproc.io.output.archive_record import names_in, record_in, saved_stamps

        names, record = names_in(pack.path), record_in(pack.path)
        refusal = f"{pack.path} cannot be resumed, because"
        if record is not None and record.recipe != self.recipe:
            made_by = difference(record.recipe, self.recipe)
            raise UsageError(f"{refusal} it was made by {made_by}: repeat that command, {_START_AGAIN}")
        planned = [(job, job.outputs(self._suffixes)) for job in jobs]
        if strangers := names.difference(*(outputs for _, outputs in planned)):
            raise UsageError(
                f"{refusal} it holds {min(strangers)}, which this run would not put there: {_START_AGAIN}"
            )
        packed = [job for job, outputs in planned if outputs and names.issuperset(outputs)]
        if record is None or _digest(stamp_of, packed) == saved_stamps(pack.path):
            return
        if _digest(checksum_of, packed) != record.inputs:
            raise UsageError(f"{refusal} it was made from other inputs with the same names: {_START_AGAIN}")

    def _why_other_shards_differ(self, since: int) -> str | None:
        """Runs with --shard deal out one list, so each must have seen the same."""
        if (
            not isinstance(self._all_jobs, PackedJobs)
            or self._naming.pack is None
            or self._jobs is self._all_jobs
        ):
            return None
        from gpuproc.io.output.archive_record import record_in

        for path, _, _ in self._all_jobs.packs:
            if (record := record_in(path)) is None or os.stat(path).st_mtime_ns < since:
                continue
            if record.recipe != self.recipe:
                why = f"was made by {difference(record.recipe, self.recipe)}"
            elif record.listing != self.listing:
                why = "was made from another list of inputs, so samples would be missing or come twice"
            else:
                continue
            return (
                f"{path} {why}: give every --shard run the same inputs and options, and --overwrite or"
                " another -o"
            )
        return None


Resume = Callable[[Sequence[Step]], Resumption]


def resuming(steps: Sequence[Step], settings: Settings, naming: Naming, jobs: Jobs, all_jobs: Jobs) -> Resume:
    """Check at once, unless a first pass over the inputs has yet to settle the steps."""
    if any(step.survey for step in steps):
        return lambda settled: Resumption(settled, settings, naming, jobs, all_jobs)
    checked = Resumption(steps, settings, naming, jobs, all_jobs)
    return lambda _: checked


def _is_calibration(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(len(_CALIBRATION_START)) == _CALIBRATION_START


def _digest(number_of: Callable[..., int], jobs: list[Job]) -> str:
    from concurrent.futures import ThreadPoolExecutor

    def numbers(start: int) -> list[int]:
        return [number_of(job.path, job.member) for job in jobs[start : start + share]]

    share = len(jobs) // _THREADS + 1
    with ThreadPoolExecutor(_THREADS) as pool:
        return digest_of_numbers(
            [each for part in pool.map(numbers, range(0, len(jobs), share)) for each in part]
        )
