"""Which samples go into which output archive, and which of several processes takes a sample."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.records import record
from gpuproc.core.spec import Array
from gpuproc.io.find.columns import folders_of
from gpuproc.samples.table import Sample, Samples, shared_key


class Pack(NamedTuple):
    """One output archive, and the range of its samples."""

    path: str
    start: int
    end: int


@record
class PackedSamples(Samples):
    """Samples whose outputs are names in archives: numbered shards if `is_sharded`, or else one archive."""

    packs: Sequence[Pack] = field(kw_only=True)
    is_sharded: bool = field(kw_only=True)

    def output_folders(self) -> set[str]:
        return folders_of([pack.path for pack in self.packs])

    def as_reported(self, pack: Pack, start: int, end: int) -> Samples:
        """Some of a pack's samples, with the archive as their outputs' folder."""
        samples = self.part(start, end)
        return replace(samples, outputs=[name and f"{pack.path}/{name}" for name in samples.outputs or ()])

    def keeping(self, is_kept: Array) -> "PackedSamples":
        """A pack that is left empty is dropped."""
        before = np.concatenate([[0], is_kept.cumsum()])
        packs = [Pack(path, int(before[start]), int(before[end])) for path, start, end in self.packs]
        packs = [pack for pack in packs if pack.start < pack.end]
        return replace(self, **_columns(self.take(np.flatnonzero(is_kept))), packs=packs)


def packed(samples: Samples, location: str, size: int | None) -> PackedSamples:
    """`size` samples go into each shard, not counting those that are already known to fail."""
    if size is None:
        return PackedSamples(**_columns(samples), packs=[Pack(location, 0, len(samples))], is_sharded=False)
    starts = [0, *np.flatnonzero(~samples.refused())[size::size].tolist()]
    paths = [shard_path(location, number) for number in range(len(starts))]
    packs = list(map(Pack, paths, starts, [*starts[1:], len(samples)]))
    return PackedSamples(**_columns(samples), packs=packs, is_sharded=True)


def shard_path(folder: str, number: int) -> str:
    return os.path.join(folder, f"shard-{number:06}.tar")


def shuffled(samples: Samples, seed: int) -> Samples:
    # Unlike a Generator, RandomState draws the same in every version of NumPy.
    return samples.take(np.random.RandomState(divmod(seed, 1 << 32)).permutation(len(samples)))


def take_shard(samples: Samples, index: int, count: int) -> Samples:
    """The part of `--shard I/N`. It depends on a sample's relative path, and not on the other samples.

    Numbered archives are dealt out in turn instead.
    """
    if not 0 <= index < count:
        raise UsageError(f"there is no shard {index}/{count}: shards are I/N with I from 0 to N - 1")
    if not isinstance(samples, PackedSamples):
        names = samples.mains().relatives
        return samples.take(np.flatnonzero([_stable_hash(name) % count == index for name in names]))
    if not samples.is_sharded:
        return samples.keeping(np.array([_stable_hash(_key(sample)) % count == index for sample in samples]))
    is_ours = [number % count == index for number in range(len(samples.packs))]
    return samples.keeping(np.repeat(is_ours, [pack.end - pack.start for pack in samples.packs]))


def _key(sample: Sample) -> str:
    return shared_key([member.relative for member in sample if member.role.is_input])


def _stable_hash(name: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:8], "big")


def _columns(samples: Samples) -> dict[str, Any]:
    return {column.name: getattr(samples, column.name) for column in fields(Samples)}
