"""The launches of reproject.cu and reproject_cloud.cu."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import IMAGE, NO_IMAGE, Lane, struct
from gpuproc.ops.base import group_indices
from gpuproc.ops.runs import count_tiles
from gpuproc.stereo.encoding import CODEC, DISPARITY_TYPES, Encoding

# A dense pixel's C type, by its size in bytes.
_RECORDS = {2: "u16", 4: "f32", 12: "Point", 16: "Homogeneous"}

REPROJECT = Kernel(
    "ops/reproject/reproject.cu",
    "reproject",
    [(dtype, record) for dtype in DISPARITY_TYPES for record in _RECORDS.values()],
)
COUNT_POINTS = Kernel("ops/reproject/cloud.cu", "count_points", [(dtype,) for dtype in DISPARITY_TYPES])
PLACE_TILES = Kernel("ops/reproject/cloud.cu", "place_tiles")
WRITE_POINTS = Kernel(
    "ops/reproject/cloud.cu",
    "write_points",
    [(dtype, colored) for dtype in DISPARITY_TYPES for colored in (False, True)],
)

_THREADS = 256
_RUN = 256
_SCAN_THREADS = 1024
_COUNTS = struct(("found", "u8"), ("behind", "u8"), ("misfits", "u8"), ("kept", "u8"))
_OPTIONS = struct(
    ("depth_scale", "f8"),
    ("min_depth", "f4"),
    ("max_depth", "f4"),
    ("stride", "u4"),
    ("depth_is_x", "i4"),
    ("depth_sign", "f4"),
)
_JOB = struct(
    ("source", IMAGE),
    ("target", IMAGE),
    ("q", "f8", (16,)),
    ("codec", CODEC),
    ("counts", "u8"),
    ("columns", "i4"),
    ("rows", "i4"),
    ("tile_points", "u8"),
    ("color", IMAGE),
    ("color_pixel_bytes", "i4"),
    ("color_channel_bytes", "i4"),
)


class Task(NamedTuple):
    """One image. `source` has one channel, and `grid` is the columns and rows that the stride leaves."""

    source: DeviceImage
    target: DeviceImage
    color: DeviceImage | None
    q: tuple[float, ...]
    grid: tuple[int, int]


def tile_bytes(columns: int, rows: int) -> int:
    """The scratch memory for one cloud."""
    return 4 * count_tiles(columns, rows, _THREADS, _RUN)


def launch(
    lane: Lane, tasks: Sequence[Task], encoding: Encoding, options: tuple[float, ...]
) -> Callable[[], Array]:
    """Queue tasks of one form, with `Options` of reproject.cuh. The result waits, and gives their counts."""
    is_cloud = tasks[0].target.spec.is_cloud
    tiles = [count_tiles(*task.grid, _THREADS, _RUN) for task in tasks]
    counts = lane.filled(len(tasks) * _COUNTS.itemsize)
    tile_points = lane.allocate(4 * sum(tiles)) if is_cloud else None
    next_tile_points = tile_points.ptr if tile_points else 0
    records = []
    for index, task in enumerate(tasks):
        images = task.source.descriptor, task.target.descriptor
        codec = encoding.descriptor(task.source.dtype)
        own_counts = counts.ptr + index * _COUNTS.itemsize
        records.append(
            (*images, task.q, codec, own_counts, *task.grid, next_tile_points, *_color(task.color))
        )
        next_tile_points += 4 * tiles[index]

    shared_options = np.array([options], _OPTIONS)
    for (dtype, colored), indices in group_indices(
        (task.source.dtype, task.color is not None) for task in tasks
    ).items():
        jobs = np.array([records[index] for index in indices], _JOB)
        blocks = [tiles[index] for index in indices]
        if is_cloud:
            lane.launch_tiles(COUNT_POINTS[dtype], jobs, blocks, _THREADS, shared_options)
            lane.launch_tiles(PLACE_TILES[()], jobs, [1] * len(jobs), _SCAN_THREADS)
            lane.launch_tiles(WRITE_POINTS[dtype, colored], jobs, blocks, _THREADS, shared_options)
        else:
            record = _RECORDS[tasks[0].target.spec.pixel_bytes]
            lane.launch_tiles(REPROJECT[dtype, record], jobs, blocks, _THREADS, shared_options)
    return lane.download_later(counts, _COUNTS)


def _color(image: DeviceImage | None) -> tuple[Any, int, int]:
    """How to find a pixel's three bytes. Grey gives the same one thrice."""
    if image is None:
        return NO_IMAGE, 0, 0
    sample_bytes = image.dtype.itemsize
    high_bytes = (image.ptr + sample_bytes - 1, image.pitch, image.width, image.height)
    return high_bytes, image.spec.pixel_bytes, sample_bytes if image.channels >= 3 else 0
