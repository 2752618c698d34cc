"""Runs an operation on the caller's array, where that array lives, and answers in kind."""

import sys
import warnings
from typing import Any

import numpy as np

from gpuproc.cuda import probe
from gpuproc.cuda.gpu import Buffer, Gpu, Stream
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.rearrange import View, rearrange
from gpuproc.cuda.sharing import cupy_stream
from gpuproc.errors import InputError
from gpuproc.ops.base import Call, Operation, Outcome
from gpuproc.spec import Array, Spec

_DLPACK_CUDA_KINDS = (2, 13)  # device and managed memory


def on_device(image: Any) -> bool:
    if isinstance(image, np.ndarray):
        return False
    if hasattr(image, "__dlpack_device__"):
        return image.__dlpack_device__()[0] in _DLPACK_CUDA_KINDS
    return hasattr(image, "__cuda_array_interface__")


def to_host(image: Any) -> Array:
    """Any image as a C-contiguous NumPy array in native byte order."""
    if isinstance(image, DeviceImage):
        return image.to_host()
    if on_device(image):
        image = _as_cupy(image).get()
    if np.ma.is_masked(image):
        raise InputError("a masked array's hidden values would be read as pixels: pass its .filled(value)")
    array = np.asarray(image)
    if array.dtype.kind not in "buif":
        raise InputError(f"an image holds real numbers, not {array.dtype}")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def apply(op: Operation, image: Any, companion: Any = None, device: str | None = None) -> Outcome[Any]:
    """With no `device`, the work is done where the image is; GPUPROC_DEVICE decides for host arrays."""
    resident = on_device(image)
    if resident and device in (None, "auto", "cuda"):
        gpu: Gpu | None = probe.open_gpu(_device_index(image))
    else:
        gpu, _ = probe.choose_device(device, default="cpu")
    if not resident:
        image = to_host(image)
    outcome = _on_cpu(op, image, companion) if gpu is None else _on_gpu(op, image, companion, gpu)
    if gpu is not None and not resident:
        outcome.images = [made.to_host() for made in outcome.images]
    elif gpu is not None and _is_from(image, "cupy"):
        outcome.images = [made._as_cupy() for made in outcome.images]
    if len(image.shape) == 3 and image.shape[2] == 1:
        outcome.images = [_with_channel_axis(made) for made in outcome.images]
    return outcome


def single(
    op: Operation, image: Any, companion: Any = None, device: str | None = None, check: bool = False
) -> Any:
    """The operation's one image. Its facts are heeded where that costs no wait, or if `check` is set."""
    outcome = apply(op, image, companion, device)
    (made,) = outcome.images
    if check or isinstance(made, np.ndarray):
        for warning in outcome.facts().warnings:
            warnings.warn(warning, RuntimeWarning, stacklevel=3)
    return made


def _on_cpu(op: Operation, image: Any, companion: Any) -> Outcome[Any]:
    arrays = [to_host(item) for item in (image, companion) if item is not None]
    specs = [Spec.of(array) for array in arrays]
    op.outputs(*specs)
    return op.cpu(*(array.reshape(spec.shape) for array, spec in zip(arrays, specs, strict=True)))


def _on_gpu(op: Operation, image: Any, companion: Any, gpu: Gpu) -> Outcome[Any]:
    with gpu.activated():
        lane = Lane(gpu, _current_stream(image, gpu))
        inputs = [_resident(item, lane) for item in (image, companion) if item is not None]
        op.outputs(*(item.spec for item in inputs))
        return op.cuda(lane, [Call(op, *inputs)])[0]


def _current_stream(image: Any, gpu: Gpu) -> Stream:
    if _is_from(image, "torch"):
        return cupy_stream(sys.modules["torch"].cuda.current_stream(gpu.index))
    return gpu.current_stream()


def _resident(image: Any, lane: Lane) -> DeviceImage:
    """The image as kernels need it, copied only if it is elsewhere or laid out otherwise."""
    gpu = lane.gpu
    if not on_device(image) or _device_index(image) != gpu.index:
        host = to_host(image)
        uploaded = lane.image(Spec.of(host))
        uploaded.upload(host, lane.stream)
        lane.stream.synchronize()
        return uploaded
    if isinstance(image, DeviceImage):
        Spec.of(image)
        image._on(lane.stream)
        return image
    with lane.stream:
        array = _as_cupy(image)
    spec, origin = Spec.of(array), array.data.ptr
    if spec.dtype.kind not in "buif":
        raise InputError(f"an image holds real numbers, not {spec.dtype}")
    pitch, pixel_stride = array.strides[:2]
    channel_stride = array.strides[2] if spec.channels > 1 else spec.dtype.itemsize
    view = View(spec, origin, pitch, pixel_stride, channel_stride)
    if view == View.of_rows(spec, origin, pitch) and pitch >= spec.row_bytes and not (origin | pitch) % 16:
        return DeviceImage._over(gpu, Buffer(origin, 0, array), spec, pitch, lane.stream)
    return rearrange(lane, [view])[0]


def _as_cupy(image: Any) -> Any:
    import cupy

    if isinstance(image, cupy.ndarray) or not hasattr(image, "__dlpack__"):
        return cupy.asarray(image)
    return cupy.from_dlpack(image.detach() if _is_from(image, "torch") else image)


def _device_index(image: Any) -> int:
    source = image if hasattr(image, "__dlpack_device__") else _as_cupy(image)
    return int(source.__dlpack_device__()[1])


def _is_from(image: Any, library: str) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(image).__mro__)


def _with_channel_axis(image: Any) -> Any:
    return image[..., None] if not isinstance(image, DeviceImage) and image.ndim == 2 else image
