"""The entry points, and the exit status for each kind of error."""

import contextlib
import ctypes
import gc
import io
import os
import sys
from collections.abc import Sequence
from types import TracebackType
from typing import NoReturn

from gpuproc.cli import memory_limit, signals
from gpuproc.cli.terminal import complain, flush, flush_if_possible, writing_stdout
from gpuproc.core import machine
from gpuproc.core.errors import FatalError, InputError, UsageError

SOME_FAILED, USAGE, CANNOT_RUN, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141

_COMPLETION_VARIABLE = "_GPUPROC_COMPLETE"
# M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, each at the highest value that glibc would choose by itself.
_MALLOC_OPTIONS = {-1: 64 << 20, -3: 32 << 20}
_MALLOC_MAX_ARENAS = -8


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status."""
    # Imported here, so that `console` can report a failure to load them.
    import click

    from gpuproc.cli.group import gpuproc

    try:
        if instruction := os.environ.get(_COMPLETION_VARIABLE):
            from click.shell_completion import shell_complete

            with writing_stdout():
                return shell_complete(gpuproc, {}, "gpuproc", _COMPLETION_VARIABLE, instruction)
        with gpuproc.make_context("gpuproc", list(sys.argv[1:] if argv is None else argv)) as context:
            status = gpuproc.invoke(context) or 0
        flush()
        return status
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        with contextlib.suppress(OSError):
            error.show()
        return USAGE
    except click.ClickException as error:
        where = getattr(error, "ctx", None)
        hint = f" (see {where.command_path} --help)" if where else ""
        return _fail(USAGE, " ".join(error.format_message().split()).removesuffix(".") + hint)
    except UsageError as error:
        return _fail(USAGE, str(error))
    except InputError as error:
        return _fail(SOME_FAILED, str(error))
    except FatalError as error:
        return _fail(CANNOT_RUN, str(error))
    except MemoryError:
        return _fail(CANNOT_RUN, "out of memory")
    except KeyboardInterrupt:
        return _fail(INTERRUPTED, "interrupted")
    except BrokenPipeError:
        return PIPE_CLOSED


def console() -> NoReturn:
    """Run as the whole process: handle signals, and exit without waiting for CUDA to be torn down."""
    gc.disable()  # Until the engine has started: collecting during the imports frees nothing.
    # Starting a BLAS thread for each core slows NumPy's import, and nothing here would use them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _keep_freed_memory()
    _silence_destructors()
    for name in "stdout", "stderr":
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        else:
            stream.reconfigure(errors="backslashreplace")
    limit = machine.memory_ulimit()
    try:
        if limit:
            _prepare_for_limit(limit)
        signals.stop_on_signals(INTERRUPTED)
        machine.allow_forking()
        status = main()
    except KeyboardInterrupt:
        status = INTERRUPTED
    except FatalError as error:
        status = CANNOT_RUN
        complain(str(error))
    except Exception as error:
        status = CANNOT_RUN
        if not signals.received.is_set():
            if limit:
                memory_limit.abandon(error)
            sys.__excepthook__(type(error), error, error.__traceback__)
    if signals.received.is_set():  # A library may have turned the interruption into an error of its own.
        status = INTERRUPTED
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    if limit and status == SOME_FAILED:
        status = memory_limit.STATUS_1
    if "distributed" in sys.modules:
        sys.exit(status)  # Dask releases its semaphores in exit handlers.
    os._exit(status)


def _prepare_for_limit(limit: int) -> None:
    if not {"--help", "--version"}.intersection(sys.argv):
        memory_limit.refuse_low_limits()
    # Address space that is only reserved counts against the limit too.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_MALLOC_MAX_ARENAS, min(1 + (limit >> 30), 64))  # Each reserves 64 MiB.
    memory_limit.continue_in_child(limit, (0, USAGE, CANNOT_RUN, INTERRUPTED, PIPE_CLOSED), CANNOT_RUN)


def _keep_freed_memory() -> None:
    """Make glibc keep freed buffers, so that the next file causes no page faults."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in _MALLOC_OPTIONS.items():
            mallopt(option, value)


def _silence_destructors() -> None:
    """Hide what destructors raise when the run has another way to report it.

    After a lost CUDA context every CuPy destructor raises, and the run reports the loss once. A signal's
    KeyboardInterrupt cannot leave a destructor, so the signal's deadline ends the run.
    """

    def from_cupy(kind: type[BaseException], trace: TracebackType | None) -> bool:
        place = trace.tb_frame.f_code.co_filename if trace else ""
        return kind.__module__.startswith("cupy") or place.startswith("cupy")

    def unraisable(failure: "sys.UnraisableHookArgs") -> None:
        if not (failure.exc_type is KeyboardInterrupt or from_cupy(failure.exc_type, failure.exc_traceback)):
            sys.__unraisablehook__(failure)

    def uncaught(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if not from_cupy(kind, trace):
            sys.__excepthook__(kind, error, trace)

    sys.unraisablehook, sys.excepthook = unraisable, uncaught


def _fail(status: int, message: str) -> int:
    flush_if_possible()
    if status == CANNOT_RUN and (limit := machine.memory_ulimit()):
        message += f" (the cause may be that {memory_limit.advice(limit)})"
    complain(message)
    return status
