"""One run, on one thread: it gives orders to idle workers, and passes their parcels to the lanes.

It works per order, never per file. Other threads reach it only through `_post`.
"""

import os
import select
import signal
import time
from collections import Counter, deque
from collections.abc import Callable, Collection
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

from gpuproc.core.errors import KILLED, NO_MEMORY, Cause, FatalError
from gpuproc.core.records import record
from gpuproc.core.spec import ceil_div
from gpuproc.core.turns import Turns, waiting
from gpuproc.engine.results import FAILED
from gpuproc.engine.schedule.affinity import Affinity
from gpuproc.engine.schedule.backlog import Backlog, Span
from gpuproc.engine.schedule.hangs import HangDetector
from gpuproc.engine.schedule.ordered_results import OrderedResults
from gpuproc.engine.workers.messages import Arrival, MemoryUse, Read, Region, Reply, RunConfig, Write
from gpuproc.engine.workers.pool import WorkerHandle, WorkerPool
from gpuproc.engine.workers.shared_buffer import SharedBuffer
from gpuproc.io.sources.open_archives import close_archives
from gpuproc.samples.blocks import furthest_inflated, run_ends, unpacking_bytes
from gpuproc.samples.table import Samples

if TYPE_CHECKING:
    from gpuproc.engine.gpu.lanes import Lanes

# The read-ahead limits: for results, and for results that hold images.
MAX_FILES_AHEAD = 1 << 16
MAX_IMAGES_AHEAD = 1 << 13
BUFFER_BYTES_PER_ORDER = 26 << 20
# A Write has a limit on its bytes, so one with this many files has small ones.
_MANY_FILES = 256
_UNLIMITED = 1 << 60
_TICK_SECONDS = 0.1
# How long a stopped run waits for the samples that have started.
_GRACE_SECONDS = 0.5
# For each worker, how many deaths in a row may happen outside any sample.
_MAX_IDLE_DEATHS = 3
_RETRIES_AFTER_KILL = 2
# The workers' unpacked row groups may take one part in so many of the machine's memory, up to this.
_SHARE_FOR_UNPACKING, _MOST_UNPACKING_BYTES = 4, 5 << 29


@record
class Resources:
    """What an engine keeps from run to run. `wake_up` is an eventfd, and `lanes` is None on the CPU."""

    fail_fast: bool
    pool: WorkerPool
    inbound: SharedBuffer
    outbound: SharedBuffer
    wake_up: int
    host_budget: int
    stall_timeout: float
    lanes: "Lanes | None" = None


class _Assignment(NamedTuple):
    worker: WorkerHandle
    order: Read | Write
    detector: HangDetector


class Scheduler:
    """One run. After it, `error` is what ended it early, and `is_clean` means that no worker is busy."""

    def __init__(
        self,
        resources: Resources,
        samples: Samples,
        config: RunConfig,
        ordered: OrderedResults,
        ours: Collection[int],
    ) -> None:
        self.error: BaseException | None = None
        self.is_clean = False
        self.turns = Turns()
        self._resources, self._pool, self._lanes = resources, resources.pool, resources.lanes
        self._samples, self._config, self.ordered, self._ours = samples, config, ordered, set(ours)
        self._backlog = Backlog(len(samples), resources.pool.count)
        self._affinity = None
        if (ends := run_ends(samples)) is not None:
            budget = min(config.host_memory // _SHARE_FOR_UNPACKING, _MOST_UNPACKING_BYTES)
            readers = budget // max(unpacking_bytes(samples), 1)
            self._affinity = Affinity(ends, furthest_inflated(samples) > 0, max(readers, 1))
        close_archives()  # Those that this thread, the caller's, has opened while it planned.
        self._posted: deque[Callable[[], None]] = deque()
        self._writes: deque[Write] = deque()
        self._idle: list[WorkerHandle] = []
        self._assignments: dict[int, _Assignment] = {}
        self._poll = select.poll()
        self._parcels_in_lanes = self._reads = self._host_bytes = self._furthest = self._idle_deaths = 0
        self._deadline: float | None = None
        self._kills: Counter[int] = Counter()
        self._is_wanted, self._is_paused = True, False
        self._pool.heartbeat.limit = len(samples)

    # ---- For other threads

    def stop(self) -> None:
        """Stop the run. This takes no lock, because the garbage collector may call it anywhere."""
        self._is_wanted = False
        self.wake()

    def wake(self) -> None:
        os.eventfd_write(self._resources.wake_up, 1)

    def write(self, orders: list[Write]) -> None:
        self._post(partial(self._writes.extend, orders))

    def redo(self, indices: list[int], on_host: bool) -> None:
        if indices:
            self._post(partial(self._read_again, indices, on_host))

    def batch_ended(self, parcels: int, reply: Reply) -> None:
        self._post(partial(self._end_batch, parcels, reply))

    def _post(self, action: Callable[[], None]) -> None:
        self._posted.append(action)
        self.wake()

    # ---- The loop

    def run(self) -> None:
        try:
            try:
                if self._lanes is not None:
                    self._lanes.open(self, self._config, len(self._samples))
                for worker in self._pool.start(lambda: self._is_wanted):
                    self._idle.append(worker)
                    self._send_orders()
                with self.turns:
                    self._loop()
            finally:
                self._pool.heartbeat.limit = 0
                if self._lanes is not None:
                    self._lanes.stop()
                    self._lanes.join()
            self.is_clean = self.error is None and not (self._assignments or self._parcels_in_lanes)
        except OSError as error:
            message = f"cannot run the workers: {error.strerror}; give a lower --workers"
            self.error = self.error or FatalError(message)
        except BaseException as error:
            self.error = self.error or error
        finally:
            self.ordered.close()

    def _loop(self) -> None:
        self._poll.register(self._resources.wake_up, select.POLLIN)
        ticked = time.monotonic()
        while True:
            if not self._is_wanted:
                self._halt()
            while self._posted:
                self._posted.popleft()()
            self._send_orders()
            self.ordered.publish()
            if not (self._assignments or self._writes or self._parcels_in_lanes or self._next_span()):
                return
            for descriptor, _ in waiting(self._poll.poll, 1000 * _TICK_SECONDS):
                if descriptor == self._resources.wake_up:
                    os.eventfd_read(descriptor)
                else:
                    self._receive(descriptor)
            now = time.monotonic()
            if self._deadline is not None and now > self._deadline and not self._is_wanted:
                return
            if now - ticked >= _TICK_SECONDS:
                self._look_for_hangs(min(now - ticked, 5 * _TICK_SECONDS))
                ticked = now

    def _halt(self) -> None:
        """Start no more samples, and drop what has not reached a worker."""
        if self._deadline is None:
            self._deadline = time.monotonic() + _GRACE_SECONDS
            self._pool.heartbeat.limit = 0
            if self._lanes is not None:
                self._parcels_in_lanes -= self._lanes.stop()

    def _next_span(self) -> Span | None:
        span = self._backlog.first
        return span if span is not None and span.start < self._pool.heartbeat.limit else None

    # ---- Orders

    def _send_orders(self) -> None:
        """Give orders to the idle workers. Writes go first, because they free memory.

        But naming a file locks its folder, and writers that wait for the lock spin. So while the outputs are
        small, half of the workers read.
        """
        workers = self._pool.count
        are_small = self._writes and len(self._writes[0].indices) >= _MANY_FILES
        self._send_writes(ceil_div(workers, 2) if are_small else workers)
        self._send_reads()
        self._send_writes(workers)

    def _send_writes(self, most_writers: int) -> None:
        while self._writes and (
            (self._idle and len(self._assignments) - self._reads < most_writers) or self._deadline is not None
        ):
            order = self._writes.popleft()
            if min(order.indices) < self._pool.heartbeat.limit:
                self._send(order)
            elif order.region is not None:
                self._resources.outbound.give_back(order.region)

    def _send_reads(self) -> None:
        is_held_back = False
        while self._idle and (span := self._next_span()):
            if self._affinity is not None and (span := self._preferred(self._affinity)) is None:
                is_held_back = True
                break
            count, allowance = self._backlog.propose(span, self._order_limit())
            if is_held_back := not self._fits_read_ahead(span, allowance):
                break
            if not self._order_read(span, count, allowance):
                break
        if self._lanes is not None:
            self._lanes.expect(bool(self._reads or (self._next_span() and not is_held_back)))

    def _preferred(self, affinity: Affinity) -> Span | None:
        """Choose a span that fits the read-ahead limit, and make its worker the next to get an order."""
        for span, worker in affinity.choices(self._backlog.earliest(2 * self._pool.count + 1), self._idle):
            _, allowance = self._backlog.propose(span, self._order_limit())
            if span.start < self._pool.heartbeat.limit and self._fits_read_ahead(span, allowance):
                self._idle.sort(key=lambda each: each is worker)
                return span
        return None

    def _order_limit(self) -> MemoryUse:
        workers, kept = self._pool.count, self.ordered.kept_budget
        device = _UNLIMITED if self._lanes is None else self._lanes.lane_bytes
        return MemoryUse(
            BUFFER_BYTES_PER_ORDER,
            device,
            self._resources.host_budget // workers,
            kept // (2 * workers) if kept else _UNLIMITED,
        )

    def _fits_read_ahead(self, span: Span, allowance: MemoryUse) -> bool:
        """True if this span fits the read-ahead limit. The span that the caller waits for always does."""
        ordered = self.ordered
        consumed = ordered.consumed
        if not ordered.kept_budget:
            return span.start < consumed + MAX_FILES_AHEAD
        # A slow caller is served in bursts, since full batches take less of the GPU from a model.
        self._is_paused = ordered.ready_bytes > ordered.kept_budget // (4 if self._is_paused else 2)
        held = int(ordered.kept[consumed : self._furthest].sum())
        if allowance.kept > self._order_limit().kept:
            held += allowance.kept  # Room for the one that the caller will wait for, if it is as large.
        fits = span.start < consumed + MAX_IMAGES_AHEAD and held + allowance.kept <= ordered.kept_budget
        return (fits and not self._is_paused) or span.start == consumed

    def _order_read(self, span: Span, count: int, allowance: MemoryUse) -> bool:
        """Send a Read for the start of this span. Return False if it must wait for memory."""
        if self._reads and self._host_bytes + allowance.host > self._resources.host_budget:
            return False
        region = None
        if self._lanes is not None or self._config.keeps_images:
            try:
                if (region := self._resources.inbound.take(allowance.buffer)) is None:
                    return False
            except MemoryError:
                self._fail(self._backlog.take(span, 1).start, NO_MEMORY)
                return True
        cut = 0
        if self._affinity is not None:
            count = self._affinity.fitted(span.start, count)
            cut = self._affinity.end_of(span.start)
            self._affinity.started(span.start, self._idle[-1])
        span = self._backlog.take(span, count, cut)
        self._furthest = max(self._furthest, span.end)
        self.ordered.kept[span.start : span.start + 1] = allowance.kept
        self._reads += 1
        self._host_bytes += allowance.host
        ours = frozenset(self._ours.intersection(range(span.start, span.end)) if self._ours else ())
        samples = self._samples.part(span.start, span.end)
        self._send(Read(self._config, region, span.start, samples, allowance, span.on_host, ours))
        return True

    def _send(self, order: Read | Write) -> None:
        worker = self._idle.pop()
        worker.send(order, self._buffer_of(order))
        descriptor = worker.channel.socket.fileno()
        skipped = furthest_inflated(order.samples) if self._affinity and isinstance(order, Read) else 0
        self._assignments[descriptor] = _Assignment(worker, order, HangDetector(worker.status, skipped))
        self._poll.register(descriptor, select.POLLIN)

    def _buffer_of(self, order: Read | Write) -> SharedBuffer:
        return self._resources.inbound if isinstance(order, Read) else self._resources.outbound

    # ---- Replies

    def _receive(self, descriptor: int) -> None:
        worker, order, _ = self._end_assignment(descriptor)
        try:
            reply, _ = worker.channel.receive()
        except OSError:
            self._recover(worker, order, None)
            return
        self._idle.append(worker)
        self._idle_deaths = 0
        region = self._accept_read(order, reply) if isinstance(order, Read) else order.region
        if region is not None:
            self._buffer_of(order).give_back(region)
        self._record(reply)

    def _end_assignment(self, descriptor: int) -> _Assignment:
        self._poll.unregister(descriptor)
        assignment = self._assignments.pop(descriptor)
        if isinstance(order := assignment.order, Read):
            self._reads -= 1
            self._host_bytes -= order.allowance.host
            self.ordered.kept[order.start : order.start + 1] = 0
        return assignment

    def _accept_read(self, order: Read, reply: Reply) -> Region | None:
        """Handle the reply to a Read. Return the region to free, unless a parcel still needs it."""
        self._backlog.learn(reply)
        end = order.start + len(order.samples)
        self._backlog.put(Span(order.start + reply.taken, end, order.on_host, reply.wanted or MemoryUse()))
        if reply.kept:
            self.ordered.kept[list(reply.kept)] = list(reply.kept.values())
        if order.region is None:
            return None
        if self._lanes is None:
            reply.fetch_images(self._resources.inbound[order.region].pages[order.region.offset :])
        elif reply.parcel is not None and self._deadline is None:
            region = self._resources.inbound.trim(order.region, reply.used.buffer)
            self._parcels_in_lanes += 1
            used = reply.used
            self._lanes.add(Arrival(reply.parcel, region, used.buffer, used.device, reply.working))
            return None
        return order.region

    def _end_batch(self, parcels: int, reply: Reply) -> None:
        self._parcels_in_lanes -= parcels
        self._record(reply)

    def _record(self, reply: Reply) -> None:
        self.ordered.record(reply)
        if self._resources.fail_fast and FAILED in reply.statuses:
            failed = [index for at, index in enumerate(reply.indices) if reply.statuses[at] == FAILED]
            self._pool.heartbeat.limit = min(self._pool.heartbeat.limit, *failed)
        if reply.error is not None:
            self.error = self.error or reply.error
            self._halt()

    def _fail(self, index: int, cause: Cause) -> None:
        reply = Reply()
        reply.fail(index, cause)
        self._record(reply)

    def _read_again(self, indices: list[int], on_host: bool) -> None:
        if self.ordered.kept_budget:
            self.ordered.kept[indices] = 0
        self._backlog.put_each(indices, on_host)

    # ---- Workers that die or hang

    def _look_for_hangs(self, seconds: float) -> None:
        for descriptor, (worker, order, detector) in list(self._assignments.items()):
            if worker.server is not None and detector.has_hung(seconds, self._resources.stall_timeout):
                self._end_assignment(descriptor)
                self._recover(worker, order, detector.waited)

    def _recover(self, worker: WorkerHandle, order: Read | Write, hung_for: float | None) -> None:
        """Replace a dead or hung worker. Its current sample fails, and the rest of its order is redone."""
        ending, current = self._pool.end(worker), worker.status.current[0]
        if isinstance(order, Read):
            indices, on_host = list(range(order.start, order.start + len(order.samples))), order.on_host
        else:
            indices, on_host = order.indices, False
        self._ours.update(compress(indices, worker.status.written))
        if order.region is not None:
            buffer = self._buffer_of(order)
            (buffer.abandon if hung_for and isinstance(order, Read) else buffer.give_back)(order.region)
        if current in indices and (hung_for or ending):
            indices = [index for index in indices if index != current]
            if hung_for:
                message = f"no progress in {hung_for:.0f} s; for slow storage, raise GPUPROC_STALL_SECONDS"
                self._fail(current, Cause(message, "io"))
            elif ending == signal.strsignal(signal.SIGKILL):
                self._retry_alone(current)
            else:
                self._fail(current, Cause(f"the worker that took this file died ({ending})", "damaged"))
        else:
            self._idle_deaths += 1
            if self._idle_deaths > _MAX_IDLE_DEATHS * self._pool.count:
                raise FatalError(f"the workers keep dying ({ending or 'cause unknown'})")
        self._read_again(indices, on_host)
        if self._affinity is not None:
            self._affinity.forget(worker)
        self._idle += self._pool.replace(worker, lambda: self._is_wanted)

    def _retry_alone(self, index: int) -> None:
        """Retry with the whole host budget. SIGKILL usually means a lack of memory, and not a bad file."""
        self._kills[index] += 1
        if self._kills[index] > _RETRIES_AFTER_KILL:
            self._fail(index, KILLED)
        else:
            self._backlog.put(Span(index, index + 1, wanted=MemoryUse(host=self._resources.host_budget)))
