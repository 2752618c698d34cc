"""Baseline JPEG decoded by our own kernels, to exactly the host decoder's pixels."""

from typing import NamedTuple

import numpy as np

from gpuproc.codecs.base import Header
from gpuproc.codecs.gpu import Decoder, Description, by_type, targets_of
from gpuproc.codecs.jpeg import scan
from gpuproc.codecs.reading import CHANGED
from gpuproc.core.errors import InputError
from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Column, Spec, ceil_div, round_up
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.rearrange import View, rearrange
from gpuproc.cuda.tables import IMAGE, records, struct

DECODE_SCANS = Kernel("codecs/jpeg/scan.cu", "decode_scans")
TRANSFORM_BLOCKS = Kernel("codecs/jpeg/pixels.cu", "transform_blocks")
JOIN_PLANES = Kernel("codecs/jpeg/pixels.cu", "join_planes")

# A frame header's sampling factors: grey, and 4:4:4, 4:2:2, 4:4:0, 4:2:0 and 4:1:1.
_SAMPLINGS = {b"\x11", b"\x22"} | {bytes((luma, 0x11, 0x11)) for luma in (0x11, 0x21, 0x12, 0x22, 0x41)}
# libjpeg does not smooth the colours of a picture narrower than this.
_NARROWEST = 5

# As in decode.cuh and the kernels.
_MOST_BYTES = 1 << 28
_SCAN_THREADS, _PIXEL_THREADS = 512, 128
_BLOCK_BYTES = 128
_QUANTIZER_BYTES, _HUFFMAN_BYTES = 3 * 128, 6 * 272
_JOB = struct(
    *((name, "u8") for name in ("file", "coefficients", "tables")),
    *((name, IMAGE) for name in ("luma", "blue", "red", "image")),
    *(
        (name, "u4")
        for name in ("file_size", "start", "components", "across", "down", "units_a_row", "units")
    ),
    *((name, "u4") for name in ("units_a_restart", "whole", "out_of_range")),
)
_JOB_POINTER = struct(("job", "u8"))


class _Layout(NamedTuple):
    """Of pictures as they are stored. A unit has `across` x `down` blocks of luma."""

    width: Column
    height: Column
    components: Column
    across: Column
    down: Column

    @property
    def units_a_row(self) -> Column:
        return ceil_div(self.width, 8 * self.across)

    @property
    def units(self) -> Column:
        return self.units_a_row * ceil_div(self.height, 8 * self.down)

    @property
    def blocks(self) -> Column:
        return self.units * (self.across * self.down + self.components - 1)

    @property
    def planes(self) -> list[tuple[Column, Column, Column]]:
        """The pitch, width and height of the three planes of a colour picture."""
        chroma = ceil_div(self.width, self.across), ceil_div(self.height, self.down)
        sizes = (self.width, self.height), chroma, chroma
        return [(round_up(width, PITCH_ALIGNMENT), width, height) for width, height in sizes]


class JpegDecoder(Decoder):
    """Its numbers are the scan's start, the restart interval, the luma's sampling and the orientation."""

    def takes(self, header: Header, size: int) -> bool:
        usual = (
            header.plain and header.samplings in _SAMPLINGS and max(size, header.spec.pixels) < _MOST_BYTES
        )
        return usual and _stored(header).width >= _NARROWEST

    def describe(self, header: Header, data: memoryview) -> Description:
        found, spec = scan.describe(data), _stored(header)
        if found[:3] != (spec.width, spec.height, header.samplings):
            raise InputError(CHANGED)
        sampling = found.samplings[0] if spec.channels == 3 else 0x11
        tables = found.quantizers.ljust(_QUANTIZER_BYTES, b"\0") + found.tables.ljust(_HUFFMAN_BYTES, b"\0")
        return Description((found.start, found.units_a_restart, sampling, header.orientation), tables)

    def scratch_bytes(self, header: Header, size: int, description: Description) -> int:
        spec = _stored(header)
        layout = _Layout(spec.width, spec.height, spec.channels, *divmod(description.numbers[2], 16))
        planes = sum(pitch * height for pitch, _, height in layout.planes) if spec.channels == 3 else 0
        return layout.blocks * _BLOCK_BYTES + planes + (0 if header.orientation == 1 else spec.device_bytes)

    def decode(self, lane: Lane, files: Array) -> Array:
        orientations = files["numbers"][:, 3]
        turned, stored = orientations != 1, files.copy()
        stored[turned] = _as_stored(lane, files[turned])
        rejected = _decode_as_stored(lane, stored)
        keys = orientations[turned]
        for (some, upright), (_, images) in zip(
            by_type(files[turned], keys), by_type(stored[turned], keys), strict=True
        ):
            view = View.of_rows(images.spec, images.ptr, images.pitch)
            rearrange(lane, view.upright(int(some["numbers"][0, 3])), upright)
        return rejected


def _stored(header: Header) -> Spec:
    spec = header.spec
    return spec if header.orientation < 5 else Spec(spec.height, spec.width, spec.channels, spec.dtype)


def _as_stored(lane: Lane, files: Array) -> Array:
    """The same files with new images, for their pixels before they are turned."""
    stored, swapped = files.copy(), files["numbers"][:, 3] >= 5
    stored["width"] = np.where(swapped, files["height"], files["width"])
    stored["height"] = np.where(swapped, files["width"], files["height"])
    stored["pitch"] = round_up(stored["width"] * stored["channels"], PITCH_ALIGNMENT)
    stored["target"] = lane.allocate_each(stored["pitch"] * stored["height"], len(files))[0]
    return stored


def _decode_as_stored(lane: Lane, files: Array) -> Array:
    count, colored = len(files), files["channels"] == 3
    starts, restarts, samplings, _ = files["numbers"].T
    layout = _Layout(files["width"], files["height"], files["channels"], *np.divmod(samplings, 16))
    blocks = layout.blocks
    coefficients = (
        lane.filled(int(blocks.sum()) * _BLOCK_BYTES).ptr + (blocks.cumsum() - blocks) * _BLOCK_BYTES
    )
    # A grey picture is its own plane.
    planes = [
        (
            np.where(colored, lane.allocate_each(pitch * height * colored, count)[0], files["target"]),
            pitch,
            width,
            height,
        )
        for pitch, width, height in layout.planes
    ]
    numbers = files["size"], starts, *layout[2:], layout.units_a_row, layout.units, restarts, 0, 0
    jobs = lane.upload(
        records(
            _JOB, count, files["data"], coefficients, files["notes"], *planes, targets_of(files), *numbers
        )
    )
    lane.launch(DECODE_SCANS[()], count, _SCAN_THREADS, jobs)
    pointers = records(_JOB_POINTER, count, jobs.ptr + _JOB.itemsize * np.arange(count))
    lane.launch_tiles(TRANSFORM_BLOCKS[()], pointers, ceil_div(blocks, _PIXEL_THREADS), _PIXEL_THREADS)
    tiles = ceil_div(ceil_div(layout.width, 4) * layout.height, _PIXEL_THREADS)
    lane.launch_tiles(JOIN_PLANES[()], pointers[colored], tiles[colored], _PIXEL_THREADS)
    done = lane.download(jobs, _JOB)
    return done["whole"] <= done["out_of_range"]
