"""Checksums that show whether the inputs have changed since they were packed into an archive."""

import hashlib
import os
import zlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array
from gpuproc.io.sources.entries import Entry
from gpuproc.io.sources.entry_file import located
from gpuproc.io.sources.source import Source


def stamp_of(sources: Iterable[Source]) -> int:
    """A checksum of the sizes and the modification times. If it is unchanged, the bytes need not be read."""
    numbers: list[object] = []
    for path, entry in sources:
        if entry is not None:
            # A cell's size is not known until it is read.
            part = getattr(entry.origin, "part", None)
            numbers += entry.origin[1:3], entry.offset, entry.size if part is None else tuple(part)
            continue
        try:
            status = os.stat(path)
        except OSError:
            return -1
        numbers += status.st_size, status.st_mtime_ns
    return zlib.crc32(repr(numbers).encode())


def checksum_of(sources: Iterable[Source]) -> int:
    """The CRC-32 of all the bytes, or -1 if some cannot be read."""
    from imagecodecs import deflate_crc32  # Five times as fast as zlib's.

    crc = 0
    try:
        for source in sources:
            if source.entry and getattr(source.entry.origin, "needs_order", False):
                crc = deflate_crc32(only_checksum(located(source.entry)).crc.to_bytes(4), crc)
                continue
            for piece in source.pieces():
                crc = deflate_crc32(piece, crc)
    except InputError:
        return -1
    return crc


def only_checksum(entry: Entry) -> Entry:
    """An entry that was in memory, without its bytes. `checksum_of` gives the same for both."""
    from imagecodecs import deflate_crc32

    return entry._replace(crc=deflate_crc32(entry.data), data=b"") if entry.data else entry


def fingerprint_of(sources: tuple[Source, ...]) -> tuple[int, int]:
    """The checksum and the stamp."""
    stamp = stamp_of(sources)
    return _last_checksum(sources, stamp), stamp


@lru_cache(maxsize=1)
def _last_checksum(sources: tuple[Source, ...], stamp: int) -> int:
    """Cached, so that a file is read once for all its frames."""
    return checksum_of(sources)


def digest_of_numbers(numbers: Array | list[int]) -> str:
    return hashlib.sha256(np.asarray(numbers, "<i8").tobytes()).hexdigest()[:32]


def digest_of_names(names: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(names))).hexdigest()[:32]
