"""A worker: it takes one order at a time, and does all the work that is done for each file."""

import contextlib
import os
import pickle
import time
import traceback
from collections.abc import Callable

from gpuproc.core.errors import Error
from gpuproc.engine.plan.router import Router
from gpuproc.engine.workers.channel import Channel
from gpuproc.engine.workers.cpu_reader import CpuReader
from gpuproc.engine.workers.heartbeat import NO_FILE, WorkerStatus
from gpuproc.engine.workers.messages import Read, Region, Reply, RunConfig, WorkerSetup, Write
from gpuproc.engine.workers.reader import Reader
from gpuproc.engine.workers.shared_buffer import map_segment


def gpu_work() -> tuple[type[Reader], Callable[..., None]]:
    """The code for Read and Write in a run on the GPU. A run on the CPU starts sooner without it."""
    from gpuproc.engine.workers.finishing import finish
    from gpuproc.engine.workers.gpu_reader import GpuReader

    return GpuReader, finish


class Worker:
    def __init__(self, channel: Channel, status: WorkerStatus, setup: WorkerSetup) -> None:
        self._channel, self._status, self._setup = channel, status, setup
        self._segments: dict[int, memoryview] = {}
        self._router = Router(*setup)
        self._config: RunConfig | None = None

    def serve(self) -> None:
        """Until the owner closes the channel."""
        self._status.record_pid()
        with self._channel.socket, contextlib.suppress(OSError):
            while True:
                self._channel.send(self._carry_out(*self._channel.receive()))

    def _carry_out(self, order: Read | Write, descriptor: int | None) -> Reply:
        started, setup = time.process_time(), self._setup
        reply = Reply(
            summaries=setup.new_summaries(),
            reports_findings=setup.settings.reports_findings,
            fail_fast=setup.settings.fail_fast,
        )
        try:
            region = self._mapped(order.region, descriptor)
            if order.config != self._config:
                self._begin_run(order.config)
            if isinstance(order, Write):
                _, finish = gpu_work()
                with reply.stats.timing("write"):
                    finish(order, region, setup, self._router, self._status, reply)
            else:
                reader = CpuReader if order.config.gpu_budget is None else gpu_work()[0]
                reader(order, region, setup, self._router, self._status, reply).run()
        except Exception as error:
            reply.error = _portable(error)
        self._status.begin(NO_FILE)
        # Waiting does not count, or slow storage would get orders too short to read ahead in.
        reply.seconds = time.process_time() - started
        return reply

    def _begin_run(self, config: RunConfig) -> None:
        """Routes stay valid for a loader's next epoch or a cluster's next task. Shared files may not."""
        last, self._config = self._config, config
        if last is None or last._replace(first=config.first, files_a_worker=config.files_a_worker) != config:
            self._router = Router(*self._setup, config.keeps_images)
        self._router.shared.clear()
        self._router.decoded.clear()

    def _mapped(self, region: Region | None, descriptor: int | None) -> memoryview:
        """A segment's descriptor comes with the first order that uses it."""
        if region is None:
            return memoryview(b"")
        if descriptor is None:
            segment = self._segments[region.segment]
        else:
            try:
                segment = map_segment(descriptor, populate=True).data
            finally:
                os.close(descriptor)
            if region.lasts:
                self._segments[region.segment] = segment
        return segment[region.offset : region.offset + region.nbytes]


def _portable(error: Exception) -> Exception:
    """The error in a form that can be pickled. One that is not ours brings its traceback along."""
    if not isinstance(error, Error):
        error.add_note("".join(["In a worker:\n", *traceback.format_tb(error.__traceback__)]))
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError("".join(traceback.format_exception(error)))
