"""Export our device memory to other libraries, through DLPack and the CUDA array interface."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.cuda.driver import started_torch
from gpuproc.cuda.gpu import Stream
from gpuproc.cuda.sharing import SharedMemory, owner_of

_DLPACK_CUDA = 2


class Exported:
    """The base of device arrays that other libraries can share. `_memory` owns the bytes at `ptr`."""

    __slots__ = ("_memory", "ptr")
    _memory: SharedMemory
    ptr: int

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, ...]: ...

        @property
        def dtype(self) -> np.dtype[Any]: ...

    @property
    def _strides(self) -> tuple[int, ...] | None:
        """None if it is contiguous."""
        return None

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError(f"a {type(self).__name__} is not copied to the host implicitly; call .to_host()")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        gpu = self._memory.gpu
        self._memory.export()
        with gpu.activated():
            self._on(None)
            if torch := started_torch():  # PyTorch ignores the stream that the interface names.
                self._on(torch.current_stream(gpu.index))
            return self._as_cupy().__cuda_array_interface__

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        gpu = self._memory.gpu
        self._memory.export()
        with gpu.activated():
            if stream != -1:
                # DLPack spells the legacy default stream None or 1; CUDA also takes 0.
                handle = 0 if stream is None or stream == 1 else stream
                self._on(owner_of(handle, gpu))
            return self._as_cupy().__dlpack__(stream=-1, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._memory.gpu.index

    def _as_cupy(self) -> Any:
        import cupy

        owner, strides = self._memory, self._strides
        nbytes = owner.buffer.nbytes if strides is None else strides[0] * self.shape[0]
        memory = cupy.cuda.UnownedMemory(self.ptr, nbytes, owner, owner.gpu.index)
        return cupy.ndarray(self.shape, self.dtype, cupy.cuda.MemoryPointer(memory, 0), strides)

    def _on(self, stream: Any) -> Stream:
        """The given or current stream, ordered after the work that made the values."""
        return self._memory.use_on(self._memory.gpu.current_stream() if stream is None else stream)
