"""One pyramid level of a disparity map: half the weighted mean of the valid pixels, in the same encoding.

A result that would round to the value that marks a hole takes the nearest one that does not.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, ceil_div
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import IMAGE, Lane, struct
from gpuproc.ops.base import Facts, group_indices
from gpuproc.stereo.encoding import CODEC, COLOUR_PICTURE, DISPARITY_TYPES, Encoding

KERNEL = Kernel("ops/pyrdown/disparity.cu", "pyrdown_disparity", [(dtype,) for dtype in DISPARITY_TYPES])

# As in pyrdown_disparity.cu.
_TILE_WIDTH, _TILE_HEIGHT = 32, 8
_JOB = struct(("source", IMAGE), ("target", IMAGE), ("unequal", "u8"))


def halve_on_cpu(image: Array, encoding: Encoding, border: str, constant: float) -> Array:
    from gpuproc.ops.pyrdown import cpu as pyrdown_cpu

    dtype = image.dtype
    low, high = encoding.invalid_range(dtype)
    constant = _stored_constant(constant, encoding)
    constant_counts = math.isfinite(constant) and not low <= constant <= high
    with np.errstate(all="ignore"):
        stored = encoding.stored(image).astype(np.float64)
        valid = np.isfinite(stored) & ((stored < low) | (stored > high))
        sums = pyrdown_cpu.halve(np.where(valid, stored, 0.0), border, constant if constant_counts else 0)
        weights = pyrdown_cpu.halve(valid.astype(np.float64), border, float(constant_counts))
        exact = (sums + encoding.offset * weights) / (2 * weights)
        half = exact.astype(dtype) if dtype.kind == "f" else np.rint(exact)
        marked = (low <= half) & (half <= high)
        side = np.where(exact[marked] < half[marked], -1, 1).astype(half.dtype)
        half[marked] = np.nextafter(half[marked], side * np.inf) if dtype.kind == "f" else half[marked] + side
    half[weights == 0] = encoding.marker(dtype) or 0
    if encoding.is_sintel:
        return (half.astype(np.int32)[..., None] >> np.array([16, 8, 0])).astype(np.uint8)
    return half.astype(dtype, copy=False)


def halve(
    lane: Lane,
    sources: Sequence[DeviceImage],
    targets: Sequence[DeviceImage],
    encoding: Encoding,
    border: int,
    constant_for: Callable[[np.dtype[Any]], float],
) -> list[Callable[[], Facts]]:
    """Queue a level. Each image's facts raise InputError if its three channels should agree and do not."""
    checks: list[Callable[[], Facts]] = [Facts] * len(sources)
    for (dtype, channels), indices in group_indices((each.dtype, each.channels) for each in sources).items():
        flags: Sequence[int] = [0] * len(indices)
        if channels == 3 and not encoding.is_sintel:
            unequal = lane.filled(4 * len(indices))
            flags = range(unequal.ptr, unequal.ptr + unequal.nbytes, 4)
            download = lane.download_later(unequal, np.uint32)
            for position, index in enumerate(indices):
                checks[index] = partial(_check_channels, download, position)
        jobs = [
            (sources[i].descriptor, targets[i].descriptor, flag)
            for i, flag in zip(indices, flags, strict=True)
        ]
        tiles = [
            ceil_div(targets[i].width, _TILE_WIDTH) * ceil_div(targets[i].height, _TILE_HEIGHT)
            for i in indices
        ]
        lane.launch_tiles(
            KERNEL[dtype],
            np.array(jobs, _JOB),
            tiles,
            _TILE_WIDTH * _TILE_HEIGHT,
            np.array([encoding.descriptor(dtype)], CODEC),
            np.int32(channels),
            np.int32(border),
            np.float64(_stored_constant(constant_for(dtype), encoding)),
        )
    return checks


def _stored_constant(constant: float, encoding: Encoding) -> float:
    """The stored value of a pixel that has `constant` in every channel."""
    return constant * 0x010101 if encoding.is_sintel else constant


def _check_channels(download: Callable[[], Array], position: int) -> Facts:
    if download()[position]:
        raise InputError(COLOUR_PICTURE)
    return Facts()
