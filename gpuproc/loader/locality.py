"""Shuffling large archives without a seek for every sample.

An archive is cut into stretches. An epoch deals them out to the ranks at random, and a rank mixes the samples
of many stretches at a time. A worker asks the kernel for the whole stretch of the sample that it reads, so
the other samples of that stretch come from the page cache.
"""

import contextlib
import os
from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import Array, ceil_div
from gpuproc.io.sources.entries import OFFSET, ORIGIN, SIZE, Archive, Chunk, Entries, Entry
from gpuproc.io.sources.open_archives import opened
from gpuproc.samples.blocks import Blocks
from gpuproc.samples.table import Samples

STRETCH_BYTES = 2 << 20
# So many stretches are mixed at a time, and have to fit the page cache.
MIXED_STRETCHES = 512
# Linux cuts a request to read ahead down to the largest that the disk takes, which is often about this.
_REQUEST_BYTES = 1 << 20


class Stretches(NamedTuple):
    """For archives that can be read in any order. `numbers` has each sample's stretch."""

    numbers: Array

    def share(self, order: Array, rank: int, count: int, random: np.random.RandomState) -> Array:
        """The places in `order`, which is a full shuffle, of the samples that this rank reads, in turn."""
        turns = random.permutation(self.numbers.max() + 1)[self.numbers[order]]
        own = _part(turns.argsort(kind="stable"), rank, count)
        begun = np.append(0, np.diff(turns[own]) != 0).cumsum()
        stretches = int(begun[-1]) + 1
        rounds = begun * ceil_div(stretches, MIXED_STRETCHES) // stretches
        return own[np.lexsort((own, rounds))]


class Compressed(NamedTuple):
    """For compressed tars and row groups. Each rank takes whole blocks, so that it unpacks only its own."""

    blocks: Blocks

    def share(self, order: Array, rank: int, count: int, random: np.random.RandomState) -> Array:
        blocks = self.blocks._replace(numbers=self.blocks.numbers[order], offsets=self.blocks.offsets[order])
        return _part(blocks.shuffled(random), rank, count)


Storage = Stretches | Compressed


def storage_of(samples: Samples, is_weighted: bool) -> Storage | None:
    """None if a full shuffle will do: for plain files, and for archives that fit the page cache.

    Weighted draws are not kept by stretch, since the many draws of a rare class would then come together.
    """
    if (entries := samples.entries) is None:
        return None
    if entries.needs_order:
        return Compressed(Blocks.of(samples))
    if is_weighted or entries.table[:, SIZE].sum() <= STRETCH_BYTES * MIXED_STRETCHES:
        return None
    return Stretches(
        _stretch_numbers(entries if samples.starts is None else entries.take(samples.starts[:-1]))
    )


def read_ahead(entry: Entry | None) -> None:
    """Have the kernel read this member's whole stretch. Raises InputError if the archive has changed."""
    if entry is None or not isinstance(archive := entry.origin, Archive):
        return
    cells = _first_cell(archive)
    offset = entry.offset if cells is None else cells + entry.offset * entry.size
    descriptor, start = opened(archive).descriptor, offset - offset % STRETCH_BYTES
    with contextlib.suppress(OSError):  # It is only advice.
        for at in range(start, start + STRETCH_BYTES, _REQUEST_BYTES):
            os.posix_fadvise(descriptor, at, _REQUEST_BYTES, os.POSIX_FADV_WILLNEED)


def _stretch_numbers(entries: Entries) -> Array:
    """A file that is in no archive is a stretch of its own."""
    origins, offsets, sizes = (entries.table[:, column] for column in (ORIGIN, OFFSET, SIZE))
    starts = np.full(origins.max() + 1, -1)
    for number, origin in entries.origins.items():
        if (
            number < len(starts)
            and isinstance(origin, Archive)
            and (start := _first_cell(origin)) is not None
        ):
            starts[number] = start
    offsets = np.where(starts[origins] < 0, offsets, starts[origins] + offsets * sizes)
    keys = np.where(origins == 0, -1 - np.arange(len(origins)), origins << 32 | offsets // STRETCH_BYTES)
    # Origins are numbered as the archives happen to be listed, so go by each stretch's first sample.
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[numbers]


def _first_cell(archive: Archive) -> int | None:
    """Where a Parquet chunk's cells begin. The place of one is estimated from its row and their mean size."""
    return archive.part.pages[0] if isinstance(archive.part, Chunk) and archive.part.pages else None


def _part(order: Array, rank: int, count: int) -> Array:
    return order[(rank * count + np.arange(count)) % len(order)]
