"""The same work by NPP, CuPy and PyTorch.

Each function takes a CuPy array, and gives a call that queues the work on the default stream.
"""

import ctypes
import math
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

Work = Callable[[], object]

_TAPS = np.array([1, 4, 6, 4, 1], np.float32) / 16
_NPP_TYPES = {"uint8": "8u", "uint16": "16u", "float32": "32f"}
_NPP_BORDER_MIRROR = 4
_NPP_SUPER_SAMPLING = 8


class _Pair(ctypes.Structure):
    """NppiSize and NppiPoint."""

    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


class _Rectangle(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("x", "y", "width", "height"))


class _StreamContext(ctypes.Structure):
    _fields_ = (
        ("stream", ctypes.c_void_p),
        ("device", ctypes.c_int),
        ("multiprocessors", ctypes.c_int),
        ("threads_per_multiprocessor", ctypes.c_int),
        ("threads_per_block", ctypes.c_int),
        ("shared_per_block", ctypes.c_size_t),
        ("major", ctypes.c_int),
        ("minor", ctypes.c_int),
        ("stream_flags", ctypes.c_uint),
        ("reserved", ctypes.c_int),
    )


def npp_pyrdown(image: Any) -> Work:
    import cupy

    half = cupy.empty((image.shape[0] // 2, image.shape[1] // 2, *image.shape[2:]), image.dtype)
    taps = cupy.asarray(_TAPS)
    run = _npp("nppif", "FilterGaussPyramidLayerDownBorder", image)
    return lambda: run(
        *_describe(image),
        _Pair(0, 0),
        *_describe(half),
        ctypes.c_float(2),
        len(_TAPS),
        ctypes.c_void_p(taps.data.ptr),
        _NPP_BORDER_MIRROR,
    )


def npp_resize(size: tuple[int, int], image: Any) -> Work:
    """Super-sampling is NPP's one mode that weighs every source pixel. It is a box filter."""
    import cupy

    made = cupy.empty((*size[::-1], *image.shape[2:]), image.dtype)
    run = _npp("nppig", "Resize", image)
    whole = [_Rectangle(0, 0, *each.shape[1::-1]) for each in (image, made)]
    return lambda: run(*_describe(image), whole[0], *_describe(made), whole[1], _NPP_SUPER_SAMPLING)


def npp_minmax(image: Any) -> Work:
    import cupy

    size = ctypes.c_size_t()
    _npp("nppist", "MinMaxIndxGetBufferHostSize", image)(_Pair(*image.shape[1::-1]), ctypes.byref(size))
    # Two values, two places, and the scratch memory.
    buffers = [cupy.empty(nbytes, np.uint8) for nbytes in (16, 16, 16, 16, size.value)]
    run = _npp("nppist", "MinMaxIndx", image)
    return lambda: run(*_describe(image), *(ctypes.c_void_p(buffer.data.ptr) for buffer in buffers))


def npp_stats(image: Any) -> Work:
    """The mean and standard deviation alone, with no extremes."""
    import cupy

    size = ctypes.c_size_t()
    _npp("nppist", "MeanStdDevGetBufferHostSize", image)(_Pair(*image.shape[1::-1]), ctypes.byref(size))
    # The scratch memory, and two values.
    buffers = [cupy.empty(nbytes, np.uint8) for nbytes in (size.value, 8, 8)]
    run = _npp("nppist", "Mean_StdDev", image)
    return lambda: run(*_describe(image), *(ctypes.c_void_p(buffer.data.ptr) for buffer in buffers))


def cupy_pyrdown(image: Any) -> Work:
    import cupy
    from cupyx.scipy.ndimage import correlate1d

    taps = cupy.asarray(_TAPS)

    def work() -> Any:
        rows = correlate1d(image, taps, 0, output=np.float32, mode="mirror")[::2]
        return correlate1d(rows, taps, 1, mode="mirror")[:, ::2].astype(image.dtype)

    return work


def cupy_crop(window: tuple[slice, slice], image: Any) -> Work:
    return lambda: image[window].copy()


def cupy_minmax(image: Any) -> Work:
    return lambda: (image.argmin(), image.argmax())


def torch_pyrdown(image: Any) -> Work:
    import torch

    tensor = torch.from_dlpack(image)[None, None]
    weights = torch.from_numpy(np.outer(_TAPS, _TAPS))[None, None].cuda()
    return lambda: torch.nn.functional.conv2d(tensor, weights, stride=2, padding=2)


def torch_resize(size: tuple[int, int], filter: str, image: Any) -> Work:
    """Through floats, as torchvision does it on a GPU."""
    import torch

    tensor = torch.from_dlpack(image).permute(2, 0, 1)[None]

    def work() -> Any:
        made = torch.nn.functional.interpolate(tensor.float(), size[::-1], mode=filter, antialias=True)
        return made.clamp_(0, 255).round_().to(tensor.dtype)

    return work


def torch_crop(window: tuple[slice, slice], image: Any) -> Work:
    import torch

    tensor = torch.from_dlpack(image)
    return lambda: tensor[window].contiguous()


def torch_minmax(image: Any) -> Work:
    import torch

    tensor = torch.from_dlpack(image)
    return lambda: (tensor.argmin(), tensor.argmax())


def torch_stats(image: Any) -> Work:
    import torch

    tensor = torch.from_dlpack(image)
    return lambda: torch.std_mean(tensor)


def _describe(image: Any) -> tuple[Any, ...]:
    return ctypes.c_void_p(image.data.ptr), image.strides[0], _Pair(*image.shape[1::-1])


def _npp(library: str, name: str, image: Any) -> Callable[..., None]:
    full_name = f"nppi{name}_{_NPP_TYPES[image.dtype.name]}_C{math.prod(image.shape[2:])}R_Ctx"
    function, context = getattr(_library(library), full_name), _stream_context()

    def run(*arguments: Any) -> None:
        if status := function(*arguments, context):
            raise RuntimeError(f"{full_name} gave status {status}")

    return run


@cache
def _library(name: str) -> ctypes.CDLL:
    folder = Path(os.environ.get("CUDA_PATH") or "/usr/local/cuda", "lib64")
    if not (paths := sorted(folder.glob(f"lib{name}.so*"))):
        raise OSError(f"lib{name} is not in {folder}: set CUDA_PATH to a CUDA toolkit")
    return ctypes.CDLL(str(paths[0]))


@cache
def _stream_context() -> _StreamContext:
    import cupy

    properties = cupy.cuda.runtime.getDeviceProperties(0)
    names = "multiProcessorCount maxThreadsPerMultiProcessor maxThreadsPerBlock sharedMemPerBlock major minor"
    return _StreamContext(None, 0, *(properties[name] for name in names.split()), 0, 0)
