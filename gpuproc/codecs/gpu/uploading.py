"""Files' bytes into a lane's memory: as many as fit its pinned window are read at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpuproc import bulk_io, syscalls
from gpuproc.codecs.gpu.base import Host
from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.core.spec import PITCH_ALIGNMENT, round_up
from gpuproc.cuda import pinned
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.lane import Lane

# Kernels read whole words, and may look a little past a file's end.
SLACK = 8


class _Piece(NamedTuple):
    """`size` bytes of a file from `offset`, which belong at `place` in the batch's memory."""

    file: int
    offset: int
    size: int
    place: int


def upload_files(
    host: Host,
    lane: Lane,
    sources: Sequence[Source],
    inspect: Callable[[int, memoryview], None] | None = None,
) -> list[Buffer | None]:
    """Queue the copies of whole files, or of a raw format's pixels. None stands for a file that was not read.

    `inspect` is shown each file's position and first piece, and may refuse it with InputError.
    """
    pieces, parts, end = [], [], 0
    for index, source in enumerate(sources):
        raw = source.header.raw
        start, size = (0, source.size) if raw is None else (raw.offset, source.header.spec.nbytes)
        for at in range(0, size, pinned.SLOT_BYTES):
            pieces.append(_Piece(index, start + at, min(pinned.SLOT_BYTES, size - at), end + at))
        parts.append((end, size))
        end += round_up(size + SLACK, PITCH_ALIGNMENT)
    memory = lane.allocate(end)
    files: list[Buffer | None] = [memory.part(*part) for part in parts]
    with host.pinned.turn_to_read:
        for some in host.pinned.windowfuls([(piece.place, piece.place + piece.size) for piece in pieces]):
            if host.workers.stopping:
                return [None] * len(sources)
            group = pieces[some]
            first, size = group[0].place, group[-1].place + group[-1].size - group[0].place
            window = host.pinned.window(size)
            read = _read(sources, group, window.ptr - first, host.workers.count)
            for piece, whole in zip(group, read, strict=True):
                try:
                    if not whole:
                        files[piece.file] = None
                    elif inspect and piece.place == parts[piece.file][0]:
                        inspect(piece.file, window.view[piece.place - first :][: piece.size])
                except InputError:
                    files[piece.file] = None
            window.upload(lane, (memory.ptr + first, 0, size, 1))
    return files


def _read(sources: Sequence[Source], pieces: Sequence[_Piece], origin: int, threads: int) -> list[bool]:
    """Which pieces were read from a file that has not changed. Why not is for the host's decoder to say."""
    # Each piece has a descriptor of its own, since glibc does the requests for one descriptor in turn.
    files: list[int] = []
    try:
        for piece in pieces:
            files.append(sources[piece.file].try_to_open())
        requests = [
            (file, origin + each.place, each.size, each.offset)
            for file, each in zip(files, pieces, strict=True)
        ]
        read = bulk_io.transfer(bulk_io.READ, requests, threads)
        return [
            whole and sources[piece.file].is_unchanged(file)
            for whole, piece, file in zip(read, pieces, files, strict=True)
        ]
    finally:
        for file in files:
            if file >= 0:
                syscalls.close(file)
