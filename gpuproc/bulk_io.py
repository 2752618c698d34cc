"""Many reads or writes in one call, done side by side by the C library's own threads (POSIX lio_listio).

A Python thread for each file spends most of its time waiting for the GIL, and then runs on a core whose
caches the last copy has emptied. Only the GPU path uses this: it needs glibc, as CuPy does.
"""

import ctypes
import signal
import threading
from collections.abc import Sequence
from functools import cache

import numpy as np

READ, WRITE = 0, 1

_WAIT_FOR_ALL, _NO_SIGNAL = 0, 1
# glibc's `struct aiocb` on 64-bit Linux.
_REQUEST = np.dtype(
    {
        "names": ["file", "action", "address", "size", "notice", "done", "offset"],
        "formats": ["i4", "i4", "u8", "i8", "i4", "i8", "i8"],
        "offsets": [0, 4, 16, 24, 44, 120, 128],
        "itemsize": 168,
    }
)

_thread = threading.local()


def transfer(action: int, requests: Sequence[tuple[int, int, int, int]], threads: int) -> list[bool]:
    """Requests are (descriptor, address, size, offset in the file). Wait, and say which were done in full.

    It blocks the calling thread's signals for good: glibc cannot take back a list whose wait is interrupted.
    The first call sets the number of threads for the process.
    """
    if not hasattr(_thread, "deaf"):
        _thread.deaf = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    rows = [(file, action, address, size, _NO_SIGNAL, -1, offset) for file, address, size, offset in requests]
    table = np.zeros(len(rows), _REQUEST)
    table[:] = rows
    pointers = table.ctypes.data + _REQUEST.itemsize * np.arange(len(rows), dtype=np.uint64)
    _library(threads).lio_listio(_WAIT_FOR_ALL, pointers.ctypes, len(rows), None)
    return (table["done"] == table["size"]).tolist()


@cache
def _library(threads: int) -> ctypes.CDLL:
    library = ctypes.CDLL("librt.so.1")
    # Of `struct aioinit`: the threads, the requests to expect, and the seconds that an idle thread stays.
    library.aio_init((ctypes.c_int * 8)(threads, 256, 0, 0, 0, 0, 1, 0))
    return library
