"""NVIDIA's nvJPEG library, through ctypes. A handle may be shared by threads; a state may not."""

import ctypes
import threading
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_void_p
from functools import cache
from typing import Any

import numpy as np

from gpuproc.codecs.jpeg.planes import Picture
from gpuproc.core.spec import Array
from gpuproc.cuda.gpu import Gpu, Stream
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.tables import struct

# The values of nvjpeg.h.
_GPU_HYBRID = 2
_SUBSAMPLINGS = {1: 6, 3: 2}  # By channels: grey, 4:2:0.
_IMAGE = struct(("planes", "u8", (4,)), ("pitches", "u8", (4,)))

_creating = threading.Lock()


class Refusal(Exception):
    """The library is missing, or a call failed."""


@cache
def version() -> str | None:
    parts = [ctypes.c_int() for _ in range(3)]
    try:
        for index, part in enumerate(parts):
            _call("GetProperty", index, byref(part))
    except Refusal:
        return None
    return ".".join(str(part.value) for part in parts)


def handle(gpu: Gpu) -> c_void_p | None:
    """None if the library is missing. Making one takes 0.3 s, so the process keeps it."""
    with _creating:
        return _handle(gpu)


@cache
def _handle(gpu: Gpu) -> c_void_p | None:
    pointer = c_void_p()
    try:
        with gpu.activated():
            _call("CreateEx", _GPU_HYBRID, None, None, 0, byref(pointer))
    except Refusal:
        return None
    return pointer


class EncoderState:
    def __init__(self, handle: c_void_p, stream: Stream) -> None:
        self._handle, self._state, self._settings = handle, c_void_p(), c_void_p()
        _call("EncoderStateCreate", self._handle, byref(self._state), c_void_p(stream.ptr))
        _call("EncoderParamsCreate", self._handle, byref(self._settings), c_void_p(stream.ptr))
        self._stream, self._chosen = stream, (0, 0)

    def encode(self, picture: Picture, quality: int) -> Array:
        """Wait for the file."""
        stream = self._stream
        queue, subsampling = c_void_p(stream.ptr), _SUBSAMPLINGS[len(picture.planes)]
        if self._chosen != (quality, subsampling):
            _call("EncoderParamsSetQuality", self._settings, quality, queue)
            _call("EncoderParamsSetSamplingFactors", self._settings, subsampling, queue)
            self._chosen = quality, subsampling
        source, size = _describe(picture.planes), c_size_t()
        layout = source.ctypes, subsampling, picture.width, picture.height
        _call("EncodeYUV", self._handle, self._state, self._settings, *layout, queue)
        stream.synchronize()
        _call("EncodeRetrieveBitstream", self._handle, self._state, None, byref(size), queue)
        file = np.empty(size.value, np.uint8)
        _call("EncodeRetrieveBitstream", self._handle, self._state, file.ctypes, byref(size), queue)
        stream.synchronize()
        return file[: size.value]

    def close(self) -> None:
        _call("EncoderParamsDestroy", self._settings)
        _call("EncoderStateDestroy", self._state)


def _describe(planes: Sequence[DeviceImage]) -> Array:
    table = np.zeros(1, _IMAGE)
    table["planes"][0, : len(planes)] = [plane.ptr for plane in planes]
    table["pitches"][0, : len(planes)] = [plane.pitch for plane in planes]
    return table


def _call(name: str, *arguments: Any) -> None:
    if (library := _library()) is None:
        raise Refusal("nvJPEG was not found")
    if status := getattr(library, "nvjpeg" + name)(*arguments):
        raise Refusal(f"nvjpeg{name} gave status {status}")


@cache
def _library() -> ctypes.CDLL | None:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("nvjpeg").abs_path)
    except (ImportError, RuntimeError, OSError):
        return None
