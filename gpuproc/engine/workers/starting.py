"""Starting the engine's threads, and the process that forks its workers."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable

from gpuproc.core.errors import FatalError
from gpuproc.cuda.kernel import PACKAGE
from gpuproc.engine.workers.channel import Channel
from gpuproc.engine.workers.early_fork import forked_server
from gpuproc.engine.workers.heartbeat import Heartbeat
from gpuproc.engine.workers.messages import WorkerSetup

SECONDS_TO_END = 0.5
# Argument 2 is the folder that holds this very package, and the rest is the owner's import path.
_SERVER = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[2:]; import gpuproc; del sys.path[0];"
    " from gpuproc.engine.workers.fork_server import serve; serve(int(sys.argv[1]))"
)
_ENVIRONMENT = {
    # A process that forks must have no threads.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # Else each file's buffers go back to the kernel, and the next file faults them in again.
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
    """The owner's side of server.py."""

    def __init__(self, setup: WorkerSetup, form: str, heartbeat: Heartbeat) -> None:
        pickled = pickle.dumps((setup, form))
        forked = forked_server()
        ours, theirs = (forked.control, None) if forked else socket.socketpair()
        self.control = Channel(ours)
        self.is_ready = self.has_died = False
        self._forked = forked.process if forked else None
        self._spawned: subprocess.Popen[bytes] | None = None
        self._started = threading.Event()
        # The kernel kills the server when the thread that started it ends, so that thread outlives it.
        self._keeper = start_thread("keeper", lambda: self._keep(theirs, pickled, heartbeat.descriptor))
        try:
            self._started.wait()
        except BaseException:
            self.close()
            raise

    def ask(self, status: int, end: socket.socket | None) -> int | None:
        """With a socket, start a worker and say whether it did. With None, end one and give its exit code."""
        try:
            self.control.send(status, end.fileno() if end else None)
            return self.control.receive()[0]
        except OSError:
            self.has_died = True
            return None

    def close(self) -> None:
        self.control.close()
        self._keeper.join(SECONDS_TO_END * self.is_ready)
        if self._spawned is not None:
            self._spawned.kill()
        elif self._forked is not None and self._keeper.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._forked, signal.SIGKILL)
        self._keeper.join(SECONDS_TO_END)

    def _keep(self, end: socket.socket | None, setup: bytes, heartbeat: int) -> None:
        try:
            if end is not None:
                with end:
                    self._spawned = _spawn(end)
        finally:
            self._started.set()
        with contextlib.suppress(OSError):
            self.control.send(setup, heartbeat)
        if self._spawned is not None:
            self._spawned.wait()
        elif self._forked is not None:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._forked, 0)


def _spawn(end: socket.socket) -> "subprocess.Popen[bytes] | None":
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
