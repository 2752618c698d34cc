"""Listing large tars on every core, in the time that the command takes to import NumPy and start CUDA.

The scout only saves time. A tar that it has not listed, or that has changed since, is listed as any other.
"""

import contextlib
import glob
import os
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING

from gpuproc.core import machine
from gpuproc.core.errors import InputError
from gpuproc.core.forking import in_child

if TYPE_CHECKING:
    from gpuproc.io.archives.tar_index import Stretch
    from gpuproc.io.sources.entries import Archive, Index

# Less is listed sooner than another process imports NumPy.
LEAST_BYTES = 64 << 20
_MOST_HELPERS = 12

_reports: dict[str, Callable[[], "dict[Archive, Index] | None"]] = {}


def index_early(inputs: Iterable[str]) -> None:
    """Call it before any thread is started."""
    sizes = {}
    for named in inputs:
        if named.lower().endswith(".tar"):
            paths = [named] if os.path.exists(named) else glob.iglob(named, recursive=True)
            for path in filter(os.path.isfile, paths):
                with contextlib.suppress(OSError):
                    sizes[os.path.realpath(path)] = os.path.getsize(path)
    if sum(sizes.values()) >= LEAST_BYTES and machine.usable_cores() > 1 and machine.may_fork():
        _reports.update(dict.fromkeys(sizes, cache(in_child(partial(list_tars, sizes)))))


def early_index_of(archive: "Archive") -> "Index | None":
    path = os.path.realpath(archive.path) if _reports else ""
    indexes = _reports.pop(path, dict)() or {}
    return indexes.pop(archive._replace(path=path), None)


def list_tars(sizes: dict[str, int]) -> "dict[Archive, Index]":
    """Helpers each scan their share of the stretches, which are then joined."""
    from gpuproc.io.archives.tar_index import index_tar, scan_stretch, stretch_starts
    from gpuproc.io.sources.entries import Archive

    helpers = min(machine.usable_cores(), _MOST_HELPERS)
    share = sum(sizes.values()) // helpers + 1
    archives, bounds = [], []
    for path in sizes:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            # Whatever else has a tar's name is the plan's to tell apart.
            if file.read(262)[257:] == b"ustar":
                archives.append(archive := Archive(path, status.st_size, status.st_mtime_ns))
                starts = stretch_starts(file.fileno(), archive.size, share)
                bounds += [(archive, *each) for each in zip(starts, [*starts[1:], archive.size], strict=True)]

    def scan(own: "list[tuple[Archive, int, int]]") -> "list[tuple[Archive, int, Stretch]]":
        found = []
        for archive, start, stop in own:
            with open(archive.path, "rb") as file:
                found.append((archive, start, scan_stretch(file.fileno(), archive.size, start, stop)))
        return found

    stretches: dict[Archive, dict[int, Stretch]] = {archive: {} for archive in archives}
    for wait in [in_child(partial(scan, bounds[at::helpers])) for at in range(min(helpers, len(bounds)))]:
        for archive, start, stretch in wait() or ():
            stretches[archive][start] = stretch
    indexes = {}
    for archive, known in stretches.items():
        with open(archive.path, "rb") as file, contextlib.suppress(InputError):
            indexes[archive] = index_tar(file.fileno(), archive.size, known)
    return indexes
