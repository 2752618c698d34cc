"""Adding to each sample its frames, and the members that the user or a step asks for."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from gpuproc.core.errors import Cause, InputError, UsageError
from gpuproc.io.find.columns import InputGroup, split
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.find.places import Places
from gpuproc.io.sources.entries import Archive
from gpuproc.io.sources.source import Source
from gpuproc.samples.annotations import YOLO
from gpuproc.samples.classes import NO_CLASS, Classes
from gpuproc.samples.gathering import Found
from gpuproc.samples.kinds import BOXES
from gpuproc.samples.needs import Need
from gpuproc.samples.requests import MemberRequest
from gpuproc.samples.table import Member, Role, main_of

# If so many pictures all lack a YOLO file, the source is more likely wrong than all of them empty.
_MOST_UNLABELLED = 10


class Whole(NamedTuple):
    """A sample before it has outputs. `own` were found among the inputs, and their names start with `key`."""

    key: str
    own: list[Member]
    requested: list[tuple[MemberRequest, Member]]
    needed: list[Member]
    label: Member | None = None

    @property
    def members(self) -> list[Member]:
        return [*self.own, *(member for _, member in self.requested), *self.needed]


class Attacher:
    """A member that is missing or doubled does not raise. It marks its sample, which fails in its turn."""

    def __init__(
        self,
        requests: Sequence[MemberRequest],
        needs: Sequence[Need],
        classes: Classes | None,
        groups: Sequence[InputGroup],
        places: Places,
        passed_over: PassedOver,
    ) -> None:
        self._requests = [(each, Role(each.kind, is_shared=each.pairing.is_shared)) for each in requests]
        self._needs: list[tuple[Callable[[str, str], Source], Role]] = [
            (need.find, Role(need.kind, need=number, is_shared=need.is_shared))
            for number, need in enumerate(needs)
            if need.find
        ]
        # For each source of boxes, how many pictures have had no file and how many have had one.
        self._labelled: dict[str, list[int]] = defaultdict(lambda: [0, 0])
        self._not_inputs: dict[object, set[str]] = {}
        self._taken: set[str] = set()
        self._classes, self._groups, self._places, self._passed_over = classes, groups, places, passed_over

    def completed(self, samples: Iterable[Found]) -> Iterator[Whole]:
        """After the last, it raises UsageError for a source of boxes that fits no picture."""
        yield from map(self._completed, samples)
        for request, _ in self._requests:
            if request.coco:
                request.coco.forget_objects()
                self._take(request.pairing.find("", ""))
            absent, present = self._labelled[request.pairing.location]
            if absent >= _MOST_UNLABELLED and not present:
                raise UsageError(
                    f"{request.pairing.flag}{request.pairing.location} has a file for none of the {absent:,}"
                    " pictures: name the folder of their labels, or leave it out if they have no objects"
                )

    def _completed(self, found: Found) -> Whole:
        key, own, is_beside_picture = found
        main = main_of(own)
        if main.refusal is not None or main.role.kind is not None:
            return Whole(key, own, [], [])
        try:
            requested = [
                (request, self._requested(request, role, main, key)) for request, role in self._requests
            ]
            if is_beside_picture:
                requested = [(each, member) for each, member in requested if _is_own(each, member, key)]
            needed = [_member(find(main.path, main.relative), role) for find, role in self._needs]
            return Whole(key, own, requested, needed, self._label(main))
        except InputError as error:
            refused = main._replace(role=main.role._replace(refusal=Cause.of(error)))
            return Whole(key, [refused if member is main else member for member in own], [], [])

    def _requested(self, request: MemberRequest, role: Role, main: Member, key: str) -> Member:
        if request.coco:
            return Member(request.coco.path, "", role=role._replace(content=request.coco.part_for(main.path)))
        if request.kind.name != BOXES:
            source = request.pairing.find(main.path, main.relative)
        else:
            found = request.pairing.find_boxes(main.path, main.relative)
            # `a.2.jpg` must not take the boxes of `a.jpg` when it has none of its own.
            if found and not _is_own(request, _member(found, role), key):
                if not found.path.lower().endswith(YOLO):
                    raise InputError(f"no boxes: looked for {key}{request.pairing.field}", kind="mismatch")
                found = None
            self._labelled[request.pairing.location][found is not None] += 1
            if found is None:
                return Member("", "", role=role._replace(content=b""))
            source = found
        folder, name = split(source.path)
        if request.pairing.field:
            self._passed_over.count([name], -1)
        elif name in self._inputs.get(self._places.place(folder), ()):
            raise InputError(
                f"{source.path} is both an input and its {request.kind.name}:"
                " pick the pictures with --include",
                kind="mismatch",
            )
        else:
            self._take(source)
        return _member(source, role)

    def _take(self, source: Source) -> None:
        """A member that lies among the inputs, as labels do under -r, is no longer passed over."""
        folder, name = split(source.path)
        origin = source.entry and source.entry.origin
        place = origin._replace(part=None) if isinstance(origin, Archive) else self._places.place(folder)
        if (names := self._not_inputs.get(place)) is None:
            names = self._not_inputs[place] = set(self._passed_over.names_at(place))
        if name in names and source.path not in self._taken:
            self._taken.add(source.path)
            self._passed_over.count([name], -1)

    def _label(self, main: Member) -> Member | None:
        if self._classes is None:
            return None
        if (role := self._classes.role_of(main.path)) is None:
            raise NO_CLASS.error
        return Member("", "", role=role)

    @cached_property
    def _inputs(self) -> dict[str, set[str]]:
        names = defaultdict(set)
        for group in self._groups:
            names[self._places.place(group.folder)].update(group.names)
        return names


def by_frame(found: Found, count_of: Callable[[Member], int | None]) -> Iterator[Found]:
    """A sample for each frame of a lone file. Where a file has labels, its frames stay with them."""
    key, members, _ = found
    if len(members) == 1 and members[0].role.kind is None and (count := count_of(members[0])):
        for frame in range(count):
            member = _frame(members[0], frame, "_")
            yield Found(_stem(split(member.relative)[1]) if key == _stem(members[0].name) else key, [member])
        return
    frames = []
    for member in members:
        count = count_of(member) if member.role.kind is None else None
        frames += [_frame(member, frame, ".") for frame in range(count)] if count else [member]
    yield Found(key, frames)


def _is_own(request: MemberRequest, member: Member, key: str) -> bool:
    """False for a field that was found under a shorter key, as `7.txt` is for `7.depth.png`."""
    return not request.pairing.field or split(member.path)[1].startswith(f"{key}.")


def _frame(member: Member, frame: int, separator: str) -> Member:
    stem, extension = os.path.splitext(member.relative)
    return member._replace(relative=f"{stem}{separator}F{frame:04}{extension}", frame=frame)


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


def _member(source: Source, role: Role) -> Member:
    return Member(source.path, "", None, source.entry, None, role)
