"""Moving a sample's annotations, just before it is written. Samples with equal headers share their moves."""

import os

from gpuproc.core.errors import Cause, InputError
from gpuproc.engine.plan.route import Note, Target
from gpuproc.engine.plan.router import Router
from gpuproc.engine.results import SKIPPED, CocoLines, Details
from gpuproc.engine.settings import Settings
from gpuproc.engine.workers.heartbeat import WorkerStatus
from gpuproc.engine.workers.messages import Read, Reply
from gpuproc.engine.workers.writer import read_member
from gpuproc.io.find.columns import split
from gpuproc.samples.annotations import COCO, WORLD_FILES, YOLO
from gpuproc.samples.annotations.placement import Placement
from gpuproc.samples.annotations.recognizing import is_annotation, other_format
from gpuproc.samples.table import Member, Sample, main_of, outputs_of, shared_key


def with_boxes(sample: Sample, note: Note, settings: Settings) -> Note:
    """The sample's own note: its annotations' targets have their content, and `occupied` and `coco` are set.

    Raises InputError for an annotation that is malformed or cannot be moved.
    """
    assert note.placement is not None
    placement, targets = note.placement, note.targets
    for number in placement.members:
        member, data = sample[number], read_member(sample, number)
        # The bytes of a member that is only copied are kept too, so that it is not read again.
        files = [data] * len(note.suffixes)
        try:
            if _has_to_follow(member, data, placement):
                note, files = _followed(sample, number, data, note, placement, settings)
            elif what := other_format(data, _extension_of(member)):
                field = member.name[len(shared_key([each.name for each in sample if each.relative])) :]
                keep = f"give --with copy={field} to keep it as it is"
                raise InputError(
                    f"{member.path} has {what}, which cannot be moved with the pixels: use COCO, YOLO or VOC,"
                    f" or {keep if placement.grid else 'pick only the pictures with --include'}",
                    kind="mismatch",
                )
        except InputError:
            if (
                any(placement.moves)
                or placement.is_remapped
                or placement.grid is None
                or not _is_unasked(member)
            ):
                raise  # Otherwise no pixel has moved, and the file is as right as it was.
        targets = tuple(
            _with_content(each, files[each.branch], data) if each.member == number else each
            for each in targets
        )
    return note._replace(targets=targets, placement=None)


def describe_existing(
    order: Read, settings: Settings, router: Router, status: WorkerStatus, reply: Reply
) -> None:
    """Give the COCO entries of the order's samples whose outputs exist. A killed run has not listed them."""
    for index, outcome in zip(reply.indices, reply.statuses, strict=True):
        details = reply.details.get(index, Details())
        if outcome == SKIPPED or (details.error and details.error.kind == "exists"):
            sample = order.samples[index - order.start]
            status.begin(index)
            try:
                if (note := router.open(sample, order.config.first + index)[1].note).placement:
                    details = details._replace(coco=with_boxes(sample, note, settings).coco)
            except (InputError, MemoryError) as error:
                why = f"its outputs exist, but its boxes could not be made again: {Cause.of(error)}"
                details = details._replace(warnings=(why,))
            reply.details[index] = details


def _has_to_follow(member: Member, data: bytes, placement: Placement) -> bool:
    if not _is_unasked(member):
        return True
    extension = _extension_of(member)
    if extension in WORLD_FILES:
        return placement.grid is not None
    # YOLO's coordinates are shares of the picture's size, so a mere change of size leaves them right.
    return not (placement.only_scales and extension == YOLO) and is_annotation(data, extension)


def _followed(
    sample: Sample, number: int, data: bytes, note: Note, placement: Placement, settings: Settings
) -> tuple[Note, list[bytes]]:
    """The note with what this member adds to it, and the member's file for each branch."""
    from gpuproc.samples.annotations.coco import Coco
    from gpuproc.samples.annotations.reading import document_of
    from gpuproc.samples.annotations.world_files import moved_world_file

    member, main = sample[number], main_of(sample)
    if placement.grid is None:
        source = member.path if _extension_of(member) == COCO else os.path.dirname(member.path)
        raise InputError(
            "it is an annotation with no picture beside it, so a copy would no longer fit its picture:"
            f" give --with boxes={source}",
            kind="mismatch",
        )
    if placement.is_remapped:
        raise InputError(
            f"{member.path} cannot follow a lens, which bends straight lines: annotate the new frames, or"
            " take the objects along as masks. To keep the file as it is, name it with --with copy=",
            kind="mismatch",
        )
    if _extension_of(member) in WORLD_FILES:
        return note, [moved_world_file(data, member.path, placement.grid, moves) for moves in placement.moves]
    document = document_of(member, placement.grid, data)
    paths = outputs_of(sample, note.suffixes)[sample.index(main)] or ("",) * len(note.suffixes)
    folder, files, coco, occupied = split(main.relative)[0], [], [], []
    for branch, (path, moves) in enumerate(zip(paths, placement.moves, strict=True)):
        picture = document.picture(split(path)[1], moves, settings.min_visible)
        occupied.append(any(moved.box for _, moved in picture.objects))
        if member.output:
            files.append(document.written(picture))
        elif path and isinstance(document, Coco):
            entry = document.entry(picture._replace(name=folder + picture.name))
            coco.append(CocoLines(branch, member.path, *entry))
    if not member.path:
        # A wrong folder of labels would otherwise give a set with no objects, and no word about it.
        place = os.path.dirname(main.path) or "."
        notice = f"one or more pictures in {place} have no YOLO file, and are taken to have no objects"
        note = note._replace(notices=(*note.notices, notice))
    note = note._replace(
        occupied=tuple(map(max, occupied, note.occupied or occupied)),
        coco=(*note.coco, *coco),
        warnings=(*note.warnings, document.warning) if document.warning else note.warnings,
    )
    return note, files


def _with_content(target: Target, content: bytes, original: bytes) -> Target:
    """A JSON file that is only copied keeps its `sizes`, so that its width and height are updated."""
    if content is original:
        return target._replace(content=content)
    return Target(target.member, target.branch, content=content)


def _is_unasked(member: Member) -> bool:
    return member.role.kind is not None and member.role.kind.is_inferred


def _extension_of(member: Member) -> str:
    return member.path[member.path.rfind(".") :].lower()
