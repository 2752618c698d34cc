"""A file that is only memory, and has no name."""

import ctypes
import os

_CLOSE_ON_EXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


def memory_file(label: bytes) -> int:
    """As `os.memfd_create`, which conda's Python is built without. Raises OSError."""
    descriptor: int = _libc.memfd_create(label, _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return descriptor
