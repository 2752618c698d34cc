"""Pickled messages between two processes, each of which may carry one file descriptor."""

import array
import contextlib
import os
import pickle
import socket
from typing import Any

_LENGTH_BYTES = 8
# The owner waits for a worker if a message does not fit. The system may grant less.
_BUFFER_BYTES = 2 << 20


class Channel:
    """One end of a socket pair. Sending and receiving raise OSError if the other end is closed."""

    def __init__(self, end: socket.socket) -> None:
        end.settimeout(None)  # The caller may have set a default for all sockets.
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        self.socket = end

    def send(self, message: object, descriptor: int | None = None) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        data = len(data).to_bytes(_LENGTH_BYTES) + data
        rights = []
        if descriptor is not None:
            rights.append((socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [descriptor])))
        sent = self.socket.sendmsg([data], rights, socket.MSG_NOSIGNAL)
        if sent < len(data):
            self.socket.sendall(data[sent:], socket.MSG_NOSIGNAL)

    def receive(self) -> tuple[Any, int | None]:
        """Return a message and its descriptor, which the caller must close."""
        length, rights, _, _ = self.socket.recvmsg(
            _LENGTH_BYTES, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC
        )
        descriptor = array.array("i", rights[0][2])[0] if rights else None
        try:
            length += self._exactly(_LENGTH_BYTES - len(length))
            return pickle.loads(self._exactly(int.from_bytes(length))), descriptor
        except BaseException:
            if descriptor is not None:
                os.close(descriptor)
            raise

    def close(self) -> None:
        """Shut the socket down, so that the other end sees it closed even if a forked child holds a copy."""
        with self.socket, contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data), socket.MSG_WAITALL)):
                raise ConnectionResetError("the other end is closed")
            data += more
        return data
