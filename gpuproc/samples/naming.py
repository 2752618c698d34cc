"""The names of a sample's outputs. They all start with one key, by which readers find them together."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from gpuproc.core.errors import UsageError
from gpuproc.io.archives.contents import key_in_archive
from gpuproc.io.find.columns import split
from gpuproc.io.output.naming import Naming
from gpuproc.samples import classes
from gpuproc.samples.annotations import WORLD_FILES, YOLO
from gpuproc.samples.attaching import Whole
from gpuproc.samples.kinds import BOXES, CALIBRATION, PICTURE, Kind
from gpuproc.samples.needs import Need
from gpuproc.samples.requests import PICTURES_FOLDER, MemberRequest
from gpuproc.samples.table import Member, Role, main_of, refusal_of
from gpuproc.samples.views import LEFT_NAME, RIGHT_NAME

# A calibration that the chain makes. It has no source.
_NEW_CALIBRATION = Role(Kind(CALIBRATION, extension=".yml"), content=b"")


class Extras(NamedTuple):
    """What a chain writes beside each output."""

    right_view: bool
    calibration: bool


class SampleNaming:
    """`made` is the kind of the chain's outputs. `takes_pictures` says that other pictures become that too.

    Naming a sample raises UsageError if its key is taken.
    """

    def __init__(
        self,
        naming: Naming,
        made: Kind,
        requests: Sequence[MemberRequest],
        needs: Sequence[Need],
        takes_pictures: bool,
        extras: Extras,
    ) -> None:
        self._naming, self._made, self._needs, self._extras = naming, made, needs, extras
        self._root = "" if naming.is_packed else os.path.join(naming.location, "")
        has_folders = not naming.is_packed and any(request.folder for request in requests)
        self._pictures = f"{self._root}{PICTURES_FOLDER}/" if has_folders else self._root
        if extras.right_view and not naming.is_packed:
            self._pictures = f"{self._root}{LEFT_NAME}/"
        # A name such as '{stem}.small' adds to an image's field, and leaves the key as it is.
        self._extends_field = (naming.name or "").startswith("{stem}.")
        self._of_pictures = (naming.extension or made.extension) if takes_pictures else None
        self._owners: dict[str, str] = {}

    def named(self, whole: Whole) -> list[Member]:
        naming, main = self._naming, main_of(whole.own)
        if refusal_of(whole.own):  # Its name may lead anywhere.
            return whole.own
        folder, name = split(main.relative)
        key = whole.key if self._extends_field else naming.stem_for(whole.key, os.path.splitext(name)[1])
        if naming.is_packed:
            key = self._key_in_archive(key, whole, main)
        start = self._pictures + folder + key
        if naming.is_file:
            start, members = os.path.splitext(naming.location)[0], [main._replace(output=naming.location)]
            places = [
                each for each in whole.own if each.name.lower().endswith(WORLD_FILES) and each.role.kind
            ]
            members += [each._replace(output=self._own(each, main, start, whole.key)) for each in places]
        else:
            members = [each._replace(output=self._own(each, main, start, whole.key)) for each in whole.own]
        for request, member in whole.requested:
            members.append(member._replace(output=self._requested(request, member, main, key)))
        is_one_of_several = len(whole.own) > 1 or (self._extras.right_view and naming.is_packed)
        beside = start if is_one_of_several else os.path.splitext(members[0].output or "")[0]
        for member in whole.needed:
            assert member.role.need is not None
            if (need := self._needs[member.role.need]).is_written:
                member = member._replace(output=f"{beside}{need.kind.extension}")
            elif need.is_view and self._extras.right_view:
                member = member._replace(output=self._right(member, main, key))
            members.append(member)
        has_one = (
            any(each.output == f"{beside}.yml" for each in members) if self._extras.calibration else True
        )
        if not has_one and main.role.kind is None:
            members.append(Member("", "", f"{beside}.yml", role=_NEW_CALIBRATION))
        if whole.label is not None:
            if any(member.output == start + classes.FIELD for member in members):
                raise UsageError(f"{main.path} has a {classes.FIELD} file already: leave --classes out")
            members.append(whole.label._replace(output=start + classes.FIELD))
        return members

    def _right(self, member: Member, main: Member, key: str) -> str:
        """In a folder it keeps its own name, by which it is paired again."""
        folder, (stem, extension) = split(main.relative)[0], os.path.splitext(split(member.path)[1])
        ending = self._naming.extension or self._made.extension or self._extension(self._made, extension)
        if self._naming.is_packed:
            return f"{folder}{key}.{RIGHT_NAME}{ending}"
        return f"{self._root}{RIGHT_NAME}/{folder}{self._naming.stem_for(stem, extension)}{ending}"

    def _key_in_archive(self, key: str, whole: Whole, main: Member) -> str:
        """Readers of shards end a key at its first dot. A mere archive of lone files keeps their names."""
        is_lone = len(whole.own) == 1 and not (whole.requested or whole.label or self._extras.right_view)
        if self._naming.pack is None and is_lone:
            return key
        key, origin = key.replace(".", "_"), split(main.path)[0] + whole.key
        if (
            other := self._owners.setdefault(key_in_archive(split(main.relative)[0] + key), origin)
        ) != origin:
            if split(other)[1] != whole.key:
                cure = "rename one" if "{stem}" in (self._naming.name or "{stem}") else "put {stem} in --name"
            elif main.entry is None:
                cure = "name a folder above both (with -r)"
            else:
                cure = "give each archive a run and an -o of its own"
            raise UsageError(f"{other}.* and {origin}.* would both be packed as the sample {key}: {cure}")
        return key

    def _own(self, member: Member, main: Member, start: str, key: str) -> str:
        field, kind = member.name[len(key) :], member.role.kind
        if kind is not None and not kind.is_image:
            own = os.path.splitext(main.name)[1]
            made = self._naming.extension or self._made.extension or self._extension(self._made, own)
            if field.lower() in WORLD_FILES and made.lower() != own.lower():
                field = ".wld"  # GDAL finds the other names only beside their own format.
            is_sidecar = not (member.role.is_input or self._naming.is_packed)
            return self._stem_beside(start, main) + field if is_sidecar else start + field
        words, extension = os.path.splitext("_" + field)
        stem = start + words[1:]
        if member is main and stem == start and self._extras.right_view and self._naming.is_packed:
            stem += f".{LEFT_NAME}"
        if self._extends_field:
            stem = self._naming.stem_for(stem, extension)
        if kind is not None:
            return stem + self._extension(kind, extension)
        if asked := self._naming.extension or self._made.extension:
            return stem + asked
        if member.entry is not None and not self._naming.is_known(extension):
            return stem + extension  # It was found by its content, and programs read it by this name.
        return stem + self._extension(self._made, extension)

    def _requested(self, request: MemberRequest, member: Member, main: Member, key: str) -> str | None:
        """None for a sample's part of a COCO file, which is written once for all of them."""
        folder, pairing = split(main.relative)[0], request.pairing
        if request.coco and not self._naming.is_packed:
            return None
        # A YOLO file that is absent is written empty, so that no older one can stay in its place.
        path = member.path or os.path.splitext(main.relative)[0] + (pairing.field or YOLO)
        stem, extension = os.path.splitext(split(path)[1])
        ending = self._extension(request.kind, extension) if request.kind.is_image else extension
        ending = request.kind.extension or ending
        if pairing.field:
            words = path[-len(pairing.field) :].removesuffix(extension)
            if request.kind.name == BOXES and not self._naming.is_packed:
                key = self._stem_beside(key, main)
            return f"{self._pictures}{folder}{key}{words}{ending}"
        if self._naming.is_packed:
            return f"{folder}{key}.{request.word}{ending}" if request.word else f"{folder}{key}{ending}"
        if pairing.is_folder and main.frame is None and request.kind.name != CALIBRATION:
            key = self._naming.stem_for(stem, os.path.splitext(main.relative)[1])
        return f"{self._root}{request.folder}/{folder}{key}{ending}"

    def _stem_beside(self, start: str, main: Member) -> str:
        """Programs find an annotation by its picture's whole stem, also where --name adds a dot to that."""
        extension = os.path.splitext(main.relative)[1]
        return self._naming.stem_for(start, extension) if self._extends_field else start

    def _extension(self, kind: Kind, own: str) -> str:
        """--format is for pictures. It does not suit the masks and the depths that go with them."""
        if kind.name == PICTURE and self._of_pictures:
            return self._of_pictures
        return self._naming.kept(own, is_lossless=kind.takes_nearest)
