"""The owner's side of the workers: starting, replacing and ending them."""

import contextlib
import os
import pickle
import select
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import field

from gpuproc.core.errors import FatalError
from gpuproc.core.records import record
from gpuproc.engine.workers.channel import Channel
from gpuproc.engine.workers.heartbeat import Heartbeat, WorkerStatus
from gpuproc.engine.workers.messages import Read, WorkerSetup, Write
from gpuproc.engine.workers.shared_buffer import SharedBuffer
from gpuproc.engine.workers.starting import SECONDS_TO_END, ForkServer, start_thread

# The longest wait, as a `timeval`, for a worker that stops in the middle of a message.
_MESSAGE_TIMEOUT = struct.pack("ll", 30, 0)


@record
class WorkerHandle:
    """The owner's handle on one worker. `server` is None for a thread."""

    number: int
    status: WorkerStatus
    channel: Channel
    server: ForkServer | None
    segments: set[int] = field(default_factory=set)

    def send(self, order: Read | Write, buffer: SharedBuffer) -> None:
        """Send an order. If the worker has died, that is noticed when its reply is read."""
        descriptor = None
        if order.region is not None and order.region.segment not in self.segments:
            descriptor = buffer[order.region].descriptor
            if order.region.lasts:
                self.segments.add(order.region.segment)
        self.status.clear()
        with contextlib.suppress(OSError):
            self.channel.send(order, descriptor)


class WorkerPool:
    """Owns the workers and their fork server. `form` is the form of the steps to import: "cpu" or "cuda".

    The workers are threads if processes are not wanted or cannot be used. `warning` then says why.
    """

    def __init__(self, setup: WorkerSetup, count: int, form: str, in_processes: bool) -> None:
        self.count, self.workers = count, list[WorkerHandle]()
        self.heartbeat = Heartbeat.new(count)
        self.warning: str | None = None
        self._setup, self._form = setup, form
        self._threads: list[threading.Thread] = []
        self._server = self._new_server(count) if in_processes else None

    def start(self, is_wanted: Callable[[], bool]) -> Iterator[WorkerHandle]:
        """Yield each worker when it is ready. There are fewer than `count` if the system allows no more."""
        if self.workers or (self._server and not self._await_server(is_wanted)):
            yield from self.workers
            return
        if self._server:
            for number in range(self.count):
                if worker := self._fork(number):
                    self.workers.append(worker)
                    yield worker
            if not self.workers:
                self._fall_back_to_threads()
        if not self.workers:
            for number in range(self.count):
                self.workers.append(self._thread(number))
            yield from self.workers

    def end(self, worker: WorkerHandle) -> str | None:
        """Kill a worker if it is alive. Return how it died, or None if it died with the fork server."""
        self.workers.remove(worker)
        worker.channel.close()
        if worker.server is None:
            raise FatalError("a worker's thread has ended")
        if (code := worker.server.end_worker(worker.number)) is None:
            return None
        return signal.strsignal(-code) if code < 0 else f"exit status {code}"

    def replace(self, worker: WorkerHandle, is_wanted: Callable[[], bool]) -> list[WorkerHandle]:
        """Start a worker in place of one that has ended. Return an empty list if that fails."""
        if self._server and self._server.has_died:
            self._server.close()
            self._server = self._new_server()
            self._await_server(is_wanted)
        new = self._fork(worker.number) if self._server and self._server.is_ready else None
        self.workers += [new] if new else []
        if not self.workers and is_wanted():
            raise FatalError("no worker is left, and none can be started")
        return [new] if new else []

    def dismiss(self) -> None:
        """Tell the workers to end, and do not wait for them."""
        self.heartbeat.limit = 0
        if self._server:
            self._server.control.close()
        while self.workers:
            self.workers.pop().channel.close()

    def close(self) -> None:
        self.dismiss()
        if self._server:
            self._server.close()
        # A thread that is stuck in a read cannot be ended. It will write nothing.
        deadline = time.monotonic() + SECONDS_TO_END
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        os.close(self.heartbeat.descriptor)

    def _new_server(self, count: int = 0) -> ForkServer | None:
        if any(type(step).__module__ == "__main__" for step in self._setup.chain.steps):
            return None
        try:
            return ForkServer(self._setup, self._form, self.heartbeat, count)
        except (pickle.PicklingError, AttributeError, TypeError):
            return None  # The caller's own step cannot be pickled.

    def _await_server(self, is_wanted: Callable[[], bool]) -> bool:
        """Wait until the fork server is ready or has failed. Return False if the run is stopped first."""
        assert self._server is not None
        waiting = select.poll()
        waiting.register(self._server.control.socket, select.POLLIN)
        while not self._server.is_ready:
            if not is_wanted():
                return False
            if waiting.poll(50):
                try:
                    self._server.is_ready = bool(self._server.control.receive())
                except OSError:
                    self._fall_back_to_threads()
                    break
        return True

    def _fall_back_to_threads(self) -> None:
        assert self._server is not None
        self._server.close()
        self._server = None
        self.warning = f"using threads, which is slower: cannot start processes with {sys.executable!r}"

    def _fork(self, number: int) -> WorkerHandle | None:
        server = self._server
        assert server is not None
        if (ours := server.start_worker(number)) is None:
            return None
        for option in socket.SO_RCVTIMEO, socket.SO_SNDTIMEO:
            ours.setsockopt(socket.SOL_SOCKET, option, _MESSAGE_TIMEOUT)
        return WorkerHandle(number, self.heartbeat.status(number), Channel(ours), server)

    def _thread(self, number: int) -> WorkerHandle:
        from gpuproc.engine.workers.worker import Worker

        ours, theirs = socket.socketpair()
        status = self.heartbeat.status(number)
        self._threads.append(start_thread("worker", Worker(Channel(theirs), status, self._setup).serve))
        return WorkerHandle(number, status, Channel(ours), None)
