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
_CORES_PER_CPU_WORKER = 8
_SET_BY_DASK = "__DASK_PARENT_PID", "PYTHONHASHSEED"


def start_local(settings: Settings, resources: contextlib.ExitStack) -> tuple[str, Any, Settings]:
    """Return the scheduler's address, its credentials and the workers' settings. `resources` stops it."""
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
        # By default Dask never restarts a worker that is still down 15 s after it died.
        "distributed.deploy.lost-worker-timeout": "8760h",
        # Dask's own GPU monitor stops a worker from starting if NVML numbers the GPUs differently.
        "distributed.diagnostics.nvml": False,
        # Dask would put these into this process's environment, which is the caller's.
        "distributed.nanny.pre-spawn-environ": {},
        # Dask always starts HTTP servers, which ask for no credentials. So they serve no pages.
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    resources.enter_context(_environment_restored())  # A worker may be started again.
    resources.enter_context(dask.config.set(config))
    folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="gpuproc-"))
    with _sigint_blocked():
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
    with _environment_restored():
        _start_workers(cluster)
    return cluster.scheduler_address, security, settings


def _start_workers(cluster: Any) -> None:
    """Start the workers by awaiting the cluster. That raises their errors, which `scale` only logs."""
    try:
        cluster.sync(lambda: cluster, callback_timeout=START_SECONDS)
    except RuntimeError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise RuntimeError(f"a worker did not start ({cause})") from error
    cluster.wait_for_workers(len(cluster.worker_spec), START_SECONDS)


def _local_environments(device: str) -> list[dict[str, str]]:
    """Return each worker's environment. Each sees its own GPU, or else they share the cores."""
    if device.startswith("cuda:"):
        return [{}]
    if device != "cpu" and (count := visible_gpus()):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",")[:count] if visible else map(str, range(count))
        return [{"CUDA_VISIBLE_DEVICES": name.strip()} for name in names]
    return [{} for _ in range(max(2, usable_cores() // _CORES_PER_CPU_WORKER))]


@contextlib.contextmanager
def _environment_restored() -> Iterator[None]:
    """Restore the variables that Dask sets in this process whenever it starts a worker."""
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
def _sigint_blocked() -> Iterator[None]:
    """Keep Ctrl-C from the workers. It goes to every process of a terminal, but this one stops them.

    Threads started in here inherit the signal mask, and so do the processes that they start.
    """
    resource_tracker.ensure_running()  # Starting it later would clear the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
