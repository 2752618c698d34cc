"""A contiguous array in device memory."""

import math
from typing import Any

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.cuda.exporting import Exported
from gpuproc.cuda.gpu import Gpu, Stream
from gpuproc.cuda.sharing import SharedMemory


class DeviceTensor(Exported):
    """A contiguous array on a GPU.

    `torch.from_dlpack`, `jax.dlpack.from_dlpack` and `cupy.asarray` share its values.
    """

    __slots__ = ("_dtype", "_shape")

    def __init__(self, gpu: Gpu, shape: tuple[int, ...], dtype: np.dtype[Any], stream: Stream) -> None:
        """The values are to be written on `stream`."""
        buffer = gpu.allocate_pooled(math.prod(shape) * dtype.itemsize, stream)
        self._memory, self.ptr = SharedMemory(gpu, buffer, stream), buffer.ptr
        self._shape, self._dtype = shape, dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def to_host(self) -> Array:
        host, gpu = np.empty(self.shape, self.dtype), self._memory.gpu
        with gpu.activated():
            gpu.copy_to_pageable(host.ctypes.data, self.ptr, host.nbytes, self._on(None))
        return host

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<DeviceTensor {self.shape} {self.dtype} on cuda:{self._memory.gpu.index}>"
