"""A pitched image in device memory."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.cuda import probe
from gpuproc.cuda.exporting import Exported
from gpuproc.cuda.gpu import Buffer, Gpu, Stream
from gpuproc.cuda.sharing import SharedMemory
from gpuproc.cuda.tables import Images


class DeviceImage(Exported):
    """A 2-D image on a GPU, of 1 to 4 channels, with rows `pitch` bytes apart.

    `cupy.asarray(image)` and `torch.from_dlpack(image)` share its pixels.

    >>> image = gpuproc.DeviceImage.from_host(numpy.zeros((480, 640, 3), "uint8"))
    >>> gpuproc.pyrdown(image).to_host().shape
    (240, 320, 3)
    """

    __slots__ = ("pitch", "spec")

    def __init__(
        self,
        width: int = 0,
        height: int = 0,
        channels: int = 1,
        dtype: DTypeLike = np.uint8,
        *,
        device: str | None = None,
    ) -> None:
        """Allocate an image, its pixels not set, on `device` ("cuda:N", or by default the current GPU)."""
        kind, index = probe.parse_device(device)
        if device and kind == "cpu":
            raise UsageError("a DeviceImage lives on a GPU; use a NumPy array on the CPU")
        gpu = probe.open_gpu(probe.index_or_current(index))
        self._memory = SharedMemory(gpu, Buffer(0, 0, None), gpu.current_stream())
        self._reshape(Spec(width, height, channels, np.dtype(dtype)))

    @classmethod
    def from_host(cls, array: ArrayLike, stream: Any = None, *, device: str | None = None) -> "DeviceImage":
        image = cls(device=device)
        image.upload(array, stream)
        return image

    @classmethod
    def _over(cls, gpu: Gpu, buffer: Buffer, spec: Spec, pitch: int, stream: Stream) -> "DeviceImage":
        image = cls.__new__(cls)
        image._memory = SharedMemory(gpu, buffer, stream)
        image.spec, image.ptr, image.pitch = spec, buffer.ptr, pitch
        return image

    @property
    def width(self) -> int:
        return self.spec.width

    @property
    def height(self) -> int:
        return self.spec.height

    @property
    def channels(self) -> int:
        return self.spec.channels

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.spec.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.shape

    def upload(self, array: ArrayLike, stream: Any = None) -> None:
        """Copy in the array, taking its size and type.

        With a stream this does not wait: keep it unchanged.
        """
        if np.ma.is_masked(array):
            raise InputError("a masked array's hidden values would be read as pixels: fill them first")
        host = np.asarray(array)
        host = np.ascontiguousarray(host, host.dtype.newbyteorder("="))
        spec, gpu = Spec.of(host), self._memory.gpu
        self._reshape(spec)
        with gpu.activated():
            self._memory.wait_for_readers()
            queue = self._on(stream)
            gpu.copy_rows(
                self.ptr, self.pitch, host.ctypes.data, spec.row_bytes, spec.row_bytes, spec.height, queue
            )
            if queue.ptr != self._memory.home.ptr:
                self._memory.home.wait_event(gpu.record(queue))
            if stream is None or not (isinstance(array, np.ndarray) and np.may_share_memory(host, array)):
                queue.synchronize()

    def to_host(self, out: Array | None = None, stream: Any = None) -> Array:
        """Copy the pixels to a NumPy array. With `out` and a stream, synchronise before reading it."""
        spec, gpu = self.spec, self._memory.gpu
        host = np.empty(spec.shape, spec.dtype) if out is None else out
        if (host.shape, host.dtype) != (spec.shape, spec.dtype) or not host.flags.carray:
            raise InputError(f"out must be a writable contiguous {spec.dtype} array of shape {spec.shape}")
        if host.size:
            with gpu.activated():
                queue = self._on(stream)
                gpu.copy_rows(
                    host.ctypes.data, spec.row_bytes, self.ptr, self.pitch, spec.row_bytes, spec.height, queue
                )
                if stream is None or out is None:
                    queue.synchronize()
        return host

    def copy(self) -> "DeviceImage":
        """A copy with pixels of its own, queued on the current stream."""
        with self._memory.gpu.activated():
            return self._copy_on(self._on(None))

    def __deepcopy__(self, memo: Any) -> "DeviceImage":
        return self.copy()

    __copy__ = copy

    def resize(self, width: int, height: int) -> None:
        """Change the size, keeping the allocation if it is large enough. The pixels are then not set."""
        self._reshape(Spec(width, height, self.channels, self.dtype))

    def _as_table(self) -> Images:
        return Images(1, self.spec, self.ptr, self.pitch, self)

    def __repr__(self) -> str:
        return f"<DeviceImage {self.spec} on cuda:{self._memory.gpu.index}>"

    @property
    def _strides(self) -> tuple[int, ...]:
        return (self.pitch, self.spec.pixel_bytes, self.dtype.itemsize)[: len(self.shape)]

    def _copy_on(self, stream: Stream) -> "DeviceImage":
        spec, gpu = self.spec, self._memory.gpu
        buffer = gpu.allocate_pooled(spec.device_bytes, stream)
        if spec.pixels:
            gpu.copy_rows(buffer.ptr, spec.pitch, self.ptr, self.pitch, spec.row_bytes, spec.height, stream)
        return DeviceImage._over(gpu, buffer, spec, spec.pitch, stream)

    def _reshape(self, spec: Spec) -> None:
        if min(spec.width, spec.height) < 0 or max(spec.width, spec.height) >= 2**31:
            raise InputError(f"an image cannot be {spec.width} x {spec.height}")
        if not 1 <= spec.channels <= 4 or spec.dtype.kind not in "buif" or not spec.dtype.isnative:
            raise InputError(f"an image has 1 to 4 channels of numbers; got {spec.channels} of {spec.dtype}")
        if spec.device_bytes > self._memory.buffer.nbytes:
            gpu = self._memory.gpu
            with gpu.activated():
                stream = gpu.current_stream()
                self._memory = SharedMemory(gpu, gpu.allocate_pooled(spec.device_bytes, stream), stream)
        self.spec, self.ptr, self.pitch = spec, self._memory.buffer.ptr, spec.pitch
