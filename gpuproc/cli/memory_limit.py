"""Running under `ulimit -v` or `ulimit -d`, where a lack of memory must end in one clear line.

Under such a limit, any library can fail to load or to allocate. Some then raise an unrelated error, and some
(OpenBLAS, LLVM) print a message and end the process. So the command runs in a child process, and its parent
reports any unexpected exit. Without a limit, nothing here is used.
"""

import contextlib
import os
import resource
import signal
import sys
import threading
from collections.abc import Collection
from typing import NoReturn

from gpuproc.cli.terminal import complain
from gpuproc.core.errors import FatalError
from gpuproc.core.forking import die_with

_STDERR = 2
_STOPPING = signal.SIGINT, signal.SIGTERM
_PIPE_BYTES = 1 << 16
# Libraries exit with status 1, so the child has another number for the command's own status 1.
STATUS_1 = 101
# With less, the libraries only just load. Workers then die, and codecs report valid files as damaged.
_MINIMUM = {"-v": (resource.RLIMIT_AS, 640 << 20), "-d": (resource.RLIMIT_DATA, 320 << 20)}


def refuse_low_limits() -> None:
    for flag, (kind, least) in _MINIMUM.items():
        if 0 <= (limit := resource.getrlimit(kind)[0]) < least:
            raise FatalError(
                f"memory is limited to {limit >> 20:,} MiB by ulimit {flag}, which is too little for the"
                f" libraries: give at least ulimit {flag} {least >> 10}"
            )


def advice(limit: int) -> str:
    return f"memory is limited to {limit >> 20:,} MiB by ulimit -v or -d: raise that limit"


def continue_in_child(limit: int, statuses: Collection[int], failure: int) -> None:
    """Fork, and return in the child. The parent exits with its status if in `statuses`, or `failure`."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    handlers = {number: signal.getsignal(number) for number in _STOPPING}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
    parent = os.getpid()
    if child := os.fork():
        for number in _STOPPING:
            signal.signal(number, lambda number, _: os.kill(child, number))
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
        os._exit(
            _report(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), reader, limit, statuses, failure)
        )
    die_with(parent)
    for number, handler in handlers.items():
        signal.signal(number, handler)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    # What libraries print goes to the parent. The command's own messages do not.
    if sys.__stderr__ is not None:
        sys.stderr = os.fdopen(os.dup(_STDERR), "w", 1, sys.__stderr__.encoding, "backslashreplace")
    os.dup2(writer, _STDERR)
    # Otherwise the run would wait forever for a thread that has died.
    threading.excepthook = lambda failed: abandon(failed.exc_value)
    others = sys.unraisablehook
    sys.unraisablehook = lambda failed: (
        abandon(failed.exc_value) if issubclass(failed.exc_type, MemoryError) else others(failed)
    )


def abandon(error: BaseException | None) -> NoReturn:
    """End the child, and leave the error for the parent to report."""
    try:
        while error is not None and error.__cause__:
            error = error.__cause__
        first_sentence = " ".join(str(error).split()).partition(". ")[0]
        cause = f"{type(error).__name__}: {first_sentence}".removesuffix(": ")
        os.write(_STDERR, f"\n{cause}\n".encode(errors="replace"))
        sys.stdout.flush()
    finally:
        os._exit(1)


def _report(code: int, reader: int, limit: int, statuses: Collection[int], failure: int) -> int:
    printed = b""
    with contextlib.suppress(BlockingIOError):
        printed = os.read(reader, _PIPE_BYTES)
    if code in statuses or code == STATUS_1:
        if code != failure:
            with contextlib.suppress(OSError):
                os.write(_STDERR, printed)
        return 1 if code == STATUS_1 else code
    ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    cause = printed.decode(errors="replace").strip().rpartition("\n")[2][:200] or ending
    complain(f"cannot go on ({cause}), probably because {advice(limit)}")
    return failure
