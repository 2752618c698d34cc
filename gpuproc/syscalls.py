"""The short system calls that every file costs, made without letting go of the GIL.

`os` lets go of it for each call. With many threads waiting that wakes one of them, which takes ten times as
long as the call does and caps a run at some 2,000 files a second. Where the storage turns out to be slow,
and wherever a call fails, `os` is used after all: the threads then wait side by side, and errors are its own.
"""

import ctypes
import os
import struct
import sys
from time import perf_counter
from typing import Any, NamedTuple

_SLOW_SECONDS = 200e-6
_CALLS_AFTER_A_SLOW_ONE = 48

_HERE, _NO_FOLLOW, _FOLLOW, _EMPTY_PATH, _BASIC_FIELDS = -100, 0x100, 0x400, 0x1000, 0x7FF
# Of `struct statx`, which is the same on every Linux: mode, inode, size, and the time of the last write.
_STATX = struct.Struct("=28xH2xQQ64xqI")
_StatxBuffer = ctypes.c_char * 256


def _usable_libc() -> Any:
    libc = ctypes.PyDLL(None) if sys.platform == "linux" and sys.maxsize > 2**32 else None
    # Old C libraries lack statx, and old containers forbid it.
    return (
        libc
        if libc and hasattr(libc, "statx") and not libc.statx(_HERE, b"/", 0, 0, _StatxBuffer())
        else None
    )


_libc = _usable_libc()
_patient_calls = 0


class Status(NamedTuple):
    mode: int
    inode: int
    size: int
    modified_ns: int


def open(path: str, flags: int, mode: int = 0o666) -> int:
    file = _quickly("open", _encoded(path), flags | os.O_CLOEXEC, mode)
    return os.open(path, flags, mode) if file is None or file < 0 else file


def close(file: int) -> None:
    """For a file that was only read, or has no name: an error would tell nothing."""
    if _quickly("close", file) is None:
        os.close(file)


def read_at(file: int, offset: int, size: int) -> bytes:
    buffer = ctypes.create_string_buffer(size)
    count = _quickly("pread", file, buffer, ctypes.c_size_t(size), ctypes.c_int64(offset))
    return os.pread(file, size, offset) if count is None or count < 0 else buffer.raw[:count]


def status(file: int) -> Status:
    buffer = _StatxBuffer()
    if _quickly("statx", file, b"", _EMPTY_PATH, _BASIC_FIELDS, buffer) == 0:
        mode, inode, size, seconds, nanoseconds = _STATX.unpack_from(buffer)
        return Status(mode, inode, size, seconds * 1_000_000_000 + nanoseconds)
    found = os.fstat(file)
    return Status(found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns)


def exists(path: str) -> bool:
    """As `os.path.lexists`."""
    failed = _quickly("statx", _HERE, _encoded(path), _NO_FOLLOW, 0, _StatxBuffer())
    return os.path.lexists(path) if failed is None else not failed


def name_file(file: int, path: str) -> None:
    """Give an open file a name that is not yet taken."""
    link = f"/proc/self/fd/{file}"
    if _quickly("linkat", _HERE, link.encode(), _HERE, _encoded(path), _FOLLOW) != 0:
        # Python follows the link only when it is given a folder's descriptor, which goes unused.
        os.link(link, path, src_dir_fd=file, follow_symlinks=True)


def _encoded(path: str) -> bytes:
    if "\0" in path:
        raise ValueError("embedded null byte")
    return os.fsencode(path)


def _quickly(name: str, *arguments: Any) -> int | None:
    """The C library's answer, or None if the call is left to `os`."""
    global _patient_calls
    if _libc is None or _patient_calls > 0:
        _patient_calls -= 1
        return None
    start = perf_counter()
    answer = getattr(_libc, name)(*arguments)
    if perf_counter() - start > _SLOW_SECONDS:
        _patient_calls = _CALLS_AFTER_A_SLOW_ONE
    return answer
