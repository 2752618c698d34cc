"""Forking the server, which is quicker than starting an interpreter.

Imports are half of a small run. So a command forks before it imports NumPy, and the server loads the
workers' code while the owner loads its own.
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
    process: int
    control: socket.socket


_waiting: list[Forked] = []


@contextlib.contextmanager
def fork_ahead(modules: Iterable[str]) -> Iterator[None]:
    """Have a server with these modules wait for the first engine. If none takes it, it is ended."""
    if forked := _fork(modules):
        _waiting.append(forked)
    try:
        yield
    finally:
        while _waiting:
            process, control = _waiting.pop()
            control.close()
            with contextlib.suppress(ProcessLookupError, ChildProcessError):  # Where SIGCHLD is ignored.
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)


def forked_server() -> Forked | None:
    """None where this process cannot fork."""
    return _waiting.pop() if _waiting else _fork(())


def _fork(modules: Iterable[str]) -> Forked | None:
    if not machine.may_fork():
        return None
    owner = os.getpid()
    with contextlib.ExitStack() as ends:
        try:
            ours, theirs = map(ends.enter_context, socket.socketpair())
            if child := fork():
                return Forked(child, socket.socket(fileno=ours.detach()))
        except OSError:
            return None
        try:
            os.setpgid(0, 0)
            die_with(owner)
            os.dup2(theirs.fileno(), 0)
            ends.close()
            from gpuproc.engine.workers.fork_server import serve

            for module in modules:
                with contextlib.suppress(ImportError, OSError):  # Reported if the run turns out to need it.
                    import_module(module)
            serve(owner)
        finally:
            os._exit(1)
