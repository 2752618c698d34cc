"""The threads that own the GPU. Each gathers parcels into a batch, and runs it to its outputs."""

import contextlib
import threading
import time
from collections import deque
from typing import TYPE_CHECKING

from gpuproc.codecs.gpu_registry import ENCODERS
from gpuproc.core.errors import FatalError
from gpuproc.cuda.arenas import Arenas
from gpuproc.cuda.gpu import Gpu, Stream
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
MAX_FILES_PER_BATCH = 8192
# How long a batch that is not full waits for more parcels.
GATHERING_SECONDS = 0.03
_DRIVER_BYTES = 512 << 20


class Lanes:
    """Owns the lanes' threads, streams and GPU memory. The streams and memory are kept between runs."""

    def __init__(self, gpu: Gpu, setup: WorkerSetup, inbound: SharedBuffer, outbound: SharedBuffer) -> None:
        self._gpu, self._setup, self._inbound, self._outbound = gpu, setup, inbound, outbound
        with gpu.in_background():
            free = gpu.free_bytes()
            # Kernels and streams are made as they are needed, and take memory too.
            self.budget = min(setup.settings.memory or free // 2, free - min(free // 8, _DRIVER_BYTES))
            self.shared = SharedMembers(gpu, setup, self.budget // 2)
        self.budget -= self.shared.nbytes
        self._arenas = Arenas(gpu, self.budget)
        self._streams: list[Stream] = []
        self._threads: list[threading.Thread] = []
        self._waiting: deque[Arrival] = deque()
        self._changed = threading.Condition()
        self._turn_to_gather = threading.Lock()
        self._is_open = self._expects_more = False
        # Replaces the default way to give a batch's images to the caller.
        self.hand_over: HandOver | None = None
        # Lowered whenever memory runs out.
        self._max_lane_bytes = USEFUL_BYTES // LANES

    def open(self, scheduler: "Scheduler", config: RunConfig, files: int) -> None:
        self._scheduler, self._config, self._files = scheduler, config, files
        self._is_open = True
        for _ in range(min(LANES, files)):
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
            recycler(self._gpu).collect()
            self._gpu.release_pooled(handover_stream(self._gpu))

    @property
    def kept_budget(self) -> int:
        """The memory for images that wait for the caller."""
        return self._usable * 2 // 3

    @property
    def _usable(self) -> int:
        return self.budget * 11 // 12  # A twelfth is for kernels and the driver's rounding.

    @property
    def _arena_budget(self) -> int:
        return self._usable - (self.kept_budget if self._config.keeps_images else 0)

    @property
    def lane_bytes(self) -> int:
        return min(self._arena_budget // LANES, self._max_lane_bytes)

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
                with self._turn_to_gather:
                    with self._changed:
                        self._changed.wait_for(lambda: self._waiting or not self._is_open)
                        if not self._is_open:
                            return
                        arrivals.append(self._waiting.popleft())
                    unsent.append(arrivals[0].region)
                    arena_bytes = self._arena_bytes(arrivals[0])
                    lane = self._new_lane(stack, arena_bytes)
                    batch = Batch(lane, self._setup.chain, reply.stats)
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
        arena = stack.enter_context(self._arenas.reserve(arena_bytes))
        stream = self._streams.pop() if self._streams else self._gpu.new_stream()
        stack.callback(self._streams.append, stream)
        lane = Lane(self._gpu, stream, arena)
        stack.callback(lane.wait)  # A batch that is cut short may still have work queued in the arena.
        return lane

    def _arena_bytes(self, first: Arrival) -> int:
        """Return the size for a batch of such files. It is rounded, so that arenas can be reused."""
        likely = first.device_bytes * min(self._files, MAX_FILES_PER_BATCH) // first.files
        rounded = likely if self._files == 1 else 1 << likely.bit_length()
        return max(first.device_bytes, min(rounded, self.lane_bytes))

    def _gather(self, batch: Batch, arrivals: list[Arrival], unsent: deque[Region]) -> None:
        """Upload parcels as they come, so that the buffer stays small however large a batch is."""
        deadline, uploaded = time.monotonic() + GATHERING_SECONDS, 0
        free, files = batch.lane.free_bytes - arrivals[0].device_bytes, arrivals[0].files
        while uploaded < len(arrivals):
            for arrival in arrivals[uploaded:]:
                batch.upload(arrival.parcel, self._inbound.address(arrival.region, self._gpu), arrival.nbytes)
            uploaded = len(arrivals)
            batch.lane.wait()
            self._give_back(unsent)
            with self._changed:
                self._changed.wait_for(
                    lambda: self._waiting or not (self._expects_more and self._is_open),
                    deadline - time.monotonic(),
                )
                while self._waiting and self._waiting[0].device_bytes <= free and files < MAX_FILES_PER_BATCH:
                    arrivals.append(self._waiting.popleft())
                    unsent.append(arrivals[-1].region)
                    free, files = free - arrivals[-1].device_bytes, files + arrivals[-1].files

    def _give_back(self, regions: deque[Region]) -> None:
        while regions:
            self._inbound.give_back(regions.pop())
        self._scheduler.wake()

    def _shrink(self, arrivals: list[Arrival], arena_bytes: int, reply: Reply) -> None:
        """Handle a lack of GPU memory: read the files again for smaller batches, or fail a single one."""
        reply.stats.files.clear()
        indices = [index for arrival in arrivals for index in arrival.indices]
        if len(indices) == 1 and arena_bytes == arrivals[0].device_bytes:
            reply.fail(indices[0], too_large(arena_bytes, "the GPU does not have that much free"))
        else:
            self._max_lane_bytes = min(self._max_lane_bytes, arena_bytes // 2)
            self._scheduler.redo(indices, on_host=False)
