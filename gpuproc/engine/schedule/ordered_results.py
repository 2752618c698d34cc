"""What has become of each file of a run, handed to the caller in order."""

from collections import deque
from queue import SimpleQueue
from typing import Any

import numpy as np

from gpuproc.engine.results import PENDING, PIECE_COLUMNS, Details, Results, Timings
from gpuproc.engine.workers.messages import Reply, WorkerSetup
from gpuproc.samples.table import Samples

_MOST_FILES_AT_ONCE = 4096


class OrderedResults:
    """The scheduler's thread writes it. The caller's reads `ready` up to None, and moves `consumed`."""

    def __init__(self, samples: Samples, setup: WorkerSetup, stats: Timings, kept_budget: int) -> None:
        self.ready: SimpleQueue[Results | None] = SimpleQueue()
        self.consumed = 0
        self.summaries = setup.new_summaries()
        self.kept_budget = kept_budget
        # The bytes of each file's images, or of a whole order's allowance at its first file.
        self.kept = np.zeros(len(samples) * bool(kept_budget), np.int64)
        # What a Describer has packed for each order. It is here before that order's results are ready.
        self.records: deque[Any] = deque()
        self._samples, self._suffixes, self._stats = samples, setup.chain.suffixes, stats
        self._statuses = bytearray(len(samples))
        self._details: dict[int, Details] = {}
        self._pieces = (
            np.zeros((len(samples), PIECE_COLUMNS), np.int64) if setup.settings.spool_folder else None
        )
        self._published = 0

    @property
    def ready_bytes(self) -> int:
        """Of the images that the caller could have now."""
        return int(self.kept[self.consumed : self._published].sum())

    def record(self, reply: Reply) -> None:
        if reply.indices:
            np.frombuffer(self._statuses, np.uint8)[reply.indices] = np.frombuffer(reply.statuses, np.uint8)
        if self._pieces is not None and reply.spooled:
            spooled = np.array(reply.spooled)
            self._pieces[spooled[:, 0]] = spooled[:, 1:]
        if reply.records is not None:
            self.records.append(reply.records)
        self._details.update(reply.details)
        self._stats.merge(reply.stats)
        for summary, part in zip(self.summaries, reply.summaries, strict=False):
            summary.merge(part)

    def publish(self) -> None:
        """Up to the first file that is not finished."""
        end = self._statuses.find(PENDING, self._published)
        self._publish_to(len(self._statuses) if end < 0 else end)

    def close(self) -> None:
        """A run that ends early leaves gaps, and what was finished beyond them is told too."""
        self._publish_to(len(self._statuses.rstrip(bytes([PENDING]))))
        self.ready.put(None)

    def discard(self) -> None:
        """Let go of the images that the caller will not ask for."""
        while not self.ready.empty():
            self.ready.get()
        self.ready.put(None)

    def _publish_to(self, last: int) -> None:
        while (start := self._published) < last:
            end = min(last, start + _MOST_FILES_AT_ONCE)
            if self.kept_budget:
                # The budget comes back when the caller has had all of these, so they are a small part of it.
                end = start + max(
                    int(self.kept[start:end].cumsum().searchsorted(self.kept_budget // 16, "right")), 1
                )
            details = {}
            if self._details:
                details = {
                    index - start: self._details.pop(index)
                    for index in range(start, end)
                    if index in self._details
                }
            samples, statuses = self._samples.part(start, end), bytes(self._statuses[start:end])
            pieces = None if self._pieces is None else self._pieces[start:end]
            self.ready.put(Results(samples, self._suffixes, statuses, details, pieces))
            self._published = end
