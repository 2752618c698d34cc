"""Which files a rank takes in each epoch, and in what order."""

from dataclasses import dataclass

import numpy as np

from gpuproc.core.spec import Array, ceil_div
from gpuproc.samples.blocks import Blocks


@dataclass(slots=True)
class Sampler:
    """Positions count on from epoch to epoch. So a worker that has this needs to be told nothing more.

    `places` has each file's index as the caller sees it, where that is not the file's own number.
    `blocks` is set if some files are cheap to read only with their neighbours.
    """

    files: int
    shuffle: bool
    seed: int
    rank: int
    world_size: int
    drop_last: bool
    places: Array | None = None
    blocks: Blocks | None = None
    _latest: tuple[int, Array] | None = None

    @property
    def share(self) -> int:
        return self.files // self.world_size if self.drop_last else ceil_div(self.files, self.world_size)

    def indices(self, epoch: int) -> Array:
        """Where the files do not share out evenly, the first come again or the last are dropped."""
        if (latest := self._latest) is None or latest[0] != epoch:
            order = np.arange(self.files)
            if self.shuffle:
                # Unlike a Generator, this draws the same in every version of NumPy.
                random = np.random.RandomState([*divmod(self.seed, 1 << 32), *divmod(epoch, 1 << 32)])
                order = (
                    random.permutation(self.files) if self.blocks is None else self.blocks.shuffled(random)
                )
            places = np.arange(self.share) * self.world_size + self.rank
            latest = self._latest = epoch, order[places % self.files]
        return latest[1]

    def identify(self, position: int) -> tuple[int, int, int]:
        epoch, place = divmod(position, self.files)
        file = self.indices(epoch).item(place)
        return self.seed, epoch, file if self.places is None else self.places.item(file)

    def first_position(self, epoch: int) -> int:
        return epoch * self.files
