"""Writing all of a sample's outputs, or none: into files of their own, or into the order's spool."""

from collections.abc import Callable, Iterator, Sequence

from gpuproc.codecs.image_file import ImageFile
from gpuproc.codecs.reading import changed
from gpuproc.codecs.registry import starts_like_an_image
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_CARRIED_BYTES
from gpuproc.core.spec import Bytes
from gpuproc.engine.plan.opening import blame
from gpuproc.engine.plan.route import Note, Target
from gpuproc.engine.settings import Settings
from gpuproc.engine.workers.messages import Reply
from gpuproc.io.output.writing import write_files
from gpuproc.io.sources.source import Source
from gpuproc.resume.fingerprints import fingerprint_of
from gpuproc.samples.descriptions import with_size
from gpuproc.samples.table import Sample, main_of, outputs_of, sources_of

Encode = Callable[[Target], Sequence[Bytes]]


def own_note(sample: Sample, note: Note, settings: Settings) -> Note:
    """For a note that has a `placement`: the note with this sample's annotations, moved."""
    from gpuproc.engine.workers.boxes import with_boxes

    return with_boxes(sample, note, settings)


def write_sample(
    index: int,
    sample: Sample,
    note: Note,
    encode: Encode,
    files: Sequence[ImageFile],
    existing: str,
    settings: Settings,
    reply: Reply,
) -> None:
    """`files` are needed only if the coded pixels of one are kept."""
    outputs = _outputs(sample, note, encode, files)
    if settings.spool_folder is None:
        write_files(outputs, existing, settings.folders_are_new and existing == "fail")
        return
    from gpuproc.io.output.spool import append_records, new_spool

    _, spool, offset, size, *_ = reply.spooled[-1] if reply.spooled else (0, new_spool(), 0, 0)
    written = append_records(settings.spool_folder, spool, offset + size, outputs)
    reply.spooled.append((index, spool, offset + size, written, *fingerprint_of(sources_of(sample))))


def _outputs(
    sample: Sample, note: Note, encode: Encode, files: Sequence[ImageFile]
) -> Iterator[tuple[str, Sequence[Bytes]]]:
    paths = outputs_of(sample, note.suffixes)
    for target in note.targets:
        if target.image is not None:
            pieces = encode(target)
        elif target.kept is not None:
            file = files[target.kept[0]]
            if file.version != target.kept[1] or (pieces := file.copy() or ()) == ():
                raise changed()
        else:
            data = read_member(sample, target.member) if target.content is None else target.content
            pieces = [with_size(data, target.sizes[:-1], target.sizes[-1]) if target.sizes else data]
        yield paths[target.member][target.branch], pieces


def read_member(sample: Sample, number: int) -> bytes:
    """The bytes of a member that is not an image. Raises InputError."""
    if (member := sample[number]).role.content is not None:
        return member.role.content
    try:
        if member.entry and member.entry.size > MAX_CARRIED_BYTES:
            raise InputError(
                f"it has {member.entry.size:,} bytes, and at most {MAX_CARRIED_BYTES:,} are carried over",
                kind="limit",
            )
        data = Source(member.path, member.entry).read(MAX_CARRIED_BYTES)
        if member.role.kind and member.role.kind.is_inferred and starts_like_an_image(data[:32]):
            raise InputError(
                "it is a picture under another name, and would be copied at full size with its metadata:"
                " rename it, or name it with --with copy=",
                kind="mismatch",
            )
    except InputError as error:
        raise blame(error, member.path, main_of(sample).path) from None
    return data
