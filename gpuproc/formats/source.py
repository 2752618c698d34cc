"""An input file: its header now, and its bytes later, provided that it is still the same file."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from gpuproc.errors import InputError
from gpuproc.formats.base import Header
from gpuproc.formats.reading import CHANGED
from gpuproc.formats.registry import decode, read_header
from gpuproc.spec import Array

# Without O_NONBLOCK, opening a FIFO waits for a writer.
_READ = os.O_RDONLY | os.O_NONBLOCK


@dataclass(slots=True)
class Source:
    path: str
    size: int
    header: Header
    _version: tuple[int, int, int]

    @classmethod
    def open(cls, path: str, max_pixels: int) -> "Source":
        with _opened(path) as file:
            status = os.fstat(file)
            if not stat.S_ISREG(status.st_mode):
                raise InputError("it is a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file")
            header = read_header(
                lambda offset, size: os.pread(file, size, offset), status.st_size, max_pixels
            )
        return cls(path, status.st_size, header, _version(status))

    @property
    def host_bytes(self) -> int:
        """About the most memory that `decode` takes."""
        return 2 * self.size + 3 * self.header.spec.nbytes

    def read_into(self, target: memoryview, offset: int = 0) -> None:
        with _opened(self.path) as file:
            while target and (count := os.preadv(file, [target], offset)):
                target, offset = target[count:], offset + count
            if target or _version(os.fstat(file)) != self._version:
                raise InputError(CHANGED)

    def read(self) -> memoryview:
        data = np.empty(self.size, np.uint8).data
        self.read_into(data)
        return data

    def decode(self) -> Array:
        return decode(self.read(), self.header)


@contextmanager
def _opened(path: str) -> Iterator[int]:
    try:
        file = os.open(path, _READ)
        try:
            yield file
        finally:
            os.close(file)
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
