"""The host's side of tabled.cuh.

`Lane.launch_tiles` passes jobs by value, and so takes only a few dozen large jobs in one launch.
"""

from typing import Any

import numpy as np

from gpuproc.core.spec import Array, Column, Spec, ceil_div
from gpuproc.cuda.kernel import Instance
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import spread, struct
from gpuproc.ops.pixels.runs import count_tiles

# As in pixelwise.cuh.
_THREADS, _RUN = 256, 128
_TILES_PER_BLOCK = 8
_TABLE = struct(("jobs", "u8"), ("blocks_each", "u8"))


def pixel_tiles(made: Spec) -> Column:
    """The tiles of `Table.for_own_pixels`."""
    return count_tiles(made.width, made.height, _THREADS, _RUN)


def launch_tabled(lane: Lane, kernel: Instance, jobs: Array, tiles: Column, *arguments: Any) -> None:
    """Run a kernel whose first parameter is a `Table<Job>`. `tiles` has each job's number of tiles."""
    blocks_each = max(ceil_div(int(spread(tiles, len(jobs)).sum()) // len(jobs), _TILES_PER_BLOCK), 1)
    table = np.array([(lane.upload(jobs).ptr, blocks_each)], _TABLE)
    lane.launch(kernel, len(jobs) * blocks_each, _THREADS, table, *arguments)
