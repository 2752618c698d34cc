"""A job's inputs on storage that is slower than memory."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks.catalogue import COLD_DISK, SLOW_MOUNT
from benchmarks.files import CORES, delete, in_parallel, listing
from benchmarks.slow_mount import mounted
from benchmarks.store import Inputs
from benchmarks.timing import RunError

_MOUNT_SECONDS = 0.005


@contextmanager
def placed(inputs: Inputs, storage: str | None, disk: Path) -> Iterator[Inputs]:
    """The same inputs on that storage. `disk` is a folder on a real disk."""
    if storage is None:
        yield inputs
        return
    with tempfile.TemporaryDirectory(prefix="gpuproc-benchmarks-", dir=disk) as name:
        moved = replace(inputs, folder=Path(name, "files"))
        if storage == SLOW_MOUNT:
            moved.folder.mkdir()
            with mounted(inputs.folder, moved.folder, lambda *_: time.sleep(_MOUNT_SECONDS), CORES, 32):
                yield moved
            return
        if os.stat(disk).st_dev == os.stat(inputs.folder).st_dev:
            raise RunError(f"{disk} is on the corpus's own file system: give --disk")
        try:
            moved.fill()
            os.sync()
            yield moved
        finally:
            delete(moved.folder)


def make_cold(inputs: Inputs, storage: str | None) -> None:
    """Before each run. The mount needs nothing: every open drops that file's cached pages."""
    if storage == COLD_DISK:
        in_parallel(_evict, listing(inputs.folder))


def _evict(path: Path) -> None:
    with open(path, "rb", 0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
