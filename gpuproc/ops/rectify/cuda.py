"""rectify on the GPU. A view's map is made by a kernel, once in a run, and stays there."""

from dataclasses import replace
from functools import partial

import numpy as np

from gpuproc.core.spec import Array, ceil_div
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, struct
from gpuproc.ops.pixels.elements import ELEMENT_TYPES
from gpuproc.ops.pixels.tabled import launch_tabled, pixel_tiles
from gpuproc.ops.rectify.step import Rectify, lost_depths
from gpuproc.ops.step import Findings, Operands, Queued

MAKE_MAP = Kernel("ops/rectify/rectify.cu", "make_map")
RECTIFY, RECTIFY_DEPTHS = (
    Kernel("ops/rectify/rectify.cu", name, [(dtype,) for dtype in ELEMENT_TYPES])
    for name in ("rectify", "rectify_depths")
)
_LENS = struct(("numbers", "f8", (26,)))
_JOB = struct(("source", IMAGE), ("target", IMAGE), ("map", "u8"), ("lens", _LENS))
_THREADS = 256


def run(step: Rectify, lane: Lane, operands: Operands) -> Queued:
    sources, values, count = operands.images, operands.values, operands.images.count
    width, height = values[:, -2:].astype(np.int64).T
    targets = lane.images(replace(sources.spec, width=width, height=height), count)
    jobs = np.empty(count, _JOB)
    jobs["source"], jobs["target"] = (records(IMAGE, count, *each.descriptor) for each in (sources, targets))
    jobs["lens"]["numbers"] = values[:, :-2]
    views = list(map(np.ndarray.tobytes, values))
    maps = {view: _address_of_map(lane, np.frombuffer(view)) for view in dict.fromkeys(views)}
    jobs["map"] = [maps[view] for view in views]
    dtype, how = step.sampler.on_gpu(sources.spec)
    tiles = pixel_tiles(targets.spec)
    if (holes := step.depth_holes(sources.spec.dtype)) is None:
        launch_tabled(lane, RECTIFY[dtype], jobs, tiles, how)
        return Queued([targets])
    lost = lane.filled(4 * count)
    launch_tabled(lane, RECTIFY_DEPTHS[sources.spec.dtype], jobs, tiles, how, holes.record, lost)
    return Queued([targets], (lost,), _findings)


def _findings(lost: bytes) -> Findings:
    return lost_depths(int.from_bytes(lost, "little"))


def _address_of_map(lane: Lane, view: Array) -> int:
    """0 where no map can be kept. The kernel then finds each place itself, with the same result."""
    nbytes = 8 * int(view[-2]) * int(view[-1])
    kept = lane.kept and lane.kept.get(view.tobytes(), nbytes, partial(_make_map, lane, view))
    return kept.ptr if kept else 0


def _make_map(lane: Lane, view: Array, places: Buffer) -> None:
    width, height = view[-2:].astype(np.int32)
    blocks = ceil_div(int(width) * int(height), _THREADS)
    lane.launch(MAKE_MAP[()], blocks, _THREADS, np.array([(view[:-2],)], _LENS), places, width, height)
    lane.wait()
