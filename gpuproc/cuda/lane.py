"""A lane: one stream, and the memory that the work queued on it uses."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import accumulate
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Column, Spec, round_up
from gpuproc.core.turns import waiting
from gpuproc.cuda.gpu import Buffer, Gpu, Stream
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kept import KeptTables
from gpuproc.cuda.kernel import Instance
from gpuproc.cuda.tables import Images, spread

_MAX_BLOCKS = 2**31 - 1


@cache
def _batch_layout(job_bytes: int) -> tuple[int, Struct, np.dtype[Any]]:
    """`Batch<Job>` of common.cuh: its capacity, its fields, and the type that carries it to a kernel."""
    capacity = 3712 // (job_bytes + 4) // 2 * 2
    fields = Struct(f"iI{4 * capacity}s{job_bytes * capacity}s")
    return capacity, fields, _opaque(fields.size)


@cache
def _opaque(nbytes: int) -> np.dtype[Any]:
    return np.dtype((np.void, nbytes))


def _as_parameter(item: Any) -> Any:
    """Convert a launch argument. A record goes as bytes: listing its fields takes longer than the launch."""
    if isinstance(item, Buffer):
        return np.uint64(item.ptr)
    if item.dtype.names is None:
        return item
    assert item.size == 1
    return np.frombuffer(item.tobytes(), _opaque(item.itemsize))


class Lane:
    """A stream, and the owner of the memory that its work uses.

    Memory is taken from `arena` in order, or else from CuPy's pool. It is valid as long as the lane is.
    `kept` is where steps may leave tables for the later batches of a run.
    """

    def __init__(
        self, gpu: Gpu, stream: Stream, arena: Buffer | None = None, kept: KeptTables | None = None
    ) -> None:
        self.gpu = gpu
        self.stream = stream
        self.kept = kept
        self._arena = arena
        self._used = 0
        self._pooled: list[Buffer] = []

    @property
    def free_bytes(self) -> int:
        assert self._arena is not None
        return self._arena.nbytes - self._used

    def free_bytes_or(self, pooled: int) -> int:
        """What is left of the arena, or `pooled` if the lane has none."""
        return pooled if self._arena is None else self.free_bytes

    def allocate(self, nbytes: int) -> Buffer:
        """Uninitialised memory, aligned and padded to 128 bytes."""
        padded = round_up(nbytes or 1, PITCH_ALIGNMENT)
        if self._arena is None:
            self._pooled.append(self.gpu.allocate_pooled(padded, self.stream))
            return self._pooled[-1].part(0, nbytes)
        if self._used + padded > self._arena.nbytes:
            raise MemoryError("a batch took more GPU memory than its steps declared")
        self._used += padded
        return self._arena.part(self._used - padded, nbytes)

    def allocate_each(self, sizes: Column, count: int) -> tuple[Column, Any]:
        """As `allocate`, for each of `count` sizes. Return the addresses and the owner of the memory."""
        if count == 1 and not isinstance(sizes, np.ndarray):
            buffer = self.allocate(int(sizes))
            return buffer.ptr, buffer
        padded = round_up(spread(sizes, count), PITCH_ALIGNMENT)
        buffer = self.allocate(int(padded.sum()))
        return buffer.ptr + padded.cumsum() - padded, buffer

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Memory that is allocated inside this block is reused by work that is queued after it."""
        used = self._used
        yield
        self._used = used

    def filled(self, nbytes: int, byte: int = 0) -> Buffer:
        buffer = self.allocate(nbytes)
        self.gpu.fill(buffer.ptr, byte, nbytes, self.stream)
        return buffer

    def images(self, spec: Spec, count: int) -> Images:
        pitch = spec.pitch
        ptr, owner = self.allocate_each(pitch * spec.height, count)
        return Images(count, spec, ptr, pitch, owner)

    def image(self, spec: Spec) -> DeviceImage:
        return DeviceImage._over(self.gpu, self.allocate(spec.device_bytes), spec, spec.pitch, self.stream)

    def image_of(self, images: Images, index: int = 0) -> DeviceImage:
        """One of a table's images, sharing its pixels."""
        ptr, pitch, width, height = (
            int(column[index] if isinstance(column, np.ndarray) else column) for column in images.descriptor
        )
        spec = Spec(width, height, images.spec.channels, images.spec.dtype)
        return DeviceImage._over(
            self.gpu, Buffer(ptr, pitch * height, images.owner), spec, pitch, self.stream
        )

    def upload(self, table: Array) -> Buffer:
        """Copy a small pageable array; CUDA has taken its bytes by the time this returns."""
        table = np.ascontiguousarray(table)
        buffer = self.allocate(table.nbytes)
        self.gpu.copy(buffer.ptr, table.ctypes.data, table.nbytes, self.stream)
        return buffer

    def download(self, buffer: Buffer, dtype: DTypeLike) -> Array:
        """Wait for the lane, and return the buffer as a flat array."""
        host = np.empty(buffer.nbytes, np.uint8)
        self.wait()  # The copy would wait too, but by spinning on a core that a worker could use.
        self.gpu.copy_to_pageable(host.ctypes.data, buffer.ptr, buffer.nbytes, self.stream)
        return host.view(dtype)

    def wait(self) -> None:
        waiting(self.gpu.record(self.stream).synchronize)

    def launch(self, kernel: Instance, blocks: int, threads: int, *arguments: Any, shared: int = 0) -> None:
        """Arguments are Buffers (pointers), NumPy scalars and one-record arrays (structs by value)."""
        self.gpu.launch(kernel, blocks, threads, list(map(_as_parameter, arguments)), shared, self.stream)

    def launch_tiles(
        self,
        kernel: Instance,
        jobs: Array,
        tiles: Column,
        threads: int,
        *arguments: Any,
        shared: int = 0,
        most_blocks: int = _MAX_BLOCKS,
    ) -> None:
        """Run a kernel whose first parameter is a `Batch<Job>`, with `tiles[i]` blocks for `jobs[i]`."""
        job_bytes, table = jobs.itemsize, jobs.tobytes()
        capacity, fields, carrier = _batch_layout(job_bytes)
        if len(jobs) == 1 and type(tiles) is int and 0 < tiles <= most_blocks:  # A fast path for one job.
            batch = np.frombuffer(fields.pack(1, 0, b"", table), carrier)
            self.launch(kernel, tiles, threads, batch, *arguments, shared=shared)
            return
        counts = tiles.tolist() if isinstance(tiles, np.ndarray) else [int(tiles)] * len(jobs)
        for start in range(0, len(jobs), capacity):
            *firsts, blocks = accumulate(counts[start : start + capacity], initial=0)
            if blocks > _MAX_BLOCKS:
                raise MemoryError("a batch has more tiles than one launch can take")
            columns = (
                array("I", firsts).tobytes(),
                table[start * job_bytes : (start + capacity) * job_bytes],
            )
            for done in range(0, blocks, most_blocks):
                batch = np.frombuffer(fields.pack(len(firsts), done, *columns), carrier)
                self.launch(
                    kernel, min(most_blocks, blocks - done), threads, batch, *arguments, shared=shared
                )
