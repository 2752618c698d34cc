"""The archives that a thread keeps open, so that it does not open one again for each member."""

import io
import os
import threading
from collections import OrderedDict
from typing import Any, Self

from gpuproc.core.errors import InputError
from gpuproc.io.sources.entries import Archive
from gpuproc.io.sources.files import READ_FLAGS

MAX_OPEN_ARCHIVES = 16


class OpenArchive:
    """A descriptor, closed when the last reference goes.

    As a context it turns an OSError into an InputError, and checks at the end that the file is unchanged.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.version = _version(os.fstat(descriptor))

    def __del__(self, close: Any = os.close) -> None:
        close(self.descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, trace: object) -> None:
        try:
            if isinstance(failure, OSError):
                raise failure
            if _version(os.fstat(self.descriptor)) != self.version:
                raise _changed() from None
        except OSError as error:
            raise InputError(error.strerror or str(error), kind="io") from None


class FileRange(io.RawIOBase):
    """A part of an open archive as a file object, with a position of its own."""

    def __init__(self, file: OpenArchive, start: int, end: int) -> None:
        self._file, self._start, self._size, self._at = file, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._at, 0)
        data = os.pread(self._file.descriptor, left if size < 0 else min(size, left), self._start + self._at)
        self._at += len(data)
        return data


class _Kept(threading.local):
    """What this thread has opened or unpacked. In each, the least recently used comes first."""

    def __init__(self) -> None:
        self.files: OrderedDict[str, OpenArchive] = OrderedDict()
        self.streams: OrderedDict[Any, Any] = OrderedDict()
        self.footers: OrderedDict[Any, Any] = OrderedDict()
        self.row_groups: OrderedDict[Any, Any] = OrderedDict()
        self.places: OrderedDict[Any, Any] = OrderedDict()


kept = _Kept()


def close_archives() -> None:
    """Release all that this thread keeps. A thread that ends need not call this."""
    for cache in vars(kept).values():
        cache.clear()


def remember(cache: OrderedDict[Any, Any], key: Any, value: Any, most: int) -> None:
    cache[key] = value
    cache.move_to_end(key)
    if len(cache) > most:
        cache.popitem(last=False)


def opened(archive: Archive) -> OpenArchive:
    """Raises InputError if the file at the archive's path is no longer the one that was listed."""
    try:
        file = kept.files.get(archive.path)
        if file is None or file.version != _version(os.stat(archive.path)):
            file = OpenArchive(os.open(archive.path, READ_FLAGS))
    except OSError as error:
        raise InputError(error.strerror or str(error), kind="io") from None
    remember(kept.files, archive.path, file, MAX_OPEN_ARCHIVES)
    # Inode numbers differ between the machines of a cluster.
    if file.version[:2] != archive[1:3]:
        raise _changed()
    return file


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_dev, status.st_ino


def _changed() -> InputError:
    return InputError("the archive changed while it was being read", kind="io")
