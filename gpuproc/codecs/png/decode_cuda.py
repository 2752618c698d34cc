"""Decode PNG files that are in device memory."""

from gpuproc.codecs.base import Header, ReadOptions
from gpuproc.codecs.gpu import Decoder, Description, targets_of
from gpuproc.codecs.png import chunks
from gpuproc.codecs.png.expand_cuda import expand
from gpuproc.codecs.reading import changed, from_memory, unsupported
from gpuproc.codecs.turning import decode_upright, stored_spec, turning_bytes
from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Column, Spec, ceil_div, round_up
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, struct

GATHER = Kernel("codecs/png/gather.cu", "gather_idat")
INFLATE = Kernel("codecs/png/inflate.cu", "inflate")
UNFILTER = Kernel("codecs/png/unfilter.cu", "unfilter")
THREADS = {GATHER: 256, INFLATE: 512, UNFILTER: 128}

# As in decode.cuh.
_MOST_BYTES = 1 << 28
_FILTERED_PADDING = 4096
_JOB = struct(
    *((name, "u8") for name in ("file", "stream", "filtered")),
    ("image", IMAGE),
    *((name, "u4") for name in ("file_size", "row_bytes", "pixel_bytes", "sample_bytes")),
    ("stream_size", "u4"),
    ("rejected", "u4"),
)
_REJECTED_OFFSET = dict(_JOB.fields or ())["rejected"][1]
_PLAIN = Description()
_READINGS = {
    (orient, ids): ReadOptions(orient=orient, palette_ids=ids)
    for orient in (False, True)
    for ids in (False, True)
}
# Ids of under 8 bits are unpacked through a palette whose first channel is the id.
_OWN_IDS = bytes(number for number in range(16) for _ in "rgb")


class PngDecoder(Decoder):
    """Decodes PNG files that are neither interlaced nor animated.

    A description's numbers are the orientation, the depth, the palette's colours and the bytes of tRNS. The
    last three are 0 where the stored samples are the pixels. Its notes are the contents of PLTE and tRNS.
    """

    def takes(self, header: Header, size: int) -> bool:
        return (
            header.format.name == "png"
            and header.frames == 1
            and not header.whole
            and accepts(header.spec, size)
        )

    def describe(self, header: Header, data: memoryview) -> Description:
        if header.plain:
            return _PLAIN if header.orientation == 1 else Description((header.orientation, 0, 0, 0))
        ids = header.tags.palette is not None
        info = chunks.read_info(from_memory(data), _READINGS[header.orientation != 1, ids])
        spec = stored_spec(header)
        if info.interlaced:
            raise unsupported("an interlaced PNG is for the host")
        found = info.width, info.height, info.channels, ceil_div(info.depth, 8), info.orientation
        promised = spec.width, spec.height, spec.channels, spec.dtype.itemsize, header.orientation
        if found != promised or not (info.depth < 8 or info.palette or info.transparency):
            raise changed()
        palette = _OWN_IDS if ids else info.palette
        numbers = info.orientation, info.depth, len(palette) // 3, len(info.transparency)
        return Description(numbers, palette + info.transparency)

    def scratch_bytes(self, header: Header, size: int, description: Description) -> int:
        if description is _PLAIN:
            spec = header.spec
            return _filtered_bytes(spec.row_bytes, spec.height) + (size if size > spec.device_bytes else 0)
        spec = stored_spec(header)
        bits = int(_pixel_bits(spec.channels, spec.dtype.itemsize, *description.numbers[1:]))
        row_bytes = ceil_div(spec.width * bits, 8)
        rows = round_up(row_bytes, PITCH_ALIGNMENT) * spec.height
        apart = (0 if header.plain else rows) + (size if size > rows else 0)
        return _filtered_bytes(row_bytes, spec.height) + apart + turning_bytes(header)

    def decode(self, lane: Lane, files: Array) -> Array:
        return decode_upright(lane, files, files["numbers"][:, 0], _decode_as_stored)


def accepts(spec: Spec, file_size: int) -> bool:
    """True if the file fits the kernels' limits. Either side may be the stored height, at a byte per row."""
    width, height = spec.width, spec.height
    filtered = width * height * spec.channels * spec.dtype.itemsize + width + height
    return file_size < _MOST_BYTES and filtered < _MOST_BYTES - _FILTERED_PADDING


def _decode_as_stored(lane: Lane, files: Array) -> Array:
    count, sizes, form = len(files), files["size"], files["numbers"].T[1:]
    rows, pitch, width, height = targets_of(files)
    pixel_bytes = files["channels"] * files["sample_bytes"]
    row_bytes = width * pixel_bytes
    (packed,) = form[0].nonzero()
    if len(packed):
        # These are unfiltered into rows of their own.
        bits = _pixel_bits(files["channels"], files["sample_bytes"], *form)
        pixel_bytes, row_bytes = ceil_div(bits, 8), ceil_div(width * bits, 8)
        rows, pitch = rows.copy(), pitch.copy()
        pitch[packed] = round_up(row_bytes[packed], PITCH_ALIGNMENT)
        rows[packed] = lane.allocate_each((pitch * height)[packed], len(packed))[0]
    # If it fits, the joined stream uses the memory that the unfiltered rows will fill later.
    streams, apart = rows.copy(), sizes > pitch * height
    streams[apart] = lane.allocate_each(sizes[apart], int(apart.sum()))[0]
    filtered, _ = lane.allocate_each(_filtered_bytes(row_bytes, height), count)
    stored, numbers = (rows, pitch, width, height), (sizes, row_bytes, pixel_bytes, files["sample_bytes"])
    jobs = lane.upload(records(_JOB, count, files["data"], streams, filtered, stored, *numbers, 0, 0))
    for kernel, threads in THREADS.items():
        lane.launch(kernel[()], count, threads, jobs)
    if len(packed):
        flags = jobs.ptr + _JOB.itemsize * packed + _REJECTED_OFFSET
        expand(lane, files[packed], tuple(column[packed] for column in stored), flags)
    return lane.download(jobs, _JOB)["rejected"] != 0


def _pixel_bits(
    channels: Column, sample_bytes: Column, depth: Column, colors: Column, transparency_bytes: Column
) -> Column:
    """Return the stored bits per pixel. Plain arithmetic works on columns, and is fast for one file too."""
    samples = 1 + (colors == 0) * (channels - 1 - (transparency_bytes > 0))
    return samples * (depth + 8 * sample_bytes * (depth == 0))


def _filtered_bytes(row_bytes: Column, height: Column) -> Column:
    return (row_bytes + 1) * height + _FILTERED_PADDING
