"""A run on the GPU: files are admitted in batches by their bytes, and several lanes take a batch each."""

import os
import resource
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice

from gpuproc.codecs.gpu import Codecs
from gpuproc.codecs.gpu.base import Host
from gpuproc.codecs.gpu.workers import Workers
from gpuproc.core.errors import FatalError, InputError
from gpuproc.core.spec import ceil_div
from gpuproc.cuda.arenas import Arenas
from gpuproc.cuda.gpu import Gpu
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.pinned import PinnedPool
from gpuproc.engine.gpu_batch import Entry, GpuBatch, handover_stream
from gpuproc.engine.job import Settings, Stats
from gpuproc.engine.ordering import in_order
from gpuproc.engine.task import Task
from gpuproc.io.jobs import Job

LANES = 6
# More than this keeps no more of an H100 busy.
USEFUL_BYTES = 10 << 30
MOST_FILES_A_BATCH = 256
FEWEST_FILES_A_BATCH = 8
HELD_BYTES_A_BATCH = 192 << 20
HEADERS_A_TURN = 32
HEADER_THREADS = 4
_MOST_FILES_A_WINDOW = 48
_DRIVER_BYTES = 512 << 20


class GpuRunner:
    def __init__(self, gpu: Gpu, workers: Workers, settings: Settings, stats: Stats) -> None:
        self.device = f"cuda:{gpu.index} ({gpu.name})"
        self._gpu, self._workers, self._stats = gpu, workers, stats
        with gpu.activated():
            free = gpu.free_bytes()
        # Kernels and streams are made as they are needed, and take memory too.
        self._budget = min(settings.memory or free // 2, free - min(free // 8, _DRIVER_BYTES))
        self._arenas = Arenas(gpu, self._budget)
        self._pinned = PinnedPool(gpu, _files_a_window(workers))
        host = Host(gpu, workers, self._pinned)
        self._codecs = Codecs(host, settings.codec, self._budget * 2 // 5)
        self._lanes = ThreadPoolExecutor(LANES, "gpuproc-lane")
        self._headers = ThreadPoolExecutor(HEADER_THREADS, "gpuproc-header")
        self._thread = threading.local()
        self._fail_fast, self._keeps_images = settings.fail_fast, False
        self._fatal: FatalError | None = None
        # Lowered whenever memory runs out.
        self._most_lane_bytes = USEFUL_BYTES // LANES

    def run(
        self, jobs: Iterable[Job], prepare: Callable[[Job], Task], total: int, keeps_images: bool
    ) -> Generator[Task, None, None]:
        self._keeps_images, self._fatal = keeps_images, None
        most_files = min(max(ceil_div(total, LANES), FEWEST_FILES_A_BATCH), MOST_FILES_A_BATCH)

        def admit(some_jobs: list[Job]) -> list[Entry]:
            with self._stats.timing("headers"):
                return [self._admit(prepare(job), total) for job in some_jobs]

        remaining, stop = iter(jobs), self._workers.stop
        turns = iter(lambda: list(islice(remaining, HEADERS_A_TURN)), [])
        with closing(in_order(self._headers, admit, turns, 2 * HEADER_THREADS)) as admitted:
            batches = self._batches(chain.from_iterable(admitted), most_files)
            with closing(in_order(self._lanes, self._process, batches, LANES + 2, stop, self._kept)) as done:
                yield from chain.from_iterable(done)
        if self._fatal is not None:
            raise self._fatal

    def close(self) -> None:
        self._headers.shutdown()
        self._lanes.shutdown()
        try:
            with self._gpu.activated():
                self._codecs.close()
                self._arenas.close()
                self._pinned.close()
                self._gpu.release_pooled(handover_stream(self._gpu))
        except self._gpu.errors:
            pass  # A lost context has taken its memory with it, and the run has said so.

    @property
    def _room(self) -> int:
        """For the lanes. Images that wait for the caller are copies, and get two thirds of the budget."""
        usable = self._budget * 11 // 12  # The rest is for kernels' code and the driver's rounding.
        return (usable - self._codecs.reserved_bytes) // (3 if self._keeps_images else 1)

    @property
    def _lane_bytes(self) -> int:
        return min(self._room // LANES, self._most_lane_bytes)

    def _kept(self, batch: list[Entry]) -> float:
        """The share of the room for waiting images that a batch will take."""
        if not self._keeps_images:
            return 0
        specs = [spec for entry in batch if entry.task.result is None for spec in entry.task.outputs]
        return sum(spec.device_bytes for spec in specs) / max(2 * self._room, 1)

    def _admit(self, task: Task, total: int) -> Entry:
        if task.result is not None:
            return Entry(task)
        entry = Entry.of(task, self._codecs, total)
        if entry.device_bytes > self._budget - self._codecs.reserved_bytes:
            entry = Entry.of(task, self._codecs, total, on_host=True)  # Its codecs need no scratch memory.
        if entry.device_bytes > self._budget:
            task.fail(_too_large(entry, f"the budget is {self._budget >> 20:,} MiB; raise --memory"))
            return Entry(task)
        return entry

    def _batches(self, entries: Iterable[Entry], most_files: int) -> Iterator[list[Entry]]:
        batch: list[Entry] = []
        device_bytes = held_bytes = 0
        for entry in entries:
            device_bytes += entry.device_bytes
            held_bytes += entry.held_bytes
            full = device_bytes > self._lane_bytes or held_bytes > HELD_BYTES_A_BATCH
            if batch and (full or len(batch) == most_files):
                yield batch
                batch, device_bytes, held_bytes = [], entry.device_bytes, entry.held_bytes
            batch.append(entry)
            if self._fail_fast and entry.task.result and entry.task.result.error:
                break
        if batch:
            yield batch

    def _process(self, batch: list[Entry]) -> list[Task]:
        try:
            self._gpu.activate()
            if not hasattr(self._thread, "stream"):
                self._thread.stream = self._gpu.new_stream()
            self._process_or_split(batch)
        except self._gpu.errors as error:
            self._give_up(FatalError(f"the GPU failed ({' '.join(str(error).split())})"))
        except FatalError as error:
            self._give_up(error)
        return [entry.task for entry in batch]

    def _give_up(self, error: FatalError) -> None:
        """It is raised once the files that were finished have been reported."""
        self._fatal = self._fatal or error
        self._workers.stop()

    def _process_or_split(self, batch: list[Entry]) -> None:
        batch = [entry for entry in batch if entry.task.result is None]
        if not batch or self._workers.stopping or self._try(batch):
            return
        if len(batch) == 1:
            batch[0].task.fail(_too_large(batch[0], "the GPU does not have that much free"))
            return
        self._most_lane_bytes = min(self._most_lane_bytes, sum(entry.device_bytes for entry in batch) // 2)
        self._process_or_split(batch[: len(batch) // 2])
        self._process_or_split(batch[len(batch) // 2 :])

    def _try(self, batch: list[Entry]) -> bool:
        """False if memory ran out."""
        needed = sum(entry.device_bytes for entry in batch)
        # Rounded up, so that the next batch fits in the same memory.
        roomy = needed if len(batch) == 1 else max(needed, min(needed + needed // 4, self._lane_bytes))
        self._arenas.budget = self._room
        try:
            with self._arenas.lend(roomy) as arena:
                lane = Lane(self._gpu, self._thread.stream, arena)
                try:
                    GpuBatch(lane, batch, self._codecs, self._stats).process()
                finally:
                    lane.wait()
        except Exception as error:
            if self._gpu.is_out_of_memory(error):
                return False
            raise
        return True


def _too_large(entry: Entry, why: str) -> InputError:
    return InputError(f"it needs {ceil_div(entry.device_bytes, 1 << 20):,} MiB of GPU memory, and {why}")


def _files_a_window(workers: Workers) -> int:
    """Each holds a descriptor. The lanes share half of those that the process has to spare."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    taken = len(os.listdir("/proc/self/fd")) if os.path.isdir("/proc/self/fd") else 0
    return max(1, min((limit - taken - workers.count) // (2 * LANES), _MOST_FILES_A_WINDOW))
