"""Converting pixels and disparities on the GPU, and folding three channels into one for other steps."""

from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec, ceil_div
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, spaced, struct
from gpuproc.ops.convert.pixels import SOURCE_TYPES, Change
from gpuproc.ops.convert.step import Convert
from gpuproc.ops.holes.negatives import find_negatives
from gpuproc.ops.pixels.elements import ELEMENT_TYPES
from gpuproc.ops.step import Findings, Operands, Queued
from gpuproc.stereo.encoding import CODEC, COLOUR_PICTURE, DISPARITY_TYPES, RAW, Encoding

RECODE = Kernel("ops/convert/convert.cu", "recode", [(dtype,) for dtype in DISPARITY_TYPES])
CHANGE = Kernel("ops/convert/pixels.cu", "change_pixels", [(dtype,) for dtype in SOURCE_TYPES])

_THREADS = 256
_TILE = 2048
_TALLY = struct(("unequal", "u8"), ("misfits", "u8"))
_JOB = struct(
    ("source", IMAGE),
    ("target", IMAGE),
    ("from", CODEC),
    ("to", CODEC),
    ("has_negatives", "u8"),
    ("tally", "u8"),
    ("channels", "i4"),
    ("kind", "i4"),
)
_PIXELS_JOB = struct(("source", IMAGE), ("target", IMAGE), ("tally", "u8"))
_CHANGE = struct(
    ("numbers", "f8", (13,)),
    *((name, "i4") for name in ("from", "to", "maps", "with_holes", "checks_ids", "type")),
)
# `Target` of convert.cu.
_STORED = 0
_ENCODED = {np.dtype(name): kind for kind, name in enumerate(("u1", "u2", "i2", "f4", "f8"), start=1)}


def run(step: Convert, lane: Lane, operands: Operands) -> Queued:
    sources = operands.images
    if not step.recodes:
        change = step.change(sources.spec)
        return _changed(lane, sources, change) if change else Queued([sources])
    targets = lane.images(step.converted(sources.spec), sources.count)
    tallies = _recode(lane, sources, targets, step.stored_as(sources.spec.dtype), step.target)
    return Queued([targets], (tallies,), partial(_findings, step.target, targets.spec.dtype))


def _changed(lane: Lane, sources: Images, change: Change) -> Queued:
    count, source = sources.count, sources.spec
    targets = lane.images(change.applied_to(source), count)
    # Reading a tally makes the lane wait, so there is one only where a value can be out of range.
    tallies = (lane.filled(count * _TALLY.itemsize),) if change.counts else ()
    places = spaced(tallies[0], count) if tallies else 0
    jobs = records(_PIXELS_JOB, count, sources.descriptor, targets.descriptor, places)
    kinds = (
        source.channels,
        change.channels,
        change.maps,
        change.with_holes,
        change.checks_ids,
        ELEMENT_TYPES.index(change.dtype),
    )
    argument = np.array([(change.numbers, *kinds)], _CHANGE)
    lane.launch_tiles(CHANGE[source.dtype], jobs, ceil_div(source.pixels, _TILE), _THREADS, argument)
    return Queued([targets], tallies, partial(_change_findings, change) if tallies else Findings)


def _change_findings(change: Change, tally: bytes) -> Findings:
    return change.report(*np.frombuffer(tally, np.uint64).tolist())


def stored_planes(lane: Lane, images: Images, encoding: Encoding) -> tuple[Images, tuple[Buffer, ...]]:
    """`Encoding.stored` on the device, so that kernels need read only one channel.

    One-channel images are their own planes. Others come with a tally for `check_planes`.
    """
    if images.spec.channels == 1:
        return images, ()
    planes = lane.images(_plane_spec(images.spec, encoding), images.count)
    return planes, (_recode(lane, images, planes, encoding, None),)


def raw_planes(lane: Lane, images: Images, encoding: Encoding) -> tuple[Images, tuple[Buffer, ...]]:
    """Float maps as one channel in which every hole is infinite, and a tally for `check_planes`."""
    planes = lane.images(_plane_spec(images.spec, encoding), images.count)
    return planes, (_recode(lane, images, planes, encoding, RAW),)


def check_planes(*tallies: bytes) -> Findings:
    """Raise InputError if three channels differ."""
    if tallies and np.frombuffer(tallies[0], _TALLY).item()[0]:
        raise InputError(COLOUR_PICTURE)
    return Findings()


def stored_plane_bytes(source: Spec, encoding: Encoding) -> int:
    """The device memory that `stored_planes` takes for one image."""
    return 0 if source.channels == 1 else _plane_spec(source, encoding).device_bytes


def _plane_spec(source: Spec, encoding: Encoding) -> Spec:
    return Spec(source.width, source.height, 1, np.dtype(np.int32) if encoding.is_sintel else source.dtype)


def _recode(lane: Lane, sources: Images, targets: Images, encoding: Encoding, to: Encoding | None) -> Buffer:
    """Fill the targets in the encoding `to`, or with the stored values if it is None. Returns the tallies."""
    count, source, target = sources.count, sources.spec, targets.spec
    tallies = lane.filled(count * _TALLY.itemsize)
    jobs = records(
        _JOB,
        count,
        sources.descriptor,
        targets.descriptor,
        encoding.descriptor(source.dtype),
        (to or RAW).descriptor(target.dtype),
        find_negatives(lane, sources, encoding) if to else 0,
        spaced(tallies, count),
        source.channels,
        _ENCODED[target.dtype] if to else _STORED,
    )
    lane.launch_tiles(RECODE[source.dtype], jobs, ceil_div(source.pixels, _TILE), _THREADS)
    return tallies


def _findings(written: Encoding, dtype: np.dtype[Any], tally: bytes) -> Findings:
    check_planes(tally)
    return Findings(warnings=written.misfit_warnings(np.frombuffer(tally, _TALLY).item()[1], dtype))
