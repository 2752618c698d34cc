"""Convert disparity maps of three channels to planes of one value for each pixel, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Column, Spec
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, struct
from gpuproc.ops.pixels.pixelwise import launch_pixelwise, map_pixels
from gpuproc.ops.step import Findings
from gpuproc.stereo.encoding import CODEC, COLOUR_PICTURE, DISPARITY_TYPES, Encoding

_BYTE, _SINTEL_STORED = np.dtype("u1"), np.dtype("i4")
TO_PLANE = Kernel(
    "ops/holes/planes.cu",
    "disparity_plane",
    [(_BYTE, _SINTEL_STORED), *((dtype, dtype) for dtype in DISPARITY_TYPES)],
)
TO_SINTEL = Kernel("ops/holes/planes.cu", "sintel_pixels")
_JOB = struct(("source", IMAGE), ("target", IMAGE), ("unequal", "u8"))


def plane_of(spec: Spec, encoding: Encoding) -> Spec:
    return Spec(spec.width, spec.height, 1, _SINTEL_STORED if encoding.is_sintel else spec.dtype)


def to_planes(lane: Lane, sources: Images, encoding: Encoding, unequal: Column) -> Images:
    """`unequal` has the address of a flag for each image. It is set if channels differ that should not."""
    spec = sources.spec
    if spec.channels == 1:
        return sources
    planes = lane.images(plane_of(spec, encoding), sources.count)
    jobs = records(_JOB, sources.count, sources.descriptor, planes.descriptor, unequal)
    codec = np.array([encoding.descriptor(spec.dtype)], CODEC)
    launch_pixelwise(lane, TO_PLANE[spec.dtype, planes.spec.dtype], jobs, spec, codec)
    return planes


def from_planes(lane: Lane, planes: Images, encoding: Encoding | None) -> Images:
    if encoding is None or not encoding.is_sintel:
        return planes
    targets = lane.images(replace(planes.spec, channels=3, dtype=_BYTE), planes.count)
    return map_pixels(lane, TO_SINTEL[()], planes, targets)


def from_plane(plane: Array, encoding: Encoding | None) -> Array:
    """As `from_planes`, on the host. It is the inverse of `Encoding.stored`."""
    if encoding is None or not encoding.is_sintel:
        return plane
    return np.stack([(plane >> shift).astype(np.uint8) for shift in (16, 8, 0)], axis=-1)


def misfit_findings(encoding: Encoding, dtype: np.dtype[Any], tally: bytes) -> Findings:
    """`tally` holds the count of disparities that no longer fit, and the `unequal` flag of `to_planes`."""
    misfits, unequal = np.frombuffer(tally, np.uint32).tolist()
    if unequal:
        raise InputError(COLOUR_PICTURE)
    return Findings(warnings=encoding.misfit_warnings(misfits, dtype))
