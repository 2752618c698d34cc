"""Images on the GPU to their IDAT chunks: Paeth filter, run-length matches and a Huffman code per strip."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Spec
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import IMAGE, Lane, struct

FILTER = Kernel("codecs/png/encode.cu", "png_filter")
CHOOSE_CODES = Kernel("codecs/png/encode.cu", "png_choose_codes")
LAY_OUT = Kernel("codecs/png/encode.cu", "png_lay_out")
WRITE = Kernel("codecs/png/encode.cu", "png_write")
JOB = struct(
    ("image", IMAGE),
    ("pixel_bytes", "u4"),
    ("sample_bytes", "u4"),
    ("filtered", "u8"),
    ("chunks", "u8"),
    ("first_strip", "u4"),
    ("strip_count", "u4"),
)

STRIP_BYTES = 32768
_WARP = 32
_STRIP_RECORD_BYTES = 904
# A chunk's length, tag and CRC and a stored block's header; zlib's header and checksum.
_STRIP_OVERHEAD, _STREAM_OVERHEAD = 12 + 5, 2 + 4
# An image's share of the tables of jobs, strips and sizes is at most this more than its strips' records.
_TABLE_BYTES = 3 * PITCH_ALIGNMENT
# The kernels count bytes in 32 bits.
_MAX_FILTERED_BYTES = 2**31 - 1
_SAMPLE_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16))

_Sizes = TypeVar("_Sizes", int, Array)


def accepts(spec: Spec) -> bool:
    return spec.dtype in _SAMPLE_TYPES and spec.pixels > 0 and _filtered_bytes(spec) <= _MAX_FILTERED_BYTES


def device_bytes(spec: Spec) -> int:
    """The most that one image adds to the memory that `encode` takes from its lane."""
    strips, filtered_room, chunks_room = _needs(_filtered_bytes(spec))
    return filtered_room + chunks_room + strips * _STRIP_RECORD_BYTES + _TABLE_BYTES


def encode(lane: Lane, images: Sequence[DeviceImage]) -> Callable[[], list[Buffer]]:
    """Queue the work. The result waits for it, and gives all that lies between each preamble and IEND."""
    if not images:
        return list
    jobs = np.array(
        [(image.descriptor, image.spec.pixel_bytes, image.dtype.itemsize, 0, 0, 0, 0) for image in images],
        JOB,
    )
    widths = jobs["image"]["width"].astype(np.int64)
    strip_counts, filtered_room, chunks_room = _needs(
        (widths * jobs["pixel_bytes"] + 1) * jobs["image"]["height"]
    )
    room, strip_total = filtered_room + chunks_room, int(strip_counts.sum())
    memory = lane.allocate(int(room.sum()))
    starts = room.cumsum() - room
    chunk_starts = starts + filtered_room
    jobs["filtered"], jobs["chunks"] = memory.ptr + starts, memory.ptr + chunk_starts
    jobs["first_strip"], jobs["strip_count"] = strip_counts.cumsum() - strip_counts, strip_counts

    table = lane.upload(jobs)
    strips = lane.allocate(strip_total * _STRIP_RECORD_BYTES)
    sizes = lane.allocate(4 * len(jobs))
    lane.launch(FILTER[()], strip_total, _WARP, table, np.uint32(len(jobs)), strips)
    lane.launch(CHOOSE_CODES[()], strip_total, _WARP, table, strips)
    lane.launch(LAY_OUT[()], len(jobs), _WARP, table, strips, sizes)
    lane.launch(WRITE[()], strip_total, _WARP, table, strips)
    download = lane.download_later(sizes, np.uint32)
    return lambda: list(map(memory.part, chunk_starts.tolist(), download().tolist()))


def _filtered_bytes(spec: Spec) -> int:
    return (spec.row_bytes + 1) * spec.height


def _needs(filtered: _Sizes) -> tuple[_Sizes, _Sizes, _Sizes]:
    """The number of strips, and the room for the filtered bytes and for the chunks if nothing compresses."""
    strips = (filtered + STRIP_BYTES - 1) // STRIP_BYTES
    chunks = filtered + strips * _STRIP_OVERHEAD + _STREAM_OVERHEAD
    return strips, filtered + -filtered % PITCH_ALIGNMENT, chunks + -chunks % PITCH_ALIGNMENT
