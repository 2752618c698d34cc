"""Which samples are stored together, and so are cheap to read together.

A block is a row group of a Parquet file, a compressed tar, or a stretch of any other archive. Some blocks
*need order*: a compressed row group is unpacked whole for any one of its images, and a compressed tar can
only be read forwards. The cells of an uncompressed row group, and the members of a plain tar, can be read in
any order.
"""

import shlex
from typing import NamedTuple

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array
from gpuproc.io.sources.entries import METHOD, OFFSET, ORIGIN, SIZE, STREAMED, Archive, Chunk, Stream
from gpuproc.samples.table import Samples

_STRETCH_BYTES = 64 << 20
# An order is refused if it inflates a stream this many times over, and that is much data.
_MAX_PASSES, _TOLERATED_BYTES = 8, 1 << 30


class Blocks(NamedTuple):
    """`numbers` has each sample's block, or -1 for a file of its own. `offsets` are the places in there.

    The other fields have a value for each block. `is_stream` marks the compressed tars.
    """

    numbers: Array
    offsets: Array
    nbytes: Array
    needs_order: Array
    is_stream: Array

    @classmethod
    def of(cls, samples: Samples) -> "Blocks":
        """A sample belongs to the block of its largest member, which is usually its picture."""
        numbers, offsets, sizes = np.full(len(samples), -1), *np.zeros((2, len(samples)), np.int64)
        origins = []
        if samples.entries is not None and len(samples):
            table = samples.entries.table
            if samples.starts is not None:
                owners = np.repeat(np.arange(len(samples)), np.diff(samples.starts))
                table = table[np.lexsort((-table[:, SIZE], owners))[samples.starts[:-1]]]
            known = {at: each for at, each in samples.entries.origins.items() if isinstance(each, Archive)}
            is_plain = np.isin(table[:, ORIGIN], [at for at, each in known.items() if each.part is None])
            keys = table[:, ORIGIN] << 24 | np.where(is_plain, table[:, OFFSET] // _STRETCH_BYTES, 0)
            is_stored = np.isin(table[:, ORIGIN], list(known))
            keys, firsts, like = np.unique(keys[is_stored], return_index=True, return_inverse=True)
            # Blocks are numbered by their first samples. The origins' numbers differ from run to run.
            keys, numbers[is_stored] = keys[firsts.argsort()], firsts.argsort().argsort()[like]
            origins, offsets, sizes = (
                [known[key >> 24] for key in keys.tolist()],
                table[:, OFFSET],
                table[:, SIZE],
            )
        nbytes = np.bincount(numbers + 1, sizes, len(origins) + 1)[1:]
        flags = np.array([(each.needs_order, isinstance(each.part, Stream)) for each in origins], bool)
        return cls(numbers, offsets, nbytes, *flags.reshape(-1, 2).T)

    def shuffled(self, random: "np.random.RandomState") -> Array:
        """The samples' numbers in a random order that is cheap to read.

        If no block needs order, it is a full shuffle. Otherwise those blocks are shuffled, and taken a few
        at a time: as many as a worker keeps. Their samples are mixed, those of a stream only with their near
        neighbours. All other samples are spread evenly among them.
        """
        from gpuproc.io.sources.cells import ROW_GROUP_BYTES
        from gpuproc.io.sources.streams import MAX_OPEN_STREAMS, WINDOW_BYTES

        if not self.needs_order.any():
            return random.permutation(len(self.numbers))
        # A share of what a worker keeps. It always keeps two row groups.
        shares = np.where(
            self.is_stream, 1 / MAX_OPEN_STREAMS, np.minimum(1.25 * self.nbytes / ROW_GROUP_BYTES, 0.5)
        )
        turns, turn, filled = np.zeros(len(shares) + 1), 0, 0.0
        for block in random.permutation(np.flatnonzero(self.needs_order)).tolist():
            if filled + shares[block] > 1:
                turn, filled = turn + 1, 0
            turns[block], filled = turn, filled + shares[block]
        times = random.random_sample(len(self.numbers))
        # A stream is cut into stretches of half the bytes that a worker keeps of it.
        stretches = np.where(
            np.append(self.is_stream, False)[self.numbers], self.offsets // (WINDOW_BYTES // 2), 0
        )
        last = np.zeros(len(turns), np.int64)
        np.maximum.at(last, self.numbers, stretches)
        in_turn = turns[self.numbers] + (stretches + times) / (last[self.numbers] + 1)
        is_ordered = np.append(self.needs_order, False)[self.numbers]
        return np.argsort(np.where(is_ordered, in_turn, times * (turn + 1)), kind="stable")


def run_ends(samples: Samples) -> Array | None:
    """Where the samples can be parted among workers, so that no row group and no stream goes to two.

    None if there are neither.
    """
    origins = samples.entries.origins.values() if samples.entries else ()
    if not any(isinstance(each, Archive) and each.part for each in origins) or not len(samples):
        return None
    numbers, places = Blocks.of(samples).numbers, np.arange(len(samples))
    last = np.zeros(numbers.max() + 2, np.int64)
    last[numbers] = places
    reach = np.maximum.accumulate(np.where(numbers < 0, places, last[numbers]))
    return np.flatnonzero(reach == places) + 1


def unpacking_bytes(samples: Samples) -> int:
    """About the most memory that a worker takes for row groups.

    pyarrow holds up to five copies of one while it reads it, and the worker still has the one before.
    """
    origins = samples.entries.origins.values() if samples.entries else ()
    parts = [each.part for each in origins if isinstance(each, Archive) and each.needs_order]
    return 6 * max((part.nbytes for part in parts if isinstance(part, Chunk)), default=0)


def furthest_inflated(samples: Samples) -> int:
    """The largest offset of a member of a compressed tar, or 0."""
    if samples.entries is None:
        return 0
    table = samples.entries.table
    return int(table[table[:, METHOD] == STREAMED, OFFSET].max(initial=0))


def refuse_scattered(samples: Samples) -> None:
    """Raise UsageError if the samples, in this order, would unpack a compressed file again and again.

    That happens where pictures and their masks are stored in different orders.
    """
    if samples.entries is None or samples.starts is None or not samples.entries.needs_order:
        return
    from gpuproc.io.sources.cells import ROW_GROUP_BYTES
    from gpuproc.io.sources.streams import window_for

    table, groups = samples.entries.table, dict[str, list[tuple[Array, Chunk]]]()
    order = np.argsort(table[:, ORIGIN], kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(table[order, ORIGIN])) + 1):
        origin = samples.entries.origins.get(int(table[rows[0], ORIGIN]))
        if not (isinstance(origin, Archive) and origin.needs_order):
            continue
        if isinstance(origin.part, Chunk):
            groups.setdefault(origin.path, []).append((rows, origin.part))
            continue
        offsets, window = table[rows, OFFSET], window_for(int(table[rows, SIZE].max()))
        inflated = reached = 0
        for offset in offsets.tolist():
            reached = 0 if offset < reached - window else reached
            inflated, reached = inflated + max(offset - reached, 0), max(offset, reached)
        if inflated > _TOLERATED_BYTES + _MAX_PASSES * int(offsets.max()):
            raise _scattered(origin.path, f"unpack it first, as by tar -xf {shlex.quote(origin.path)}")
    for path, chunks in groups.items():
        if (total := sum(chunk.nbytes for _, chunk in chunks)) > ROW_GROUP_BYTES:
            visited = np.concatenate([np.full(len(rows), chunk.group) for rows, chunk in chunks])
            visited = visited[np.argsort(np.concatenate([rows for rows, _ in chunks]))]
            unpacked = np.count_nonzero(np.diff(visited)) * total // len({chunk.group for _, chunk in chunks})
            if unpacked > _TOLERATED_BYTES + _MAX_PASSES * total:
                raise _scattered(path, "write it again with no compression")


def _scattered(path: str, cure: str) -> UsageError:
    return UsageError(
        f"{path} is compressed, and the members of the samples lie in it in another order than the samples,"
        f" so it would be unpacked many times over: {cure}"
    )
