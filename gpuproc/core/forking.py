"""Forked processes that do not outlive their parent."""

import contextlib
import ctypes
import os
import pickle
import select
import signal
import warnings
from collections.abc import Callable
from typing import TypeVar

Answer = TypeVar("Answer")

_SET_PARENT_DEATH_SIGNAL = 1


def die_with(parent: int) -> None:
    """Make this process end with its parent, and ignore SIGINT and SIGTERM.

    The parent decides when to stop, because batch systems send SIGTERM to every process of a job.
    """
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)


def fork() -> int:
    """Fork, and discard the child's output. The process's other threads must hold no lock."""
    # Python warns about those threads.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        for output in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), output)
    return child


def in_child(work: Callable[[], Answer], patience: float | None = None) -> Callable[[], Answer | None]:
    """Start `work` in a child. Return a function that waits for its result.

    That is None if the child failed, or did not answer within `patience` seconds.
    """
    parent, (reader, writer) = os.getpid(), os.pipe()
    with open(writer, "wb") as answers:
        try:
            child = fork()
        except OSError:
            os.close(reader)
            return lambda: None
        if not child:
            try:
                die_with(parent)
                pickle.dump(work(), answers)
                answers.flush()
            finally:
                os._exit(0)

    def wait() -> Answer | None:
        answer = None
        with open(reader, "rb") as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            waiting = select.poll()  # Unlike `select`, it takes any descriptor.
            waiting.register(pipe, select.POLLIN)
            if not waiting.poll(patience and 1000 * patience):
                os.kill(child, signal.SIGKILL)  # It may be stuck in the kernel, so it is not waited for.
                return None
            answer = pickle.load(pipe)
        with contextlib.suppress(ChildProcessError):  # Where SIGCHLD is ignored.
            os.waitpid(child, 0)
        return answer

    return wait
