"""The host's side of pixelwise.cuh."""

from typing import Any

from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.kernel import Instance
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, struct
from gpuproc.ops.pixels.runs import count_tiles

_THREADS, _RUN = 256, 128
_JOB = struct(("source", IMAGE), ("target", IMAGE))


def launch_pixelwise(lane: Lane, kernel: Instance, jobs: Array, made: Spec, *arguments: Any) -> None:
    lane.launch_tiles(
        kernel, jobs, count_tiles(made.width, made.height, _THREADS, _RUN), _THREADS, *arguments
    )


def map_pixels(lane: Lane, kernel: Instance, sources: Images, targets: Images, *arguments: Any) -> Images:
    """Run a kernel of `PixelwiseJob`s over every pixel of the targets, and return the targets."""
    jobs = records(_JOB, sources.count, sources.descriptor, targets.descriptor)
    launch_pixelwise(lane, kernel, jobs, targets.spec, *arguments)
    return targets
