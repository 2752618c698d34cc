"""Threads that each own an nvJPEG state. A state is slow to make and large, so all lanes share a few."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, NamedTuple, TypeVar

from gpuproc.codecs.jpeg.nvjpeg import DecoderState, EncoderState, Handle, Refusal
from gpuproc.codecs.jpeg.planes import Picture
from gpuproc.cuda.gpu import Gpu, Stream
from gpuproc.cuda.image import DeviceImage

State = TypeVar("State", DecoderState, EncoderState)


class _Crew(Generic[State]):
    def __init__(
        self, gpu: Gpu, handle: Handle, threads: int, kind: Callable[[Handle, Stream], State]
    ) -> None:
        self._gpu, self._handle = gpu, handle
        self._kind: Callable[[Handle, Stream], State] = kind
        self._pool = ThreadPoolExecutor(threads, "gpuproc-jpeg")
        self._states: dict[int, State] = {}

    def close(self) -> None:
        self._pool.shutdown()
        while self._states:
            with contextlib.suppress(Refusal):
                self._states.popitem()[1].close()

    def _state(self) -> State:
        thread = threading.get_ident()
        if thread not in self._states:
            self._gpu.activate()
            self._states[thread] = self._kind(self._handle, self._gpu.new_stream())
        return self._states[thread]


class _Request(NamedTuple):
    file: memoryview
    image: DeviceImage
    done: Future[bool]


class Decoders(_Crew[DecoderState]):
    """Files wait in one queue, so that every call has work for all the hardware's engines."""

    def __init__(self, gpu: Gpu, handle: Handle, threads: int, files_a_call: int) -> None:
        super().__init__(gpu, handle, threads, DecoderState)
        self._files_a_call = files_a_call
        self._waiting: deque[_Request] = deque()

    def decode(self, files: Sequence[memoryview], images: Sequence[DeviceImage]) -> list[bool]:
        """Wait, and say which were decoded."""
        requests = [_Request(file, image, Future()) for file, image in zip(files, images, strict=True)]
        self._waiting.extend(requests)
        for _ in range(0, len(requests), self._files_a_call):
            self._pool.submit(self._serve)
        wait([request.done for request in requests])
        return [request.done.result() for request in requests]

    def _serve(self) -> None:
        requests: list[_Request] = []
        with contextlib.suppress(IndexError):
            while len(requests) < self._files_a_call:
                requests.append(self._waiting.popleft())
        try:
            for channels in (1, 3):
                self._decode([request for request in requests if request.image.channels == channels])
        except BaseException as error:
            for request in requests:
                if not request.done.done():
                    request.done.set_exception(error)

    def _decode(self, requests: Sequence[_Request]) -> None:
        if not requests:
            return
        files, images, _ = zip(*requests, strict=True)
        try:
            self._state().decode(files, images)
        except Refusal:
            if len(requests) == 1:
                requests[0].done.set_result(False)
            else:
                self._decode(requests[: len(requests) // 2])
                self._decode(requests[len(requests) // 2 :])
        else:
            for request in requests:
                request.done.set_result(True)


class Encoders(_Crew[EncoderState]):
    def __init__(self, gpu: Gpu, handle: Handle, threads: int) -> None:
        super().__init__(gpu, handle, threads, EncoderState)

    def encode(self, pictures: Sequence[Picture], quality: int) -> list[memoryview | None]:
        """Wait for each file, or None where it is refused. The work that makes the planes must have ended."""
        futures = [self._pool.submit(self._encode, picture, quality) for picture in pictures]
        wait(futures)
        return [future.result() for future in futures]

    def _encode(self, picture: Picture, quality: int) -> memoryview | None:
        try:
            return self._state().encode(picture, quality)
        except Refusal:
            return None
