"""Images on the GPU to their IDAT chunks: Paeth filter, run-length matches and a Huffman code per strip."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, ReadOptions, WriteOptions
from gpuproc.codecs.gpu import Encoder, Payloads
from gpuproc.codecs.png import chunks
from gpuproc.codecs.registry import decode_unchanged, read_header_of
from gpuproc.core.spec import PITCH_ALIGNMENT, Bytes, Column, Spec
from gpuproc.cuda.copying import Rows
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, spread, struct

FILTER = Kernel("codecs/png/encode.cu", "png_filter")
CHOOSE_CODES = Kernel("codecs/png/encode.cu", "png_choose_codes")
LAY_OUT = Kernel("codecs/png/encode.cu", "png_lay_out")
WRITE = Kernel("codecs/png/encode.cu", "png_write")
JOB = struct(
    ("image", IMAGE),
    ("pixel_bytes", "u4"),
    ("sample_bytes", "u4"),
    ("predicted", "u4"),
    ("filtered", "u8"),
    ("chunks", "u8"),
    ("first_strip", "u4"),
    ("strip_count", "u4"),
)

STRIP_BYTES = 32768
_WARP = 32
_STRIP_RECORD_BYTES = 912
# A chunk's length, tag and CRC and a stored block's header; zlib's header and checksum.
_STRIP_OVERHEAD, _STREAM_OVERHEAD = 12 + 5, 2 + 4
# An image's share of the tables of jobs, strips and sizes is at most this more than its strips' records.
_TABLE_BYTES = 3 * PITCH_ALIGNMENT
# The kernels count bytes in 32 bits.
_MAX_FILTERED_BYTES = 2**31 - 1
_SAMPLE_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16))


class PngEncoder(Encoder):
    def takes(self, format: Format, spec: Spec) -> bool:
        return format.name == "png" and accepts(spec)

    def scratch_bytes(self, format: Format, spec: Spec) -> int:
        return device_bytes(spec)

    def encode(self, lane: Lane, images: Images, format: Format, options: WriteOptions) -> Payloads:
        return Payloads(encode(lane, images, ids=chunks.holds_ids(images.spec, options.tags)))

    def frame(
        self, payload: memoryview, spec: Spec, format: Format, options: WriteOptions
    ) -> Sequence[Bytes]:
        tags = options.tags
        pieces = chunks.preamble(spec, tags), payload, chunks.END
        if tags.last_channel == "premultiplied" and spec.channels in (2, 4):
            # PNG's alpha is straight. Premultiplied input is rare, so the host encodes it again.
            file = b"".join(pieces)
            return format.encode(
                decode_unchanged(file, read_header_of(file, ReadOptions(spec.pixels))).image, options
            )
        return pieces


def accepts(spec: Spec) -> bool:
    return spec.dtype in _SAMPLE_TYPES and spec.pixels > 0 and _filtered_bytes(spec) <= _MAX_FILTERED_BYTES


def device_bytes(spec: Spec) -> int:
    """The most that one image adds to the memory that `encode` takes from its lane."""
    strips, filtered_room, chunks_room = _needs(_filtered_bytes(spec))
    return filtered_room + chunks_room + strips * _STRIP_RECORD_BYTES + _TABLE_BYTES


def encode(lane: Lane, images: Images, ids: bool = False) -> Rows:
    """Encode the IDAT chunks of each image, and wait for them. A palette's `ids` are not filtered."""
    count, spec = images.count, images.spec
    strip_counts, filtered_room, chunks_room = _needs(spread(_filtered_bytes(spec), count))
    filtered, _ = lane.allocate_each(filtered_room + chunks_room, count)
    starts, strip_total = filtered + filtered_room, int(strip_counts.sum())
    places = filtered, starts, strip_counts.cumsum() - strip_counts, strip_counts
    form = spec.pixel_bytes, spec.dtype.itemsize, 0 if ids else 0xFFFFFFFF
    table = lane.upload(records(JOB, count, images.descriptor, *form, *places))
    strips = lane.allocate(strip_total * _STRIP_RECORD_BYTES)
    sizes = lane.allocate(4 * count)
    lane.launch(FILTER[()], strip_total, _WARP, table, np.uint32(count), strips)
    lane.launch(CHOOSE_CODES[()], strip_total, _WARP, table, strips)
    lane.launch(LAY_OUT[()], count, _WARP, table, strips, sizes)
    lane.launch(WRITE[()], strip_total, _WARP, table, strips)
    return Rows(starts, 0, lane.download(sizes, np.uint32).astype(np.int64), 1)


def _filtered_bytes(spec: Spec) -> int:
    return (spec.row_bytes + 1) * spec.height


def _needs(filtered: Column) -> tuple[Column, Column, Column]:
    """The number of strips, and the room for the filtered bytes and for the chunks if nothing compresses."""
    strips = (filtered + STRIP_BYTES - 1) // STRIP_BYTES
    stored = filtered + strips * _STRIP_OVERHEAD + _STREAM_OVERHEAD
    return strips, filtered + -filtered % PITCH_ALIGNMENT, stored + -stored % PITCH_ALIGNMENT
