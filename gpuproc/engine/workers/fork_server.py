"""The process that forks the workers.

The owner of a run cannot fork them, because it starts CUDA and threads. This process never imports the
owner's `__main__`. The kernel kills it when the owner dies, and kills the workers when it dies.
"""

import contextlib
import gc
import os
import pickle
import resource
import signal
import socket
import time
from typing import NoReturn

from gpuproc.core.forking import die_with
from gpuproc.engine.workers.channel import Channel
from gpuproc.engine.workers.heartbeat import Heartbeat, WorkerStatus
from gpuproc.engine.workers.messages import WorkerSetup
from gpuproc.engine.workers.worker import Worker, gpu_work
from gpuproc.ops.step import preload

# The longest wait for a killed worker, which may be stuck in the kernel.
_SECONDS_TO_DIE = 0.3
# An order's rows are freed with its reply, so collecting them earlier finds nothing.
_OBJECTS_A_COLLECTION = 20_000


def serve(owner: int) -> NoReturn:
    """Read the setup from the socket on standard input, and then answer each request of `ForkServer`."""
    die_with(owner)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # A sample's outputs are quicker to write if all of them can be open at once.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    control = Channel(socket.socket(fileno=0))
    workers: dict[int, int] = {}
    try:
        pickled, descriptor = control.receive()
        setup, form = pickle.loads(pickled)
        assert descriptor is not None
        heartbeat = Heartbeat(descriptor)
        if folder := setup.settings.folder:
            _enter(folder)
        for step in setup.chain.steps:
            preload(step, form)
        if form == "cuda":
            gpu_work()
        _yield_to_the_owner()
        gc.set_threshold(_OBJECTS_A_COLLECTION)
        gc.freeze()
        gc.enable()
        control.send("ready")
        while True:
            number, descriptor = control.receive()
            if descriptor is None:
                control.send(_kill([workers.pop(number)]))
                continue
            with contextlib.suppress(OSError):
                workers[number] = _fork(heartbeat.status(number), setup, descriptor)
            os.close(descriptor)
            control.send(number in workers)
    finally:
        _kill(list(workers.values()))
        os._exit(0)


def _yield_to_the_owner() -> None:
    """By default, a worker that gets an order may take the core of the owner, for which all others wait."""
    with contextlib.suppress(OSError):
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _enter(folder: str) -> None:
    try:
        os.chdir(folder)
    except OSError:
        # The folder was deleted. Relative paths must find nothing, and not the files of another folder.
        import tempfile

        with tempfile.TemporaryDirectory() as empty:
            os.chdir(empty)


def _fork(status: WorkerStatus, setup: WorkerSetup, descriptor: int) -> int:
    parent = os.getpid()
    if child := os.fork():
        return child
    try:
        die_with(parent)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        Worker(Channel(socket.socket(fileno=descriptor)), status, setup).serve()
    finally:
        os._exit(1)


def _kill(children: list[int]) -> int | None:
    """Kill these processes, and return the exit code of the last one."""
    for child in children:
        os.kill(child, signal.SIGKILL)
    code, deadline = None, time.monotonic() + _SECONDS_TO_DIE
    for child in children:
        while not (ended := os.waitpid(child, os.WNOHANG))[0] and time.monotonic() < deadline:
            time.sleep(0.0005)
        code = os.waitstatus_to_exitcode(ended[1]) if ended[0] else None
    return code
