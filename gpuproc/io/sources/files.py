"""Opening a regular file, and noticing that it has changed."""

import contextlib
import os
import stat
from collections.abc import Iterator

from gpuproc.core.errors import InputError

# Without O_NONBLOCK, opening a FIFO waits for a writer.
READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK


@contextlib.contextmanager
def open_regular(path: str) -> Iterator[tuple[int, os.stat_result]]:
    """Open a file to read, and give its descriptor and status.

    Raise InputError for a folder, a pipe or a device, and in place of any OSError in the context.
    """
    try:
        descriptor = os.open(path, READ_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                why = "it is a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
                raise InputError(why, kind="io")
            yield descriptor, status
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(error.strerror or str(error), kind="io") from None


def has_changed(descriptor: int, before: os.stat_result) -> bool:
    now = os.fstat(descriptor)
    return (
        now.st_mtime_ns != before.st_mtime_ns or now.st_size != before.st_size or now.st_ino != before.st_ino
    )
