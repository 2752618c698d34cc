"""One run, on one thread: it gives orders to idle workers, and passes their parcels to the lanes.

Its work is for each order, never for each file. Other threads reach it only through `_post`.
"""

import os
import select
import signal
import time
from collections import Counter, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from gpuproc.core.errors import KILLED, NO_MEMORY, Cause, FatalError
from gpuproc.engine.backlog import Backlog, Span
from gpuproc.engine.ledger import Ledger
from gpuproc.engine.messages import Arrival, Needs, Read, Recipe, Region, Reply, Terms, Write
from gpuproc.engine.pool import Hand, Pool
from gpuproc.engine.results import FAILED
from gpuproc.engine.slab import Slab
from gpuproc.engine.watch import Watch
from gpuproc.io.jobs import Jobs

if TYPE_CHECKING:
    from gpuproc.engine.lanes import Lanes

# How many files a run may be ahead of its caller, and how many if their images wait for it.
MOST_FILES_AHEAD = 1 << 16
MOST_IMAGES_AHEAD = 1 << 13
SLAB_BYTES_AN_ORDER = 26 << 20
_UNLIMITED = 1 << 60
_TICK_SECONDS = 0.1
# How long a run that is stopped waits for the files in hand.
_GRACE_SECONDS = 0.5
_MOST_BLAMELESS_DEATHS = 3
_RETRIES_AFTER_KILL = 2


@dataclass(slots=True)
class Plant:
    """What an engine keeps from run to run. `bell` is an eventfd, and `lanes` is None on the CPU."""

    recipe: Recipe
    pool: Pool
    inbound: Slab
    outbound: Slab
    bell: int
    host_budget: int
    patience: float
    lanes: "Lanes | None" = None


class _Errand(NamedTuple):
    hand: Hand
    order: Read | Write
    watch: Watch


class Scheduler:
    """After `run`, `error` is what ended it early, and `is_clean` says that no worker is still busy."""

    def __init__(self, plant: Plant, jobs: Jobs, terms: Terms, ledger: Ledger, ours: Collection[int]) -> None:
        self.error: BaseException | None = None
        self.is_clean = False
        self._plant, self._pool, self._lanes = plant, plant.pool, plant.lanes
        self._jobs, self._terms, self.ledger, self._ours = jobs, terms, ledger, set(ours)
        self._backlog = Backlog(len(jobs), plant.pool.count)
        self._posted: deque[Callable[[], None]] = deque()
        self._writes: deque[Write] = deque()
        self._idle: list[Hand] = []
        self._errands: dict[int, _Errand] = {}
        self._poll = select.poll()
        self._parcels_in_lanes = self._reads = self._host_bytes = self._furthest = self._blameless_deaths = 0
        self._deadline: float | None = None
        self._kills: Counter[int] = Counter()
        self._is_wanted = True
        self._pool.board.limit = len(jobs)

    # ---- For other threads

    def stop(self) -> None:
        """The caller has left. It takes no lock, since the garbage collector may call it anywhere."""
        self._is_wanted = False
        self.wake()

    def wake(self) -> None:
        os.eventfd_write(self._plant.bell, 1)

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
                    self._lanes.open(self, self._terms, len(self._jobs))
                for hand in self._pool.start(lambda: self._is_wanted):
                    self._idle.append(hand)
                    self._give_orders()
                self._loop()
            finally:
                self._pool.board.limit = 0
                if self._lanes is not None:
                    self._lanes.stop()
                    self._lanes.join()
            self.is_clean = self.error is None and not (self._errands or self._parcels_in_lanes)
        except OSError as error:
            self.error = self.error or FatalError(
                f"cannot run the workers: {error.strerror}; give a lower --workers"
            )
        except BaseException as error:
            self.error = self.error or error
        finally:
            self.ledger.close()

    def _loop(self) -> None:
        self._poll.register(self._plant.bell, select.POLLIN)
        ticked = time.monotonic()
        while True:
            if not self._is_wanted:
                self._halt()
            while self._posted:
                self._posted.popleft()()
            self._give_orders()
            self.ledger.publish()
            if not (self._errands or self._writes or self._parcels_in_lanes or self._next_span()):
                return
            for descriptor, _ in self._poll.poll(1000 * _TICK_SECONDS):
                if descriptor == self._plant.bell:
                    os.eventfd_read(descriptor)
                else:
                    self._hear(descriptor)
            now = time.monotonic()
            if self._deadline is not None and now > self._deadline and not self._is_wanted:
                return
            if now - ticked >= _TICK_SECONDS:
                self._look_for_hangs(min(now - ticked, 5 * _TICK_SECONDS))
                ticked = now

    def _halt(self) -> None:
        """Begin nothing more, and drop what has not reached a worker."""
        if self._deadline is None:
            self._deadline = time.monotonic() + _GRACE_SECONDS
            self._pool.board.limit = 0
            if self._lanes is not None:
                self._parcels_in_lanes -= self._lanes.stop()

    def _next_span(self) -> Span | None:
        span = self._backlog.first
        return span if span is not None and span.start < self._pool.board.limit else None

    # ---- Orders

    def _give_orders(self) -> None:
        """Writing goes first, since it frees memory."""
        while self._writes and (self._idle or self._deadline is not None):
            order = self._writes.popleft()
            if min(order.indices) < self._pool.board.limit:
                self._give(order)
            elif order.region is not None:
                self._plant.outbound.give_back(order.region)
        is_held_back = False
        while self._idle and (span := self._next_span()):
            count, allowance = self._backlog.propose(self._most_an_order())
            if is_held_back := not self._is_in_reach(span, allowance):
                break
            if not self._order_read(count, allowance):
                break
        if self._lanes is not None:
            self._lanes.expect(bool(self._reads or (self._next_span() and not is_held_back)))

    def _most_an_order(self) -> Needs:
        workers, kept = self._pool.count, self.ledger.kept_budget
        device = _UNLIMITED if self._lanes is None else self._lanes.lane_bytes
        return Needs(
            SLAB_BYTES_AN_ORDER,
            device,
            self._plant.host_budget // workers,
            kept // (4 * workers) if kept else _UNLIMITED,
        )

    def _is_in_reach(self, span: Span, allowance: Needs) -> bool:
        """Whether the caller is near enough. The file that it waits for always is."""
        ledger = self.ledger
        consumed = ledger.consumed
        if not ledger.kept_budget:
            return span.start < consumed + MOST_FILES_AHEAD
        held = int(ledger.kept[consumed : self._furthest].sum())
        fits = span.start < consumed + MOST_IMAGES_AHEAD and held + allowance.kept <= ledger.kept_budget
        return fits or span.start == consumed

    def _order_read(self, count: int, allowance: Needs) -> bool:
        """False if it must wait for memory."""
        if self._reads and self._host_bytes + allowance.host > self._plant.host_budget:
            return False
        region = None
        if self._lanes is not None or self._terms.keeps_images:
            try:
                if (region := self._plant.inbound.take(allowance.slab)) is None:
                    return False
            except MemoryError:
                self._fail(self._backlog.take(1).start, NO_MEMORY)
                return True
        span = self._backlog.take(count)
        self._furthest = max(self._furthest, span.end)
        self.ledger.kept[span.start : span.start + 1] = allowance.kept
        self._reads += 1
        self._host_bytes += allowance.host
        ours = frozenset(self._ours.intersection(range(span.start, span.end)) if self._ours else ())
        jobs = self._jobs.part(span.start, span.end)
        self._give(Read(self._terms, region, span.start, jobs, allowance, span.on_host, ours))
        return True

    def _give(self, order: Read | Write) -> None:
        hand = self._idle.pop()
        hand.give(order, self._slab_of(order))
        descriptor = hand.channel.socket.fileno()
        self._errands[descriptor] = _Errand(hand, order, Watch(hand.desk))
        self._poll.register(descriptor, select.POLLIN)

    def _slab_of(self, order: Read | Write) -> Slab:
        return self._plant.inbound if isinstance(order, Read) else self._plant.outbound

    # ---- Replies

    def _hear(self, descriptor: int) -> None:
        hand, order, _ = self._end_errand(descriptor)
        try:
            reply, _ = hand.channel.receive()
        except OSError:
            self._lose(hand, order, None)
            return
        self._idle.append(hand)
        self._blameless_deaths = 0
        region = self._accept_read(order, reply) if isinstance(order, Read) else order.region
        if region is not None:
            self._slab_of(order).give_back(region)
        self._record(reply)

    def _end_errand(self, descriptor: int) -> _Errand:
        self._poll.unregister(descriptor)
        errand = self._errands.pop(descriptor)
        if isinstance(order := errand.order, Read):
            self._reads -= 1
            self._host_bytes -= order.allowance.host
            self.ledger.kept[order.start : order.start + 1] = 0
        return errand

    def _accept_read(self, order: Read, reply: Reply) -> Region | None:
        """Gives the region, unless a parcel still needs it."""
        self._backlog.learn(reply)
        end = order.start + len(order.jobs)
        self._backlog.put(Span(order.start + reply.taken, end, order.on_host, reply.wanted or Needs()))
        if reply.kept:
            self.ledger.kept[list(reply.kept)] = list(reply.kept.values())
        if order.region is None:
            return None
        if self._lanes is None:
            reply.fetch_images(self._plant.inbound[order.region].pages[order.region.offset :])
        elif reply.parcel is not None and self._deadline is None:
            region = self._plant.inbound.trim(order.region, reply.used.slab)
            self._parcels_in_lanes += 1
            self._lanes.add(Arrival(reply.parcel, region, reply.used.slab, reply.used.device, reply.working))
            return None
        return order.region

    def _end_batch(self, parcels: int, reply: Reply) -> None:
        self._parcels_in_lanes -= parcels
        self._record(reply)

    def _record(self, reply: Reply) -> None:
        self.ledger.record(reply)
        if self._plant.recipe.settings.fail_fast and FAILED in reply.statuses:
            failed = (
                index for index, status in zip(reply.indices, reply.statuses, strict=True) if status == FAILED
            )
            self._pool.board.limit = min(self._pool.board.limit, *failed)
        if reply.error is not None:
            self.error = self.error or reply.error
            self._halt()

    def _fail(self, index: int, cause: Cause) -> None:
        reply = Reply()
        reply.fail(index, cause)
        self._record(reply)

    def _read_again(self, indices: list[int], on_host: bool) -> None:
        if self.ledger.kept_budget:
            self.ledger.kept[indices] = 0
        self._backlog.put_each(indices, on_host)

    # ---- Workers that are lost

    def _look_for_hangs(self, seconds: float) -> None:
        for descriptor, (hand, order, watch) in list(self._errands.items()):
            if hand.nursery is not None and watch.has_hung(seconds, self._plant.patience):
                self._end_errand(descriptor)
                self._lose(hand, order, watch.waited)

    def _lose(self, hand: Hand, order: Read | Write, hung_for: float | None) -> None:
        """The file that it was at fails, and the others of its order are done again."""
        ending = self._pool.end(hand)
        is_read = isinstance(order, Read)
        indices = (
            list(range(order.start, order.start + len(order.jobs)))
            if isinstance(order, Read)
            else order.indices
        )
        culprit = hand.desk.doing[0]
        self._ours.update(
            index for index, written in zip(indices, hand.desk.written, strict=False) if written
        )
        if order.region is not None:
            slab = self._slab_of(order)
            (slab.abandon if is_read and hung_for else slab.give_back)(order.region)
        if culprit in indices and (hung_for or ending):
            indices = [index for index in indices if index != culprit]
            hang = f"no progress in {hung_for or 0:.0f} s; for slow storage, raise GPUPROC_STALL_SECONDS"
            death = f"the worker that took this file died ({ending})"
            if hung_for:
                self._fail(culprit, Cause(hang, "io"))
            elif ending == signal.strsignal(signal.SIGKILL):
                self._retry_alone(culprit)
            else:
                self._fail(culprit, Cause(death, "damaged"))
        else:
            self._blameless_deaths += 1
            if self._blameless_deaths > _MOST_BLAMELESS_DEATHS * self._pool.count:
                raise FatalError(f"the workers keep dying ({ending or 'cause unknown'})")
        self._read_again(indices, isinstance(order, Read) and order.on_host)
        self._idle += self._pool.replace(hand, lambda: self._is_wanted)

    def _retry_alone(self, index: int) -> None:
        """A kill comes from outside, mostly for lack of memory, and says nothing about the file."""
        self._kills[index] += 1
        if self._kills[index] > _RETRIES_AFTER_KILL:
            self._fail(index, KILLED)
        else:
            self._backlog.put(Span(index, index + 1, wanted=Needs(host=self._plant.host_budget)))
