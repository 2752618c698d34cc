"""Formats that are a short header and then the pixels as they lie in memory."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, Header, RawLayout, ReadAt, WriteOptions
from gpuproc.codecs.reading import several_images
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Bytes, Spec

_MAX_STRAY_WHITESPACE = 64


class RawFormat(Format):
    @abstractmethod
    def raw_prefix(self, spec: Spec) -> tuple[bytes, RawLayout]: ...

    def decode(self, data: Bytes, header: Header) -> Array:
        spec, layout = header.spec, header.raw
        assert layout is not None
        stored = spec.dtype.newbyteorder(">" if layout.big_endian else "<")
        rows = payload(data, layout.offset, spec.nbytes).view(stored).reshape(spec.shape)
        return (rows[::-1] if layout.bottom_up else rows).astype(spec.dtype, order="C")

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        prefix, layout = self.raw_prefix(Spec.of(image))
        stored = image.dtype.newbyteorder(">" if layout.big_endian else "<")
        return [prefix, bytes_of(np.ascontiguousarray(image[::-1] if layout.bottom_up else image, stored))]


def bytes_of(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def payload(data: Bytes, offset: int, size: int) -> Array:
    if len(data) < offset + size:
        raise InputError(f"the file is truncated: {offset + size - len(data):,} bytes of pixels are missing")
    return np.frombuffer(data, np.uint8, size, offset)


def find_payload(read: ReadAt, file_size: int, header_end: int, size: int) -> int:
    """Where the pixels start after a text header.

    One whitespace byte should end the header, but writers also leave CRLF or a space before the newline.
    Pixels can look like whitespace, so it is the file's length that tells.
    """
    extra = file_size - header_end - size
    if extra <= 0:
        return header_end
    after = read(header_end + size, min(extra, _MAX_STRAY_WHITESPACE))
    if extra <= _MAX_STRAY_WHITESPACE:
        before = read(header_end - 1, extra + 1)
        in_header = before.isspace() and before.endswith(b"\n")
        if before == b"\r\n" or (in_header and not after.isspace()):
            return header_end + extra
        if after.isspace() and not before[:2].isspace():
            return header_end
    if after.lstrip()[:2] == read(0, 2):
        raise several_images("images, one after another")
    raise InputError(f"the file is {extra:,} bytes longer than its header says, so the header may be wrong")
