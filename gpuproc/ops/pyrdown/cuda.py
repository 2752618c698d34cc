"""Pyramid levels on the GPU."""

from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec, ceil_div
from gpuproc.cuda.kernel import Instance, Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, spaced, struct
from gpuproc.ops.holes.holes import holes_of
from gpuproc.ops.holes.planes import from_planes, plane_of, to_planes
from gpuproc.ops.pixels.border import border_code
from gpuproc.ops.pixels.elements import ELEMENT_TYPES, opaque_value
from gpuproc.ops.pixels.pixelwise import map_pixels
from gpuproc.ops.pyrdown.step import PyrDown
from gpuproc.ops.step import Findings, Operands, Queued
from gpuproc.stereo.encoding import COLOUR_PICTURE, as_encoding

_FORMS = [(dtype, channels) for dtype in ELEMENT_TYPES for channels in (1, 2, 3, 4)]
KERNEL = Kernel("ops/pyrdown/pyrdown.cu", "pyrdown", _FORMS)
HOLES = Kernel("ops/pyrdown/holes.cu", "pyrdown_holes", _FORMS)
LABELS = Kernel("ops/pyrdown/content.cu", "pyrdown_labels", [(dtype,) for dtype in ELEMENT_TYPES])
ALPHA = Kernel("ops/pyrdown/content.cu", "weigh_by_alpha", [(dtype,) for dtype in ELEMENT_TYPES])

# As in tile.cuh.
THREADS = 128
TILE_ROWS = 8
TILE_BYTES = 2048
TILE_BYTES_3 = 1536
_JOB = struct(("source", IMAGE), ("target", IMAGE))


def scratch_bytes(step: PyrDown, source: Spec) -> int:
    made = step.pyramid(source)[: step.first_kept]
    if (encoding := as_encoding(step.encoding)) and source.channels == 3:
        made = [plane_of(spec, encoding) for spec in (source, *step.pyramid(source))]
    elif step.weighs_alpha(source.channels):
        made += [source, *step.pyramid(source)[:-1]]
    return sum(spec.device_bytes for spec in made)


def run(step: PyrDown, lane: Lane, operands: Operands) -> Queued:
    sources, encoding = operands.images, as_encoding(step.encoding)
    count, constant = sources.count, step.constant(sources.spec.dtype)
    holes, unequal = holes_of(encoding, step.nodata, sources.spec.dtype), None
    if encoding:
        unequal = lane.filled(4 * count) if sources.spec.channels == 3 and not encoding.is_sintel else None
        sources = to_planes(lane, sources, encoding, spaced(unequal, count) if unequal else 0)
        constant = encoding.filled_with(constant)
    form = dtype, channels = sources.spec.dtype, sources.spec.channels
    outside = np.int32(border_code(step.border)), np.float64(constant)
    pyramid = []
    for _ in range(step.levels):
        spec = sources.spec
        targets = lane.images(Spec(-(-spec.width >> 1), -(-spec.height >> 1), channels, dtype), count)
        if step.labels:
            map_pixels(lane, LABELS[dtype], sources, targets, np.int32(channels))
        elif holes:
            _halve(
                lane, HOLES[form], sources, targets, *outside, holes.record, np.int32(2 if encoding else 1)
            )
        elif step.weighs_alpha(channels):
            weighed, white = lane.images(spec, count), np.int32(opaque_value(dtype, step._white))
            map_pixels(lane, ALPHA[dtype], sources, weighed, np.int32(channels), white, np.int32(False))
            _halve(lane, KERNEL[form], weighed, targets, *outside)
            map_pixels(lane, ALPHA[dtype], targets, targets, np.int32(channels), white, np.int32(True))
        else:
            _halve(lane, KERNEL[form], sources, targets, *outside)
        pyramid.append(sources := targets)
    kept = [from_planes(lane, level, encoding) for level in pyramid[step.first_kept :]]
    return Queued(kept, (unequal,), _check_channels) if unequal else Queued(kept)


def tile_width(dtype: np.dtype[Any], channels: int) -> int:
    """In source pixels."""
    return (TILE_BYTES_3 if channels == 3 else TILE_BYTES) // (dtype.itemsize * channels)


def _halve(lane: Lane, kernel: Instance, sources: Images, targets: Images, *arguments: Any) -> None:
    jobs = records(_JOB, sources.count, sources.descriptor, targets.descriptor)
    across = ceil_div(sources.spec.width, tile_width(sources.spec.dtype, sources.spec.channels))
    lane.launch_tiles(kernel, jobs, across * ceil_div(targets.spec.height, TILE_ROWS), THREADS, *arguments)


def _check_channels(unequal: bytes) -> Findings:
    if any(unequal):
        raise InputError(COLOUR_PICTURE)
    return Findings()
