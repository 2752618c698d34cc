"""Small outputs from a lane's memory to disk: as many as fit its pinned window are written at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gpuproc import bulk_io, syscalls
from gpuproc.batch.writing import Unnamed, try_to_open_unnamed
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.pinned import Download
from gpuproc.formats.codecs.base import Host


class Small(NamedTuple):
    """An output of at most a pinned buffer's size. `finish` is given the written file, to name it."""

    path: str
    content: Download
    finish: Callable[[Unnamed], None]


def write_small(host: Host, lane: Lane, outputs: Sequence[Small]) -> None:
    """An output that meets any trouble is left unfinished, for the ordinary way to write or to explain."""
    for group in _groups(host, outputs):
        if host.workers.stopping:
            return
        files = []
        try:
            for output in group:
                if (file := try_to_open_unnamed(output.path)) is not None:
                    files.append((file, output))
            if files:
                _write(host, lane, files)
        finally:
            for file, _ in files:
                syscalls.close(file)


def _write(host: Host, lane: Lane, files: Sequence[tuple[int, Small]]) -> None:
    window = host.pinned.window(sum(output.content.size for _, output in files))
    requests, place = [], 0
    for file, output in files:
        output.content.queue_into(window, place)
        requests.append((file, window.ptr + place, output.content.size, 0))
        place += output.content.size
    lane.wait()
    written = bulk_io.transfer(bulk_io.WRITE, requests, host.workers.count)
    for (file, output), whole in zip(files, written, strict=True):
        if whole:
            output.finish(Unnamed(file))


def _groups(host: Host, outputs: Sequence[Small]) -> Iterator[list[Small]]:
    group: list[Small] = []
    size = 0
    for output in outputs:
        size += output.content.size
        if group and not host.pinned.fits_window(len(group) + 1, size):
            yield group
            group, size = [], output.content.size
        group.append(output)
    yield group
