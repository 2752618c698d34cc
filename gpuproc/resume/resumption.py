"""The checks that keep a resumed or repeated run from mixing two data sets. They come before any output."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

from gpuproc.core.errors import FatalError, InputError, UsageError
from gpuproc.core.names import finder
from gpuproc.io.archives.contents import key_in_archive
from gpuproc.io.find.columns import split
from gpuproc.io.output.naming import Naming
from gpuproc.ops.chains.chain import Chain
from gpuproc.resume.fingerprints import checksum_of, digest_of_names, digest_of_numbers, stamp_of
from gpuproc.resume.folder_record import check_folder, recording_file, recording_folder
from gpuproc.resume.recipes import Recipe, difference
from gpuproc.samples.outputs import refuse_stale_calibrations
from gpuproc.samples.packs import Pack, PackedSamples, existing_shards
from gpuproc.samples.table import Sample, Samples, all_outputs_of, refusal_of, sources_of

_START_AGAIN = "give --overwrite to make it again, or give another -o"
# Enough to hide the waits of a network's storage.
_THREADS = 16


class Resumption:
    """Making one raises UsageError if the run cannot go with the outputs that exist.

    `all_samples` are those of every shard, and `samples` this run's own.
    """

    def __init__(
        self,
        recipe: Recipe,
        chain: Chain,
        existing: str,
        naming: Naming,
        samples: Samples,
        all_samples: Samples,
    ) -> None:
        self.recipe, self._chain, self._existing, self._naming = recipe, chain, existing, naming
        self._suffixes = suffixes = chain.suffixes
        self._samples, self._all_samples, self._started = samples, all_samples, time.time_ns()
        self._writes_files = not naming.is_packed
        if isinstance(samples, PackedSamples):
            self.listing = digest_of_names(all_samples.relatives)
            self._check_archives(samples)
        else:
            found = finder()
            outputs = (path for sample in samples for path in found(all_outputs_of(sample, suffixes)))
            self._writes_files = check_folder(naming.location, recipe, outputs, existing)
            if existing == "overwrite":
                refuse_stale_calibrations(samples, suffixes)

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

    def _check_archives(self, samples: PackedSamples) -> None:
        assert isinstance(self._all_samples, PackedSamples)
        if self._naming.pack is not None:
            ours, count = {pack.path for pack in self._all_samples.packs}, len(self._all_samples.packs)
            if spare := [path for path in existing_shards(self._naming) if path not in ours]:
                which = spare[0] if len(spare) == 1 else f"{spare[0]} to {split(spare[-1])[1]}"
                raise UsageError(
                    f"this run writes {count:,} shard(s), and {which} from another run would stay in the set:"
                    " remove the old shards, or give another -o"
                )
        present = [pack for pack in samples.packs if os.path.isfile(pack.path)]
        if self._existing == "overwrite" or (
            self._existing == "fail" and 0 < len(present) == len(samples.packs)
        ):
            return
        for pack in present:
            with contextlib.suppress(InputError):  # Its inputs fail with that cause.
                self._check_archive(pack, samples.part(pack.start, pack.end))
        if why := self._why_other_shards_differ(0):
            raise UsageError(why)

    def _check_archive(self, pack: Pack, samples: Samples) -> None:
        from gpuproc.resume.archive_record import names_in, record_in, saved_stamps

        names, record = names_in(pack.path), record_in(pack.path)
        refusal = f"{pack.path} cannot be resumed, because"
        if record is not None and record.recipe != self.recipe:
            made_by = difference(record.recipe, self.recipe)
            raise UsageError(f"{refusal} it was made by {made_by}: repeat that command, {_START_AGAIN}")
        planned = list(zip(samples, outputs_in(names, samples, self._suffixes), strict=True))
        if strangers := names.difference(*(outputs for _, outputs in planned)):
            raise UsageError(
                f"{refusal} it holds {min(strangers)}, which this run would not put there: {_START_AGAIN}"
            )
        packed = [sample for sample, outputs in planned if outputs and names.issuperset(outputs)]
        for _, outputs in planned if len(packed) < len(planned) else ():
            if not names.isdisjoint(outputs) and (missing := set(outputs) - names):
                raise UsageError(
                    f"{refusal} its sample {key_in_archive(min(missing))} lacks {min(missing)},"
                    f" which this run would pack with it: {_START_AGAIN}"
                )
        if record is None:
            from gpuproc.resume.unrecorded import treated_otherwise

            if member := treated_otherwise(packed, self._chain):
                raise UsageError(
                    f"{refusal} it was made by an earlier release, which did not treat {member} as this one"
                    f" does: {_START_AGAIN}"
                )
        if record is not None and record.is_complete:
            packed = [sample for sample in samples if not refusal_of(sample)]
        if record is None or _digest(stamp_of, packed) == saved_stamps(pack.path):
            return
        if _digest(checksum_of, packed) != record.inputs:
            raise UsageError(f"{refusal} it was made from other inputs with the same names: {_START_AGAIN}")

    def _why_other_shards_differ(self, since: int) -> str | None:
        """Runs with --shard deal out one list, so each must have seen the same."""
        if (
            not isinstance(self._all_samples, PackedSamples)
            or self._naming.pack is None
            or self._samples is self._all_samples
        ):
            return None
        from gpuproc.resume.archive_record import record_in

        for path, _, _ in self._all_samples.packs:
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


def outputs_in(names: set[str], samples: Samples, suffixes: tuple[str, ...]) -> list[list[str]]:
    """Each sample's outputs, where reserved names stand for those of an archive's `names` that match."""
    folders = defaultdict(list)
    for folder, name in map(split, names):
        folders[folder].append(name)
    found = finder(folders.__getitem__)
    return [found(all_outputs_of(sample, suffixes)) for sample in samples]


def _digest(number_of: Callable[..., int], samples: list[Sample]) -> str:
    from concurrent.futures import ThreadPoolExecutor

    def numbers(start: int) -> list[int]:
        return [number_of(sources_of(each)) for each in samples[start : start + share]]

    share = len(samples) // _THREADS + 1
    with ThreadPoolExecutor(_THREADS) as pool:
        return digest_of_numbers(
            [each for part in pool.map(numbers, range(0, len(samples), share)) for each in part]
        )
