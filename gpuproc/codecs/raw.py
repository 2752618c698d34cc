"""Formats that are a short header and then the pixels as they lie in memory."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuproc.codecs.base import Format, Header, RawLayout, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.reading import chosen_frame, damaged, over_limit, part_of, shifted
from gpuproc.core.limits import MAX_HEADER_SEGMENTS
from gpuproc.core.spec import Array, Bytes, Spec

_MAX_STRAY_WHITESPACE = 64
_NEXT_IMAGE = re.compile(rb"\s*P([1-6fF])[\s#]")


class RawFormat(Format):
    """An uncompressed format. Files that are concatenated are read as the frames of one file."""

    @abstractmethod
    def raw_prefix(self, spec: Spec) -> tuple[bytes, RawLayout]: ...

    @abstractmethod
    def read_one(self, read: ReadAt, size: int, options: ReadOptions) -> tuple[Header, int]:
        """The header of the image that comes first, and where the next one starts, or 0."""

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        starts = options.frame_index
        if starts is None:
            header, step = self.read_one(read, file_size, options)
            if not step:
                return header
            starts = self._starts(read, file_size, options, step)
        start = starts[chosen_frame(options, len(starts), "images, one after another")]
        header, _ = self.read_one(shifted(read, start), file_size - start, options)
        raw = header.raw and replace(header.raw, offset=start + header.raw.offset)
        return header._replace(raw=raw, frames=len(starts), frame_index=starts)

    def _starts(self, read: ReadAt, file_size: int, options: ReadOptions, step: int) -> list[int]:
        starts = [0]
        while step:
            if len(starts) == MAX_HEADER_SEGMENTS:
                raise over_limit(f"the file has over {MAX_HEADER_SEGMENTS:,} images")
            starts.append(start := starts[-1] + step)
            _, step = self.read_one(shifted(read, start), file_size - start, options)
        return starts

    def own_bytes(self, data: Bytes, header: Header, options: ReadOptions) -> Bytes:
        """Return the bytes of the chosen frame, from its header up to the next frame's."""
        frame, starts = options.frame or 0, header.frame_index or [0]
        end = starts[frame + 1] if frame + 1 < len(starts) else len(data)
        return part_of(data, starts[frame], end - starts[frame])

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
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
        raise damaged(f"the file is truncated: {offset + size - len(data):,} bytes of pixels are missing")
    return np.frombuffer(part_of(data, offset, size), np.uint8)


class Payload(NamedTuple):
    """The place of an image's pixels. `following` is where the next image starts, or 0."""

    offset: int
    following: int = 0
    warnings: tuple[str, ...] = ()


def find_payload(read: ReadAt, file_size: int, header_end: int, spec: Spec) -> Payload:
    """Find where the pixels start after a text header.

    One whitespace byte should end the header, but writers also leave CRLF or a space before the newline.
    Pixels can look like whitespace, so the file's length decides.
    """
    end = header_end + spec.nbytes
    extra = file_size - end
    if extra <= 0 or not spec.nbytes:
        return Payload(header_end)
    after = read(end, min(extra, _MAX_STRAY_WHITESPACE))
    if extra <= _MAX_STRAY_WHITESPACE:
        before = read(header_end - 1, extra + 1)
        in_header = before.isspace() and before.endswith(b"\n")
        if before == b"\r\n" or (in_header and not after.isspace()):
            return Payload(header_end + extra)
        if after.isspace() and not before[:2].isspace():
            return Payload(header_end)
    ending, too_long = read(header_end - 1, 2), f"the file is {extra:,} bytes longer than its header says"
    if ending.isspace() and ending[0] != ord("\n"):
        raise damaged(f"{too_long}, so where its pixels start is in doubt")
    following = _NEXT_IMAGE.match(after)
    if following and following[1].isdigit() == read(1, 1).isdigit():
        return Payload(header_end, end + following.start(1) - 1)
    # A surplus of whole rows, columns or channels suggests a wrong header, not trailing data.
    if extra % spec.row_bytes == 0 or extra % (spec.height * spec.pixel_bytes) == 0:
        raise damaged(f"{too_long}, so the header may be wrong")
    return Payload(header_end, 0, (too_long,))
