"""Something that gives bytes: a file, or a file inside an archive."""

import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from gpuproc.core.errors import InputError
from gpuproc.io.sources.entries import Entry
from gpuproc.io.sources.entry_file import EntryFile

# Without O_NONBLOCK, opening a FIFO waits for a writer.
READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK
_PIECE_BYTES = 4 << 20


class Source(NamedTuple):
    """`path` leads through an archive as through a folder, and `entry` then says where the bytes lie."""

    path: str
    entry: Entry | None = None

    def read(self, most_bytes: int) -> bytes:
        """All the bytes. Raises InputError if there are more than `most_bytes`, or they cannot be read."""
        if self.entry is None:
            return b"".join(self.pieces(most_bytes))
        with EntryFile(self.entry) as file:
            _check_size(self.entry.size, most_bytes)
            return file.read_all()

    def pieces(self, most_bytes: int | None = None) -> Iterator[bytes]:
        if self.entry is not None:
            with EntryFile(self.entry) as file:
                yield from (file.read(at, _PIECE_BYTES) for at in range(0, self.entry.size, _PIECE_BYTES))
            return
        try:
            descriptor = os.open(self.path, READ_FLAGS)
            try:
                left = regular_status(descriptor).st_size
                _check_size(left, most_bytes)
                while left and (piece := os.read(descriptor, min(left, _PIECE_BYTES))):
                    left -= len(piece)
                    yield piece
            finally:
                os.close(descriptor)
        except OSError as error:
            raise InputError(error.strerror or str(error), kind="io") from None
        if left:
            raise InputError("the file changed while it was being read", kind="io")


def regular_status(descriptor: int) -> os.stat_result:
    """Raises InputError for a folder, a pipe or a device."""
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise InputError(
            "it is a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file", kind="io"
        )
    return status


def _check_size(size: int, most_bytes: int | None) -> None:
    if most_bytes is not None and size > most_bytes:
        raise InputError(f"it has {size:,} bytes, and at most {most_bytes:,} are copied", kind="limit")
