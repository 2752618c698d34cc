"""A worker's Write order: what the GPU counted is read, and what it made is framed and written."""

from gpuproc.codecs import format_for
from gpuproc.codecs.gpu_registry import ENCODERS
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.engine.plan.side_outputs import side_files
from gpuproc.engine.workers.heartbeat import WorkerStatus
from gpuproc.engine.workers.messages import Reply, WorkerSetup, Write, read_notes
from gpuproc.engine.workers.writer import write_outputs


def finish(order: Write, room: memoryview, setup: WorkerSetup, status: WorkerStatus, reply: Reply) -> None:
    notes, plain = read_notes(order.notes), setup.settings.write_options
    format = format_for(order.extension) if order.extension else None
    outputs = [
        (ENCODERS[each.encoder], each.channels, each.dtype, each.places.tolist()) for each in order.outputs
    ]
    nbytes, limit = len(room), max(order.indices) + 1
    for row, index in enumerate(order.indices):
        if index >= limit or not status.begin(index, nbytes):
            continue
        path, paths, existing, tags, beside, cautions, notices = notes[index]
        try:
            findings = [*cautions, *[tallies.findings_of(row) for tallies in order.tallies]]
            if format is not None:
                files = []
                for name, own, (encoder, channels, dtype, places) in zip(
                    paths, tags, outputs, strict=not beside
                ):
                    options = plain if own == plain.tags else plain._replace(tags=own)
                    offset, size, width, height = places[row]
                    spec = Spec(width, height, channels, dtype)
                    files.append((name, encoder.frame(room[offset : offset + size], spec, format, options)))
                if beside:
                    files += side_files(paths, beside)
                status.written[row] = True
                write_outputs(index, files, existing, setup, reply)
        except (InputError, MemoryError) as error:
            reply.fail(index, error)
            if setup.settings.fail_fast:
                limit = index
            continue
        reply.succeed(index, findings, notices)
        if reply.summary is not None:
            reply.summary.add(order.config.first + index, path, findings[-1].value)
