"""Random images that are resident on the GPU, and a clock for the work done on them."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane

COPY_BYTES = 1 << 30
LEAST_RANDOM, GREATEST_RANDOM = 1, 254

_RANDOM_ROWS = 101
_ROUNDS = 5
_CALLS_A_ROUND = 8
_HOST_MARGIN = 3
_MOST_COPIES_AHEAD = 200


class Clock:
    """Times work on the device alone: it waits behind some copies until the host has queued all of it."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._ends = lane.gpu.allocate(COPY_BYTES), lane.gpu.allocate(COPY_BYTES)
        self._copy()
        self._copy_seconds = statistics.median(self._round(self._copy, 1) for _ in range(_ROUNDS))

    @property
    def copy_rate(self) -> float:
        """GB/s read plus written."""
        return 2 * COPY_BYTES / self._copy_seconds / 1e9

    def rate(self, nbytes: int, call: Callable[[], object]) -> float:
        """GB/s, as the median of several rounds."""
        call()
        self._lane.wait()
        start = time.perf_counter()
        call()
        queueing = _CALLS_A_ROUND * (time.perf_counter() - start)
        ahead = min(math.ceil(_HOST_MARGIN * queueing / self._copy_seconds), _MOST_COPIES_AHEAD)
        return nbytes / statistics.median(self._round(call, ahead) for _ in range(_ROUNDS)) / 1e9

    def _round(self, call: Callable[[], object], copies_ahead: int) -> float:
        gpu, stream = self._lane.gpu, self._lane.stream
        for _ in range(copies_ahead):
            self._copy()
        start = gpu.record(stream, timed=True)
        for _ in range(_CALLS_A_ROUND):
            call()
        end = gpu.record(stream, timed=True)
        end.synchronize()
        return gpu.seconds_between(start, end) / _CALLS_A_ROUND

    def _copy(self) -> None:
        self._lane.gpu.copy(self._ends[0].ptr, self._ends[1].ptr, COPY_BYTES, self._lane.stream)


def random_images(lane: Lane, spec: Spec, count: int) -> list[DeviceImage]:
    """Images with memory of their own, in which a band of random rows repeats."""
    shape = (min(_RANDOM_ROWS, spec.height), spec.pitch // spec.dtype.itemsize)
    band = np.random.default_rng(0).uniform(LEAST_RANDOM, GREATEST_RANDOM, shape).astype(spec.dtype)
    memory = lane.gpu.allocate(count * spec.device_bytes)
    copy = partial(lane.gpu.copy, stream=lane.stream)
    copy(memory.ptr, band.ctypes.data, filled := band.nbytes)
    while filled < memory.nbytes:
        copy(memory.ptr + filled, memory.ptr, min(filled, memory.nbytes - filled))
        filled *= 2
    lane.wait()
    return [_over(lane, memory.part(i * spec.device_bytes, spec.device_bytes), spec) for i in range(count)]


def download_rows(lane: Lane, image: DeviceImage, rows: range) -> Array:
    memory = Buffer(image.ptr + rows.start * image.pitch, len(rows) * image.pitch, image)
    return _over(lane, memory, replace(image.spec, height=len(rows))).to_host()


def set_pixel(lane: Lane, image: DeviceImage, x: int, y: int, value: float) -> None:
    pixel = np.full(image.channels, value, image.dtype)
    lane.gpu.copy(
        image.ptr + y * image.pitch + x * pixel.nbytes, pixel.ctypes.data, pixel.nbytes, lane.stream
    )
    lane.wait()


def _over(lane: Lane, memory: Buffer, spec: Spec) -> DeviceImage:
    return DeviceImage._over(lane.gpu, memory, spec, spec.pitch, lane.stream)
