"""Baseline and progressive JPEG decoded by our own kernels, to exactly the host decoder's pixels."""

import numpy as np

from gpuproc.codecs.base import Header
from gpuproc.codecs.gpu import Decoder, Description, targets_of
from gpuproc.codecs.jpeg import progressive
from gpuproc.codecs.reading import changed
from gpuproc.codecs.turning import decode_upright, stored_spec, turning_bytes
from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Column, Rectangle, ceil_div, round_up
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, struct

DECODE_SCANS = Kernel("codecs/jpeg/scan.cu", "decode_scans")
WALK_SCANS = Kernel("codecs/jpeg/progressive_walk.cu", "walk_scans")
FILL_BLOCKS = Kernel("codecs/jpeg/progressive_fill.cu", "fill_blocks")
TRANSFORM_BLOCKS = Kernel("codecs/jpeg/pixels.cu", "transform_blocks")
JOIN_PLANES = Kernel("codecs/jpeg/pixels.cu", "join_planes")

# A frame header's sampling factors: grey, and 4:4:4, 4:2:2, 4:4:0, 4:2:0 and 4:1:1.
_SAMPLINGS = {b"\x11", b"\x22"} | {bytes((luma, 0x11, 0x11)) for luma in (0x11, 0x21, 0x12, 0x22, 0x41)}
# libjpeg does not smooth the colours of a picture narrower than this.
_NARROWEST = 5
# libjpeg does not read a picture with a longer side than this.
_LONGEST = 65500

# How far the smoothing of colours reaches, in pixels.
_MARGIN = 2

# As in decode.cuh and the kernels.
_MOST_BYTES = 1 << 28
_SCAN_THREADS, _WALK_THREADS, _PIXEL_THREADS = 512, 320, 128
_STREAM_PADDING, _MARK_BYTES = _WALK_THREADS + 4, 4
_BLOCK_BYTES, _PLANE_ALIGNMENT = 128, 32
_JOB = struct(
    *((name, "u8") for name in ("file", "coefficients", "quantizers", "stream", "marks")),
    *((name, IMAGE) for name in ("luma", "blue", "red", "image")),
    *(
        (name, "u4")
        for name in ("file_size", "start", "components", "across", "down", "units_a_row", "units")
    ),
    *((name, "u4") for name in ("units_in_image", "scan_units_a_row", "scan_units", "left", "top")),
    *((name, "u4") for name in ("units_a_restart", "whole", "out_of_range")),
)
_JOB_POINTER = struct(("job", "u8"))


class JpegDecoder(Decoder):
    """Decodes baseline and progressive JPEG.

    A description's numbers are:

    - the first scan's start and, from bit 31 on, the width and the height of a picture of which only a window
      is decoded;
    - the left and the top of that window, in 16 bits each;
    - `marks << 8 | luma's sampling`, where only a progressive file has marks;
    - the orientation.
    """

    def takes(self, header: Header, size: int) -> bool:
        spec, most_bytes = header.spec, progressive.MOST_BYTES if header.progressive else _MOST_BYTES
        usual = header.plain and header.samplings in _SAMPLINGS and stored_spec(header).width >= _NARROWEST
        return (
            usual
            and size < most_bytes
            and spec.pixels < _MOST_BYTES
            and max(spec.width, spec.height) <= _LONGEST
        )

    def describe(self, header: Header, data: memoryview) -> Description:
        """The kernel reads the tables of a baseline file."""
        info = header.parsed[1]
        sampling = info.samplings[0] if len(info.samplings) == 3 else 0x11
        if not header.progressive:
            return Description((min(info.first_scan_start, len(data)), 0, sampling, header.orientation))
        script = progressive.describe(data)
        if script[:3] != (info.width, info.height, info.samplings):
            raise changed()
        return Description((script.start, 0, script.marks << 8 | sampling, header.orientation), script.notes)

    def narrowed(
        self, header: Header, description: Description, needed: Rectangle
    ) -> tuple[Rectangle, Description] | None:
        start, _, sampling, orientation = description.numbers
        if header.progressive or orientation != 1:
            return None
        (x, y, width, height), whole = needed, header.spec
        # The window starts at a unit. Colours are smoothed differently at its edges, so it has a margin.
        left, top = max(x - _MARGIN, 0) & -8 * (sampling >> 4), max(y - _MARGIN, 0) & -8 * (sampling & 15)
        right, bottom = min(x + width + _MARGIN, whole.width), min(y + height + _MARGIN, whole.height)
        start |= (whole.width | whole.height << 16) << 31
        numbers = start, left | top << 16, sampling, orientation
        return Rectangle(left, top, right - left, bottom - top), Description(numbers)

    def scratch_bytes(self, header: Header, size: int, description: Description) -> int:
        spec, (marks, sampling) = stored_spec(header), divmod(description.numbers[2], 256)
        walk = size + _STREAM_PADDING + marks * _MARK_BYTES + 2 * PITCH_ALIGNMENT if marks else 0
        *_, blocks, luma, chroma = _layout(spec.width, spec.height, spec.channels, sampling, marks)
        return blocks + luma + 2 * chroma + walk + turning_bytes(header)

    def decode(self, lane: Lane, files: Array) -> Array:
        return decode_upright(lane, files, files["numbers"][:, 3], _decode_slowest_first)


def _layout(
    width: Column, height: Column, components: Column, sampling: Column, marks: Column
) -> tuple[Column, Column, Column, Column, Column, Column]:
    """For one stored picture or for many: its units (MCUs) in a row, in all and in the image's own memory.

    Then the scratch bytes of its other blocks with its quantizers, of its luma plane, and of a chroma plane.
    A grey picture is its own plane. The divisions are written out, as a worker does this for each file.
    """
    across, down, is_colored = sampling >> 4, sampling & 15, components >> 1
    units_a_row, unit_bytes = -(-width // (8 * across)), (across * down + components - 1) * _BLOCK_BYTES
    units = units_a_row * -(-height // (8 * down))
    in_image = 3 * width * height // unit_bytes * is_colored * (marks == 0)
    blocks = (units - in_image) * unit_bytes + components * _BLOCK_BYTES
    luma = -(-width & -_PLANE_ALIGNMENT) * height * is_colored
    chroma = (-width // across & -_PLANE_ALIGNMENT) * (-height // down) * is_colored
    return units_a_row, units, in_image, blocks, luma, chroma


def _decode_slowest_first(lane: Lane, files: Array) -> Array:
    order = np.argsort(-files["size"] - _MOST_BYTES * (files["numbers"][:, 2] >> 8 > 0))
    rejected = np.empty(len(files), bool)
    rejected[order] = _decode_as_stored(lane, files[order])
    return rejected


def _decode_as_stored(lane: Lane, files: Array) -> Array:
    """Decode without applying the orientation. The progressive files must come first."""
    count, (width, height, components) = len(files), (files[name] for name in ("width", "height", "channels"))
    (sizes, starts), corners = np.divmod(files["numbers"][:, 0], 1 << 31), files["numbers"][:, 1]
    marks, samplings = np.divmod(files["numbers"][:, 2], 256)
    (across, down), walked, colored = np.divmod(samplings, 16), int(np.count_nonzero(marks)), components == 3
    units_a_row, units, in_image, blocks, luma, chroma = _layout(width, height, components, samplings, marks)
    coefficients = lane.allocate_each(blocks, count)[0]
    # A baseline file's quantizers follow its blocks.
    quantizers = np.where(marks, files["notes"], coefficients + blocks - components * _BLOCK_BYTES)
    lumas = lane.allocate_each(luma + 2 * chroma, count)[0]
    chroma_size = ceil_div(width, across), ceil_div(height, down)
    chromas = round_up(chroma_size[0], _PLANE_ALIGNMENT), *chroma_size
    planes = (
        (*np.where(colored, (lumas, luma // height), (files["target"], files["pitch"])), width, height),
        (lumas + luma, *chromas),
        (lumas + luma + chroma, *chromas),
    )
    unit = 8 * np.array([across, down])
    whole = ceil_div(np.where(sizes, [sizes & 0xFFFF, sizes >> 16], [width, height]), unit)
    window = whole[0], whole[0] * whole[1], *(np.array([corners & 0xFFFF, corners >> 16]) // unit)
    numbers = files["size"], starts, components, across, down, units_a_row, units, in_image, *window, 0, 0, 0
    for_walk = np.zeros((2, count), np.int64)
    if walked:
        for_walk[0, :walked] = lane.allocate_each(files["size"][:walked] + _STREAM_PADDING, walked)[0]
        for_walk[1, :walked] = lane.allocate_each(marks[:walked] * _MARK_BYTES, walked)[0]
    addresses = files["data"], coefficients, quantizers, *for_walk
    jobs = lane.upload(records(_JOB, count, *addresses, *planes, targets_of(files), *numbers))
    pointers = records(_JOB_POINTER, count, jobs.ptr + _JOB.itemsize * np.arange(count))
    block_tiles = ceil_div(units * (across * down + components - 1), _PIXEL_THREADS)
    if walked:
        lane.launch(WALK_SCANS[()], walked, _WALK_THREADS, jobs)
        lane.launch_tiles(FILL_BLOCKS[()], pointers[:walked], block_tiles[:walked], _PIXEL_THREADS)
    if walked < count:
        lane.launch(DECODE_SCANS[()], count - walked, _SCAN_THREADS, pointers["job"][walked])
    lane.launch_tiles(TRANSFORM_BLOCKS[()], pointers, block_tiles, _PIXEL_THREADS)
    tiles = ceil_div(ceil_div(width, 4) * height, _PIXEL_THREADS)
    lane.launch_tiles(JOIN_PLANES[()], pointers[colored], tiles[colored], _PIXEL_THREADS)
    done = lane.download(jobs, _JOB)
    return done["whole"] <= done["out_of_range"]
