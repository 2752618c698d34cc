"""The samples that are still to be read, and how many of them to put in one order."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpuproc.core.spec import ceil_div
from gpuproc.engine.workers.messages import MAX_FILES_PER_ORDER, MemoryUse, Reply

# Long enough to hide the owner's cost per order, and short enough to balance the workers.
SECONDS_PER_ORDER = 0.05
# Orders shrink towards the end of a run, but not below this.
_LEAST_SECONDS = 0.005
_FIRST_COUNT = 8
# A larger file asks for its own memory, so that other orders do not get as much.
_MAX_TYPICAL_BYTES = 32 << 20


@dataclass(order=True, slots=True)
class Span:
    """Consecutive samples. `wanted` is the memory that the first one needs, if a worker has reported it."""

    start: int
    end: int
    on_host: bool = False
    wanted: MemoryUse = field(default_factory=MemoryUse)


class Backlog:
    """A heap of spans. It learns the typical time and memory of a sample from the workers' replies."""

    def __init__(self, files: int, workers: int) -> None:
        self._spans = [Span(0, files)] if files else []
        self._files, self._workers = files, workers
        self._typical = MemoryUse(64 << 10, 1, 0, 1)
        self._seconds_per_file = SECONDS_PER_ORDER / _FIRST_COUNT

    @property
    def first(self) -> Span | None:
        return self._spans[0] if self._spans else None

    def earliest(self, count: int) -> list[Span]:
        return heapq.nsmallest(count, self._spans)

    def propose(self, span: Span, limit: MemoryUse) -> tuple[int, MemoryUse]:
        """Return the next order's count and memory. That is within `limit`, unless one sample needs more."""
        typical = self._typical
        count = min(
            span.end - span.start,
            MAX_FILES_PER_ORDER,
            max(ceil_div(self._files, 2 * self._workers), int(_LEAST_SECONDS / self._seconds_per_file)),
            int(SECONDS_PER_ORDER / self._seconds_per_file),
            limit.buffer // typical.buffer,
            limit.device // typical.device,
            limit.kept // typical.kept,
        )
        count = max(count, 1)
        # Spare memory costs nothing, since it is given back with the reply.
        buffer, kept = (
            max(count * each * 9 // 8, (count * 9 // 8 + 8) * min(each, 1 << 20))
            for each in (typical.buffer, typical.kept)
        )
        usual = MemoryUse(buffer, limit.device, limit.host, min(kept, limit.kept))
        return count, MemoryUse(*map(max, usual, span.wanted))

    def take(self, span: Span, count: int, cut: int = 0) -> Span:
        """Take the start of one of the spans. Its rest becomes two spans if `cut` lies inside."""
        if span is self._spans[0]:
            heapq.heappop(self._spans)
        else:
            self._spans.remove(span)
            heapq.heapify(self._spans)
        self._files -= span.end - span.start
        cut = min(max(cut, span.start + count), span.end)
        self.put(Span(span.start + count, cut, span.on_host))
        self.put(Span(cut, span.end, span.on_host))
        return Span(span.start, span.start + count, span.on_host)

    def put(self, span: Span) -> None:
        if span.start < span.end:
            heapq.heappush(self._spans, span)
            self._files += span.end - span.start

    def put_each(self, indices: Iterable[int], on_host: bool) -> None:
        span = Span(0, 0)
        for index in sorted(indices):
            if index != span.end or span.start == span.end:
                self.put(span)
                span = Span(index, index, on_host)
            span.end += 1
        self.put(span)

    def learn(self, reply: Reply) -> None:
        if reply.taken:
            self._seconds_per_file = (self._seconds_per_file + max(reply.seconds / reply.taken, 1e-6)) / 2
        if reply.working:
            latest = [total // reply.working for total in reply.used]
            mean = [(3 * old + new) // 4 for old, new in zip(self._typical, latest, strict=True)]
        elif reply.wanted is not None:
            mean = list(reply.wanted)
        else:
            return
        buffer, device, _, kept = (max(each, 1) for each in mean)
        self._typical = MemoryUse(min(buffer, _MAX_TYPICAL_BYTES), device, 0, kept)
