"""The launches that take baseline JPEG files in device memory to images, or only check them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gpuproc.codecs.jpeg.scan import Scan
from gpuproc.core.spec import Spec, ceil_div
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import IMAGE, NO_IMAGE, Lane, struct

DECODE_SCANS = Kernel("codecs/jpeg/scan.cu", "decode_scans")
TRANSFORM_BLOCKS = Kernel("codecs/jpeg/pixels.cu", "transform_blocks")
JOIN_PLANES = Kernel("codecs/jpeg/pixels.cu", "join_planes")

# A frame header's sampling factors: grey, 4:4:4, 4:2:2 and 4:2:0.
SAMPLINGS = (b"\x11", b"\x22", b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")

# As in decode.cuh and the kernels.
MOST_BYTES = 1 << 28
_SCAN_THREADS, _PIXEL_THREADS = 512, 128
_BLOCK_BYTES = 128
_JOB = struct(
    ("file", "u8"),
    ("coefficients", "u8"),
    *((name, IMAGE) for name in ("luma", "blue", "red", "image")),
    *(
        (name, "u4")
        for name in ("file_size", "start", "components", "across", "down", "units_a_row", "units")
    ),
    *((name, "u4") for name in ("units_a_restart", "whole", "out_of_range")),
    ("quantizers", f"S{3 * 128}"),
    ("tables", f"S{6 * 272}"),
)
_JOB_POINTER = struct(("job", "u8"))
CHECK_BYTES = _JOB.itemsize


class _Layout:
    def __init__(self, width: int, height: int, samplings: bytes) -> None:
        components = len(samplings)
        across, down = divmod(samplings[0], 16) if components == 3 else (1, 1)
        units_a_row = ceil_div(width, 8 * across)
        units = units_a_row * ceil_div(height, 8 * down)
        self.fields = components, across, down, units_a_row, units
        self.blocks = units * (across * down + components - 1)
        luma = Spec(width, height, 1, np.dtype(np.uint8))
        chroma = Spec(ceil_div(width, across), ceil_div(height, down), 1, luma.dtype)
        # A grey picture is its own plane.
        self.planes = (luma, chroma, chroma) if components == 3 else ()


_layout = lru_cache(256)(_Layout)


def device_bytes(spec: Spec, samplings: bytes) -> int:
    """What `decode` takes for one file, but for the padding of one allocation."""
    layout = _layout(spec.width, spec.height, samplings)
    return layout.blocks * _BLOCK_BYTES + sum(plane.device_bytes for plane in layout.planes) + CHECK_BYTES


def are_whole(lane: Lane, files: Sequence[Buffer], scans: Sequence[Scan]) -> list[bool]:
    """Wait, and say which scans hold every block and nothing else."""
    rows = [_row(file, scan, 0, [NO_IMAGE] * 4) for file, scan in zip(files, scans, strict=True)]
    return _verdicts(lane, _decode_scans(lane, rows))


def decode(
    lane: Lane, files: Sequence[Buffer], scans: Sequence[Scan], images: Sequence[DeviceImage]
) -> list[bool]:
    """Wait for the pixels, and say which files gave them."""
    layouts = [_layout(scan.width, scan.height, scan.samplings) for scan in scans]
    coefficients = lane.filled(sum(layout.blocks for layout in layouts) * _BLOCK_BYTES)
    planes = [[lane.image(spec) for spec in layout.planes] for layout in layouts]
    rows, own = [], coefficients.ptr
    for file, scan, layout, parts, image in zip(files, scans, layouts, planes, images, strict=True):
        rows.append(_row(file, scan, own, [each.descriptor for each in (*(parts or [image] * 3), image)]))
        own += layout.blocks * _BLOCK_BYTES
    jobs = _decode_scans(lane, rows)
    pointers = (jobs.ptr + _JOB.itemsize * np.arange(len(rows), dtype=np.uint64)).view(_JOB_POINTER)
    tiles = [ceil_div(layout.blocks, _PIXEL_THREADS) for layout in layouts]
    lane.launch_tiles(TRANSFORM_BLOCKS[()], pointers, tiles, _PIXEL_THREADS)
    colored = [index for index, parts in enumerate(planes) if parts]
    tiles = [ceil_div(ceil_div(scans[i].width, 4) * scans[i].height, _PIXEL_THREADS) for i in colored]
    lane.launch_tiles(JOIN_PLANES[()], pointers[colored], tiles, _PIXEL_THREADS)
    return _verdicts(lane, jobs)


def _row(file: Buffer, scan: Scan, coefficients: int, images: Sequence[Any]) -> tuple[Any, ...]:
    layout = _layout(scan.width, scan.height, scan.samplings)
    numbers = file.nbytes, scan.start, *layout.fields, scan.units_a_restart, 0, 0
    return file.ptr, coefficients, *images, *numbers, scan.quantizers, scan.tables


def _decode_scans(lane: Lane, rows: list[tuple[Any, ...]]) -> Buffer:
    jobs = lane.upload(np.array(rows, _JOB))
    lane.launch(DECODE_SCANS[()], len(rows), _SCAN_THREADS, jobs)
    return jobs


def _verdicts(lane: Lane, jobs: Buffer) -> list[bool]:
    done = lane.download(jobs, _JOB)
    return (done["whole"] > done["out_of_range"]).tolist()
