"""Starting the engine's threads and its fork server."""

import contextlib
import os
import pickle
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from gpuproc.core.errors import FatalError
from gpuproc.cuda.kernel import PACKAGE
from gpuproc.engine.workers import early_fork
from gpuproc.engine.workers.channel import Channel
from gpuproc.engine.workers.heartbeat import Heartbeat
from gpuproc.engine.workers.messages import WorkerSetup

if TYPE_CHECKING:
    from subprocess import Popen

SECONDS_TO_END = 0.5
# Argument 2 is the folder that holds this package. The later arguments are the owner's import path.
_SERVER = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[2:]; import gpuproc; del sys.path[0];"
    " from gpuproc.engine.workers.fork_server import serve; serve(int(sys.argv[1]))"
)
_ENVIRONMENT = {
    # A process that forks must have no threads.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # Keep freed buffers in the process, so that the next file causes no page faults.
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}


def start_thread(name: str, work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name=f"gpuproc-{name}", daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        raise FatalError(f"{error}; give a lower --workers") from error
    return thread


class ForkServer:
    """The owner's handle on the process in fork_server.py.

    It takes the one that the command line has forked, if there is one, or else starts a new interpreter.
    The first `count` workers are asked for at once, so that they are forked while the owner starts CUDA.
    """

    def __init__(self, setup: WorkerSetup, form: str, heartbeat: Heartbeat, count: int = 0) -> None:
        pickled = pickle.dumps((setup, form))
        forked = early_fork.take()
        ours, theirs = (forked.control, None) if forked else socket.socketpair()
        self.control = Channel(ours)
        self.is_ready = self.has_died = False
        self._process: early_fork.Forked | Popen[bytes] | None = forked
        self._started = threading.Event()
        pairs = [socket.socketpair() for _ in range(count)]
        self._asked_for = deque(ours for ours, _ in pairs)
        run = partial(self._run, theirs, pickled, heartbeat.descriptor, [theirs for _, theirs in pairs])
        # The kernel kills the process when the thread that started it ends, so it gets a thread of its own.
        self._thread = start_thread("fork-server", run)
        try:
            self._started.wait()
        except BaseException:
            self.close()
            raise

    def start_worker(self, number: int) -> socket.socket | None:
        """Return the owner's end of a new worker's socket, or None if the worker could not be started."""
        if self._asked_for:
            ours = self._asked_for.popleft()
        else:
            ours, theirs = socket.socketpair()
            with theirs:
                self._ask(number, theirs)
        if self._answer():
            return ours
        ours.close()
        return None

    def end_worker(self, number: int) -> int | None:
        """Kill a worker if it is alive, and return its exit code. None means that the server has died."""
        self._ask(number, None)
        return self._answer()

    def _ask(self, number: int, end: socket.socket | None) -> None:
        with contextlib.suppress(OSError):  # Noticed when the answer is read.
            self.control.send(number, end.fileno() if end else None)

    def _answer(self) -> int | None:
        try:
            return self.control.receive()[0]
        except OSError:
            self.has_died = True
            return None

    def close(self) -> None:
        self.control.close()
        while self._asked_for:
            self._asked_for.pop().close()
        self._thread.join(SECONDS_TO_END if self.is_ready else 0)
        if self._process is not None and self._thread.is_alive():
            self._process.kill()
        self._thread.join(SECONDS_TO_END)

    def _run(
        self, end: socket.socket | None, setup: bytes, heartbeat: int, workers: list[socket.socket]
    ) -> None:
        try:
            if end is not None:
                with end:
                    self._process = _spawn(end)
        finally:
            self._started.set()
        with contextlib.suppress(OSError):
            self.control.send(setup, heartbeat)
        for number, theirs in enumerate(workers):
            with theirs:
                self._ask(number, theirs)
        if self._process is not None:
            self._process.wait()


def _spawn(end: socket.socket) -> "Popen[bytes] | None":
    import subprocess

    if not sys.executable or getattr(sys, "frozen", False):  # Then `sys.executable` is the frozen program.
        return None
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    paths = [path for path in sys.path if isinstance(path, str)]
    try:
        return subprocess.Popen(
            [sys.executable, *flags, "-c", _SERVER, str(os.getpid()), str(PACKAGE.parent), *paths],
            stdin=end.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT,
            process_group=0,
        )
    except (OSError, ValueError):
        return None
