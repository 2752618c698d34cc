"""A worker: it takes one order at a time, and does all the work that is done for each file."""

import contextlib
import os
import pickle
import time
import traceback
from collections.abc import Callable

from gpuproc.core.errors import Error
from gpuproc.engine.board import NO_FILE, Desk
from gpuproc.engine.channel import Channel
from gpuproc.engine.messages import Read, Recipe, Region, Reply, Terms, Write
from gpuproc.engine.reading import Reading
from gpuproc.engine.reading_cpu import CpuReading
from gpuproc.engine.route import Router
from gpuproc.engine.slab import map_segment


def gpu_work() -> tuple[type[Reading], Callable[[Write, memoryview, Recipe, Desk, Reply], None]]:
    """What obeys Read and Write in a run on the GPU. A run on the CPU starts sooner without them."""
    from gpuproc.engine.finishing import finish
    from gpuproc.engine.reading_gpu import GpuReading

    return GpuReading, finish


class Worker:
    def __init__(self, channel: Channel, desk: Desk, recipe: Recipe) -> None:
        self._channel, self._desk, self._recipe = channel, desk, recipe
        self._segments: dict[int, memoryview] = {}
        self._router = Router(recipe)
        self._terms: Terms | None = None

    def serve(self) -> None:
        """Until the owner closes the channel."""
        self._desk.sit()
        with self._channel.socket, contextlib.suppress(OSError):
            while True:
                self._channel.send(self._obey(*self._channel.receive()))

    def _obey(self, order: Read | Write, descriptor: int | None) -> Reply:
        started, recipe = time.perf_counter(), self._recipe
        reply = Reply(summary=recipe.new_summary())
        try:
            room = self._room(order.region, descriptor)
            if isinstance(order, Write):
                _, finish = gpu_work()
                with reply.stats.timing("write"):
                    finish(order, room, recipe, self._desk, reply)
            else:
                if order.terms != self._terms:
                    self._terms, self._router = order.terms, Router(recipe)
                reading = CpuReading if order.terms.gpu_budget is None else gpu_work()[0]
                reading(order, room, recipe, self._router, self._desk, reply).run()
        except Exception as error:
            reply.error = _portable(error)
        self._desk.begin(NO_FILE)
        reply.seconds = time.perf_counter() - started
        return reply

    def _room(self, region: Region | None, descriptor: int | None) -> memoryview:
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
