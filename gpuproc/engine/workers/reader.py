"""A worker's Read order on either device: each sample is skipped, refused, or taken if its memory fits."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice

from gpuproc.codecs import READABLE_EXTENSIONS
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.core.names import is_open
from gpuproc.engine.plan.route import Note, Route
from gpuproc.engine.plan.router import Router
from gpuproc.engine.results import SKIPPED, Details
from gpuproc.engine.workers.heartbeat import WorkerStatus
from gpuproc.engine.workers.messages import MemoryUse, Read, Reply, WorkerSetup, existing_for
from gpuproc.engine.workers.writer import Encode, own_note, write_sample
from gpuproc.io.output.writing import check_existing
from gpuproc.io.sources.prefetch import Prefetcher
from gpuproc.samples.table import Sample, all_outputs_of, own_files


class Reader(ABC):
    """Carries out one order. `region` is the order's part of the shared buffer."""

    def __init__(
        self,
        order: Read,
        region: memoryview,
        setup: WorkerSetup,
        router: Router,
        status: WorkerStatus,
        reply: Reply,
    ) -> None:
        self._order, self._region, (self._chain, self._settings) = order, region, setup
        self._router, self._status, self._reply = router, status, reply
        self._buffer_bytes = self._device_bytes = self._kept_bytes = 0

    def run(self) -> None:
        with Prefetcher(self._coming_files):
            self._take_samples()

    def _coming_files(self) -> Iterator[str]:
        """On the GPU, the members that are only copied are read when the sample is written."""
        config = self._order.config
        for sample in islice(self._order.samples, self._reply.taken, None):
            yield from own_files(sample, images=True)
            if config.gpu_budget is None or config.describer:
                yield from own_files(sample, images=False)

    def _take_samples(self) -> None:
        order, reply, settings, suffixes = self._order, self._reply, self._settings, self._chain.suffixes
        # Looking for an output waits on its folder's lock. Naming it finds one that has appeared since.
        looks = order.samples.outputs is not None and not (
            settings.folders_are_new and settings.existing == "fail"
        )
        looks_first = looks and not is_open(suffixes)
        describer, records = order.config.describer, {}
        for index, sample in enumerate(order.samples, order.start):
            if not self._status.begin(index):
                break
            try:
                if not (looks_first and self._is_skipped(index, sample, suffixes)):
                    whole, position = sample, order.config.first + index
                    sample = describer.prepared(whole) if describer else whole
                    files, route = self._router.open(sample, position)
                    if describer:
                        records[index] = describer.record(whole, files, route, position)
                    if looks and not looks_first and self._is_skipped(index, sample, route.note.suffixes):
                        reply.details[index] = Details(suffixes=route.note.suffixes)
                    elif not files:
                        self._copy(index, sample, route.note)
                    elif not self._take(index, sample, files, route):
                        break
            except (InputError, MemoryError) as error:
                reply.fail(index, error)
                if settings.fail_fast:
                    reply.taken += 1
                    break
            reply.taken += 1
        if describer and records:
            reply.records = describer.packed(records)
        if settings.writes_coco:
            from gpuproc.engine.workers.boxes import describe_existing

            describe_existing(order, settings, self._router, self._status, reply)
        reply.used = MemoryUse(self._buffer_bytes, self._device_bytes, 0, self._kept_bytes)

    @abstractmethod
    def _take(self, index: int, sample: Sample, files: list[ImageFile], route: Route) -> bool:
        """False if the sample is left for another order."""

    def _is_skipped(self, index: int, sample: Sample, suffixes: tuple[str, ...]) -> bool:
        if index in self._order.ours or not check_existing(
            all_outputs_of(sample, suffixes), self._settings.existing, READABLE_EXTENSIONS
        ):
            return False
        self._reply.finish(index, SKIPPED)
        return True

    def _copy(self, index: int, sample: Sample, note: Note) -> None:
        """A sample with no image needs no device."""
        if note.targets:
            self._status.begin(index, sum(member.entry.size for member in sample if member.entry))
            note = own_note(sample, note, self._settings) if note.placement else note
            self._write(index, sample, note, lambda _: (), ())
        self._reply.succeed(index, note)

    def _write(
        self, index: int, sample: Sample, note: Note, encode: Encode, files: Sequence[ImageFile]
    ) -> None:
        self._status.written[index - self._order.start] = True
        existing = existing_for(index in self._order.ours, self._settings)
        write_sample(index, sample, note, encode, files, existing, self._settings, self._reply)

    def _fits(self, buffer: int, device: int, host: int, kept: int) -> bool:
        """Whether the allowance has room for one more sample. If not, the reply asks for it."""
        allowance = self._order.allowance
        if (
            self._buffer_bytes + buffer <= allowance.buffer
            and (self._device_bytes + device <= allowance.device or not self._device_bytes)
            and host <= allowance.host
            and self._kept_bytes + kept <= allowance.kept
        ):
            return True
        self._reply.wanted = MemoryUse(buffer, device, host, kept)
        return False

    def _count(self, index: int, route: Route, buffer: int, device: int, kept: int) -> None:
        self._buffer_bytes += buffer
        self._device_bytes += device
        self._reply.working += 1
        if kept:
            self._kept_bytes += kept
            self._reply.kept[index] = kept
