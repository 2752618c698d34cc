"""Keeps a run of samples, such as a row group or a compressed tar, with the worker that has started it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpuproc.core.spec import Array
from gpuproc.engine.schedule.backlog import Span
from gpuproc.engine.workers.pool import WorkerHandle


class Affinity:
    """`ends` are the ends of the runs. A worker that has read from a run still has it unpacked.

    `has_streams` says that a worker which joins a run has to inflate all that comes before its order. Only
    the first `most_workers` read, so that their unpacked row groups fit the memory.
    """

    def __init__(self, ends: Array, has_streams: bool, most_workers: int) -> None:
        self._ends, self._has_streams, self._most_workers = ends, has_streams, most_workers
        self._readers: dict[int, set[int]] = defaultdict(set)

    def choices(
        self, spans: Sequence[Span], idle: Sequence[WorkerHandle]
    ) -> Iterator[tuple[Span, WorkerHandle]]:
        """Yield spans with a worker for each, the best first.

        First come the spans that an idle worker has started, or that nobody has. After those, a worker had
        better unpack the same data as another than wait, unless that one would finish first.
        """
        if not (idle := [worker for worker in idle if worker.number < self._most_workers]):
            return
        readers = [(span, self._readers.get(self.end_of(span.start), set())) for span in spans]
        engaged = set[int]().union(*(own for _, own in readers))
        free = next((worker for worker in idle if worker.number not in engaged), idle[-1])
        shared = []
        for span, own in readers:
            if (ready := [worker for worker in idle if worker.number in own]) or not own:
                yield span, ready[-1] if ready else free
            elif not (self._has_streams and self._is_past_half(span)):
                shared.append((len(own), span))
        yield from ((span, free) for _, span in sorted(shared))

    def fitted(self, start: int, count: int) -> int:
        """Shorten an order that would begin a run and not finish it, unless it has nothing else."""
        last = self._start_of(start + count)
        return last - start if last > start else count

    def end_of(self, index: int) -> int:
        """The end of the run that has this sample."""
        return int(self._ends[self._ends.searchsorted(index, "right")])

    def started(self, index: int, worker: WorkerHandle) -> None:
        self._readers[self.end_of(index)].add(worker.number)

    def forget(self, worker: WorkerHandle) -> None:
        for readers in self._readers.values():
            readers.discard(worker.number)

    def _start_of(self, index: int) -> int:
        at = self._ends.searchsorted(index, "right")
        return int(self._ends[at - 1]) if at else 0

    def _is_past_half(self, span: Span) -> bool:
        return span.start - self._start_of(span.start) > self.end_of(span.start) - span.start
