"""Passing pixels through, and rewriting disparities from one encoding to another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Spec, ceil_div
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import IMAGE, Lane, struct
from gpuproc.ops.base import Call, Facts, Operation, Outcome, Reading, group_indices
from gpuproc.stereo.encoding import (
    CODEC,
    COLOUR_PICTURE,
    DISPARITY_TYPES,
    RAW,
    Encoding,
    as_encoding,
    encoding_for,
)

RECODE = Kernel("ops/convert/convert.cu", "recode", [(dtype,) for dtype in DISPARITY_TYPES])

_THREADS = 256
_TILE = 2048
_TALLY = struct(("unequal", "u8"), ("misfits", "u8"))
_JOB = struct(
    ("source", IMAGE),
    ("target", IMAGE),
    ("from", CODEC),
    ("to", CODEC),
    ("tally", "u8"),
    ("channels", "i4"),
    ("kind", "i4"),
)
# `Target` of convert.cu.
_STORED, _DECODED = 0, 1
_ENCODED = {np.dtype(name): kind for kind, name in enumerate(("u1", "u2", "i2", "f4", "f8"), start=2)}


@dataclass(frozen=True)
class Convert(Operation):
    """Rewrite disparities in `to_encoding` (raw floats unless given). With no encoding, change nothing."""

    encoding: Encoding | str | None = None
    to_encoding: Encoding | str | None = None

    def __post_init__(self) -> None:
        as_encoding(self.encoding)
        as_encoding(self.to_encoding)

    @property
    def _passes_through(self) -> bool:
        return self.encoding is None and self.to_encoding is None

    @property
    def _target(self) -> Encoding:
        return as_encoding(self.to_encoding) or RAW

    @property
    def extension(self) -> str | None:
        if self._passes_through:
            return None
        stored_type = self._target.stored_type
        return ".pfm" if stored_type is None else ".png" if stored_type.kind == "u" else ".tif"

    @property
    def reading(self) -> Reading | None:
        return None if self._passes_through else Reading(self.encoding)

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        if self._passes_through:
            return [source]
        encoding_for(source, self.encoding)
        dtype = self._target.stored_type
        if dtype is None:
            dtype = np.dtype(np.float64 if source.dtype == np.float64 else np.float32)
        return [Spec(source.width, source.height, 3 if self._target.is_sintel else 1, dtype)]

    def cpu(self, image: Array, companion: Array | None = None) -> Outcome[Array]:
        if self._passes_through:
            return Outcome([image])
        source = Spec.of(image)
        dtype = self.outputs(source)[0].dtype
        pixels, misfits = self._target.encode(encoding_for(source, self.encoding).decode(image), dtype)
        return Outcome([pixels], partial(Facts, warnings=self._target.misfit_warnings(misfits, dtype)))

    def cuda(self, lane: Lane, calls: Sequence[Call[Self]]) -> list[Outcome[DeviceImage]]:
        sources = [call.image for call in calls]
        if self._passes_through:
            return [Outcome([source]) for source in sources]
        targets = [lane.image(self.outputs(source.spec)[0]) for source in sources]
        return _recode(lane, sources, targets, as_encoding(self.encoding) or RAW, self._target)


@dataclass(frozen=True)
class DecodeDisparity(Operation):
    """Disparities as one float64 channel, NaN where invalid. With no encoding, the stored values."""

    encoding: Encoding | str | None = None

    def __post_init__(self) -> None:
        as_encoding(self.encoding)

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        encoding_for(source, self.encoding, scale_matters=False)
        return [Spec(source.width, source.height, 1, np.dtype(np.float64))]

    def cpu(self, image: Array, companion: Array | None = None) -> Outcome[Array]:
        return Outcome([encoding_for(Spec.of(image), self.encoding, scale_matters=False).decode(image)])

    def cuda(self, lane: Lane, calls: Sequence[Call[Self]]) -> list[Outcome[DeviceImage]]:
        sources = [call.image for call in calls]
        targets = [lane.image(self.outputs(source.spec)[0]) for source in sources]
        return _recode(lane, sources, targets, as_encoding(self.encoding) or RAW, _DECODED)


def stored_planes(
    lane: Lane, images: Sequence[DeviceImage], encoding: Encoding
) -> list[Outcome[DeviceImage]]:
    """`Encoding.stored` on the device, so that kernels need read only one channel.

    A one-channel image is its own plane. `facts` raises InputError where three channels differ.
    """
    planes = [Outcome([image]) for image in images]
    if wide := [index for index, image in enumerate(images) if image.channels > 1]:
        sources = [images[index] for index in wide]
        targets = [lane.image(_plane_spec(source.spec, encoding)) for source in sources]
        for index, plane in zip(wide, _recode(lane, sources, targets, encoding, _STORED), strict=True):
            planes[index] = plane
    return planes


def stored_plane_bytes(source: Spec, encoding: Encoding) -> int:
    """The device memory that `stored_planes` takes for one image."""
    return 0 if source.channels == 1 else _plane_spec(source, encoding).device_bytes


def _plane_spec(source: Spec, encoding: Encoding) -> Spec:
    return Spec(source.width, source.height, 1, np.dtype(np.int32) if encoding.is_sintel else source.dtype)


def _recode(
    lane: Lane,
    sources: Sequence[DeviceImage],
    targets: Sequence[DeviceImage],
    encoding: Encoding,
    to: Encoding | int,
) -> list[Outcome[DeviceImage]]:
    """Fill the targets in another encoding, or as `_STORED` or `_DECODED`."""
    written = to if isinstance(to, Encoding) else RAW
    tallies = lane.filled(len(sources) * _TALLY.itemsize)
    for dtype, indices in group_indices(source.dtype for source in sources).items():
        jobs = [
            (
                sources[index].descriptor,
                targets[index].descriptor,
                encoding.descriptor(dtype),
                written.descriptor(targets[index].dtype),
                tallies.ptr + index * _TALLY.itemsize,
                sources[index].channels,
                _ENCODED[targets[index].dtype] if isinstance(to, Encoding) else to,
            )
            for index in indices
        ]
        tiles = [ceil_div(sources[index].spec.pixels, _TILE) for index in indices]
        lane.launch_tiles(RECODE[dtype], np.array(jobs, _JOB), tiles, _THREADS)
    download = lane.download_later(tallies, _TALLY)

    def facts_of(index: int) -> Callable[[], Facts]:
        if sources[index].channels == 1 and not isinstance(to, Encoding):
            return Facts
        return partial(_read_tally, download, index, written, targets[index].spec)

    return [Outcome([target], facts_of(index)) for index, target in enumerate(targets)]


def _read_tally(download: Callable[[], Array], index: int, written: Encoding, target: Spec) -> Facts:
    unequal, misfits = download().item(index)
    if unequal:
        raise InputError(COLOUR_PICTURE)
    return Facts(warnings=written.misfit_warnings(misfits, target.dtype))
