"""The process that forks the workers.

The owner cannot fork them, since it starts CUDA or threads, and this one never imports the owner's
`__main__`. Each process here is killed by the kernel when its parent dies.
"""

import contextlib
import gc
import os
import pickle
import signal
import socket
import time
from typing import NoReturn

from gpuproc.core.forking import die_with
from gpuproc.engine.workers.channel import Channel
from gpuproc.engine.workers.heartbeat import Heartbeat
from gpuproc.engine.workers.messages import WorkerSetup
from gpuproc.engine.workers.worker import Worker, gpu_work
from gpuproc.ops.step import preload

# A process that is stuck in the kernel is not waited for any longer.
_SECONDS_TO_DIE = 0.3


def serve(owner: int) -> NoReturn:
    """Standard input is a socket, which brings the setup and then the requests of `ForkServer.ask`."""
    die_with(owner)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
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
        gc.freeze()
        gc.enable()
        control.send("ready")
        while True:
            status, descriptor = control.receive()
            if descriptor is None:
                control.send(_end([workers.pop(status)]))
                continue
            with contextlib.suppress(OSError):
                workers[status] = _fork(heartbeat, status, setup, descriptor)
            os.close(descriptor)
            control.send(status in workers)
    finally:
        _end(list(workers.values()))
        os._exit(0)


def _enter(folder: str) -> None:
    try:
        os.chdir(folder)
    except OSError:
        # It is gone. Relative paths must now find nothing, and not the files of some other folder.
        import tempfile

        with tempfile.TemporaryDirectory() as empty:
            os.chdir(empty)


def _fork(heartbeat: Heartbeat, status: int, setup: WorkerSetup, descriptor: int) -> int:
    parent = os.getpid()
    if child := os.fork():
        return child
    try:
        die_with(parent)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        Worker(Channel(socket.socket(fileno=descriptor)), heartbeat.status(status), setup).serve()
    finally:
        os._exit(1)


def _end(children: list[int]) -> int | None:
    """Kill them, and give the exit code of the last."""
    for child in children:
        os.kill(child, signal.SIGKILL)
    code, deadline = None, time.monotonic() + _SECONDS_TO_DIE
    for child in children:
        while not (ended := os.waitpid(child, os.WNOHANG))[0] and time.monotonic() < deadline:
            time.sleep(0.0005)
        code = os.waitstatus_to_exitcode(ended[1]) if ended[0] else None
    return code
