"""Uncompressed formats: from the file straight into pinned memory, with flips and byte swaps on the GPU."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, Header, RawLayout, WriteOptions
from gpuproc.codecs.gpu import Decoder, Description, Encoder, Payloads, by_type
from gpuproc.core.spec import Array, Bytes, Column, Spec
from gpuproc.cuda.copying import Rows
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.rearrange import View, rearrange
from gpuproc.cuda.tables import Images


class RawDecoder(Decoder):
    def takes(self, header: Header, size: int) -> bool:
        return header.raw is not None

    def extent(self, header: Header, size: int) -> tuple[int, int]:
        assert header.raw is not None
        return header.raw.offset, header.spec.nbytes

    def describe(self, header: Header, data: memoryview) -> Description:
        assert header.raw is not None
        return Description((header.raw.bottom_up, header.raw.big_endian, 0, 0))

    def scratch_bytes(self, header: Header, size: int, description: Description) -> int:
        return 0

    def decode(self, lane: Lane, files: Array) -> Array:
        for some, images in by_type(files, files["numbers"][:, 0] * 2 + files["numbers"][:, 1]):
            layout = RawLayout(0, *map(bool, some["numbers"][0, :2]))
            rearrange(lane, _view(images.spec, some["data"], images.spec.row_bytes, layout), images)
        return np.zeros(len(files), bool)


class RawEncoder(Encoder):
    def takes(self, format: Format, spec: Spec) -> bool:
        return format.raw_prefix(spec) is not None

    def scratch_bytes(self, format: Format, spec: Spec) -> int:
        return 0 if _is_native(_prefix(format, spec)[1]) else spec.device_bytes

    def encode(self, lane: Lane, images: Images, format: Format, options: WriteOptions) -> Payloads:
        spec = images.spec
        _, layout = _prefix(format, Spec(1, 1, spec.channels, spec.dtype))
        if _is_native(layout):
            return Payloads(Rows.of(images))
        stored = lane.images(spec, images.count)
        rearrange(lane, _view(spec, images.ptr, images.pitch, layout), stored)
        return Payloads(Rows.of(stored))

    def frame(
        self, payload: memoryview, spec: Spec, format: Format, options: WriteOptions
    ) -> Sequence[Bytes]:
        prefix, layout = _prefix(format, spec)
        if options.tags.white and "white" in format.carries:
            stored = spec.dtype.newbyteorder(">" if layout.big_endian else "<")
            return format.encoded(
                np.frombuffer(payload, stored).reshape(spec.shape).astype(spec.dtype), options
            )
        return prefix, payload


def _prefix(format: Format, spec: Spec) -> tuple[bytes, RawLayout]:
    prefix = format.raw_prefix(spec)
    assert prefix is not None
    return prefix


def _is_native(layout: RawLayout) -> bool:
    return not (layout.bottom_up or layout.big_endian)


def _view(spec: Spec, origin: Column, pitch: Column, layout: RawLayout) -> View:
    view = View.of_rows(spec, origin, pitch, layout.big_endian)
    return view.upside_down() if layout.bottom_up else view
