"""The threads that own the GPU. Each gathers parcels into a batch, and runs it to its outputs."""

import contextlib
import threading
import time
from collections import deque
from typing import TYPE_CHECKING

from gpuproc.codecs.gpu_registry import ENCODERS
from gpuproc.core.errors import FatalError, GpuFull
from gpuproc.core.turns import waiting
from gpuproc.cuda.arenas import Arenas
from gpuproc.cuda.driver import started_torch
from gpuproc.cuda.gpu import Gpu, Stream
from gpuproc.cuda.kept import KeptTables
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.recycling import recycler
from gpuproc.engine.gpu.batch import Batch
from gpuproc.engine.gpu.delivery import Delivery
from gpuproc.engine.gpu.handover import HandOver, hand_over, handover_stream
from gpuproc.engine.gpu.shared_members import SharedMembers
from gpuproc.engine.workers.gpu_reader import too_large
from gpuproc.engine.workers.messages import Arrival, Region, Reply, RunConfig, WorkerSetup
from gpuproc.engine.workers.shared_buffer import SharedBuffer
from gpuproc.engine.workers.starting import start_thread

if TYPE_CHECKING:
    from gpuproc.engine.schedule.scheduler import Scheduler

LANES = 6
# More memory than this does not make an H100 faster.
USEFUL_BYTES = 10 << 30
# A loader leaves the GPU to the model. With the context and the batches, this comes to under 3 GiB.
LOADER_BYTES = 1700 << 20
# Each batch costs the owner some milliseconds, so little memory for images is shared among fewer lanes.
_LEAST_LANE_BYTES = 500 << 20
# For the same reason, files that take less GPU memory than this go in batches of twice the size.
_SMALL_FILE_BYTES = 8 << 20
MAX_FILES_PER_BATCH = 8192
# A lane waits for its uploads once they hold this much of the shared buffer.
_MOST_UNSENT_BYTES = 16 << 20
# How long a batch that is not full waits for more parcels.
GATHERING_SECONDS = 0.03
_DRIVER_BYTES = 512 << 20
_MOST_KEPT_BYTES = 512 << 20
_LEAST_SHARE = 1 / 16


class Lanes:
    """Owns the lanes' threads, streams and GPU memory. The streams and memory are kept between runs."""

    _max_lane_bytes: int
    _share: float

    def __init__(self, gpu: Gpu, setup: WorkerSetup, inbound: SharedBuffer, outbound: SharedBuffer) -> None:
        self._gpu, self._setup, self._inbound, self._outbound = gpu, setup, inbound, outbound
        with gpu.in_background():
            if gpu.free_bytes() < 2 * LOADER_BYTES:
                self._release_caches()
            free = gpu.free_bytes()
            # Kernels and streams are made as they are needed, and take memory too.
            self.budget = min(setup.settings.memory or free // 2, free - min(free // 8, _DRIVER_BYTES))
            self.shared = SharedMembers(gpu, setup, self.budget // 2)
        self._kept = KeptTables(gpu, min(self.budget // 8, _MOST_KEPT_BYTES) if setup.chain.remaps else 0)
        self.budget -= self.shared.nbytes + self._kept.most_bytes
        self._arenas = Arenas(gpu, self.budget)
        self._streams: list[Stream] = []
        self._threads: list[threading.Thread] = []
        self._waiting: deque[Arrival] = deque()
        self._changed = threading.Condition()
        self._gathering = threading.Lock()
        self._is_open = self._expects_more = False
        # Replaces the default way to give a batch's images to the caller.
        self.hand_over: HandOver | None = None
        self.take_usual_room()

    def open(self, scheduler: "Scheduler", config: RunConfig, files: int) -> None:
        self._scheduler, self._config, self._files = scheduler, config, files
        self._is_open = True
        for _ in range(min(self._count, files)):
            self._threads.append(start_thread("lane", self._serve))

    def add(self, arrival: Arrival) -> None:
        with self._changed:
            self._waiting.append(arrival)
            self._changed.notify()

    def expect(self, more: bool) -> None:
        """Set whether a batch should wait for more parcels."""
        if more != self._expects_more:
            with self._changed:
                self._expects_more = more
                self._changed.notify()

    def stop(self) -> int:
        """Start no more batches. Return the number of parcels that are dropped."""
        with self._changed:
            self._is_open = False
            dropped, self._waiting = self._waiting, deque()
            self._changed.notify_all()
        self._outbound.wake()
        for arrival in dropped:
            self._inbound.give_back(arrival.region)
        return len(dropped)

    def join(self) -> None:
        while self._threads:
            self._threads.pop().join()

    def close(self) -> None:
        # If the context was lost, its memory is gone and the run has reported the error.
        with contextlib.suppress(*self._gpu.errors), self._gpu.in_background():
            self._streams.clear()
            self._arenas.close()
            self.shared.close()
            self._kept.close()
            self._release_pool()

    def make_room(self) -> None:
        """Between runs: free the memory, and take less from now on."""
        self._share = max(self._share / 2, _LEAST_SHARE)
        with self._gpu.in_background():
            self._release_idle()

    def take_usual_room(self) -> None:
        """These two are lowered when memory runs out."""
        self._max_lane_bytes, self._share = USEFUL_BYTES, 1.0

    def _release_pool(self) -> None:
        recycler(self._gpu).collect()
        self._gpu.release_pooled(handover_stream(self._gpu))

    def _release_caches(self) -> None:
        """PyTorch too keeps memory that it is not using."""
        self._release_pool()
        if (torch := started_torch()) and not self._gpu.may_be_capturing():
            torch.empty_cache()

    def _release_idle(self) -> None:
        self._arenas.close()
        self._release_caches()

    @property
    def kept_budget(self) -> int:
        """The memory for images that wait for the caller."""
        return self._usable // 3

    @property
    def _usable(self) -> int:
        usable = self.budget * 11 // 12  # A twelfth is for kernels and the driver's rounding.
        return int(self._share * (min(usable, LOADER_BYTES) if self._is_plain_loader else usable))

    @property
    def _is_plain_loader(self) -> bool:
        return self.hand_over is not None and self._setup.settings.memory is None

    @property
    def sample_budget(self) -> int:
        """The most that one sample may take. A loader refuses none because the GPU is full just now."""
        return max(self.budget, LOADER_BYTES) if self._is_plain_loader else self.budget

    @property
    def _arena_budget(self) -> int:
        return min(self._usable - (self.kept_budget if self._config.keeps_images else 0), USEFUL_BYTES)

    @property
    def _count(self) -> int:
        fitting = max(self._arena_budget // _LEAST_LANE_BYTES, 2)
        return min(fitting, LANES) if self._config.keeps_images else LANES

    @property
    def lane_bytes(self) -> int:
        return min(self._arena_budget // self._count, self._max_lane_bytes)

    def _serve(self) -> None:
        while True:
            arrivals: list[Arrival] = []
            reply = Reply()
            try:
                self._take_batch(arrivals, reply)
            except self._gpu.errors as error:
                reply.error = FatalError(f"the GPU failed ({' '.join(str(error).split())})")
            except Exception as error:
                reply.error = error
            if not arrivals:
                return
            self._scheduler.batch_ended(len(arrivals), reply)

    def _take_batch(self, arrivals: list[Arrival], reply: Reply) -> None:
        """Gather a batch and run it. Its parcels are added to `arrivals`, which stays empty at the end."""
        with contextlib.ExitStack() as stack:
            arena_bytes, unsent = 0, deque[Region]()
            stack.callback(self._give_back, unsent)
            try:
                with self._gathering:
                    with self._changed:
                        self._changed.wait_for(lambda: self._waiting or not self._is_open)
                        if not self._is_open:
                            return
                        arrivals.append(first := self._waiting.popleft())
                    unsent.append(first.region)
                    if _has_small_files(first):  # Large files need little Python, and turns delay them.
                        stack.enter_context(self._scheduler.turns)
                    arena_bytes = self._arena_bytes(first)
                    batch = Batch(self._new_lane(stack, arena_bytes), self._setup.chain, reply.stats)
                    with reply.stats.timing("gather and upload"):
                        self._gather(batch, arrivals, unsent)
                batch.compute()
                delivery = None
                if self._config.keeps_images:
                    (self.hand_over or hand_over)(batch, reply)
                else:
                    delivery = Delivery(batch, ENCODERS)
            except Exception as error:
                if not self._gpu.is_out_of_memory(error):
                    raise
                stack.close()  # So that this batch's arena is freed too.
                self._shrink(arrivals, arena_bytes, reply)
                return
            self._scheduler.redo(batch.rejected, on_host=True)
            if delivery is not None:
                with reply.stats.timing("download"):
                    delivery.download(
                        self._outbound, self._config, lambda: self._is_open, self._scheduler.write, reply
                    )

    def _new_lane(self, stack: contextlib.ExitStack, arena_bytes: int) -> Lane:
        self._gpu.activate()
        self._arenas.budget = self._arena_budget
        arena = waiting(stack.enter_context, self._arenas.reserve(arena_bytes))
        stream = self._streams.pop() if self._streams else self._gpu.new_stream()
        stack.callback(self._streams.append, stream)
        lane = Lane(self._gpu, stream, arena, self._kept)
        stack.callback(lane.wait)  # A batch that is cut short may still have work queued in the arena.
        return lane

    def _arena_bytes(self, first: Arrival) -> int:
        """Return the size for a batch of such files. It is rounded, so that arenas can be reused."""
        likely = first.device_bytes * min(self._files, MAX_FILES_PER_BATCH) // first.files
        rounded = likely if self._files == 1 else 1 << likely.bit_length()
        most = self.lane_bytes
        if self._count == LANES and _has_small_files(first):
            most = min(2 * most, self._max_lane_bytes)
        return max(first.device_bytes, min(rounded, most))

    def _gather(self, batch: Batch, arrivals: list[Arrival], unsent: deque[Region]) -> None:
        """Upload parcels as they come, so that the buffer stays small however large a batch is."""
        deadline, uploaded = time.monotonic() + GATHERING_SECONDS, 0
        free, files = batch.lane.free_bytes - arrivals[0].device_bytes, arrivals[0].files
        while uploaded < len(arrivals):
            for arrival in arrivals[uploaded:]:
                batch.upload(arrival.parcel, self._inbound.address(arrival.region, self._gpu), arrival.nbytes)
            uploaded = len(arrivals)
            if sum(region.nbytes for region in unsent) >= _MOST_UNSENT_BYTES:
                batch.lane.wait()
                self._give_back(unsent)
            if not self._waiting:
                waiting(self._await_parcel, deadline)
            with self._changed:
                while self._waiting and self._waiting[0].device_bytes <= free and files < MAX_FILES_PER_BATCH:
                    arrivals.append(self._waiting.popleft())
                    unsent.append(arrivals[-1].region)
                    free, files = free - arrivals[-1].device_bytes, files + arrivals[-1].files
        if unsent:
            batch.lane.wait()
            self._give_back(unsent)

    def _await_parcel(self, deadline: float) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: self._waiting or not (self._expects_more and self._is_open),
                deadline - time.monotonic(),
            )

    def _give_back(self, regions: deque[Region]) -> None:
        if regions:
            while regions:
                self._inbound.give_back(regions.pop())
            self._scheduler.wake()

    def _shrink(self, arrivals: list[Arrival], arena_bytes: int, reply: Reply) -> None:
        """Handle a lack of GPU memory: read the files again for smaller batches, or fail a single one."""
        reply.stats.files.clear()
        indices = [index for arrival in arrivals for index in arrival.indices]
        self._release_idle()  # A large arena would be used again, for a batch that fails again.
        if len(indices) > 1 or arena_bytes != arrivals[0].device_bytes:
            self._max_lane_bytes = min(self._max_lane_bytes, max(arena_bytes // 2, 1))
            self._scheduler.redo(indices, on_host=False)
        else:
            reply.fail(indices[0], GpuFull.of(too_large(arena_bytes, "the GPU does not have that much free")))


def _has_small_files(arrival: Arrival) -> bool:
    return arrival.device_bytes < arrival.files * _SMALL_FILE_BYTES
