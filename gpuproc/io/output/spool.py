"""Write outputs to an archive in input order, although workers finish them in any order.

A worker appends finished tar records to a spool, a file in a hidden folder beside the archive. It reports
each input's piece: the spool's number, an offset and a size. The process that writes the archive copies the
pieces into it, many to a system call, and removes each spool once all of it is copied.
"""

import os
import tarfile
from collections.abc import Callable, Iterable

import numpy as np

from gpuproc.core.errors import FatalError
from gpuproc.core.spec import Array, Bytes
from gpuproc.io.output.hidden import remove
from gpuproc.io.output.writing import MOST_PIECES_A_CALL, write_pieces

END_OF_ARCHIVE = bytes(2 * tarfile.BLOCKSIZE)
# Every member is dated 2000-01-01, so that equal runs give equal bytes. GNU tar warns of a time of 0.
_MEMBER_TIME = 946_684_800
_BUFFER_BYTES = 4 << 20


def new_spool() -> int:
    """Return a random number for a spool, so that workers on different machines get different ones."""
    return int.from_bytes(os.urandom(8)) >> 1


def append_records(folder: str, spool: int, offset: int, files: Iterable[tuple[str, Iterable[Bytes]]]) -> int:
    """Write one input's outputs from `offset` on, and return their size."""
    try:
        descriptor = os.open(_path(folder, spool), os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.lseek(descriptor, offset, os.SEEK_SET)
            return sum(_write_record(descriptor, name, pieces) for name, pieces in files)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise FatalError(f"cannot write to {os.path.dirname(folder) or '.'}: {error.strerror}") from error


def _write_record(descriptor: int, name: str, pieces: Iterable[Bytes]) -> int:
    # A piece that is made on demand may be valid only until the next.
    data = pieces if isinstance(pieces, list | tuple) else [bytes(piece) for piece in pieces]
    member = tarfile.TarInfo(name)
    member.size, member.mtime = sum(memoryview(piece).nbytes for piece in data), _MEMBER_TIME
    header, padding = member.tobuf(tarfile.PAX_FORMAT), bytes(-member.size % tarfile.BLOCKSIZE)
    write_pieces(descriptor, [header, *data, padding])
    return len(header) + member.size + len(padding)


class Spools:
    """Reads and removes the spools, in the process that writes the archive. Its methods raise OSError."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._buffer = memoryview(bytearray(_BUFFER_BYTES))
        self._bytes_left: dict[int, int] = {}

    def gather(self, pieces: Array, write: Callable[[memoryview], None]) -> None:
        """Pass these pieces to `write`, joined in their order."""
        spools, offsets, sizes = pieces.T
        ends = sizes.cumsum()
        starts, total = ends - sizes, int(sizes.sum())
        for low in range(0, total, _BUFFER_BYTES):
            high = min(low + _BUFFER_BYTES, total)
            rows = slice(ends.searchsorted(low, "right"), starts.searchsorted(high))
            first, last = np.maximum(starts[rows], low), np.minimum(ends[rows], high)
            parts = np.array([spools[rows], offsets[rows] + first - starts[rows], first - low, last - low])
            for run in _runs(parts):
                self._scatter(run)
            write(self._buffer[: high - low])

    def release(self, pieces: Array) -> None:
        """Mark these pieces as done, whether or not they were gathered, and remove the finished spools."""
        for spool in set(pieces[:, 0].tolist()) - {0}:
            path = _path(self._folder, spool)
            left = self._bytes_left.pop(spool, None) or os.path.getsize(path)
            if left := left - int(pieces[pieces[:, 0] == spool, 2].sum()):
                self._bytes_left[spool] = left
            else:
                remove(path)

    def _scatter(self, run: Array) -> None:
        """Read parts that follow one another in a spool, each to its place in the buffer."""
        targets = [self._buffer[start:end] for start, end in zip(*run[2:].tolist(), strict=True)]
        descriptor = os.open(_path(self._folder, int(run[0, 0])), os.O_RDONLY)
        try:
            if os.preadv(descriptor, targets, int(run[1, 0])) != (run[3] - run[2]).sum():
                raise OSError(0, "an unfinished file has been cut short")
        finally:
            os.close(descriptor)


def _runs(parts: Array) -> list[Array]:
    """Split into runs that are consecutive in one spool.

    `parts` has a column for each part: its spool, its offset there, and its start and end in the buffer.
    """
    parts = parts[:, np.lexsort(parts[1::-1])]
    spools, offsets, starts, ends = parts
    is_apart = (np.diff(spools) != 0) | (np.diff(offsets) != (ends - starts)[:-1])
    is_apart[MOST_PIECES_A_CALL - 1 :: MOST_PIECES_A_CALL] = True
    return np.split(parts, np.flatnonzero(is_apart) + 1, axis=1)


def _path(folder: str, spool: int) -> str:
    return f"{folder}/{spool:x}"
