"""List a tar that is compressed, and the tars that lie inside a tar."""

from collections import Counter

import numpy as np

from gpuproc.core.errors import Cause, InputError
from gpuproc.core.limits import MAX_STREAMED_BYTES, MAX_TAR_DEPTH
from gpuproc.io.archives.contents import (
    TAR_ENDINGS,
    compressor_of,
    key_in_archive,
    lost,
    without_archive_ending,
)
from gpuproc.io.archives.tar_index import BLOCK, Readable, index_readable
from gpuproc.io.sources.entries import METHOD, OFFSET, ORIGIN, SIZE, STREAMED, Archive, Index, Stream
from gpuproc.io.sources.open_archives import opened
from gpuproc.io.sources.streams import Inflated

_TOO_DEEP = Cause(f"tars are nested more than {MAX_TAR_DEPTH} deep, which is the limit", "limit")
_COMPRESSED_TWICE = Cause("it is a compressed tar inside a compressed tar: unpack the outer one first")
_LINKED = Cause("it is a hard link to a tar that is listed already")


class _Member:
    """A member of a tar, as a Readable."""

    def __init__(self, outer: Readable, start: int, size: int) -> None:
        self._outer, self._start, self.size = outer, start, size

    def read(self, size: int, at: int) -> bytes:
        return self._outer.read(min(size, self.size - at), self._start + at) if at < self.size else b""


def index_compressed(archive: Archive, stream: Stream, depth: int) -> Index:
    """Inflate the whole stream, so that its checksum is checked before any member is used.

    `depth` is 1 for a tar that lies in no other. Raises InputError.
    """
    with opened(archive) as file:
        tar = Inflated(file, stream)
        index = index_readable(tar)
        tar.finish()
        if tar.is_cut and not index.losses:
            why = (
                f"the archive is cut short before its {stream.program} checksum, so its members are unchecked"
            )
            index.losses[len(index.names)] = Cause(why, "damaged")
        index = with_inner_tars(index, tar, archive, depth)
    index.table[:, METHOD] = STREAMED
    for row in np.flatnonzero(index.table[:, SIZE] > MAX_STREAMED_BYTES).tolist():
        why = f"a member of a compressed tar may have {MAX_STREAMED_BYTES:,} bytes: unpack the archive first"
        index.refusals.setdefault(row, Cause(why, "limit"))
    return index._replace(parts=[stream])


def with_inner_tars(index: Index, tar: Readable, archive: Archive, depth: int) -> Index:
    """Replace each tar among the members by a folder of its own members: `a.tar` by `a/...`.

    One level is done at a time, so that a stream is read forwards.
    """
    while rows := _inner_tars(index):
        inner, seen = dict[int, Index](), set[int]()
        for row in rows:
            start, size = index.table[row, [OFFSET, SIZE]].tolist()
            if depth >= MAX_TAR_DEPTH or start in seen:
                index.refusals[row] = _LINKED if start in seen else _TOO_DEEP
            else:
                inner[row] = _index_member(tar, start, size, archive, depth + 1)
            seen.add(start)
        index, depth = _spliced(index, inner), depth + 1
    return index


def _inner_tars(index: Index) -> list[int]:
    """A tar that shares its key with other files, as `7.tar` does with `7.jpg`, is a field of a sample."""
    names, is_inner = index.names, index.table[:, ORIGIN] == 0
    rows = [row for row, name in enumerate(names) if name.lower().endswith(TAR_ENDINGS)]
    tars = {names[row] for row in rows}
    keys = Counter(key_in_archive(name) for name in names if name not in tars) if rows else {}
    return [
        row
        for row in rows
        if is_inner[row]
        and row not in index.refusals
        and key_in_archive(names[row]) not in keys
        and not names[row].rpartition("/")[2].startswith(".")
    ]


def _index_member(tar: Readable, start: int, size: int, archive: Archive, depth: int) -> Index:
    member = _Member(tar, start, size)
    try:
        if program := compressor_of(member.read(BLOCK, 0)):
            if isinstance(tar, Inflated):
                return lost(_COMPRESSED_TWICE)
            return index_compressed(archive, Stream(program, start, start + size), depth)
        index = index_readable(member)
    except InputError as error:
        return lost(Cause.of(error))
    index.table[:, OFFSET] += start
    return index


def _spliced(outer: Index, inner: dict[int, Index]) -> Index:
    """Put each inner index in the place of its row."""
    names, tables, parts = list[str](), [outer.table[:0]], list(outer.parts)
    refusals, losses = dict[int, str](), dict[int, str]()

    def lose(at: int, why: str, prefix: str = "") -> None:
        text = f"{losses[at]}; {prefix}{why}" if at in losses else prefix + why
        losses[at] = Cause(text, Cause.of(why).kind)

    for row in range(len(outer.names) + 1):
        if row in outer.losses:
            lose(len(names), outer.losses[row])
        if (own := inner.get(row)) is None:
            if row in outer.refusals:
                refusals[len(names)] = outer.refusals[row]
            names += outer.names[row : row + 1]
            tables.append(outer.table[row : row + 1])
            continue
        refusals |= {len(names) + at: why for at, why in own.refusals.items()}
        for at, why in own.losses.items():
            lose(len(names) + at, why, f"in {outer.names[row]}: ")
        if own.parts[0] is not None:
            own.table[:, ORIGIN] = len(parts)
            parts.append(own.parts[0])
        folder = without_archive_ending(outer.names[row]) + "/"
        names += [folder + name.removeprefix("./") for name in own.names]
        tables.append(own.table)
    return Index(names, np.concatenate(tables), refusals, losses, parts)
