"""The measures and the fingerprints of a batch, on the GPU."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuproc.core.spec import Array, Column, Spec, ceil_div
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, NO_IMAGE, Images, records, spaced, spread, struct
from gpuproc.ops.audit.records import BLACK, RECORD, THUMBNAIL, WHITE, on_better_ground
from gpuproc.ops.audit.step import BICUBIC, COSINES, IGNORED, LANCZOS, Audit, is_tall, working_size
from gpuproc.ops.geometry.window import Axis, Window
from gpuproc.ops.resize.step import Resize
from gpuproc.ops.step import Findings, Operands, Queued

_FILE = "ops/audit/measure.cu"
DIGEST, DETAIL, MEASURE = (Kernel(_FILE, f"audit_{name}") for name in ("digest", "detail", "measure"))
GREY = Kernel(_FILE, "audit_grey", [(1,), (2,), (3,), (4,)])

# As in measure.cu.
_THREADS, _UNIT, _UNITS_PER_THREAD = 256, 16, 4
_JOB = struct(("source", IMAGE), ("grey", IMAGE), ("record", "u8"))
_SMALL_COPIES = struct(*((name, IMAGE) for name in ("source", "working", "thumbnail", "hashed")))
_BYTE = np.dtype(np.uint8)


def scratch_bytes(step: Audit, source: Spec) -> int:
    """A bound that is quick to work out, since a worker asks for it at each new size."""
    grey = Spec(source.width, source.height, 1, _BYTE).device_bytes
    resizing = grey + 160 * (source.width + source.height) + (32 << 10)
    # The grey picture, its working copy with what lies between the passes, and the thumbnail.
    total = 3 * grey + resizing
    if step.alpha(source.channels) != IGNORED:  # All that for each ground, and a thumbnail to hash.
        total = 2 * total + grey + resizing
    return total + (0 if source.dtype == _BYTE and step._white is None else source.channels * grey)


def run(step: Audit, lane: Lane, operands: Operands) -> Queued:
    count = operands.images.count
    images = operands.images[np.arange(count)]
    spec = images.spec
    width, height, channels, dtype = spec.width, spec.height, spec.channels, spec.dtype
    found = lane.filled(count * RECORD.itemsize)
    jobs = _upload_jobs(lane, images, None, found)
    pixel_bytes = np.int32(channels * dtype.itemsize)
    lane.launch_tiles(DIGEST[()], jobs, _tiles(spec.row_bytes, height), _THREADS, pixel_bytes)
    converted = Queued([images])
    if convert := step.to_bytes(dtype):
        converted = convert.cuda(lane, Operands(images, operands.values))
    (images,) = converted.images

    alpha, hashed, grounds = step.alpha(channels), None, {WHITE: found}
    if alpha != IGNORED:
        hashed = _thumbnails(lane, _grey(lane, images, IGNORED, WHITE, lane.allocate(found.nbytes))[0])
        # To learn which pictures need the second ground, the lane would have to wait.
        grounds[BLACK] = lane.filled(found.nbytes)
    for ground, made in grounds.items():
        grey, jobs = _grey(lane, images, alpha, ground, made)
        lane.launch_tiles(DETAIL[()], jobs, _tiles(width, height), _THREADS)
        working = _resized(lane, BICUBIC, grey, *working_size(width, height))
        thumbnails = _thumbnails(lane, grey)
        copies = (each.descriptor for each in (images, working, thumbnails, hashed or thumbnails))
        table = lane.upload(records(_SMALL_COPIES, count, *copies))
        layout = map(np.int32, (channels, alpha, ground, step.content(dtype)))
        lane.launch(MEASURE[()], count, _THREADS, table, lane.upload(COSINES), *layout, made)
    if alpha == IGNORED and not converted.tallies:
        return Queued([], (found,), step.report)
    findings = partial(_findings, step, alpha != IGNORED, converted.findings)
    return Queued([], (*grounds.values(), *converted.tallies), findings)


def _findings(
    step: Audit, has_alpha: bool, of_converting: Callable[..., Findings], record: bytes, *tallies: bytes
) -> Findings:
    if has_alpha:
        record, tallies = on_better_ground(record, tallies[0]), tallies[1:]
    return step.report(record, bool(tallies and of_converting(*tallies).warnings))


def _tiles(length: Column, height: Column) -> Column:
    return ceil_div(ceil_div(length, _UNIT) * height, _THREADS * _UNITS_PER_THREAD)


def _upload_jobs(lane: Lane, images: Images, grey: Images | None, found: Buffer) -> Array:
    """Return the address of each. Only those go with a launch, which then holds hundreds of images."""
    count = images.count
    jobs = records(
        _JOB, count, images.descriptor, grey.descriptor if grey else NO_IMAGE, spaced(found, count)
    )
    return spread(spaced(lane.upload(jobs), count), count)


def _grey(lane: Lane, images: Images, alpha: int, ground: int, found: Buffer) -> tuple[Images, Array]:
    width, height, channels = images.spec.width, images.spec.height, images.spec.channels
    grey = lane.images(Spec(width, height, 1, _BYTE), images.count)
    jobs = _upload_jobs(lane, images, grey, found)
    lane.launch_tiles(
        GREY[channels], jobs, _tiles(width, height), _THREADS, np.int32(alpha), np.int32(ground)
    )
    return grey, jobs


def _resized(lane: Lane, resize: Resize, grey: Images, width: Column, height: Column) -> Images:
    window = Window(Axis.scaling(grey.spec.width, width), Axis.scaling(grey.spec.height, height))
    values = np.array([spread(column, grey.count) for column in window.values]).T
    return resize.cuda(lane, Operands(grey, values)).images[0]


def _thumbnails(lane: Lane, grey: Images) -> Images:
    if (tall := is_tall(grey.spec.width, grey.spec.height)).any():
        ptr, pitch, width, height = columns = np.array(grey.descriptor)
        shrunk = _resized(lane, LANCZOS, grey[tall], width[tall], THUMBNAIL)
        columns[:, tall] = shrunk.descriptor
        grey = Images(grey.count, Spec(width, height, 1, _BYTE), ptr, pitch)
    return _resized(lane, LANCZOS, grey, THUMBNAIL, THUMBNAIL)
