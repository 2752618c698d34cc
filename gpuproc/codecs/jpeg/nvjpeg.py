"""NVIDIA's nvJPEG library, through ctypes. A handle may be shared by threads; a state may not."""

import ctypes
import threading
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_void_p
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gpuproc.codecs.jpeg.planes import Picture
from gpuproc.cuda.gpu import Gpu, Stream
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import struct

# The values of nvjpeg.h.
GPU_HYBRID, HARDWARE = 2, 3
_UPSAMPLE_SMOOTHLY = 1 << 5  # As libjpeg does. Without it colours differ by up to 49.
_OUTPUT_FORMATS = {1: 2, 3: 5}  # By channels: Y, interleaved RGB.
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


@dataclass(frozen=True, slots=True)
class Handle:
    """`engines` is how many files the hardware decodes at once; 0 for the hybrid decoder."""

    pointer: c_void_p
    engines: int


def handle(gpu: Gpu, backend: int) -> Handle | None:
    """None if the library or the card lacks it. Making one takes 0.3 s, so the process keeps it."""
    with _creating:
        return _handle(gpu, backend)


@cache
def _handle(gpu: Gpu, backend: int) -> Handle | None:
    pointer, engines, cores = c_void_p(), ctypes.c_uint(), ctypes.c_uint()
    try:
        with gpu.activated():
            _call("CreateEx", backend, None, None, _UPSAMPLE_SMOOTHLY, byref(pointer))
            if backend == HARDWARE:
                _call("GetHardwareDecoderInfo", pointer, byref(engines), byref(cores))
    except Refusal:
        return None
    return Handle(pointer, engines.value * cores.value)


class DecoderState:
    def __init__(self, handle: Handle, stream: Stream) -> None:
        self._handle, self._state, self._stream = handle.pointer, c_void_p(), stream
        _call("JpegStateCreate", self._handle, byref(self._state))

    def decode(self, files: Sequence[memoryview], images: Sequence[DeviceImage]) -> None:
        """Wait for images that are all grey or all colour. One bad file refuses them all."""
        _call(
            "DecodeBatchedInitialize",
            self._handle,
            self._state,
            len(files),
            1,
            _OUTPUT_FORMATS[images[0].channels],
        )
        starts = np.array([np.asarray(file).ctypes.data for file in files], np.uint64)
        sizes = np.array([len(file) for file in files], np.uint64)
        targets = _describe([[image] for image in images])
        tables = starts.ctypes, sizes.ctypes, targets.ctypes
        try:
            _call("DecodeBatched", self._handle, self._state, *tables, c_void_p(self._stream.ptr))
        finally:
            self._stream.synchronize()

    def close(self) -> None:
        _call("JpegStateDestroy", self._state)


class EncoderState:
    def __init__(self, handle: Handle, stream: Stream) -> None:
        self._handle, self._state, self._settings = handle.pointer, c_void_p(), c_void_p()
        _call("EncoderStateCreate", self._handle, byref(self._state), c_void_p(stream.ptr))
        _call("EncoderParamsCreate", self._handle, byref(self._settings), c_void_p(stream.ptr))
        self._stream, self._chosen = stream, (0, 0)

    def encode(self, picture: Picture, quality: int) -> memoryview:
        """Wait for the file."""
        stream = self._stream
        queue, subsampling = c_void_p(stream.ptr), _SUBSAMPLINGS[len(picture.planes)]
        if self._chosen != (quality, subsampling):
            _call("EncoderParamsSetQuality", self._settings, quality, queue)
            _call("EncoderParamsSetSamplingFactors", self._settings, subsampling, queue)
            self._chosen = quality, subsampling
        source, size = _describe([picture.planes]), c_size_t()
        layout = source.ctypes, subsampling, picture.width, picture.height
        _call("EncodeYUV", self._handle, self._state, self._settings, *layout, queue)
        stream.synchronize()
        _call("EncodeRetrieveBitstream", self._handle, self._state, None, byref(size), queue)
        file = np.empty(size.value, np.uint8)
        _call("EncodeRetrieveBitstream", self._handle, self._state, file.ctypes, byref(size), queue)
        stream.synchronize()
        return file[: size.value].data

    def close(self) -> None:
        _call("EncoderParamsDestroy", self._settings)
        _call("EncoderStateDestroy", self._state)


def _describe(pictures: Sequence[Sequence[DeviceImage]]) -> Any:
    table = np.zeros(len(pictures), _IMAGE)
    for row, planes in enumerate(pictures):
        table["planes"][row, : len(planes)] = [plane.ptr for plane in planes]
        table["pitches"][row, : len(planes)] = [plane.pitch for plane in planes]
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
