"""Indexing large tars on all cores, while the command imports NumPy and starts CUDA.

This only saves time: a tar that it has missed, or that has changed since, is indexed in the usual way.
On an H100 machine with 16 cores, it took a run from a tar of 100,000 photographs from 0.92 to about
1.0 times the speed of the same run from a folder.
"""

import contextlib
import glob
import os
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING

from gpuproc.core import machine
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.forking import in_child
from gpuproc.io.find.braces import with_braces_expanded

if TYPE_CHECKING:
    from gpuproc.io.archives.tar_index import Stretch
    from gpuproc.io.sources.entries import Archive, Index

# Smaller tars are indexed in less time than another process needs to import NumPy.
LEAST_BYTES = 64 << 20
_MAX_PROCESSES = 12

_pending: dict[str, Callable[[], "dict[Archive, Index] | None"]] = {}


def index_early(inputs: Iterable[str]) -> None:
    """Start to index the tars among `inputs` in a child process. Call this before any thread starts."""
    sizes = {}
    for named in _spelt_out(inputs):
        if named.lower().endswith(".tar"):
            paths = [named] if os.path.exists(named) else glob.iglob(named, recursive=True)
            for path in filter(os.path.isfile, paths):
                with contextlib.suppress(OSError):
                    sizes[os.path.realpath(path)] = os.path.getsize(path)
    if sum(sizes.values()) >= LEAST_BYTES and machine.usable_cores() > 1 and machine.may_fork():
        _pending.update(dict.fromkeys(sizes, cache(in_child(partial(list_tars, sizes)))))


def _spelt_out(inputs: Iterable[str]) -> list[str]:
    try:
        return with_braces_expanded(inputs)
    except UsageError:  # The plan reports it.
        return []


def early_index_of(archive: "Archive") -> "Index | None":
    path = os.path.realpath(archive.path) if _pending else ""
    indexes = _pending.pop(path, dict)() or {}
    return indexes.pop(archive._replace(path=path), None)


def list_tars(sizes: dict[str, int]) -> "dict[Archive, Index]":
    """Scan a share of the tars in each of several processes, and join the results."""
    from gpuproc.io.archives.tar_index import index_tar, scan_stretch, stretch_starts
    from gpuproc.io.sources.entries import Archive

    processes = min(machine.usable_cores(), _MAX_PROCESSES)
    share = sum(sizes.values()) // processes + 1
    archives, bounds = [], []
    for path in sizes:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            # Other files with this extension are left to the planner.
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
    for wait in [in_child(partial(scan, bounds[at::processes])) for at in range(min(processes, len(bounds)))]:
        for archive, start, stretch in wait() or ():
            stretches[archive][start] = stretch
    indexes = {}
    for archive, known in stretches.items():
        with open(archive.path, "rb") as file, contextlib.suppress(InputError):
            indexes[archive] = index_tar(file.fileno(), archive.size, known)
    return indexes
