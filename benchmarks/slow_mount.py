"""A read-only FUSE mount of one flat folder, which waits before each open and each read.

It speaks the kernel's protocol itself, so that many processes can serve it. Python's FUSE libraries serve
from one process, which would be slower than the runs that are timed. Mounting needs root.
"""

import contextlib
import ctypes
import errno
import multiprocessing
import os
import stat
import struct
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

# It gets "open" or "read", and the file's name.
Wait = Callable[[str, str], object]

# From linux/fuse.h.
_LOOKUP, _FORGET, _GETATTR, _OPEN, _READ, _RELEASE, _INIT = 1, 2, 3, 14, 15, 18, 26
_OPENDIR, _READDIR, _RELEASEDIR, _INTERRUPT, _BATCH_FORGET = 27, 28, 29, 36, 42
_REQUEST, _REPLY, _ATTRIBUTES = struct.Struct("<IIQQ16x"), struct.Struct("<IiQ"), struct.Struct("<6Q10I")
_ASYNC_READ, _PARALLEL_DIROPS = 1, 1 << 18
_ROOT, _FIRST_FILE = 1, 2
_MS_RDONLY, _MNT_DETACH = 1, 2
_VALID_SECONDS, _READ_BYTES, _MOST_IN_FLIGHT = 3600, 128 << 10, 1024

_libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def mounted(source: Path, target: Path, wait: Wait, processes: int = 1, threads: int = 64) -> Iterator[None]:
    """Show the files of `source` in `target`. Raises OSError where FUSE cannot be mounted."""
    server, children = _Server(source, wait), []
    try:
        options = f"fd={server.device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
        if _libc.mount(b"slow", bytes(target), b"fuse", _MS_RDONLY, options.encode()):
            raise OSError(number := ctypes.get_errno(), os.strerror(number), str(target))
        for _ in range(processes):
            children.append(multiprocessing.get_context("fork").Process(target=server.run, args=(threads,)))
            children[-1].start()
        yield
    finally:
        _libc.umount2(bytes(target), _MNT_DETACH)
        os.close(server.device)
        for child in children:
            child.kill()
            child.join()


class _Server:
    """It keeps no state, so any thread of any process can answer any request."""

    def __init__(self, source: Path, wait: Wait) -> None:
        self._source, self._wait, self._names = source, wait, sorted(os.listdir(source))
        self._nodes = {name: node for node, name in enumerate(self._names, _FIRST_FILE)}
        self.device = os.open("/dev/fuse", os.O_RDWR)

    def run(self, threads: int) -> None:
        for _ in range(threads):
            threading.Thread(target=self._serve).start()

    def _serve(self) -> None:
        while True:
            try:
                request = os.read(self.device, 1 << 14)
            except OSError:
                return
            _, operation, number, node = _REQUEST.unpack_from(request)
            if operation not in (_FORGET, _BATCH_FORGET, _INTERRUPT):
                try:
                    code, body = 0, self._answer(operation, node, request[_REQUEST.size :])
                except OSError as error:
                    code, body = -(error.errno or errno.EIO), b""
                with contextlib.suppress(FileNotFoundError):  # The caller has gone.
                    os.writev(self.device, [_REPLY.pack(_REPLY.size + len(body), code, number), body])

    def _answer(self, operation: int, node: int, body: bytes) -> bytes:
        if operation == _INIT:
            flags, queue = _ASYNC_READ | _PARALLEL_DIROPS, (_MOST_IN_FLIGHT, _MOST_IN_FLIGHT)
            return struct.pack("<4I2HI40x", 7, 31, _READ_BYTES, flags, *queue, 4096)
        if operation == _LOOKUP:
            if not (found := self._nodes.get(os.fsdecode(body[:-1]))):
                raise OSError(errno.ENOENT, "")
            return struct.pack("<4Q8x", found, 0, _VALID_SECONDS, _VALID_SECONDS) + self._attributes(found)
        if operation == _GETATTR:
            return struct.pack("<Q8x", _VALID_SECONDS) + self._attributes(node)
        if operation == _OPEN:
            self._wait("open", self._names[node - _FIRST_FILE])
        if operation in (_OPEN, _OPENDIR):
            return bytes(16)
        if operation in (_RELEASE, _RELEASEDIR):
            return b""
        if operation not in (_READ, _READDIR):
            raise OSError(errno.ENOSYS, "")
        offset, size = struct.unpack_from("<8xQI", body)
        if operation == _READDIR:
            return self._entries(offset, size)
        self._wait("read", name := self._names[node - _FIRST_FILE])
        with open(f"{self._source}/{name}", "rb", 0) as file:
            return os.pread(file.fileno(), size, offset)

    def _attributes(self, node: int) -> bytes:
        status = os.stat(
            self._source if node == _ROOT else f"{self._source}/{self._names[node - _FIRST_FILE]}"
        )
        seconds, nanoseconds = divmod(status.st_mtime_ns, 10**9)
        times = *[seconds] * 3, *[nanoseconds] * 3
        return _ATTRIBUTES.pack(
            node, status.st_size, status.st_blocks, *times, status.st_mode, 1, 0, 0, 0, 0, 0
        )

    def _entries(self, first: int, room: int) -> bytes:
        entries = b""
        for number in range(first, len(self._names)):
            name = os.fsencode(self._names[number])
            head = struct.pack("<QQII", number + _FIRST_FILE, number + 1, len(name), stat.S_IFREG >> 12)
            entry = head + name + bytes(-len(name) % 8)
            if len(entries) + len(entry) > room:
                break
            entries += entry
        return entries
