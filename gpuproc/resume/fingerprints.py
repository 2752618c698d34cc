"""Checksums that show whether the inputs have changed since they were packed into an archive."""

import hashlib
import os
import zlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array
from gpuproc.io.sources.source import Source


def stamp_of(sources: Iterable[Source]) -> int:
    """A checksum of the sizes and the modification times. If it is unchanged, the bytes need not be read."""
    numbers: list[object] = []
    for path, entry in sources:
        if entry is not None:
            numbers += entry.origin[1:3], entry.offset, entry.size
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
            for piece in source.pieces():
                crc = deflate_crc32(piece, crc)
    except InputError:
        return -1
    return crc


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
