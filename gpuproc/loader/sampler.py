"""Which samples a rank takes in each epoch, and in what order."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import Array, Column, ceil_div
from gpuproc.loader.locality import Storage

# A key is a sample's index, with the number of its repeat above these bits.
_INDEX_BITS = 36


class Share(NamedTuple):
    """A rank's part of one epoch: each sample's number, and the key from which its random draws come."""

    numbers: Array
    keys: Array


@dataclass(slots=True)
class Sampler:
    """A *place* counts a rank's samples within an epoch. A *position* counts on from epoch to epoch, so a
    worker that has this needs to be told nothing more.

    places: each sample's index as the caller sees it, where that is not the sample's own number.
    weights: each sample's probability, if they are drawn with replacement.
    storage: set if a shuffle has to keep neighbours in an archive near each other.
    resumed: the positions of the samples that a resumed epoch reads first. Negative positions index it.
    """

    files: int
    shuffle: bool
    seed: int
    rank: int
    world_size: int
    drop_last: bool
    places: Array | None = None
    repeats: int = 1
    weights: Array | None = None
    storage: Storage | None = None
    resumed: tuple[int, ...] = ()
    _latest: tuple[int, Share] | None = field(default=None, init=False)

    @property
    def count(self) -> int:
        """How many samples each rank gets in an epoch."""
        return self.files // self.world_size if self.drop_last else ceil_div(self.files, self.world_size)

    def share(self, epoch: int) -> Share:
        if (latest := self._latest) is None or latest[0] != epoch:
            latest = self._latest = epoch, self._drawn(epoch)
        return latest[1]

    def position(self, epoch: int, place: int) -> int:
        """Places past the end of the share start it again."""
        return epoch * self.count + place % self.count

    def identify(self, position: int) -> tuple[int, int, int]:
        epoch, place = divmod(self.resumed[position] if position < 0 else position, self.count)
        return self.seed, epoch, self.share(epoch).keys.item(place)

    def _drawn(self, epoch: int) -> Share:
        """Where the samples do not share out evenly, the first come again or the last are dropped."""
        random = random_state(self.seed, epoch)
        order = np.arange(self.files)
        if self.weights is not None:
            order = random.choice(self.files, self.files, p=self.weights)
        elif self.shuffle:
            random.shuffle(order)
        if self.repeats > 1:
            order = order[np.arange(self.files) // self.repeats]
        if self.storage is None:
            own = (np.arange(self.count) * self.world_size + self.rank) % self.files
            own = _parted(own, ceil_div(self.repeats, self.world_size))
        else:
            own = _parted(self.storage.share(order, self.rank, self.count, random), self.repeats)
        keys = order if self.places is None else self.places[order]
        if self.repeats > 1 or self.weights is not None:
            keys = keys + (_earlier_equals(order) << _INDEX_BITS)
        return Share(order[own], keys[own])


def indices_of(keys: Column) -> Column:
    return keys & (1 << _INDEX_BITS) - 1


def random_state(*numbers: int) -> np.random.RandomState:
    """Seeded by numbers of 64 bits. Unlike a Generator, it draws the same in every version of NumPy."""
    return np.random.RandomState([half for number in numbers for half in divmod(number, 1 << 32)])


def _parted(places: Array, run: int) -> Array:
    """No two neighbours then come from one run of repeats. MixUp would mix such an image with itself."""
    if run == 1:
        return places
    end = len(places) - len(places) % (2 * run)
    return np.append(places[:end].reshape(-1, 2, run)[:, ::-1].transpose(0, 2, 1), places[end:])


def _earlier_equals(values: Array) -> Array:
    """For each value, how often it has come before."""
    order, counts = values.argsort(kind="stable"), np.bincount(values)
    earlier = np.empty_like(values)
    earlier[order] = np.arange(len(values)) - (counts.cumsum() - counts)[values[order]]
    return earlier
