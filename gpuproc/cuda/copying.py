"""Many copies within device memory as one launch."""

from typing import NamedTuple

from gpuproc.core.spec import Column, ceil_div
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images, records, struct

KERNEL = Kernel("cuda/copying.cu", "copy_rows")

_THREADS = 256
_TILE_WORDS = 4 * _THREADS
_JOB = struct(*((name, "i8") for name in ("source", "pitch", "target", "target_pitch", "row_bytes", "rows")))


class Rows(NamedTuple):
    """For each of some images or files, `rows` runs of `row_bytes` that are `pitch` apart."""

    ptr: Column
    pitch: Column
    row_bytes: Column
    rows: Column

    @classmethod
    def of(cls, images: Images) -> "Rows":
        return cls(images.ptr, images.pitch, images.spec.row_bytes, images.spec.height)


def copy_rows(lane: Lane, count: int, source: Rows, target: Column, target_pitch: Column) -> None:
    jobs = records(_JOB, count, source.ptr, source.pitch, target, target_pitch, source.row_bytes, source.rows)
    lane.launch_tiles(
        KERNEL[()], jobs, ceil_div(ceil_div(source.row_bytes, 16) * source.rows, _TILE_WORDS), _THREADS
    )
