"""JPEG encoded by nvJPEG. Its states are large and slow to make, so the lanes share a few."""

import contextlib
import threading
from collections.abc import Sequence
from queue import Empty, SimpleQueue

import numpy as np

from gpuproc.codecs.base import Format, WriteOptions
from gpuproc.codecs.gpu import Encoder, Payloads
from gpuproc.codecs.jpeg import markers, nvjpeg, planes
from gpuproc.core.spec import Bytes, Spec
from gpuproc.cuda.copying import Rows
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images

_STATES = 3
# About how many pixels a worker encodes while nvJPEG starts and stops.
_ENCODED_MEANWHILE = 60_000_000
# What a state keeps, by measurement.
_BYTES_A_PIXEL = 20


class NvjpegEncoder(Encoder):
    def __init__(self) -> None:
        self._idle: SimpleQueue[nvjpeg.EncoderState] = SimpleQueue()
        self._turns = threading.Semaphore(_STATES)

    def takes(self, format: Format, spec: Spec) -> bool:
        return format.name == "jpeg"

    def pays(self, spec: Spec, files_a_worker: float) -> bool:
        # A small image costs nvJPEG more in calls than it costs a worker to encode.
        return spec.pixels >= 1_000_000 and spec.pixels * files_a_worker >= _ENCODED_MEANWHILE

    def reserved_bytes(self, spec: Spec) -> int:
        return spec.pixels * _STATES * _BYTES_A_PIXEL

    def scratch_bytes(self, format: Format, spec: Spec) -> int:
        return planes.device_bytes(spec)

    def encode(self, lane: Lane, images: Images, format: Format, options: WriteOptions) -> Payloads | None:
        if (handle := nvjpeg.handle(lane.gpu)) is None:
            return None
        pictures = planes.split(lane, images)
        lane.wait()
        with self._turns, contextlib.suppress(nvjpeg.Refusal):
            try:
                state = self._idle.get_nowait()
            except Empty:
                state = nvjpeg.EncoderState(handle, lane.gpu.new_stream())
            try:
                files = [state.encode(picture, options.quality) for picture in pictures]
            finally:
                self._idle.put(state)
            starts, sizes = np.array([(file.ctypes.data, len(file)) for file in files]).T
            return Payloads(Rows(starts, 0, sizes, 1), files)
        return None

    def frame(
        self, payload: memoryview, spec: Spec, format: Format, options: WriteOptions
    ) -> Sequence[Bytes]:
        return markers.with_icc_profile(payload, options.icc_profile)

    def close(self) -> None:
        while not self._idle.empty():
            with contextlib.suppress(nvjpeg.Refusal):
                self._idle.get().close()
