"""Something that gives bytes: a file, or a file inside an archive."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from gpuproc.core.errors import InputError
from gpuproc.io.sources.entries import Entry
from gpuproc.io.sources.entry_file import EntryFile, located
from gpuproc.io.sources.files import open_regular
from gpuproc.io.sources.prefetch import prefetched

_PIECE_BYTES = 4 << 20


class Source(NamedTuple):
    """A file. In an archive its path is like `train.tar/cats/0.jpg`, and `entry` says where its bytes are."""

    path: str
    entry: Entry | None = None

    def read(self, most_bytes: int) -> bytes:
        """All the bytes. Raises InputError if there are more than `most_bytes`, or they cannot be read."""
        if self.entry is None:
            if fetched := prefetched(self.path):
                _check_size(len(fetched.data), most_bytes)
                return fetched.data
            return b"".join(self.pieces(most_bytes))
        entry = located(self.entry)
        _check_size(entry.size, most_bytes)
        if entry.data is not None:
            return entry.data
        with EntryFile(entry) as file:
            return file.read_all()

    def pieces(self, most_bytes: int | None = None) -> Iterator[bytes]:
        if self.entry is not None:
            with EntryFile(self.entry) as file:
                yield from (file.read(at, _PIECE_BYTES) for at in range(0, file.size, _PIECE_BYTES))
            return
        with open_regular(self.path) as (descriptor, status):
            left = status.st_size
            _check_size(left, most_bytes)
            while left and (piece := os.read(descriptor, min(left, _PIECE_BYTES))):
                left -= len(piece)
                yield piece
        if left:
            raise InputError("the file changed while it was being read", kind="io")


def _check_size(size: int, most_bytes: int | None) -> None:
    if most_bytes is not None and size > most_bytes:
        raise InputError(f"it has {size:,} bytes, and at most {most_bytes:,} are copied", kind="limit")
