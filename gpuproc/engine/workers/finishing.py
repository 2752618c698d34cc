"""A worker's Write order: it reads what the GPU counted, and frames and writes what the GPU made."""

from collections.abc import Sequence
from functools import lru_cache

from gpuproc.codecs import format_for
from gpuproc.codecs.gpu_registry import ENCODERS
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Bytes, Spec
from gpuproc.engine.plan.route import Target
from gpuproc.engine.plan.router import Router
from gpuproc.engine.settings import Settings
from gpuproc.engine.workers.heartbeat import WorkerStatus
from gpuproc.engine.workers.messages import Reply, Write, existing_for, read_notes
from gpuproc.engine.workers.writer import write_sample

_format_for = lru_cache(None)(format_for)


def finish(
    order: Write, region: memoryview, settings: Settings, router: Router, status: WorkerStatus, reply: Reply
) -> None:
    parcels, places = read_notes(order.notes), [each.places.tolist() for each in order.outputs]

    def framed(target: Target) -> Sequence[Bytes]:
        assert target.image is not None and target.options is not None
        encoder, channels, dtype, _ = order.outputs[target.image]
        offset, size, width, height = places[target.image][row]
        payload, spec = region[offset : offset + size], Spec(width, height, channels, dtype)
        return ENCODERS[encoder].frame(payload, spec, _format_for(target.extension), target.options)

    limit = max(order.indices) + 1
    for row, index in enumerate(order.indices):
        if index >= limit or not status.begin(index, len(region)):
            continue
        start, samples, notes, ours = parcels[index]
        sample, note, position = samples[index - start], notes[index], order.config.first + index
        try:
            findings = [(tallies.finding, tallies.findings_of(row)) for tallies in order.tallies]
            if note.targets:
                files = router.open(sample, position)[0] if note.keeps_pixels else ()
                status.written[row] = True
                existing = existing_for(index in ours, settings)
                write_sample(index, sample, note, framed, files, existing, settings, reply)
        except (InputError, MemoryError) as error:
            reply.fail(index, error)
            if settings.fail_fast:
                limit = index
            continue
        reply.succeed(index, note, findings)
        reply.summarize(position, sample, findings)
