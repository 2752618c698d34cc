"""A Dask cluster on this machine, with a worker for each GPU."""

import contextlib
import logging
import os
import signal
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from multiprocessing import resource_tracker
from typing import Any

from gpuproc.core.errors import FatalError
from gpuproc.core.machine import usable_cores
from gpuproc.cuda.probe import visible_gpus
from gpuproc.engine.engine import default_workers
from gpuproc.engine.settings import Settings

START_SECONDS = 120
_CORES_A_CPU_WORKER = 8
_SET_BY_DASK = "__DASK_PARENT_PID", "PYTHONHASHSEED"


def start_local(settings: Settings, resources: contextlib.ExitStack) -> tuple[str, Any, Settings]:
    """The scheduler's address, the credentials for it, and each worker's settings.

    `resources` will stop the cluster.
    """
    import dask
    import distributed

    # Every user of the machine can reach loopback, and a Dask port runs the code that it is sent.
    try:
        security = distributed.Security.temporary()
    except ImportError as error:
        raise FatalError("a local cluster needs cryptography: python -m pip install cryptography") from error
    environments = _local_environments(settings.device or "auto")
    if settings.workers is None:
        settings = replace(settings, workers=default_workers() // len(environments) or 1)
    config = {
        # A forked process could not use CUDA once this one has counted the GPUs.
        "distributed.worker.multiprocessing-method": "spawn",
        # Else Dask gives up for good on a worker that is down again 15 s after it died.
        "distributed.deploy.lost-worker-timeout": "8760h",
        # Dask's own GPU monitor keeps a worker from starting where NVML numbers the cards otherwise.
        "distributed.diagnostics.nvml": False,
        # Dask would put these into this process's environment, which is the caller's.
        "distributed.nanny.pre-spawn-environ": {},
        # Dask always starts HTTP servers, which ask for no credentials. They are given no pages.
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    resources.enter_context(_variables_undone())  # A worker may be started again.
    resources.enter_context(dask.config.set(config))
    folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="gpuproc-"))
    with _children_deaf_to_ctrl_c():
        cluster = distributed.LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            processes=True,
            memory_limit=0,
            host="127.0.0.1",
            protocol="tls",
            security=security,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            worker_dashboard_address=None,
            silence_logs=logging.CRITICAL,
            local_directory=folder,
        )
    resources.enter_context(cluster)
    for name, environment in enumerate(environments):
        options = cluster.new_spec["options"] | {"env": environment}
        cluster.worker_spec[name] = cluster.new_spec | {"options": options}
    with _variables_undone():
        _start_workers(cluster)
    return cluster.scheduler_address, security, settings


def _start_workers(cluster: Any) -> None:
    """Awaiting the cluster starts them and raises what stops one, which `scale` would only log."""
    try:
        cluster.sync(lambda: cluster, callback_timeout=START_SECONDS)
    except RuntimeError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise RuntimeError(f"a worker did not start ({cause})") from error
    cluster.wait_for_workers(len(cluster.worker_spec), START_SECONDS)


def _local_environments(device: str) -> list[dict[str, str]]:
    """One a worker: each sees a GPU of its own, or else they share the cores."""
    if device.startswith("cuda:"):
        return [{}]
    if device != "cpu" and (count := visible_gpus()):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",")[:count] if visible else map(str, range(count))
        return [{"CUDA_VISIBLE_DEVICES": name.strip()} for name in names]
    return [{} for _ in range(max(2, usable_cores() // _CORES_A_CPU_WORKER))]


@contextlib.contextmanager
def _variables_undone() -> Iterator[None]:
    """Dask sets these in this process whenever it starts a worker, and no setting stops it."""
    before = {name: os.environ.get(name) for name in _SET_BY_DASK}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """Ctrl-C reaches every process of a terminal, and stopping the workers is this one's business.

    Threads started in here inherit the signal mask, and so do the processes that they ever start.
    """
    resource_tracker.ensure_running()  # Starting it later would clear the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
