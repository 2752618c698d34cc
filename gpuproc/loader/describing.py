"""What the workers find out about a loader's samples: their labels, their boxes, and their values' units."""

import pickle
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_CARRIED_BYTES
from gpuproc.core.spec import Array
from gpuproc.core.tensor_form import AS_STORED, VALUE_TYPES, Levels
from gpuproc.engine.plan.route import Route
from gpuproc.io.sources.source import Source
from gpuproc.loader.locality import read_ahead
from gpuproc.ops.chains.single_moves import with_single_moves
from gpuproc.ops.chains.stages import Track
from gpuproc.ops.holes.holes import tagged_encoding, tagged_nodata
from gpuproc.ops.step import Random
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import BOXES, COPY, DATA, DEPTH, DISPARITY, MASK, PICTURE
from gpuproc.samples.table import Member, Sample
from gpuproc.stereo.encoding import RAW, is_ambiguous, stated_or_guessed

_WHOLE_NUMBER = re.compile(rb"\s*[-+]?\d{1,18}\s*")
_SCALES = {DEPTH: "'depth:1000' for millimetres", DISPARITY: "'disparity:kitti' or 'disparity:1'"}


class Extras(NamedTuple):
    """The bytes of a sample's copied members, for each view its boxes and their labels, and any doubt."""

    copies: list[bytes]
    boxes: list[tuple[Array, Array]]
    warning: str | None


class Records(NamedTuple):
    """One order's samples, as columns. `numbers` are their rising numbers in the run.

    `sizes` are those of the pictures as they were read. `levels` has the Levels of each output. `extras` is a
    pickled list, which the owner opens only when it makes a batch.
    """

    numbers: Array
    labels: Array
    sizes: Array
    levels: Array
    extras: bytes | None


class SampleDescriber(NamedTuple):
    """The engine's Describer for a loader.

    kinds: that of each member after the main one. `label` is the position of the one that holds the label.
    marks_holes: the steps mark the holes of disparities that have no stated encoding.
    classes: the labels of the boxes' classes, as `boxes_of` takes them.
    """

    kinds: tuple[str, ...] = ()
    label: int | None = None
    reads_ahead: bool = False
    marks_holes: bool = False
    min_visible: float = 0
    classes: dict[Any, Any] | None = None

    def prepared(self, sample: Sample) -> Sample:
        """Without the members that are not images, samples of one size can share a route."""
        if self.reads_ahead:
            read_ahead(sample[0].entry)
        if len(sample) == 1:
            return sample
        return tuple([each for each in sample if not _is_file(each)])

    def record(self, sample: Sample, files: Sequence[ImageFile], route: Route, position: int) -> Any:
        if not files:
            raise InputError("its sample has no picture", kind="mismatch")
        spec, label, extras = files[0].header.spec, 0, None
        if not self.kinds:
            return (
                label,
                (spec.width, spec.height),
                [_white(each.track.image) for each in route.outputs],
                None,
            )
        members = [each for each in sample[1:] if each.role.need is None]
        if len(members) != len(self.kinds):
            raise InputError(
                "it lies beside another picture, and has no members of its own: name it in members, or leave"
                " it out with include",
                kind="mismatch",
            )
        levels = [self._levels(each.track.image, files[each.file].path, each.file) for each in route.outputs]
        copies = [_bytes_of(each) for each, kind in zip(members, self.kinds, strict=True) if kind == COPY]
        if self.label is not None:
            label = _label_in(copies[self.kinds[: self.label].count(COPY)], members[self.label].path)
        boxes, warning = list[tuple[Array, Array]](), None
        if BOXES in self.kinds:
            tracks = [_as_drawn(each.track, route, position) for each in route.outputs if not each.file]
            boxes, warning = self._boxes(members[self.kinds.index(BOXES)], files[0], tracks)
        if copies or boxes:
            extras = Extras(copies, boxes, warning)
        return label, (spec.width, spec.height), levels, extras

    def packed(self, records: dict[int, Any]) -> Records:
        *columns, extras = zip(*records.values(), strict=True)
        labels, sizes, levels = map(np.array, columns)
        pickled = None if extras[0] is None else pickle.dumps(extras)
        return Records(np.array(list(records)), labels, sizes, levels, pickled)

    def _levels(self, image: ImageInfo, path: str, file: int) -> Levels:
        kind, spec = image.kind, image.spec
        if not file or kind.name == PICTURE:
            return _white(image)
        is_sintel = kind.encoding is not None and kind.encoding.is_sintel
        if spec.dtype not in VALUE_TYPES or (kind.name != DATA and spec.channels != 1 + 2 * is_sintel):
            raise _unfit(path, f"it is {spec}, and {kind.noun} must have one number for each pixel")
        if kind.name == MASK:
            if spec.dtype.kind == "f":
                raise _unfit(path, f"it is {spec}, and the ids of a mask are whole numbers")
            return AS_STORED
        if kind.name == DATA:
            nodata = tagged_nodata(kind.tags, spec.dtype)
            return AS_STORED if nodata is None else AS_STORED._replace(least_hole=nodata, most_hole=nodata)
        is_stated = kind.has_scale and kind.encoding is not None
        if not is_stated and (spec.dtype.kind != "f" if kind.name == DEPTH else is_ambiguous(spec.dtype)):
            raise _unfit(path, f"its scale is unknown: state it in members, as in {_SCALES[kind.name]}")
        try:
            stated = stated_or_guessed(kind.encoding or (RAW if self.marks_holes else None), spec.dtype)
            stated.check(spec)
            encoding = tagged_encoding(stated, kind.tags, spec) or stated
        except InputError as error:
            raise error.about(path) from None
        return Levels(encoding.scale, encoding.offset, *encoding.invalid_range(spec.dtype))

    def _boxes(
        self, member: Member, file: ImageFile, tracks: list[Track]
    ) -> tuple[list[tuple[Array, Array]], str | None]:
        """Detectors refuse a box that has no area, so those are left out."""
        from gpuproc.samples.annotations.placement import Grid, Move
        from gpuproc.samples.annotations.reading import boxes_of, document_of

        grid = Grid(file.header.spec.width, file.header.spec.height, file.header.orientation)
        views = []
        for track in map(with_single_moves, tracks):
            moves = tuple([Move(geometry, made.width, made.height) for geometry, made in track.moves])
            boxes, labels = boxes_of(member, grid, moves, self.min_visible, self.classes)
            has_area = (boxes[:, 2:] > boxes[:, :2]).all(1)
            views.append((boxes[has_area], labels[has_area]))
        # Only a picture that was turned upright leaves a doubt.
        return views, None if grid.orientation == 1 else document_of(member, grid).warning


def _is_file(member: Member) -> bool:
    kind = member.role.kind
    return kind is not None and not kind.is_image and member.role.need is None


def _white(image: ImageInfo) -> Levels:
    """A picture's scale is its white, or 0 if its values use the whole range of their type."""
    white = image.kind.tags.white
    return _FULL_RANGE._replace(scale=white) if white else _FULL_RANGE


_FULL_RANGE = AS_STORED._replace(scale=0)


def _as_drawn(track: Track, route: Route, position: int) -> Track:
    """A shared route has the draws of the first sample that took it."""
    if not route.redraws:
        return track
    history = [
        stage._replace(drawn=stage.step.drawn(position)) if isinstance(stage.step, Random) else stage
        for stage in track.history
    ]
    return track._replace(history=tuple(history))


def _bytes_of(member: Member) -> bytes:
    try:
        return Source(member.path, member.entry).read(MAX_CARRIED_BYTES)
    except InputError as error:
        raise error.about(member.path) from None


def read_label(member: Member) -> int:
    """Raises InputError."""
    return _label_in(_bytes_of(member), member.path)


def _label_in(data: bytes, path: str) -> int:
    if not _WHOLE_NUMBER.fullmatch(data.removeprefix(b"\xef\xbb\xbf")):
        raise _unfit(path, f"a label is a whole number, and this is {data[:40].decode(errors='replace')!r}")
    return int(data.removeprefix(b"\xef\xbb\xbf"))


def _unfit(path: str, why: str) -> InputError:
    return InputError(f"{path}: {why}", kind="mismatch")
