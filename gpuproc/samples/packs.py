"""Which samples go into which output archive, and which of several processes takes a sample."""

import contextlib
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import field, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.records import record
from gpuproc.core.spec import Array
from gpuproc.io.archives.contents import PARQUET
from gpuproc.io.find.columns import folders_of
from gpuproc.io.output.naming import Naming
from gpuproc.samples.table import Sample, Samples, shared_key

if TYPE_CHECKING:
    from gpuproc.samples.table_layout import TableLayout


class Pack(NamedTuple):
    """One output archive, and the range of its samples."""

    path: str
    start: int
    end: int


@record
class PackedSamples(Samples):
    """Samples whose outputs are names in archives: numbered shards if `is_sharded`, or else one archive.

    `layout` is set if the archives are Parquet files. If the samples are shuffled, `places` has the
    position that each had before.
    """

    packs: Sequence[Pack] = field(kw_only=True)
    is_sharded: bool = field(kw_only=True)
    places: Array | None = field(kw_only=True)
    layout: "TableLayout | None" = field(kw_only=True)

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
        places = None if self.places is None else self.places[is_kept]
        return replace(self, **_columns(self.take(np.flatnonzero(is_kept))), packs=packs, places=places)


def packed(samples: Samples, naming: Naming, seed: int | None, layout: "TableLayout | None") -> PackedSamples:
    """`naming.pack` samples go into each shard, not counting those that are already known to fail."""
    places, size = None, naming.pack
    if seed is not None:
        # Unlike a Generator, RandomState draws the same in every version of NumPy.
        places = np.random.RandomState(divmod(seed, 1 << 32)).permutation(len(samples))
        samples = samples.take(places)
    packs = [Pack(naming.location, 0, len(samples))]
    if size is not None:
        starts = [0, *np.flatnonzero(~samples.refused())[size::size].tolist()]
        paths = [
            os.path.join(naming.location, _shard_name(naming, at, len(starts))) for at in range(len(starts))
        ]
        packs = list(map(Pack, paths, starts, [*starts[1:], len(samples)]))
    return PackedSamples(
        **_columns(samples),
        packs=packs,
        is_sharded=size is not None,
        places=places,
        layout=layout,
    )


def _shard_name(naming: Naming, number: int, count: int) -> str:
    """Parquet files are named as on Hugging Face's hub, where the start of the name is the split."""
    if naming.table_name is None:
        return f"shard-{number:06}.tar"
    return f"{os.path.splitext(naming.table_name)[0]}-{number:05}-of-{count:05}{PARQUET}"


def existing_shards(naming: Naming) -> list[str]:
    """The paths of the shards that any run with this output may have left, in order."""
    pattern = r"shard-\d{6,}\.tar"
    if naming.table_name is not None:
        pattern = re.escape(os.path.splitext(naming.table_name)[0]) + r"-\d{5,}-of-\d{5,}\.parquet"
    with contextlib.suppress(OSError):
        names = filter(re.compile(pattern).fullmatch, os.listdir(naming.location))
        return [os.path.join(naming.location, name) for name in sorted(names)]
    return []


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
