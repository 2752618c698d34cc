"""The files that are yet to be read, and how many of them make a good order."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpuproc.core.spec import ceil_div
from gpuproc.engine.workers.messages import MOST_FILES_AN_ORDER, MemoryUse, Reply

# Long enough to hide the owner's work for an order, and short enough to keep the workers level.
SECONDS_AN_ORDER = 0.05
_FIRST_COUNT = 8
# A larger file asks for its own room, rather than have every order given as much.
_MOST_TYPICAL_BYTES = 32 << 20


@dataclass(order=True, slots=True)
class Span:
    """Consecutive files. `wanted` is the need of the first, where a worker has told it."""

    start: int
    end: int
    on_host: bool = False
    wanted: MemoryUse = field(default_factory=MemoryUse)


class Backlog:
    def __init__(self, files: int, workers: int) -> None:
        self._spans = [Span(0, files)] * bool(files)
        self._files, self._workers = files, workers
        self._typical = MemoryUse(64 << 10, 1, 0, 1)
        self._seconds_a_file = SECONDS_AN_ORDER / _FIRST_COUNT

    @property
    def first(self) -> Span | None:
        return self._spans[0] if self._spans else None

    def propose(self, most: MemoryUse) -> tuple[int, MemoryUse]:
        """How many files of the first span to order, and their allowance: `most`, unless one needs more."""
        span, typical = self._spans[0], self._typical
        count = max(
            1,
            min(
                span.end - span.start,
                MOST_FILES_AN_ORDER,
                ceil_div(self._files, 2 * self._workers),
                int(SECONDS_AN_ORDER / self._seconds_a_file),
                most.buffer // typical.buffer,
                most.device // typical.device,
                most.kept // typical.kept,
            ),
        )
        # Room to spare costs nothing, since it is given back with the reply.
        buffer, kept = (
            max(count * each * 9 // 8, (count * 9 // 8 + 8) * min(each, 1 << 20))
            for each in (typical.buffer, typical.kept)
        )
        usual = MemoryUse(buffer, most.device, most.host, min(kept, most.kept))
        return count, MemoryUse(*map(max, usual, span.wanted))

    def take(self, count: int) -> Span:
        span = heapq.heappop(self._spans)
        self._files -= span.end - span.start
        self.put(Span(span.start + count, span.end, span.on_host))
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
            self._seconds_a_file = (self._seconds_a_file + reply.seconds / reply.taken) / 2
        if reply.working:
            latest = [total // reply.working for total in reply.used]
            mean = [(3 * old + new) // 4 for old, new in zip(self._typical, latest, strict=True)]
        elif reply.wanted is not None:
            mean = list(reply.wanted)
        else:
            return
        buffer, device, _, kept = (max(each, 1) for each in mean)
        self._typical = MemoryUse(min(buffer, _MOST_TYPICAL_BYTES), device, 0, kept)
