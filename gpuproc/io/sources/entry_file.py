"""Read one member of an archive without unpacking it."""

import os
import struct
import zlib
from functools import cache
from typing import Any, Self

from gpuproc.core.errors import Cause, InputError
from gpuproc.io.sources.entries import BARE, CELL, DEFLATED, HELD, STORED, STREAMED, Archive, Entry
from gpuproc.io.sources.open_archives import opened

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_PIECE_BYTES = 1 << 20
_PAST_THE_END = "it runs past the archive's end"


def located(member: Entry) -> Entry:
    """Return an entry that has its true size, and can be read in any order. Raises InputError.

    A member of a compressed tar is read into memory, and so is a Parquet cell that is not stored as it is.
    """
    if member.method == CELL and isinstance(member.origin, Archive):
        return _cells().located_cell(member.origin, member.offset)
    if member.method == STREAMED and isinstance(member.origin, Archive):
        from gpuproc.io.sources.streams import read_member

        return member._replace(method=HELD, data=read_member(member.origin, member.offset, member.size))
    return member


@cache
def _cells() -> Any:
    """Most runs need not import this module, and an import statement for each cell would be slow."""
    from gpuproc.io.sources import cells

    return cells


class EntryFile:
    """A context in which the member can be read. Every failure is an InputError."""

    def __init__(self, member: Entry) -> None:
        member = located(member)
        if isinstance(member.origin, str):
            raise Cause.of(member.origin).error
        self._member, self._archive = member, member.origin
        self._start, self.size = member.offset, member.size
        self._rewind()

    def __enter__(self) -> Self:
        if self._member.data is None:
            self._file = opened(self._archive)
            self._descriptor = self._file.descriptor
        return self

    def __exit__(self, kind: object, failure: BaseException | None, trace: object) -> None:
        if self._member.data is None:
            self._file.__exit__(kind, failure, trace)

    def read(self, offset: int, size: int) -> bytes:
        """Read a part of the member. A zip's checksum is not checked."""
        size = min(size, self._member.size - offset)
        if size <= 0 or offset < 0:
            return b""
        if self._member.data is not None:
            return self._member.data[offset : offset + size]
        if self._member.method != BARE and self._start == self._member.offset:
            self._pass_local_header()
        if self._member.method != DEFLATED:
            return self._raw(self._start + offset, size)
        if offset < self._inflated:
            self._rewind()
        while self._inflated < offset:
            self._inflate(min(offset - self._inflated, _PIECE_BYTES))
        return self._inflate(size)

    def read_all(self) -> bytes:
        data = self.read(0, self._member.size)
        if self._member.method in (STORED, DEFLATED):
            self._check(zlib.crc32(data))
        return data

    def read_into(self, target: memoryview, offset: int) -> None:
        """A zip's member is read whole even for a part of it, so that its checksum is checked."""
        if self._member.data is not None:
            target[:] = memoryview(self._member.data)[offset : offset + len(target)]
            return
        if self._member.method == BARE:
            done, at = 0, self._start + offset
            while done < len(target):
                if not (count := os.preadv(self._descriptor, [target[done:]], at + done)):
                    raise _damaged(_PAST_THE_END)
                done += count
            return
        crc = 0
        for at in range(0, self._member.size, _PIECE_BYTES):
            piece = memoryview(self.read(at, _PIECE_BYTES))
            crc = zlib.crc32(piece, crc)
            wanted = piece[max(offset - at, 0) : max(offset + len(target) - at, 0)]
            target[max(at - offset, 0) :][: len(wanted)] = wanted
        self._check(crc)

    def _check(self, crc: int) -> None:
        if crc != self._member.crc:
            raise _damaged("its checksum is wrong")

    def _raw(self, at: int, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := os.pread(self._descriptor, size - len(data), at + len(data))):
                raise _damaged(_PAST_THE_END)
            data += more
        return data

    def _pass_local_header(self) -> None:
        at = self._member.offset + _LOCAL_HEADER.size
        mark, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(self._raw(self._start, _LOCAL_HEADER.size))
        if mark != b"PK\3\4" or zlib.crc32(self._raw(at, name_bytes)) != self._member.name_crc:
            raise _damaged("its header does not match the list of members")
        self._start = at + name_bytes + extra_bytes

    def _rewind(self) -> None:
        self._inflated = self._consumed = 0
        if self._member.method == DEFLATED:
            self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)

    def _inflate(self, size: int) -> bytes:
        """Inflate the next `size` bytes and no more, whatever the stream holds."""
        pieces, end = [], self._inflated + size
        while self._inflated < end:
            if not (packed := self._inflater.unconsumed_tail):
                count = min(self._member.packed_size - self._consumed, _PIECE_BYTES)
                packed = self._raw(self._start + self._consumed, count)
                self._consumed += count
            try:
                pieces.append(self._inflater.decompress(packed, end - self._inflated))
            except zlib.error:
                raise _damaged("it does not inflate") from None
            if not pieces[-1] and (self._inflater.eof or not packed):
                raise _damaged("it is shorter than the list of members says")
            self._inflated += len(pieces[-1])
        return b"".join(pieces)


def _damaged(how: str) -> InputError:
    return InputError(f"the archive is damaged at this member: {how}", kind="damaged")
