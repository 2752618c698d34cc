"""The extremes of a batch on the GPU: two launches for each type, and one download for all."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import Any

import numpy as np

from gpuproc.core.spec import Spec, ceil_div
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import IMAGE, NO_IMAGE, Lane, struct
from gpuproc.ops.base import group_indices
from gpuproc.ops.elements import ELEMENT_TYPES
from gpuproc.ops.minmax.values import Counted, Finding

TILES = Kernel(
    "ops/minmax/minmax.cu",
    "minmax_tiles",
    [(dtype, channels) for dtype in ELEMENT_TYPES for channels in (1, 2, 3, 4)],
)
PLACES = Kernel("ops/minmax/places.cu", "minmax_places", [(dtype,) for dtype in ELEMENT_TYPES])

# As in minmax.cuh.
THREADS = 256
WORDS_PER_THREAD = 8
PLACE_THREADS = 1024
_PARTIAL_BYTES = 32  # the largest `Partial`
_EXTREME = struct(("value", "f8"), ("x", "i4"), ("y", "i4"), ("count", "u8"))
_MASK = struct(("image", IMAGE), ("channels", "u1"), ("element_bytes", "u1"), ("top_bits", "u1"))
_JOB = struct(("image", IMAGE), ("mask", _MASK), ("partials", "u8"), ("found", "u8"), ("tiles", "u4"))
_COUNTED = struct(*((name, "f8") for name in Counted._fields))
_NO_MASK = (NO_IMAGE, 0, 0, 0)


def scratch_bytes(source: Spec) -> int:
    return _tile_count(source) * source.channels * _PARTIAL_BYTES


def find(
    lane: Lane,
    images: Sequence[DeviceImage],
    masks: Sequence[DeviceImage | None],
    counted_for: Callable[[np.dtype[Any]], Counted],
) -> list[Callable[[], list[tuple[Finding, Finding]]]]:
    """Queue the search. Each image's function waits, and gives the least and greatest of each channel."""
    specs = [image.spec for image in images]
    tiles = [_tile_count(spec) for spec in specs]
    first_channel = [0, *accumulate(spec.channels for spec in specs)]
    first_partial = [0, *accumulate(count * spec.channels for count, spec in zip(tiles, specs, strict=True))]
    partials = lane.allocate(first_partial[-1] * _PARTIAL_BYTES)
    found = lane.allocate(first_channel[-1] * 2 * _EXTREME.itemsize)
    for (dtype, channels), indices in group_indices((spec.dtype, spec.channels) for spec in specs).items():
        rows = [
            (
                images[i].descriptor,
                _describe(masks[i]),
                partials.ptr + first_partial[i] * _PARTIAL_BYTES,
                found.ptr + first_channel[i] * 2 * _EXTREME.itemsize,
                tiles[i],
            )
            for i in indices
        ]
        jobs = np.array(rows, _JOB)
        counted = counted_for(dtype)
        values = np.array([counted], _COUNTED), np.int32(counted.is_any_value)
        lane.launch_tiles(TILES[dtype, channels], jobs, [tiles[i] for i in indices], THREADS, *values)
        lane.launch_tiles(PLACES[dtype], jobs, [2 * channels] * len(jobs), PLACE_THREADS, np.int32(channels))
    download = lane.download_later(found, _EXTREME)

    @cache
    def all_channels() -> list[tuple[Finding, Finding]]:
        findings = download().tolist()
        return list(zip(findings[::2], findings[1::2], strict=True))

    def channels_of(index: int) -> list[tuple[Finding, Finding]]:
        return all_channels()[first_channel[index] : first_channel[index + 1]]

    return [partial(channels_of, index) for index in range(len(images))]


def _tile_count(spec: Spec) -> int:
    pixel_bytes = spec.pixel_bytes
    unit_words = 3 if pixel_bytes % 3 == 0 else 2 if pixel_bytes > 16 else 1
    units = ceil_div(spec.width * pixel_bytes, 16 * unit_words) * spec.height
    return ceil_div(units, THREADS * (WORDS_PER_THREAD // unit_words))


def _describe(mask: DeviceImage | None) -> tuple[Any, ...]:
    if mask is None:
        return _NO_MASK
    return mask.descriptor, mask.channels, mask.dtype.itemsize, 0x7F if mask.dtype.kind == "f" else 0xFF
