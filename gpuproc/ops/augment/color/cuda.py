"""Operations on the GPU.

They go in rounds: every image's first operation, then every image's second, and so on. A round takes at most
three launches, for any number of images: the moves, the histograms and the colours.
"""

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, struct
from gpuproc.ops.augment.color.operations import Code, Operation
from gpuproc.ops.geometry.affine import VALUES, Sampler
from gpuproc.ops.pixels.tabled import launch_tabled, pixel_tiles
from gpuproc.ops.step import Operands

COUNT = Kernel("ops/augment/color/color.cu", "count_levels")
RECOLOR = Kernel("ops/augment/color/color.cu", "recolor")

HISTOGRAM_BYTES = 3 * 256 * 4
_JOB = struct(("source", IMAGE), ("target", IMAGE), ("histogram", "u8"), ("amount", "f8"), ("code", "i4"))
_NO_MOVE = (0.0,) * VALUES


def values(operations: list[Operation]) -> tuple[float, ...]:
    """An image's values for `run` with no sampler. Its operations must each read only their own pixel."""
    return tuple([number for code, amount, _ in operations for number in (int(code), amount)])


def values_with_moves(operations: list[Operation], sampler: Sampler) -> tuple[float, ...]:
    row: tuple[float, ...] = ()
    for code, amount, placement in operations:
        row += (int(code), amount, *(sampler.values(placement) if placement else _NO_MOVE))
    return row


def run(lane: Lane, operands: Operands, sampler: Sampler | None = None) -> Images:
    """With a sampler and several rounds, it needs a second image for each. Otherwise it works in place."""
    sources, count = operands.images, operands.images.count
    rounds = operands.values.reshape(count, -1, 2 if sampler is None else 2 + VALUES).swapaxes(0, 1)
    made = lane.images(sources.spec, count)
    with lane.scratch():
        spare = lane.images(sources.spec, count) if sampler is not None and len(rounds) > 1 else made
        for number, table in enumerate(rounds, 1):
            targets, moves = spare if (len(rounds) - number) % 2 else made, table[:, 0] == Code.MOVE
            with lane.scratch():
                if sampler is not None and moves.any():
                    sampler.cuda(lane, sources[moves], table[moves, 2:], targets[moves])
                if (others := ~moves).any():
                    _recolor(lane, sources[others], targets[others], table[others, 0], table[others, 1])
            sources = targets
    return made


def _recolor(lane: Lane, sources: Images, targets: Images, codes: Array, amounts: Array) -> None:
    jobs = records(_JOB, sources.count, sources.descriptor, targets.descriptor, 0, amounts, codes)
    tiles, channels = pixel_tiles(sources.spec), np.int32(sources.spec.channels)
    (counted,) = ((codes >= Code.CONTRAST) & (codes <= Code.EQUALIZE)).nonzero()
    if len(counted):
        first = lane.filled(HISTOGRAM_BYTES * len(counted)).ptr
        jobs["histogram"][counted] = first + HISTOGRAM_BYTES * np.arange(len(counted))
        launch_tabled(lane, COUNT[()], jobs[counted], tiles[counted], channels)
    launch_tabled(lane, RECOLOR[()], jobs, tiles, channels)
