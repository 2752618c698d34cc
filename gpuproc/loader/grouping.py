"""Forming batches from the rows of an epoch, so that every rank gets the same number of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import Array


class Progress(NamedTuple):
    """How far an epoch has come. With the loader's options, this settles all its later batches.

    batches, samples: how many have been given.
    place: the first of the rank's samples that comes after all of those.
    waiting: the earlier places whose bucket has not been given yet.
    replayed: so many batches are over, and are formed again only to find the place. The others are then 0.
    """

    epoch: int
    batches: int = 0
    samples: int = 0
    place: int = 0
    waiting: tuple[int, ...] = ()
    replayed: int = 0


class Grouping(NamedTuple):
    """`buckets` is the number of sizes that the images may have."""

    batch_size: int
    drop_last: bool
    buckets: int = 1

    def count(self, samples: int) -> int:
        """The number of batches. It does not depend on how the samples fall into the buckets."""
        if self.drop_last:
            return samples // self.batch_size
        return min(samples, (samples + self.buckets * (self.batch_size - 1)) // self.batch_size)


class Grouper:
    """Holds the rows that wait for their batch, in the order of their places.

    What it gives depends only on those rows and on `progress`, and not on when the rows arrived. So a resumed
    epoch gives the same batches. `expected` is the number of samples in the epoch.
    """

    def __init__(self, grouping: Grouping, expected: int, progress: Progress, row: np.dtype[np.void]) -> None:
        self.progress = progress
        self._grouping, self._expected, self._rows = grouping, expected, np.zeros(0, row)

    def add(self, rows: Array) -> None:
        # Given the type, NumPy does not compare the two field by field.
        self._rows = np.concatenate([self._rows, rows], dtype=rows.dtype) if len(self._rows) else rows

    def full(self) -> Iterator[Array]:
        """The full batches, in the order in which they filled. Each later batch is left at least one row."""
        size, total = self._grouping.batch_size, self._grouping.count(self._expected)
        while len(self._rows) >= size:
            filled = [own[:size] for own in self._buckets() if len(own) >= size]
            if (
                not filled
                or self._expected - self.progress.samples - size < total - self.progress.batches - 1
            ):
                return
            yield self._taken(min(filled, key=lambda own: own[-1]))

    def rest(self) -> Iterator[Array]:
        """The batches that are still due when all the rows have come."""
        size, total = self._grouping.batch_size, self._grouping.count(self.progress.samples + len(self._rows))
        while len(self._rows) and (due := total - self.progress.batches) > 0:
            buckets = self._buckets()
            if self._grouping.drop_last:  # The fullest bucket repeats some of its rows.
                rows = self._taken(max(buckets, key=len)[:size])
                yield rows[np.arange(size) % len(rows)]
                continue
            lengths = np.array(list(map(len, buckets)))
            parts = -(-lengths // size)
            for _ in range(min(due, len(self._rows)) - parts.sum()):
                parts[np.argmax(lengths / parts)] += 1
            yield self._taken(np.array_split(buckets[0], parts[0])[0])

    def _buckets(self) -> list[Array]:
        """The positions of the rows of each size."""
        if self._grouping.buckets == 1:
            return [np.arange(len(self._rows))]
        sides = self._rows["spec"][:, 0, :2].astype(np.int64)
        sizes = sides[:, 0] << 32 | sides[:, 1]
        return [np.flatnonzero(sizes == size) for size in np.unique(sizes)]

    def _taken(self, positions: Array) -> Array:
        if positions[-1] < (count := len(positions)):
            rows, self._rows = self._rows[:count], self._rows[count:]
        else:
            rows, self._rows = self._rows[positions], np.delete(self._rows, positions)
        epoch, batches, samples, place = self.progress[:4]
        place, places = max(place, int(rows["place"][-1]) + 1), self._rows["place"]
        waiting = tuple(places[: places.searchsorted(place)].tolist())
        self.progress = Progress(epoch, batches + 1, samples + count, place, waiting)
        return rows
