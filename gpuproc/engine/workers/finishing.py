"""A worker's Write order: it reads what the GPU counted, and frames and writes what the GPU made."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from gpuproc.codecs import format_for
from gpuproc.codecs.gpu_registry import ENCODERS
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Bytes, Spec
from gpuproc.engine.gpu.parcel import TallyReader
from gpuproc.engine.plan.route import Target
from gpuproc.engine.plan.router import Router
from gpuproc.engine.workers.empty import check_none_stays, without_empty
from gpuproc.engine.workers.heartbeat import WorkerStatus
from gpuproc.engine.workers.messages import Reply, WorkerSetup, Write, existing_for, read_notes
from gpuproc.engine.workers.writer import own_note, write_sample
from gpuproc.io.sources.prefetch import Prefetcher
from gpuproc.samples.table import own_files

_format_for = lru_cache(None)(format_for)


def finish(
    order: Write, region: memoryview, setup: WorkerSetup, router: Router, status: WorkerStatus, reply: Reply
) -> None:
    chain, settings = setup
    parcels, tallies = read_notes(order.notes), TallyReader(order.tallies)
    firsts, payloads = order.firsts.tolist(), order.payloads.tolist()

    def framed(target: Target) -> Sequence[Bytes]:
        assert target.image is not None and target.options is not None
        key, offset, size, width, height = payloads[firsts[row] + target.image]
        channels, dtype, _, encoder, _ = order.keys[key]
        payload, spec = region[offset : offset + size], Spec(width, height, channels, dtype)
        return ENCODERS[encoder].frame(payload, spec, _format_for(target.extension), target.options)

    def coming_files() -> Iterator[str]:
        for index in order.indices[row:]:
            yield from own_files(parcels[index].samples[index - parcels[index].start], images=False)

    limit = max(order.indices) + 1
    with Prefetcher(coming_files):
        for row, index in enumerate(order.indices):
            if index >= limit or not status.begin(index, len(region)):
                continue
            start, samples, notes, keys, ours, carried = parcels[index]
            sample = carried.get(index) or samples[index - start]
            note, position = notes[index], order.config.first + index
            try:
                findings = tallies.findings(row, keys.get(index, ()))
                if note.placement:
                    note = own_note(sample, note, settings)
                if chain.skips_empty:
                    planned, (note, findings, _) = note, without_empty(note, findings)
                    check_none_stays(sample, planned, note, settings)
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
