"""Small outputs from a lane's memory to disk: as many as fit its pinned window are written at once."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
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
    places = accumulate((output.content.size for output in outputs), initial=0)
    for group in host.pinned.windowfuls(list(pairwise(places))):
        if host.workers.stopping:
            return
        files = []
        try:
            for output in outputs[group]:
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
