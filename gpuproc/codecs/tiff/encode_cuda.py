"""Encode images on the GPU as TIFF strips: deflated after the horizontal predictor, or uncompressed."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, WriteOptions
from gpuproc.codecs.gpu import Encoder, Payloads
from gpuproc.codecs.tiff.directory import is_deflated, preamble
from gpuproc.codecs.tiff.exif import with_exif
from gpuproc.core.spec import Bytes, Column, Spec, ceil_div, round_up
from gpuproc.cuda.copying import Rows
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, spread, struct

CHOOSE_CODES = Kernel("codecs/tiff/encode.cu", "tiff_choose_codes")
WRITE = Kernel("codecs/tiff/encode.cu", "tiff_write")

_WARP = 32
_STRIP_BYTES = 1 << 16
# A strip has at least one row, and huffman.cuh takes fewer than 2^19 symbols.
_MOST_ROW_BYTES = (1 << 19) - 2
# Larger images may need BigTIFF, which the host writes.
_MOST_BYTES = 1 << 31
# As in encode.cu.
_CODES_BYTES = 324
_JOB = struct(
    ("image", IMAGE),
    ("payload", "u8"),
    *((name, "u4") for name in ("pixel_bytes", "sample_bytes", "strip_rows", "first_strip", "strip_count")),
    ("payload_bytes", "u4"),
)
# A strip's size, zlib's frame, a block's header of 288 lengths of up to 7 bits, its end, and padding.
_STRIP_OVERHEAD = 288


class TiffEncoder(Encoder):
    def takes(self, format: Format, spec: Spec) -> bool:
        if format.name != "tiff" or not 0 < spec.nbytes <= _MOST_BYTES:
            return False
        return not is_deflated(spec.dtype) or spec.row_bytes <= _MOST_ROW_BYTES

    def scratch_bytes(self, format: Format, spec: Spec) -> int:
        if not is_deflated(spec.dtype):
            return 0
        _, strips = _strips(spec)
        return int(_room(spec, strips) + strips * _CODES_BYTES)

    def encode(self, lane: Lane, images: Images, format: Format, options: WriteOptions) -> Payloads:
        count, spec = images.count, images.spec
        if not is_deflated(spec.dtype):
            return Payloads(Rows.of(images))
        rows, strips = (spread(column, count) for column in _strips(spec))
        payloads, _ = lane.allocate_each(_room(spec, strips), count)
        numbers = spec.pixel_bytes, spec.dtype.itemsize, rows, strips.cumsum() - strips, strips, 0
        jobs = lane.upload(records(_JOB, count, images.descriptor, payloads, *numbers))
        total = int(strips.sum())
        codes = lane.allocate(total * _CODES_BYTES)
        for kernel in CHOOSE_CODES, WRITE:
            lane.launch(kernel[()], total, _WARP, jobs, np.uint32(count), codes)
        return Payloads(Rows(payloads, 0, lane.download(jobs, _JOB)["payload_bytes"].astype(np.int64), 1))

    def frame(
        self, payload: memoryview, spec: Spec, format: Format, options: WriteOptions
    ) -> Sequence[Bytes]:
        if is_deflated(spec.dtype):
            rows, strips = map(int, _strips(spec))
            sizes, payload = np.frombuffer(payload, "<u4", strips).astype(np.int64), payload[4 * strips :]
        else:
            rows, sizes = spec.height, np.array([len(payload)])
        padded = round_up(sizes, 4)
        head = preamble(spec, rows, padded.cumsum() - padded, sizes, options.tags)
        return with_exif((head, payload), options.tags.exif)


def _strips(spec: Spec) -> tuple[Column, Column]:
    """The rows of a strip, and the number of strips."""
    rows = np.minimum(np.maximum(_STRIP_BYTES // spec.row_bytes, 1), spec.height)
    return rows, ceil_div(spec.height, rows)


def _room(spec: Spec, strips: Column) -> Column:
    """An optimal code does no worse than 9 bits for every symbol."""
    return spec.nbytes + spec.nbytes // 8 + strips * _STRIP_OVERHEAD
