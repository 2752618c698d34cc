"""Reading a sample's boxes member in any of the formats, and its boxes as arrays for training."""

import contextlib
import os
import pickle
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_CARRIED_BYTES
from gpuproc.core.spec import Array
from gpuproc.io.sources.source import Source
from gpuproc.samples.annotations import COCO, VOC
from gpuproc.samples.annotations.coco import Coco
from gpuproc.samples.annotations.document import Document
from gpuproc.samples.annotations.object_columns import ObjectColumn
from gpuproc.samples.annotations.placement import Grid, Moves
from gpuproc.samples.annotations.voc import Voc, object_names
from gpuproc.samples.annotations.yolo import Yolo
from gpuproc.samples.kinds import COLUMN_FORMS
from gpuproc.samples.table import Member


def document_of(member: Member, grid: Grid, data: bytes | None = None) -> Document:
    """`data` are the member's bytes, if they have been read. Raises InputError."""
    data, extension = _bytes_of(member) if data is None else data, _extension_of(member)
    form = member.role.kind and member.role.kind.form
    if form in COLUMN_FORMS:
        return ObjectColumn(data, member.path, grid, form)
    if extension == COCO:
        # The plan has given each sample its part of a set. Any other content comes from a file.
        part = member.role.content
        return Coco(data if part is None else pickle.loads(part), member.path, grid)
    if extension == VOC:
        return Voc(data, member.path, grid)
    return Yolo(data, member.path, grid, form)


def boxes_of(
    member: Member, grid: Grid, moves: Moves, min_visible: float, classes: Mapping[Any, Any] | None = None
) -> tuple[Array, Array]:
    """The boxes that are left after the moves, as float32 rows of x0, y0, x1 and y1, and their int64 labels.

    A label is YOLO's class, COCO's `category_id`, or VOC's name, or what `classes` maps that to. VOC's parts
    and COCO's crowds are left out. Raises InputError for a malformed file, and for a label that is no number.
    """
    document, boxes, labels = document_of(member, grid), [], []
    for number, moved in document.picture("", moves, min_visible).objects:
        if moved.box is not None and (label := document.label(number)) is not None:
            numbered = classes.get(label, label) if classes and isinstance(label, Hashable) else label
            if not (isinstance(numbered, int) and abs(numbered) < 1 << 63):
                why = f"the class {numbered!r:.40} has no number: add it to classes"
                raise InputError(f"{member.path}: {why}", kind="mismatch")
            boxes.append(moved.box)
            labels.append(numbered)
    return np.array(boxes, np.float32).reshape(-1, 4), np.array(labels, np.int64)


def voc_classes(members: Iterable[Member]) -> dict[str, int]:
    """The objects' names in these members, sorted and numbered from 0. Other formats add none."""
    names: set[str] = set()
    for member in members:
        if _extension_of(member) == VOC:
            with contextlib.suppress(InputError):  # Its sample fails in its turn.
                names |= object_names(_bytes_of(member), member.path)
    return {name: number for number, name in enumerate(sorted(names))}


def _bytes_of(member: Member) -> bytes:
    if member.role.content is not None:
        return member.role.content
    try:
        return Source(member.path, member.entry).read(MAX_CARRIED_BYTES)
    except InputError as error:
        raise error.about(member.path) from None


def _extension_of(member: Member) -> str:
    return os.path.splitext(member.path)[1].lower()
