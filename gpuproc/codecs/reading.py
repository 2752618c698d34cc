"""Helpers for the readers: access to a file's bytes, and error handling around third-party decoders."""

import io
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from gpuproc.codecs.base import ReadAt, ReadOptions
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Bytes

if TYPE_CHECKING:
    from logging import LogRecord

BLOCK = 4096


def damaged(message: str) -> InputError:
    return InputError(message, kind="damaged")


def unsupported(message: str) -> InputError:
    return InputError(message, kind="unsupported")


def over_limit(message: str) -> InputError:
    return InputError(message, kind="limit")


def changed() -> InputError:
    return InputError("the file changed while it was being read", kind="io")


def chosen_frame(options: ReadOptions, count: int, what: str = "frames") -> int:
    if options.frame is None and count > 1:
        raise unsupported(
            f"the file holds several {what}; choose one from 0 to {count - 1} with --frame "
            "(in Python, frame=)"
        )
    if (frame := options.frame or 0) >= count:
        has = (
            f"its {what} are 0 to {count - 1}" if count > 1 else "the file holds one image, which is frame 0"
        )
        raise InputError(f"there is no frame {frame}: {has}", kind="mismatch")
    return frame


def shifted(read: ReadAt, start: int) -> ReadAt:
    return (lambda offset, size: read(start + offset, size)) if start else read


def buffered(read: ReadAt, block: bytes) -> ReadAt:
    """Serve small reads from one sliding block, which starts as the file's first."""
    base = 0

    def read_buffered(offset: int, size: int) -> bytes:
        nonlocal base, block
        if offset < base or (offset + size > base + len(block) and len(block) >= BLOCK):
            base, block = offset, read(offset, max(size, BLOCK))
        return block[offset - base : offset - base + size]

    return read_buffered


class FileView:
    """Replaces a file's bytes when one frame of many is decoded. Only the parts asked for are read."""

    def __init__(self, read: ReadAt, size: int) -> None:
        self.read, self._size = read, size

    def __len__(self) -> int:
        return self._size


def part_of(data: Bytes | FileView, offset: int, size: int) -> memoryview:
    if isinstance(data, FileView):
        return memoryview(data.read(offset, size))
    return memoryview(data)[offset : offset + size]


def from_memory(data: Bytes | FileView) -> ReadAt:
    if isinstance(data, FileView):
        return buffered(data.read, data.read(0, BLOCK))
    view = memoryview(data)
    return lambda offset, size: bytes(view[offset : offset + size])


class Stream(io.RawIOBase):
    """A file object over a ReadAt. Reads stop at the file's size, even if a damaged length asks for more."""

    def __init__(self, read: ReadAt, size: int) -> None:
        self._read, self._size, self._position = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise ValueError("an offset points before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        left = self._size - self._position
        size = left if size is None or size < 0 else min(size, left)
        data = self._read(self._position, size) if size > 0 else b""
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)


class _LogCatcher(threading.local):
    """Captures what a library logs while this thread decodes, and lets all other records through."""

    records: "list[LogRecord] | None" = None

    def filter(self, record: "LogRecord") -> bool:
        if self.records is None:
            return True
        self.records.append(record)
        return False


_CATCHER = _LogCatcher()


@contextmanager
def blame_file(
    label: str, excuse: Callable[[str], bool] | None = None, grave: re.Pattern[str] | None = None
) -> Iterator[None]:
    """Turn an exception or a logged error of a decoding library into one InputError.

    A logged error is ignored if `excuse` returns True for it. A message that matches `grave` is an error at
    any log level.
    """
    import logging  # Here, because it is slow to import and the commonest formats do without it.

    for library in "tifffile", "imagecodecs":
        logging.getLogger(library).addFilter(_CATCHER)
    records: list[LogRecord] = []
    outer, _CATCHER.records = _CATCHER.records, records
    try:
        yield
    except (InputError, ImportError):
        raise
    except MemoryError:
        raise _out_of_memory(label) from None
    except Exception as error:
        raise _decoder_error(label, str(error) or type(error).__name__) from error
    finally:
        _CATCHER.records = outer
    for record in records:
        message = record.getMessage()
        is_error = record.levelno >= logging.ERROR or (grave and grave.search(message))
        if is_error and not (excuse and excuse(message)):
            raise _decoder_error(label, message)


def says_out_of_memory(message: str) -> bool:
    """True if a library's error reports a failed allocation. Libraries in C do not raise MemoryError."""
    return re.search(r"(?i)out[ _]of[ _]memory|(insufficient|not enough) memory", message) is not None


def _out_of_memory(label: str) -> InputError:
    return over_limit(f"not enough memory to read this {label}")


def _decoder_error(label: str, cause: str) -> InputError:
    if says_out_of_memory(cause):
        return _out_of_memory(label)
    # A library's message can quote the file, so it is cut to one short line with no control characters.
    line = "".join(letter if letter.isprintable() else " " for letter in cause[:200])
    return damaged(f"damaged {label}, or a kind that is not supported (the decoder says: {line.strip()})")
