"""Forking the fork server from the command line, which is quicker than starting a new interpreter.

Imports are half of a small run. So a command forks before it plans the run or starts CUDA, and the fork
server imports the workers' code while the owner imports its own.
"""

import contextlib
import os
import signal
import socket
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import NamedTuple

from gpuproc.core import machine
from gpuproc.core.forking import die_with, fork


class Forked(NamedTuple):
    """A forked fork server, with the owner's end of its socket."""

    pid: int
    control: socket.socket

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)

    def wait(self) -> None:
        with contextlib.suppress(ChildProcessError):  # Raised where SIGCHLD is ignored.
            os.waitpid(self.pid, 0)


# The fork server that waits for the first engine, which takes it from this list.
waiting: list[Forked] = []
# True if this process has forked one, which only the command line does.
has_forked = False


@contextlib.contextmanager
def fork_ahead(modules: Iterable[str], share_imports: bool) -> Iterator[None]:
    """Fork a fork server that imports `modules`, if forking is safe. End it if no engine takes it.

    With `share_imports`, what both processes need is imported once, before the fork. That saves a third of
    a small run's CPU time, but would delay the start of CUDA.
    """
    global has_forked
    if machine.may_fork():
        if share_imports:
            import_module("gpuproc.engine.workers.fork_server")
        with contextlib.suppress(OSError):
            waiting.append(_fork(modules))
            has_forked = True
    try:
        yield
    finally:
        if waiting:
            unused = waiting.pop()
            unused.control.close()
            unused.kill()
            unused.wait()


def take() -> Forked | None:
    """The fork server that waits. A command's second pass forks another, which halves a small run's time."""
    if waiting:
        return waiting.pop()
    with contextlib.suppress(OSError):
        return _fork(()) if has_forked and machine.may_fork() else None
    return None


def _fork(modules: Iterable[str]) -> Forked:
    owner = os.getpid()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        if child := fork():
            return Forked(child, socket.socket(fileno=ours.detach()))
        os.dup2(theirs.fileno(), 0)
    try:
        os.setpgid(0, 0)
        die_with(owner)
        from gpuproc.engine.workers.fork_server import serve

        for module in modules:
            with contextlib.suppress(ImportError, OSError):  # Reported later, if the run needs the module.
                import_module(module)
        serve(owner)
    finally:
        os._exit(1)
