"""A lane: one stream, and the memory that the work queued on it uses."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Spec, round_up
from gpuproc.cuda.gpu import Buffer, Gpu, Stream
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Instance

_MAX_BLOCKS = 2**31 - 1


def struct(*fields: tuple[Any, ...]) -> np.dtype[Any]:
    """A record type laid out as the C struct with those members is."""
    return np.dtype(list(fields), align=True)


# `Image` of common.cuh; `DeviceImage.descriptor` is one of these as a tuple.
IMAGE = struct(("data", "u8"), ("pitch", "i8"), ("width", "i4"), ("height", "i4"))
NO_IMAGE = (0, 0, 0, 0)


@cache
def _batch_type(job: np.dtype[Any]) -> np.dtype[Any]:
    """`Batch<Job>` of common.cuh."""
    capacity = 3712 // (job.itemsize + 4) // 2 * 2
    return struct(("count", "i8"), ("first_block", "u4", (capacity,)), ("jobs", job, (capacity,)))


class Lane:
    """Memory comes from `arena`, in order and all given back at once, or else from CuPy's pool."""

    def __init__(self, gpu: Gpu, stream: Stream, arena: Buffer | None = None) -> None:
        self.gpu = gpu
        self.stream = stream
        self._arena = arena
        self._used = 0

    def allocate(self, nbytes: int) -> Buffer:
        """Uninitialised memory, aligned and padded to 128 bytes."""
        padded = round_up(max(nbytes, 1), PITCH_ALIGNMENT)
        if self._arena is None:
            return self.gpu.allocate_pooled(padded, self.stream).part(0, nbytes)
        if self._used + padded > self._arena.nbytes:
            raise MemoryError("a batch took more GPU memory than its steps declared")
        self._used += padded
        return self._arena.part(self._used - padded, nbytes)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """What is allocated within is used again by the work that is queued afterwards."""
        used = self._used
        yield
        self._used = used

    def filled(self, nbytes: int, byte: int = 0) -> Buffer:
        buffer = self.allocate(nbytes)
        self.gpu.fill(buffer.ptr, byte, nbytes, self.stream)
        return buffer

    def image(self, spec: Spec) -> DeviceImage:
        return DeviceImage._over(self.gpu, self.allocate(spec.device_bytes), spec, spec.pitch, self.stream)

    def upload(self, table: Array) -> Buffer:
        """Copy a small pageable array; CUDA has taken its bytes by the time this returns."""
        table = np.ascontiguousarray(table)
        buffer = self.allocate(table.nbytes)
        self.gpu.copy(buffer.ptr, table.ctypes.data, table.nbytes, self.stream)
        return buffer

    def download(self, buffer: Buffer, dtype: DTypeLike) -> Array:
        """Wait for the lane, and give the buffer as a flat array."""
        host = np.empty(buffer.nbytes, np.uint8)
        self.wait()
        self.gpu.copy(host.ctypes.data, buffer.ptr, buffer.nbytes, self.stream)
        self.stream.synchronize()
        return host.view(dtype)

    def download_later(self, buffer: Buffer, dtype: DTypeLike) -> Callable[[], Array]:
        """A `download` that happens at the first call of the result, and only then."""

        @cache
        def download() -> Array:
            with self.gpu.activated():
                return self.download(buffer, dtype)

        return download

    def wait(self) -> None:
        self.gpu.record(self.stream).synchronize()

    def launch(self, kernel: Instance, blocks: int, threads: int, *arguments: Any, shared: int = 0) -> None:
        """Arguments are Buffers (pointers), NumPy scalars and one-record arrays (structs by value)."""
        values = [np.uint64(item.ptr) if isinstance(item, Buffer) else item for item in arguments]
        self.gpu.launch(kernel, blocks, threads, values, shared, self.stream)

    def launch_tiles(
        self,
        kernel: Instance,
        jobs: Array,
        tiles: Sequence[int],
        threads: int,
        *arguments: Any,
        shared: int = 0,
    ) -> None:
        """Run a kernel whose first parameter is a `Batch<Job>`, with `tiles[i]` blocks for `jobs[i]`."""
        batch_type = _batch_type(jobs.dtype)
        capacity = batch_type["jobs"].shape[0]
        for start in range(0, len(jobs), capacity):
            ends = np.cumsum(tiles[start : start + capacity], dtype=np.int64)
            if ends[-1] > _MAX_BLOCKS:
                raise MemoryError("a batch has more tiles than one launch can take")
            batch = np.zeros(1, batch_type)
            batch["count"] = len(ends)
            batch["first_block"][0, 1 : len(ends)] = ends[:-1]
            batch["jobs"][0, : len(ends)] = jobs[start : start + capacity]
            self.launch(kernel, int(ends[-1]), threads, batch, *arguments, shared=shared)
