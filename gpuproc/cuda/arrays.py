"""Other libraries' arrays as images, on the host or on a GPU."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.driver import OnDevice
from gpuproc.cuda.gpu import Buffer, Gpu, Stream
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.rearrange import View, rearrange
from gpuproc.cuda.sharing import cupy_stream

_DLPACK_CUDA_KINDS = (2, 13)  # device and managed memory


def on_device(image: Any) -> bool:
    if isinstance(image, np.ndarray):
        return False
    if _is_cupy_array(image):
        return True
    if hasattr(image, "__dlpack_device__"):
        return image.__dlpack_device__()[0] in _DLPACK_CUDA_KINDS
    return hasattr(image, "__cuda_array_interface__")


def to_host(image: Any) -> Array:
    """Any image as a C-contiguous NumPy array in native byte order."""
    if isinstance(image, DeviceImage):
        return image.to_host()
    if on_device(image):
        with OnDevice(device_index(image)):
            image = as_cupy(image).get()
    if np.ma.is_masked(image):
        raise InputError("a masked array's hidden values would be read as pixels: pass its .filled(value)")
    array = np.asarray(image)
    if array.dtype.kind not in "buif":
        raise InputError(f"an image holds real numbers, not {array.dtype}")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def current_stream(image: Any, gpu: Gpu) -> Stream:
    if is_from(image, "torch"):
        return cupy_stream(sys.modules["torch"].cuda.current_stream(gpu.index))
    return gpu.current_stream()


def as_device_image(image: Any, lane: Lane) -> DeviceImage:
    """Return the image in the layout that kernels need. It is copied only if it is not so on this GPU."""
    gpu = lane.gpu
    if isinstance(image, DeviceImage) and image._memory.gpu.index == gpu.index:
        if not image.spec.pixels:
            Spec.of(image)  # Raises the error for an empty image.
        image._on(lane.stream)
        return image
    if not on_device(image) or device_index(image) != gpu.index:
        host = to_host(image)
        uploaded = lane.image(Spec.of(host))
        uploaded.upload(host, lane.stream)
        lane.stream.synchronize()
        return uploaded
    array = image
    if not _is_cupy_array(image):
        with lane.stream:
            array = as_cupy(image)
    spec, origin = Spec.of(array), array.data.ptr
    if spec.dtype.kind not in "buif":
        raise InputError(f"an image holds real numbers, not {spec.dtype}")
    pitch, pixel_stride = array.strides[:2]
    channel_stride = array.strides[2] if spec.channels > 1 else spec.dtype.itemsize
    is_packed = pixel_stride == spec.pixel_bytes and channel_stride == spec.dtype.itemsize
    if is_packed and pitch >= spec.row_bytes and not (origin | pitch) % 16:
        return DeviceImage._over(gpu, Buffer(origin, 0, array), spec, pitch, lane.stream)
    gathered = lane.image(spec)
    rearrange(lane, View(spec, origin, pitch, pixel_stride, channel_stride), gathered._as_table())
    return gathered


def as_cupy(image: Any) -> Any:
    import cupy

    if isinstance(image, cupy.ndarray) or not hasattr(image, "__dlpack__"):
        return cupy.asarray(image)
    return cupy.from_dlpack(image.detach() if is_from(image, "torch") else image)


def device_index(image: Any) -> int:
    if _is_cupy_array(image):
        return image.data.device_id
    source = image if hasattr(image, "__dlpack_device__") else as_cupy(image)
    return int(source.__dlpack_device__()[1])


def _is_cupy_array(image: Any) -> bool:
    """Test by type, since asking a CuPy array through DLPack costs a call to the driver."""
    return isinstance(image, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_from(image: Any, library: str) -> bool:
    return library in _libraries_of(image.__class__)


@lru_cache(64)
def _libraries_of(kind: type) -> set[str]:
    return {base.__module__.partition(".")[0] for base in kind.__mro__}
