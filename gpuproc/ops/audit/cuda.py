"""The measures and the fingerprints of a batch, on the GPU."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpuproc.core.spec import Array, Column, Spec, ceil_div
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, NO_IMAGE, Images, records, spaced, spread, struct
from gpuproc.ops.audit.records import RECORD, THUMBNAIL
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
    total = 3 * grey + resizing + (0 if step.alpha(source.channels) == IGNORED else grey + resizing)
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

    grey, jobs = _grey(lane, images, step.alpha(channels), found)
    lane.launch_tiles(DETAIL[()], jobs, _tiles(width, height), _THREADS)
    working = _resized(lane, BICUBIC, grey, *working_size(width, height))
    thumbnails = hashed = _thumbnails(lane, grey)
    if step.alpha(channels) != IGNORED:
        hashed = _thumbnails(lane, _grey(lane, images, IGNORED, lane.allocate(found.nbytes))[0])
    copies = (each.descriptor for each in (images, working, thumbnails, hashed))
    table = lane.upload(records(_SMALL_COPIES, count, *copies))
    layout = map(np.int32, (channels, step.alpha(channels), step.content(dtype)))
    lane.launch(MEASURE[()], count, _THREADS, table, lane.upload(COSINES), *layout, found)
    if not converted.tallies:
        return Queued([], (found,), step.report)
    return Queued([], (found, *converted.tallies), partial(_findings, step, converted.findings))


def _findings(step: Audit, of_converting: Callable[..., Findings], record: bytes, tally: bytes) -> Findings:
    return step.report(record, bool(of_converting(tally).warnings))


def _tiles(length: Column, height: Column) -> Column:
    return ceil_div(ceil_div(length, _UNIT) * height, _THREADS * _UNITS_PER_THREAD)


def _upload_jobs(lane: Lane, images: Images, grey: Images | None, found: Buffer) -> Array:
    """Return the address of each. Only those go with a launch, which then holds hundreds of images."""
    count = images.count
    jobs = records(
        _JOB, count, images.descriptor, grey.descriptor if grey else NO_IMAGE, spaced(found, count)
    )
    return spread(spaced(lane.upload(jobs), count), count)


def _grey(lane: Lane, images: Images, alpha: int, found: Buffer) -> tuple[Images, Array]:
    width, height, channels = images.spec.width, images.spec.height, images.spec.channels
    grey = lane.images(Spec(width, height, 1, _BYTE), images.count)
    jobs = _upload_jobs(lane, images, grey, found)
    lane.launch_tiles(GREY[channels], jobs, _tiles(width, height), _THREADS, np.int32(alpha))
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
