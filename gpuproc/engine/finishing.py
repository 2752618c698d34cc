"""A worker's Write order: what the GPU counted is read, and what it made is framed and written."""

from gpuproc.codecs import format_for
from gpuproc.codecs.gpu_registry import ENCODERS
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.engine.board import Desk
from gpuproc.engine.messages import Recipe, Reply, Write, read_notes
from gpuproc.engine.outlet import write_outputs
from gpuproc.engine.side_outputs import side_files


def finish(order: Write, room: memoryview, recipe: Recipe, desk: Desk, reply: Reply) -> None:
    notes, plain = read_notes(order.notes), recipe.settings.write_options
    format = format_for(order.extension) if order.extension else None
    outputs = [
        (ENCODERS[each.encoder], each.channels, each.dtype, each.places.tolist()) for each in order.outputs
    ]
    nbytes, limit = len(room), max(order.indices) + 1
    for row, index in enumerate(order.indices):
        if index >= limit or not desk.begin(index, nbytes):
            continue
        path, paths, existing, tags, beside, cautions, notices = notes[index]
        try:
            facts = [*cautions, *[tallies.facts_of(row) for tallies in order.tallies]]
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
                desk.written[row] = True
                write_outputs(index, files, existing, recipe, reply)
        except (InputError, MemoryError) as error:
            reply.fail(index, error)
            if recipe.settings.fail_fast:
                limit = index
            continue
        reply.succeed(index, facts, notices)
        if reply.summary is not None:
            reply.summary.add(order.terms.first + index, path, facts[-1].value)
