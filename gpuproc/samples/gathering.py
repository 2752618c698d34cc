"""Gathering the files that were found into samples, and telling each member's kind from its name."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import Cause, InputError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.io.find.catalog import Catalog
from gpuproc.io.find.columns import InputGroup, split
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.find.places import Places
from gpuproc.samples.annotations import COCO, EXTENSIONS, VOC, WORLD_FILES, YOLO
from gpuproc.samples.keys import (
    Keys,
    are_lone,
    is_mask_field,
    is_picture_field,
    may_have_maps,
    measurement_in,
)
from gpuproc.samples.kinds import BOXES, CALIBRATION, COPY, DESCRIPTION, MASK, Kind
from gpuproc.samples.sorts import Sort, ambiguous
from gpuproc.samples.table import MAIN, Member, Role, main_of

# In a folder that is being packed, these go along with their picture unasked.
_LABELS = ".txt", ".json", ".cls"
# An array beside a picture is rarely a picture itself.
_ARRAY = ".npy"
_ANY_HEADER = ReadOptions(MAX_SIDE**2, frame=0, palette_ids=True, mark_holes=False)
_PARTED = Cause(
    "its sample has several pictures, which are measured one by one and could be packed apart:"
    " write one archive with no --pack or --shuffle, and pack that in a second run",
    "mismatch",
)


class Rules(NamedTuple):
    """What the run asks of the gathering.

    fields: those that the user has named, in lower case. They are no inputs, and are paired afterwards.
    writes, packs: there are outputs, and they go into archives.
    writes_images: the outputs are images, or one file that is an image. A position on a map goes with them.
    keeps_views_together: several pictures of one key are one sample. Otherwise each is a sample.
    deals_out: samples are dealt into shards or shuffled, so the pictures of one key could be parted.
    knows_kind: the user has said what the inputs are, so pictures that differ are not ambiguous.
    splits_types: the outputs' names tell a.jpg from a.png, so those are two samples.
    moves_pixels: the steps change the geometry, so the annotations beside a picture have to follow it.
    takes_each_image: every image is a sample of its own, and nothing goes along.
    """

    fields: tuple[str, ...] = ()
    writes: bool = False
    packs: bool = False
    writes_images: bool = False
    keeps_views_together: bool = True
    deals_out: bool = False
    knows_kind: bool = False
    splits_types: bool = False
    moves_pixels: bool = False
    takes_each_image: bool = False


class Found(NamedTuple):
    """A sample before it has outputs. Each member's name starts with `key`.

    `is_beside_picture` marks a map such as `7.depth.png`. The fields of `7.jpg` are not its members too.
    """

    key: str
    members: list[Member]
    is_beside_picture: bool = False


class Gatherer:
    """`groups` are the files that the user chose. Other files of their samples are looked up in `catalog`."""

    def __init__(
        self, groups: Sequence[InputGroup], catalog: Catalog, rules: Rules, passed_over: PassedOver
    ) -> None:
        self._groups, self._catalog, self._rules, self._passed_over = groups, catalog, rules, passed_over
        folders = {group.folder for group in groups if self._may_hold_samples(group)}
        self._listings = {
            folder: names for folder in folders if not self._are_lone(names := catalog.files_in(folder))
        }
        self._alike: set[tuple[str, ...]] = set()
        self._samples_in = lru_cache(256)(self._list_samples)
        self._role = lru_cache(None)(_role)
        self._sidecars = {} if rules.takes_each_image else self._find_sidecars()

    @property
    def finds_only_lone_files(self) -> bool:
        """Whether each file is a sample that needs nothing but a name, which is quick to plan."""
        if any(group.is_refused or (group.entries and group.entries.refused.any()) for group in self._groups):
            return False
        # In a shard, a.jpg from one folder and a.png from another would pass for one sample.
        return not (self._listings or self._sidecars) and not (
            self._rules.packs and len({_type_of(each) for each in self._groups}) > 1
        )

    def __iter__(self) -> Iterator[Found]:
        """Each sample comes where its first chosen file is."""
        return map(self._with_sidecars, self._found()) if self._sidecars else self._found()

    def _found(self) -> Iterator[Found]:
        self._keys = Keys(self._listings.values(), self._catalog.is_image_name, self._rules.fields)
        chosen: dict[str, set[str]] = defaultdict(set)
        first: dict[tuple[str, str], str] = {}
        for group in self._groups:
            if group.folder in self._listings:
                chosen[group.folder].update(group.names)
        for group in self._groups:
            is_mixed = group.folder in self._listings and self._may_hold_samples(group)
            samples, own = self._samples_in(group.folder) if is_mixed else {}, chosen[group.folder]
            for name, relative, entry in zip(
                group.names, group.relative_names, group.entries or repeat(None), strict=False
            ):
                if (sample := samples.get(name)) is None:
                    member = Member(group.folder + name, group.relative_folder + relative, None, entry)
                    yield Found(relative.rpartition(".")[0] or relative, [member])
                elif len(sample[1]) == 1 or first.setdefault((group.folder, sample[0]), name) == name:
                    yield from self._sorted_out(group, *sample, own)

    def _find_sidecars(self) -> dict[str, list[str]]:
        """The annotations beside pictures on disk, by the picture's path less its extension."""
        rules, passed_over, places = self._rules, self._passed_over, Places()
        endings = (EXTENSIONS if rules.writes and rules.moves_pixels else ()) + WORLD_FILES
        are_passed_over = rules.writes_images and not passed_over.counts().keys().isdisjoint(endings)
        folders, found = defaultdict(list), dict[str, list[str]]()
        for group in self._groups if rules.writes_images or rules.packs else ():
            if group.entries is None and not group.is_refused:
                folders[group.folder].append(group.names)
        for folder, chosen in folders.items():
            others = passed_over.names_at(places.place(folder)) if are_passed_over else []
            if rules.packs:  # Text and JSON are packed whatever they hold.
                others, endings = self._listings.get(folder, []), (VOC, *WORLD_FILES)
            elif not others and _has_world_file(folder + chosen[0][0]):  # The pictures were named one by one.
                others = [
                    name for name in self._catalog.files_in(folder) if name.lower().endswith(WORLD_FILES)
                ]
            if others := [name for name in others if name.lower().endswith(endings)]:
                from gpuproc.samples.sidecars import sidecars_of

                stems = {name.rpartition(".")[0] for names in chosen for name in names}
                found |= sidecars_of(folder, stems, others, rules.fields)
        return found

    def _with_sidecars(self, found: Found) -> Found:
        main = main_of(found.members)
        if main.role.kind is not None or not (
            names := self._sidecars.pop(main.path.rpartition(".")[0], None)
        ):
            return found
        self._passed_over.count(names, -1)
        members = list(found.members)
        for name in names:
            ending = name[name.rfind(".") :]
            path, relative = split(main.path)[0] + name, main.relative.rpartition(".")[0] + ending
            members.append(Member(path, relative, role=self._role(COPY, ending.lower(), False)))
        return found._replace(members=members)

    def _may_hold_samples(self, group: InputGroup) -> bool:
        if group.is_refused:
            return False
        if group.entries is not None or self._rules.packs or self._rules.fields:
            return True
        return not self._rules.knows_kind and may_have_maps(group.names)

    def _are_lone(self, names: Sequence[str]) -> bool:
        if not are_lone(names):
            return False
        return not names or (
            self._catalog.is_image_name(names[0]) and not names[0].lower().endswith(self._rules.fields)
        )

    def _list_samples(self, folder: str) -> dict[str, tuple[str, list[str]]]:
        """For each name, its key and all the names that have that key."""
        samples = self._keys.samples_in(self._listings[folder], self._catalog.images_in(folder))
        return {name: (key, names) for key, names in samples.items() for name in names}

    def _sorted_out(self, group: InputGroup, key: str, names: list[str], chosen: set[str]) -> Iterator[Found]:
        rules, in_archive, cut = self._rules, group.entries is not None, len(key)
        is_image = self._catalog.images_in(group.folder).__contains__
        if named := [name for name in names if name[cut:].lower() in rules.fields]:
            names = [name for name in names if name not in named]
            self._passed_over.count([name for name in named if name in chosen], 1)
        if rules.takes_each_image or not (in_archive or rules.packs):
            if in_archive:
                self._passed_over.count([name for name in names if name in chosen and not is_image(name)], 1)
                names = list(filter(is_image, names))
            yield from self._in_plain_folder(group, key, [name for name in names if name in chosen])
            return
        images = list(filter(is_image, names))
        masks = [name for name in images if is_mask_field(name[cut:])]
        pictures = [name for name in images if name not in masks]
        pictures = [name for name in pictures if not name.lower().endswith(_ARRAY)] or _first_array(
            pictures, key
        )
        views = [name for name in pictures if not measurement_in(name[cut:])] or pictures
        if chosen.isdisjoint(views):
            # The user has picked files that are not pictures, or the sample has none.
            yield from self._without_picture(group, key, [name for name in names if name in chosen], images)
            return
        if not rules.writes or (not in_archive and group.links is None):  # The files were named one by one.
            pictures = [name for name in pictures if name in chosen]
        others = [name for name in names if name not in pictures]
        if not rules.writes:
            self._passed_over.count([name for name in others if name in chosen], 1)
            others = []
        elif not in_archive:
            others = [name for name in others if name in masks or name.lower().endswith((*_LABELS, _ARRAY))]
        self._passed_over.count([name for name in others if not (name in chosen or is_image(name))], -1)
        main = MAIN._replace(may_be_copied=rules.packs) if pictures[0].lower().endswith(_ARRAY) else MAIN
        if len(views) == 1:
            main = main._replace(inferred=_kind_of(views[0][cut:]))
        is_split = rules.splits_types and len({name.rpartition(".")[0] for name in pictures}) == 1
        if len(pictures) > 1 and not is_split and (refusal := self._why_ambiguous(group, key, pictures)):
            main = main._replace(refusal=refusal)
        elif len(pictures) > 1 and not (is_split or rules.keeps_views_together) and rules.deals_out:
            main = main._replace(refusal=_PARTED)
        elif is_split:
            for name in pictures:  # Each gets a key of its own, and so needs its own labels.
                yield self._sample(group, key, names, [name], main, others, masks, chosen)
            return
        elif not rules.keeps_views_together:
            pictures, apart = pictures[:1], pictures[1:]
            yield self._sample(group, key, names, pictures, main, others, masks, chosen)
            yield from (Found(key, [self._member(group, name, MAIN)]) for name in apart)
            return
        if len(pictures) == 1 and not in_archive:
            # `a.small.jpg` and `a.small.txt` have no field but their extensions.
            stem = pictures[0].rpartition(".")[0]
            key = stem if stem and all(name.startswith(f"{stem}.") for name in others + named) else key
        yield self._sample(group, key, names, pictures, main, others, masks, chosen)

    def _in_plain_folder(self, group: InputGroup, key: str, names: list[str]) -> Iterator[Found]:
        """Only the chosen files count. A mask follows its one picture, and the others are each a sample."""
        rules, kinds = self._rules, {name: _kind_of(name[len(key) :]) for name in names}
        masks = [name for name, kind in kinds.items() if kind and kind.name == MASK]
        pictures = [name for name, kind in kinds.items() if kind is None]
        if masks and len(pictures) == 1 and rules.keeps_views_together and not rules.knows_kind:
            yield self._sample(group, key, names, pictures, MAIN, masks, masks, set(names))
            names = [name for name in names if name not in masks + pictures]
        for name in names:
            found = self._lone(group, name, MAIN._replace(inferred=kinds[name]))
            yield found._replace(is_beside_picture=True) if pictures and kinds[name] else found

    def _sample(
        self,
        group: InputGroup,
        key: str,
        names: list[str],
        pictures: list[str],
        main: Role,
        others: list[str],
        masks: list[str],
        chosen: set[str],
    ) -> Found:
        members, in_archive = [], group.entries is not None
        for name in names:
            if name in pictures:
                members.append(self._member(group, name, main))
            elif name in others:
                ending = name[name.rfind(".") :].lower()
                role = self._role(MASK if name in masks else COPY, ending, in_archive or name in chosen)
                members.append(self._member(group, name, role))
        return Found(key, members)

    def _without_picture(
        self, group: InputGroup, key: str, names: list[str], images: list[str]
    ) -> Iterator[Found]:
        for name in names:
            if name in images:
                field = name[len(key) :]
                role = MAIN._replace(
                    inferred=_kind_of(field),
                    may_be_copied=self._rules.packs and field.lower().endswith(_ARRAY),
                )
                yield Found(key, [self._member(group, name, role)])
        if files := [name for name in names if name not in images]:
            if group.entries is None:
                yield from (self._lone(group, name, MAIN) for name in files)  # Named, and so read by content.
            else:
                endings = (name[name.rfind(".") :].lower() for name in files)
                roles = (self._role(COPY, each if each in EXTENSIONS else "", True) for each in endings)
                yield Found(key, [self._member(group, *each) for each in zip(files, roles, strict=True)])

    def _why_ambiguous(self, group: InputGroup, key: str, pictures: list[str]) -> Cause | None:
        fields = tuple(name[len(key) :] for name in pictures)
        has_map = any(map(measurement_in, fields))
        if not has_map and (self._rules.knows_kind or fields in self._alike):
            return None
        sorts = {name: self._sort_of(group, name) for name in pictures}
        known = set(filter(None, sorts.values()))
        if has_map or len(known) > 1 or any(sort.has_palette for sort in known):
            return ambiguous(sorts, key)
        self._alike.add(fields)
        return None

    def _sort_of(self, group: InputGroup, name: str) -> Sort | None:
        with contextlib.suppress(InputError, MemoryError):  # The file fails in its turn.
            entry = self._catalog.entry_of(group.folder, name)
            return Sort.of(ImageFile.open(group.folder + name, _ANY_HEADER, entry).header)
        return None

    def _lone(self, group: InputGroup, name: str, role: Role) -> Found:
        return Found(name.rpartition(".")[0] or name, [self._member(group, name, role)])

    def _member(self, group: InputGroup, name: str, role: Role) -> Member:
        entry = None if group.entries is None else self._catalog.entry_of(group.folder, name)
        return Member(group.folder + name, group.relative_folder + name, None, entry, None, role)


def _has_world_file(picture: str) -> bool:
    stem, own = os.path.splitext(picture)
    endings = {f".{own[1:2]}{own[-1:]}w".lower(), f"{own}w".lower(), ".wld"}.intersection(WORLD_FILES)
    return any(os.path.lexists(stem + (each.upper() if own.isupper() else each)) for each in endings)


def _kind_of(field: str) -> Kind | None:
    kind = MASK if is_mask_field(field) else measurement_in(field)
    return Kind.named(kind)._replace(is_inferred=True) if kind else None


def _type_of(group: InputGroup) -> str:
    return group.names[0].rpartition(".")[2]


def _first_array(arrays: list[str], key: str) -> list[str]:
    """Where a sample has only arrays, the picture has no field of its own, or one such as `image`."""
    plain = [name for name in arrays if name.lower() == key.lower() + _ARRAY]
    return plain or [name for name in arrays if is_picture_field(name[len(key) :])] or arrays


def _role(kind: str, ending: str, is_input: bool) -> Role:
    if kind == MASK:
        return Role(Kind(MASK, is_inferred=True), is_input=is_input, may_be_copied=ending == _ARRAY)
    if ending in WORLD_FILES:
        return Role(Kind(DESCRIPTION, is_inferred=True), is_input=is_input)
    kind = {COCO: DESCRIPTION, YOLO: BOXES, VOC: BOXES, ".yml": CALIBRATION}.get(ending, COPY)
    return Role(Kind(kind, is_inferred=True), is_input=is_input)
