"""The disparities of a batch of pairs on the GPU. rules.py has the method.

A pair's volumes are far larger than its images, so the pairs take turns in one workspace: all the memory that
the batch has not used yet. A pair that does not fit it is matched in bands of rows, with the same result.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Column, Spec, ceil_div, round_up
from gpuproc.cuda.kernel import Instance, Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, spaced, spread, struct
from gpuproc.ops.match import checking
from gpuproc.ops.match.rules import PROBE_COLUMNS, PROBE_MATCHES, PROBE_ROWS, Search
from gpuproc.ops.match.step import Match
from gpuproc.ops.step import Findings, Operands, Queued

CONTRAST, CENSUS, PROBE = (
    Kernel("ops/match/census.cu", name) for name in ("sum_contrast", "find_census", "probe_views")
)
COSTS, PATHS = (Kernel("ops/match/paths.cu", name) for name in ("find_costs", "follow_paths"))
CHOOSE = Kernel("ops/match/paths.cu", "choose", [(4,), (8,)])
FIT, MEDIANS, JOIN, MEASURE, SPECKLES, FILL, WRITE = (
    Kernel("ops/match/refine.cu", name)
    for name in (
        "check_and_fit",
        "take_medians",
        "join_runs",
        "measure_islands",
        "remove_speckles",
        "fill_rows",
        "write_map",
    )
)

# More than this makes no batch faster. It also keeps the indices of a volume within 32 bits.
MOST_WORKSPACE_BYTES = 2 << 30

# As in match.cuh and paths.cu.
_THREADS, _TILE_COLUMNS, _TILE_ROWS = 128, 32, 8
_CHUNK, _SEGMENT = 16, 64
_PLANE_BYTES, _CONTRAST_BYTES = 32, 16
_PROBES = PROBE_COLUMNS * PROBE_ROWS
_PROBE_BYTES = 4 * PROBE_MATCHES * _PROBES
_VIEW = struct(("image", IMAGE), ("channels", "i4"), ("is_16_bit", "i4"))
_JOB = struct(
    ("left", _VIEW),
    ("right", _VIEW),
    ("target", IMAGE),
    *((name, "u8") for name in ("contrast", "probes", "planes", "volumes", "down_states", "up_states")),
    *((name, "i4") for name in ("pitch", "least", "count", "paths", "first_row", "rows")),
)


class _Sizes(NamedTuple):
    """The memory of one pair, or of a column of pairs."""

    width: Column
    height: Column
    ndisp: Column
    paths: int

    @property
    def pitch(self) -> Column:
        return round_up(self.width + 3, 16)

    @property
    def chunks(self) -> Column:
        return ceil_div(self.ndisp, _CHUNK)

    @property
    def plane_bytes(self) -> Column:
        return _PLANE_BYTES * self.pitch * self.height

    @property
    def row_bytes(self) -> Column:
        """A row of all the volumes."""
        return self.pitch * self.chunks * _CHUNK * (2 + self.paths) // 2

    @property
    def state_bytes(self) -> Column:
        """What the paths that go one way take from one band to the next."""
        return self.width * self.chunks * _CHUNK * (self.paths // 2 - 1)

    @property
    def whole_bytes(self) -> Column:
        return self.plane_bytes + self.height * self.row_bytes

    def banded_bytes(self, rows: int) -> int:
        return int(
            self.plane_bytes + rows * self.row_bytes + (ceil_div(self.height, rows) + 2) * self.state_bytes
        )

    @property
    def thinnest_band(self) -> int:
        """The number of rows that takes the least memory."""
        return math.ceil(math.sqrt(self.height * self.state_bytes / self.row_bytes))

    @property
    def least_bytes(self) -> int:
        return min(self.banded_bytes(self.thinnest_band), int(self.whole_bytes))


def scratch_bytes(step: Match, source: Spec) -> int:
    return _Sizes(source.width, source.height, step.search.ndisp, step.paths).least_bytes + _PROBE_BYTES


def run(step: Match, lane: Lane, operands: Operands) -> Queued:
    lefts, rights, count = operands.images, operands.members[-1], operands.images.count
    width, height = spread(lefts.spec.width, count), spread(lefts.spec.height, count)
    sizes = _Sizes(width, height, operands.values[:, 0].astype(np.int64), step.paths)
    targets = lane.images(step.target(lefts.spec), count)
    probes = lane.filled(_PROBE_BYTES * count, 0xFF)
    with lane.scratch():
        contrasts = spaced(lane.filled(_CONTRAST_BYTES * count), count)
        whole = sizes.whole_bytes
        available = min(lane.free_bytes_or(MOST_WORKSPACE_BYTES), MOST_WORKSPACE_BYTES, int(whole.sum()))
        too_large = np.flatnonzero(whole > available).tolist()
        least = [_one_of(sizes, index).least_bytes for index in too_large]
        workspace = lane.allocate(max([available // PITCH_ALIGNMENT * PITCH_ALIGNMENT, *least]))

        places = contrasts, spaced(probes, count), 0, 0, 0, 0
        numbers = sizes.pitch, step.min_disp, sizes.ndisp, step.paths, 0, height
        jobs = records(_JOB, count, _view(lefts), _view(rights), targets.descriptor, *places, *numbers)
        turns = list(_turns(whole, workspace.nbytes))
        ends = whole.cumsum()
        for turn in turns:
            ends[turn] -= ends[turn.start] - whole[turn.start]
        jobs["planes"] = workspace.ptr + ends - whole
        jobs["volumes"] = workspace.ptr + ends - whole + sizes.plane_bytes
        kernels = _Kernels(step, lane, jobs, sizes)
        for turn in turns:
            kernels.prepare(turn)
            if whole[turn.start] <= workspace.nbytes:
                kernels.aggregate(turn)
            else:
                _aggregate_bands(step, lane, jobs[turn], _one_of(sizes, turn.start), workspace.nbytes)
            kernels.finish(turn)
    if step.unchecked:
        return Queued([targets])
    # A worker makes the findings of the tallies alone.
    searches = lane.upload(np.column_stack([sizes.ndisp, height]))
    return Queued([targets], (probes, searches), partial(_findings, step.min_disp))


def _view(views: Images) -> tuple[object, ...]:
    return views.descriptor, views.spec.channels, views.spec.dtype == np.uint16


def _one_of(sizes: _Sizes, index: int) -> _Sizes:
    return _Sizes(int(sizes.width[index]), int(sizes.height[index]), int(sizes.ndisp[index]), sizes.paths)


def _turns(sizes: Array, room: int) -> Iterator[slice]:
    """Runs of pairs that fit the workspace together. A pair that is larger has a turn of its own."""
    start = used = 0
    for index, size in enumerate(sizes.tolist()):
        if used and used + size > room:
            yield slice(start, index)
            start, used = index, 0
        used += size
    yield slice(start, len(sizes))


class _Kernels:
    """Queues the kernels for some rows of a table of jobs, which are pairs or the bands of one."""

    def __init__(self, step: Match, lane: Lane, jobs: Array, sizes: _Sizes) -> None:
        self._step, self._lane, self._jobs = step, lane, jobs
        rows, lanes = jobs["rows"].astype(np.int64), 1 << np.ceil(np.log2(sizes.chunks)).astype(np.int64)
        self._strips = ceil_div(rows, _TILE_ROWS)
        self._tiles = self._strips * ceil_div(sizes.pitch, _TILE_COLUMNS)
        self._cost_tiles = ceil_div(rows * sizes.pitch // 4 * sizes.chunks, _THREADS)
        self._up_tiles = spread((step.paths // 2 - 1) * ceil_div(sizes.width * lanes, _THREADS), len(jobs))
        self._path_tiles = 2 * (self._up_tiles + ceil_div(rows * lanes, _THREADS))
        self._choice_tiles = ceil_div(rows * ceil_div(sizes.width, _SEGMENT) * lanes, _THREADS)

    def prepare(self, turn: slice) -> None:
        self._by_pixels(CONTRAST, turn, self._strips)
        self._by_pixels(CENSUS, turn, self._tiles)
        if not self._step.unchecked:
            self._lane.launch_tiles(PROBE[()], self._jobs[turn], _PROBES, _THREADS)

    def aggregate(self, turn: slice, only_up: bool = False) -> None:
        self._by_groups(COSTS[()], turn, self._cost_tiles)
        self._by_groups(PATHS[()], turn, self._up_tiles if only_up else self._path_tiles, np.int32(only_up))
        if not only_up:
            self._by_groups(CHOOSE[self._step.paths], turn, self._choice_tiles)

    def finish(self, turn: slice) -> None:
        for kernel in FIT, MEDIANS, JOIN, MEASURE, SPECKLES:
            self._by_pixels(kernel, turn, self._tiles)
        if self._step.fill:
            self._by_pixels(FILL, turn, self._strips)
        self._by_pixels(WRITE, turn, self._tiles, np.int32(self._step.fill), np.int32(self._step.is_kitti))

    def _by_pixels(self, kernel: Kernel, turn: slice, tiles: Array, *arguments: np.int32) -> None:
        self._lane.launch_tiles(
            kernel[()], self._jobs[turn], tiles[turn], _TILE_COLUMNS * _TILE_ROWS, *arguments
        )

    def _by_groups(self, kernel: Instance, turn: slice, tiles: Array, *arguments: np.int32) -> None:
        self._lane.launch_tiles(kernel, self._jobs[turn], tiles[turn], _THREADS, *arguments)


def _aggregate_bands(step: Match, lane: Lane, job: Array, sizes: _Sizes, room: int) -> None:
    """A first pass upwards only notes the state in which its paths enter each band."""
    rows = sizes.thinnest_band
    while sizes.banded_bytes(2 * rows) <= room:
        rows *= 2
    firsts = np.arange(0, sizes.height, rows)
    bands, states = job.repeat(len(firsts)), int(job["volumes"][0]) + rows * sizes.row_bytes
    bands["first_row"], bands["rows"] = firsts, np.minimum(sizes.height - firsts, rows)
    bands["down_states"], bands["up_states"] = states, states + sizes.state_bytes * (1 + firsts // rows)
    kernels = _Kernels(step, lane, bands, sizes)
    for band in range(len(bands) - 1, 0, -1):
        kernels.aggregate(slice(band, band + 1), only_up=True)
    for band in range(len(bands)):
        kernels.aggregate(slice(band, band + 1))


def _findings(least: int, probes: bytes, search: bytes) -> Findings:
    count, height = np.frombuffer(search, np.int64).tolist()
    return checking.findings(
        np.frombuffer(probes, np.uint32).reshape(-1, PROBE_MATCHES), Search(least, count), height
    )
