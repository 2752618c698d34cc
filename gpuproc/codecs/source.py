"""An input file: its header now, and its bytes later, provided that it is still the same file."""

import os
import stat
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from gpuproc import syscalls
from gpuproc.codecs.base import Header
from gpuproc.codecs.reading import CHANGED
from gpuproc.codecs.registry import decode, read_header
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array

# Without O_NONBLOCK, opening a FIFO waits for a writer.
_READ = os.O_RDONLY | os.O_NONBLOCK


@dataclass(slots=True)
class Source:
    path: str
    size: int
    header: Header
    _status: syscalls.Status

    @classmethod
    def open(cls, path: str, max_pixels: int) -> "Source":
        with _Opened(path) as file:
            status = syscalls.status(file)
            if not stat.S_ISREG(status.mode):
                raise InputError("it is a folder" if stat.S_ISDIR(status.mode) else "not a regular file")
            header = read_header(partial(syscalls.read_at, file), status.size, max_pixels)
        if header.icc_profile:
            header = replace(header, icc_profile=_one_copy(header.icc_profile))
        return cls(path, status.size, header, status)

    @property
    def host_bytes(self) -> int:
        """About the most memory that `decode` takes."""
        return 2 * self.size + 3 * self.header.spec.nbytes

    def try_to_open(self) -> int:
        """A descriptor, or -1."""
        try:
            return syscalls.open(self.path, _READ)
        except OSError:
            return -1

    def is_unchanged(self, file: int) -> bool:
        try:
            return syscalls.status(file) == self._status
        except OSError:
            return False

    def read(self) -> memoryview:
        data, done = np.empty(self.size, np.uint8).data, 0
        with _Opened(self.path) as file:
            while done < self.size and (count := os.preadv(file, [data[done:]], done)):
                done += count
            if done < self.size or not self.is_unchanged(file):
                raise InputError(CHANGED)
        return data

    def decode(self) -> Array:
        return decode(self.read(), self.header)


@lru_cache(8)
def _one_copy(profile: bytes) -> bytes:
    """Thousands of headers are in flight, and a folder's files mostly have the same profile."""
    return profile


class _Opened:
    """A descriptor for reading. Whatever goes wrong with it is the input's fault."""

    def __init__(self, path: str) -> None:
        try:
            self._file = syscalls.open(path, _READ)
        except OSError as error:
            raise InputError(error.strerror) from None

    def __enter__(self) -> int:
        return self._file

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        syscalls.close(self._file)
        if isinstance(error, OSError):
            raise InputError(error.strerror or str(error)) from None
