"""Telling whether the inputs of an archive are still those that were packed into it."""

import hashlib
import os
import zlib
from collections.abc import Iterable
from functools import partial

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array
from gpuproc.io.sources.entries import Entry
from gpuproc.io.sources.entry_file import EntryFile

_PIECE_BYTES = 4 << 20


def stamp_of(path: str, member: Entry | None) -> int:
    """A checksum of the size and the modification time. If it is unchanged, the bytes need not be read."""
    if member is not None:
        return zlib.crc32(repr((member.origin[1:], member.offset, member.size)).encode())
    try:
        status = os.stat(path)
    except OSError:
        return 0
    return zlib.crc32(b"%d %d" % (status.st_size, status.st_mtime_ns))


def checksum_of(path: str, member: Entry | None) -> int:
    """The CRC-32 of the bytes. Raises InputError."""
    if member is not None:
        with EntryFile(member) as inside:
            return _crc(inside.read(at, _PIECE_BYTES) for at in range(0, member.size, _PIECE_BYTES))
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return _crc(
                iter(partial(os.read, descriptor, min(os.fstat(descriptor).st_size, _PIECE_BYTES)), b"")
            )
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(error.strerror or str(error), kind="io") from None


def fingerprint_of(path: str, member: Entry | None) -> tuple[int, int]:
    """The checksum and the stamp. An input that can no longer be read matches nothing."""
    try:
        stamp = stamp_of(path, member)
        return checksum_of(path, member), stamp
    except InputError:
        return -1, -1


def digest_of_numbers(numbers: Array | list[int]) -> str:
    return hashlib.sha256(np.asarray(numbers, "<i8").tobytes()).hexdigest()[:32]


def digest_of_names(names: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(names))).hexdigest()[:32]


def _crc(pieces: Iterable[bytes]) -> int:
    from imagecodecs import deflate_crc32  # Five times as fast as zlib's.

    crc = 0
    for piece in pieces:
        crc = deflate_crc32(piece, crc)
    return crc
