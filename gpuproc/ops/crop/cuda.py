"""The CUDA form of crop."""

from gpuproc.core.spec import Spec, ceil_div
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, struct
from gpuproc.ops.crop.step import Crop
from gpuproc.ops.geometry.frame import fill_borders
from gpuproc.ops.geometry.window import Window
from gpuproc.ops.pixels.runs import count_tiles
from gpuproc.ops.step import Operands, Queued

KERNEL = Kernel("ops/crop/crop.cu", "crop")

# As in crop.cu.
_THREADS, _RUN_WORDS, _ROWS = 256, 32, 4
_JOB = struct(("source", IMAGE), ("target", IMAGE), ("left", "i8"), ("top", "i8"))


def scratch_bytes(step: Crop, source: Spec) -> int:
    return 0


def run(step: Crop, lane: Lane, operands: Operands) -> Queued:
    sources, window = operands.images, Window.of(operands)
    source = sources.spec
    made = Spec(window.x.size, window.y.size, source.channels, source.dtype)
    targets, words = lane.images(made, sources.count), ceil_div(made.row_bytes, 16)
    jobs = records(
        _JOB,
        sources.count,
        (sources.ptr, sources.pitch, ceil_div(source.row_bytes, 16), source.height),
        (targets.ptr, targets.pitch, words, made.height),
        window.x.offset * made.pixel_bytes,
        window.y.offset,
    )
    tiles = count_tiles(words, ceil_div(made.height, _ROWS), _THREADS, _RUN_WORDS)
    lane.launch_tiles(KERNEL[()], jobs, tiles, _THREADS)
    fill_borders(lane, targets, window, step.border_fill(source.dtype))
    return Queued([targets])
