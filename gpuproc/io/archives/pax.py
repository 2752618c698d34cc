"""The records of a tar's extended (pax) headers."""

import os
import tarfile
from collections.abc import Iterator

MOST_EXTENSION_BYTES = 1 << 20


def pax_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each record's key and value. Raises ValueError or IndexError if one is damaged."""
    at = 0
    while at < len(data):
        space = data.index(b" ", at)
        at += int(data[at:space])
        if at <= space or data[at - 1] != ord("\n"):
            raise ValueError("a record is damaged")
        key, _, value = data[space + 1 : at - 1].partition(b"=")
        yield key, value


def pax_comment(descriptor: int) -> str | None:
    """The `comment` record of the global header that starts a tar. None if it is absent or damaged."""
    try:
        header = tarfile.TarInfo.frombuf(os.pread(descriptor, tarfile.BLOCKSIZE, 0), "utf-8", "replace")
        if header.type != tarfile.XGLTYPE or not 0 < header.size <= MOST_EXTENSION_BYTES:
            return None
        comment = dict(pax_records(os.pread(descriptor, header.size, tarfile.BLOCKSIZE))).get(b"comment")
    except (tarfile.TarError, ValueError, IndexError):
        return None
    return None if comment is None else comment.decode(errors="surrogateescape")
