"""A batch's images as copies that the caller keeps."""

from collections.abc import Callable
from functools import cache

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.cuda.copying import Rows, copy_rows
from gpuproc.cuda.gpu import Gpu, Stream
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images, spread
from gpuproc.engine.gpu.batch import Batch
from gpuproc.engine.gpu.parcel import TallyReader
from gpuproc.engine.workers.empty import without_empty
from gpuproc.engine.workers.messages import Reply, read_notes

HandOver = Callable[[Batch, Reply], None]


@cache
def handover_stream(gpu: Gpu) -> Stream:
    """The stream of the images that callers keep. They outlive a run, so it does too."""
    return gpu.new_stream()


def hand_over(batch: Batch, reply: Reply) -> None:
    with batch.stats.timing("hand over"):
        images: list[dict[int, DeviceImage]] = [{} for _ in batch.indices]
        for _, samples, numbers, table in batch.outputs:
            copies = _copies(batch.lane, table)
            for sample, number, copy in zip(samples.tolist(), numbers.tolist(), copies, strict=True):
                images[sample][number] = copy
        batch.lane.wait()
        parcels, tallies = read_notes(parcel.notes for parcel in batch.parcels), TallyReader(batch.tallies)
        for row, (index, own) in enumerate(zip(batch.indices.tolist(), images, strict=True)):
            try:
                findings = tallies.findings(row, parcels[index].keys.get(index, ()))
            except InputError as error:
                reply.fail(index, error)
                continue
            made = parcels[index].notes[index], findings, tuple(map(own.get, sorted(own)))
            reply.succeed(index, *(without_empty(*made) if batch.chain.skips_empty else made))


def _copies(lane: Lane, images: Images) -> list[DeviceImage]:
    """Each has memory of its own, so that keeping one image does not keep its batch."""
    gpu, home, spec, count = lane.gpu, handover_stream(lane.gpu), images.spec, images.count
    buffers = gpu.allocate_many_pooled(spread(spec.device_bytes, count).tolist(), home)
    # The pool may give out memory that the caller's earlier work is still reading.
    lane.stream.wait_event(gpu.record(home))
    copy_rows(lane, count, Rows.of(images), np.array([buffer.ptr for buffer in buffers]), spec.pitch)
    shapes = (spread(column, count).tolist() for column in (spec.width, spec.height, spec.pitch))
    return [
        DeviceImage._over(gpu, buffer, Spec(width, height, spec.channels, spec.dtype), pitch, home)
        for buffer, width, height, pitch in zip(buffers, *shapes, strict=True)
    ]
