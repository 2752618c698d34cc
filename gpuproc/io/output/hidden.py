"""Names for unfinished files, and the removal of those that a killed run left."""

import contextlib
import itertools
import os
import re
import time
import zlib
from functools import cache

_HIDDEN_NAME = re.compile(r"\.gpuproc-([0-9a-f]{8})-([0-9]{1,9})-[0-9a-f]+(\u00e9|e\u0301)?\.tmp")
_ABANDONED_AFTER_SECONDS = 3600

_serials = itertools.count(int.from_bytes(os.urandom(4)))


def hidden_name(folder: str, accented: bool = False) -> str:
    """A new path in the folder. An accent serves to test whether the file system normalises names."""
    accent = os.fsdecode("\u00e9".encode()) if accented else ""
    return os.path.join(folder, f".gpuproc-{_machine()}-{os.getpid()}-{next(_serials):x}{accent}.tmp")


def remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def remove_folder(path: str) -> None:
    """Remove a hidden folder and its files. A worker that is being stopped may add one meanwhile."""
    import shutil

    for _ in range(3):
        shutil.rmtree(path, ignore_errors=True)


def sweep(folder: str) -> None:
    """Remove the hidden files of dead runs: by process id on this machine, else by age."""
    try:
        names = [name for name in os.listdir(folder or ".") if name[0] == "."]
    except OSError:
        return
    for match in filter(None, map(_HIDDEN_NAME.fullmatch, names)):
        path = os.path.join(folder, match[0])
        with contextlib.suppress(OSError):
            if match[1] == _machine():
                abandoned = not _is_running(int(match[2]))
            else:
                abandoned = time.time() - os.lstat(path).st_mtime > _ABANDONED_AFTER_SECONDS
            if abandoned:
                (remove_folder if os.path.isdir(path) else os.unlink)(path)


@cache
def _machine() -> str:
    """A tag for the host or container in which this process's id is valid."""
    import socket

    try:
        namespace = os.readlink("/proc/self/ns/pid")
    except OSError:
        namespace = ""
    return f"{zlib.crc32(os.fsencode(socket.gethostname() + namespace)):08x}"


def _is_running(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)
    except ProcessLookupError:
        return False
    return True
