"""The comparisons of a batch on the GPU."""

from functools import partial

import numpy as np

from gpuproc.core.spec import Column, Spec, ceil_div
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, spaced, struct
from gpuproc.ops.compare.pictures import PALETTE, gain_for
from gpuproc.ops.compare.step import TYPES, Compare
from gpuproc.ops.pixels.runs import count_tiles
from gpuproc.ops.step import Findings, Operands, Queued

_FILE = "ops/compare/compare.cu"
COMPARE = Kernel(_FILE, "compare_tiles", [("s32", 7), ("f64", 7), ("f64", 11)])
TOTALS = Kernel(_FILE, "compare_totals")
DRAW = Kernel(_FILE, "draw_differences")

# As in compare.cu.
_THREADS, _ROUNDS, _RUN, _MOST_SIDE, _WARP = 256, 16, 512, 11, 32
_TALLY_BYTES, _TOTAL_BYTES = 4 * 8, 5 * 8
_PAIR = ("image", IMAGE), ("reference", IMAGE)
_JOB = struct(*_PAIR, ("tallies", "u8"), ("k1", "f8"), ("k2", "f8"), ("across", "u4"), ("down", "u4"))
_TOTAL_JOB = struct(
    ("tallies", "u8"),
    ("totals", "u8"),
    ("tiles", "u8"),
    *((name, "f8") for name in ("windows", "values", "range")),
)
_DRAW_JOB = struct(*_PAIR, ("picture", IMAGE), ("gain", "f8"))
_LAYOUT = struct(("type", "i4"), ("channels", "i4"), ("weights", "f8", (_MOST_SIDE,)))


def scratch_bytes(step: Compare, source: Spec) -> int:
    across, down = _tiles(source, step.ssim_window.side)
    return int(_TALLY_BYTES * across * down)


def run(step: Compare, lane: Lane, operands: Operands) -> Queued:
    images, (references,), window = operands.images, operands.members, step.ssim_window
    count, spec, pair = images.count, images.spec, (images.descriptor, references.descriptor)
    data_range = operands.values[:, 0] if count > 1 else operands.values[0, 0]
    weights = np.pad(window.weights, (0, _MOST_SIDE - window.side))
    layout = np.array(
        [(0 if spec.dtype == bool else TYPES.index(spec.dtype), spec.channels, weights)], _LAYOUT
    )

    across, down = _tiles(spec, window.side)
    tallies, _ = lane.allocate_each(_TALLY_BYTES * across * down, count)
    jobs = records(_JOB, count, *pair, tallies, *window.constants(data_range), across, down)
    kernel = COMPARE["s32" if step.sums_whole_numbers(spec) else "f64", window.side]
    lane.launch_tiles(kernel, jobs, across * down, _THREADS, layout)

    totals = lane.allocate(_TOTAL_BYTES * count)
    columns, rows = (np.maximum(side - window.side + 1, 0) for side in (spec.width, spec.height))
    sizes = across * down, columns * rows * spec.channels, spec.pixels * spec.channels
    jobs = records(_TOTAL_JOB, count, tallies, spaced(totals, count), *sizes, data_range)
    lane.launch_tiles(TOTALS[()], jobs, 1, _WARP)

    pictures = (
        [lane.images(Spec(spec.width, spec.height, 3, np.dtype(np.uint8)), count)] if step.pictures else []
    )
    for each in pictures:
        jobs = records(_DRAW_JOB, count, *pair, each.descriptor, gain_for(data_range))
        tiles = count_tiles(spec.width, spec.height, _THREADS, _RUN)
        lane.launch_tiles(DRAW[()], jobs, tiles, _THREADS, layout, lane.upload(PALETTE))
    return Queued(pictures, (totals,), partial(_findings, step, spec.dtype.kind == "f"))


def _tiles(spec: Spec, side: int) -> tuple[Column, Column]:
    """The number across and down. Tiles overlap, so that each window lies wholly in one."""
    steps = _THREADS // spec.channels - side + 1, _ROUNDS * side - side + 1
    across, down = (
        np.maximum(ceil_div(size - side + 1, step), 1)
        for size, step in zip((spec.width, spec.height), steps, strict=True)
    )
    return across, down


def _findings(step: Compare, is_float: bool, totals: bytes) -> Findings:
    return step.report(is_float, *np.frombuffer(totals, np.float64).tolist())
