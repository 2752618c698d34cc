"""Decode TIFF files that are in device memory: segments are decompressed, then placed in the image."""

from array import array
from operator import add

import numpy as np

from gpuproc.codecs.base import Header
from gpuproc.codecs.gpu import Decoder, Description, targets_of
from gpuproc.codecs.reading import damaged, over_limit
from gpuproc.codecs.tiff.segments import DEFLATE, LZW, PACKBITS, STORED, Segments
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Column, ceil_div, round_up
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, struct

INFLATE = Kernel("codecs/tiff/inflate.cu", "tiff_inflate")
EXPAND_LZW = Kernel("codecs/tiff/lzw.cu", "tiff_lzw")
UNPACK = Kernel("codecs/tiff/packbits.cu", "tiff_packbits")
PLACE = Kernel("codecs/tiff/place.cu", "tiff_place")
_EXPANDERS = {DEFLATE: (INFLATE, 128), LZW: (EXPAND_LZW, 256), PACKBITS: (UNPACK, 32)}
_PLACE_THREADS, _RUNS_A_BLOCK = 128, 4

# One block expands a segment while the whole batch waits, so larger ones are for the host.
_MOST_SEGMENT_BYTES = {DEFLATE: 8 << 20, LZW: 8 << 20, PACKBITS: 1 << 20}
_MOST_TILE_PIXELS = 4096 * 4096
_MOST_RUNS = 1 << 31
# As in inflate.cu and decode.cuh.
_INFLATE_PADDING = 1024
_JOB = struct(
    *((name, "u8") for name in ("file", "extents", "expanded", "room", "first_segment", "first_run")),
    ("image", IMAGE),
    *((name, "u4") for name in ("segment_width", "segment_height", "channels", "sample_bytes")),
    *((name, "u4") for name in ("predictor", "big_endian", "tiled", "rejected")),
)


class TiffDecoder(Decoder):
    def takes(self, header: Header, size: int) -> bool:
        segments: Segments | None = header.segments
        if segments is None:
            return False
        spec, pixels = header.spec, segments.width * segments.height
        return (
            pixels * spec.pixel_bytes <= _MOST_SEGMENT_BYTES.get(segments.compression, size)
            and (not segments.tiled or pixels <= _MOST_TILE_PIXELS)
            and ceil_div(spec.width, segments.width) * spec.height < _MOST_RUNS
        )

    def extent(self, header: Header, size: int) -> tuple[int, int]:
        """For a file with several pages, upload only the part that has this page's pixels."""
        if header.frames == 1:
            return 0, size
        try:
            offsets, sizes = _extents(header.segments).tolist()
        except InputError:
            return 0, 0
        start = min(_start(offsets), size)
        return start, min(max(map(add, offsets, sizes), default=0), size) - start

    def describe(self, header: Header, data: memoryview) -> Description:
        """The notes are each segment's offset and size."""
        segments: Segments = header.segments
        form = segments.predictor << 2 | segments.big_endian << 1 | segments.tiled
        numbers = segments.compression, segments.width, segments.height, form
        return Description(numbers, _checked_extents(header, len(data)).tobytes())

    def scratch_bytes(self, header: Header, size: int, description: Description) -> int:
        segments: Segments = header.segments
        whole = segments.width * segments.height * header.spec.pixel_bytes
        return int(_room(segments.compression, whole)) * len(segments.offsets)

    def decode(self, lane: Lane, files: Array) -> Array:
        # Sorting puts the files of each compression together in the table.
        order = np.argsort(files["numbers"][:, 0], kind="stable")
        files, count = files[order], len(files)
        compression, width, height, form = files["numbers"].T
        across = ceil_div(files["width"], width)
        segments, runs = across * ceil_div(files["height"], height), across * files["height"]
        room = _room(compression, width * height * files["channels"] * files["sample_bytes"])
        expanded, compressed = np.zeros(count, np.int64), compression != STORED
        expanded[compressed] = lane.allocate_each((room * segments)[compressed], int(compressed.sum()))[0]
        before = segments.cumsum() - segments
        firsts = before - before[np.searchsorted(compression, compression)], runs.cumsum() - runs
        places = files["data"], files["notes"], expanded, room, *firsts, targets_of(files)
        shape = width, height, files["channels"], files["sample_bytes"]
        jobs = lane.upload(records(_JOB, count, *places, *shape, form >> 2, form >> 1 & 1, form & 1, 0))
        for code, (kernel, threads) in _EXPANDERS.items():
            start, end = np.searchsorted(compression, (code, code + 1)).tolist()
            if start < end:
                part = np.uint64(jobs.ptr + start * _JOB.itemsize), np.uint32(end - start)
                lane.launch(kernel[()], int(segments[start:end].sum()), threads, *part)
        blocks = ceil_div(int(runs.sum()), _RUNS_A_BLOCK)
        lane.launch(PLACE[()], blocks, _PLACE_THREADS, jobs, np.uint32(count))
        rejected = np.empty(count, bool)
        rejected[order] = lane.download(jobs, _JOB)["rejected"]
        return rejected


def _room(compression: Column, segment_bytes: Column) -> Column:
    return round_up(segment_bytes + (compression == DEFLATE) * _INFLATE_PADDING, 16) * (compression != STORED)


def _extents(segments: Segments) -> Array:
    try:
        # Unlike NumPy, `array` refuses what is negative or no integer.
        return np.array([array("Q", tuple(each)) for each in (segments.offsets, segments.sizes)])
    except (TypeError, ValueError, OverflowError):
        raise damaged("the TIFF's offsets and sizes are not two lists of numbers of equal length") from None


def _start(offsets: list[int]) -> int:
    """Return an aligned offset before the first segment, whose own offset must not become 0 (missing)."""
    return max(min(offsets, default=0) - 1, 0) // 16 * 16


def _checked_extents(header: Header, file_size: int) -> Array:
    spec, segments = header.spec, header.segments
    count = ceil_div(spec.width, segments.width) * ceil_div(spec.height, segments.height)
    offsets, sizes = extents = _extents(segments)
    if header.frames > 1:
        offsets -= np.uint64(_start(offsets.tolist()))
    if len(sizes) != count or extents.min() == 0 or extents.max() > file_size:
        raise damaged("the TIFF lacks some segments")
    # Segments that share their bytes could make a small file take any time.
    if (offsets + sizes).max() > file_size or sizes.sum() > file_size:
        raise damaged("the TIFF's segments are larger than the file")
    if segments.compression == STORED:
        run_bytes = segments.width * spec.pixel_bytes
        last_rows = segments.height if segments.tiled else (spec.height - 1) % segments.height + 1
        if (sizes[:-1] != run_bytes * segments.height).any() or sizes[-1] != run_bytes * last_rows:
            raise damaged("the TIFF's segments are not the size of their pixels")
    elif sizes.max() >= 2 * _MOST_SEGMENT_BYTES[segments.compression]:
        raise over_limit("the TIFF has a segment that would hold up the batch")
    return extents.T
