"""Opening a sample's members, and finding its route. The route is worked out once for each set of headers."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from gpuproc.codecs.base import Header, ReadOptions
from gpuproc.codecs.image_file import ImageFile
from gpuproc.codecs.orientation import upright_to_stored
from gpuproc.core.errors import Cause, InputError, UsageError
from gpuproc.core.spec import Array
from gpuproc.core.tags import NO_TAGS
from gpuproc.engine.plan.route import Note, Output, Route, Target, is_unchanged, size_of, written_as
from gpuproc.engine.settings import Settings, working_folder
from gpuproc.io.sources.source import Source
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.chains.stages import Branch, Program, Track
from gpuproc.samples.gathering import ambiguous
from gpuproc.samples.geometry import Geometry, Matrix
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import CALIBRATION, DESCRIPTION, DISPARITY, MASK, UNKNOWN, Kind, kind_by_path
from gpuproc.samples.table import Member, Sample, main_of, shared_key

_REMEMBERED_ROUTES = 4096


class _Opened(NamedTuple):
    """A member's position in its sample, its kind, and its image file or its loaded value."""

    member: int
    kind: Kind
    value: Any


class Router:
    """One for each worker. Without `keeps_images`, the members that nothing would use are not opened.

    `shared` has the files that every sample has in common, and `decoded` is where the CPU keeps their pixels.
    """

    def __init__(self, chain: Chain, settings: Settings, keeps_images: bool = False) -> None:
        self._chain, self._settings, self._keeps_images = chain, settings, keeps_images
        self._routes: dict[tuple[Any, ...], Route] = {}
        self._kind = self._with_fill(chain.kind)
        self._infers = chain.kind.name in (UNKNOWN, DISPARITY) and chain.kind.encoding is None
        self._folder = os.path.join(settings.folder or working_folder(), "")
        self._options = lru_cache(None)(self._read_options)
        self._guesses_holes = lru_cache(256)(self._has_unmarked_holes)
        self._usual_options = self._options(self._kind, False)
        self._may_keep = settings.quality is None and settings.subsampling is None
        self.shared: dict[str, ImageFile] = {}
        self.decoded: dict[str, Array] = {}

    def open(self, sample: Sample, position: int) -> tuple[list[ImageFile], Route]:
        """The sample's images, the main one first, and its route. Raises InputError for unfit headers."""
        if len(sample) == 1 and sample[0].role.kind is None and not sample[0].role.may_be_copied:
            opened = [self._open_main(0, sample[0])]
            files = [opened[0].value]
            key = self._key_of(sample[0], opened[0])
        else:
            opened = list(self._open_members(sample))
            files = [each.value for each in opened if each.kind.is_image]
            key = tuple([self._key_of(sample[each.member], each) for each in opened])
            key += (files[0].header.orientation if files else 1, tuple([each.role for each in sample]))
        # A lone image that is neither written nor reported on needs nothing new but its draws.
        redraws = (
            self._chain.is_random
            and len(sample) == 1
            and not (sample[0].output or self._chain.needs or self._settings.reports_transforms)
        )
        if (route := self._routes.get(key)) is None:
            route = self._new_route(sample, opened, position, keeps=True)
            # A warp holds the geometry of this sample's draws, which the next sample must not get.
            route.redraws = redraws = redraws and not any(stage.launch.is_warp for stage in route.stages)
            if len(self._routes) >= _REMEMBERED_ROUTES:
                self._routes.clear()
            if redraws or not self._chain.is_random:
                self._routes[key] = route
        if route.kept and not all(files[each.file].copy() for each in route.kept):
            route = self._new_route(sample, opened, position, keeps=False)
        return files, route

    def _key_of(self, member: Member, opened: _Opened) -> tuple[Any, ...]:
        if not opened.kind.is_image:
            return opened.member, opened.value
        header, output = opened.value.header, member.output
        spec, tags = header.spec, header.tags if header.tags is NO_TAGS else header.tags.of_values()
        extension = output and output[output.rfind(".") :]
        is_own_type = extension and member.path.endswith(extension)
        kind = None if opened.kind is self._kind else opened.kind
        return (
            spec.width,
            spec.height,
            spec.channels,
            spec.dtype,
            extension,
            is_own_type,
            header.format,
            tags,
            kind,
        )

    # ---- Opening

    def _open_members(self, sample: Sample) -> Iterator[_Opened]:
        main = main_of(sample)
        if main.role.refusal is not None:
            raise main.role.refusal.error
        for number, member in sorted(enumerate(sample), key=lambda each: each[1] is not main):
            role = member.role
            is_needed = role.need is not None and role.need < len(self._chain.needs)
            if not (
                member is main
                or is_needed
                or member.output
                or member.refusal
                or (self._keeps_images and role.need is None)
            ):
                continue
            try:
                if member.refusal is not None:
                    raise Cause.of(member.refusal).error
                if role.kind is None:
                    yield self._open_main(number, member)
                elif role.need is not None and (load := self._chain.needs[role.need][1].load):
                    yield _Opened(number, role.kind, load(Source(member.path, member.entry)))
                elif role.kind.is_image:
                    yield self._open_other(number, member, role.kind)
            except InputError as error:
                is_copied = role.may_be_copied and error.kind == "unsupported"
                if not (is_copied and _keeps_name(member)):
                    raise (
                        blame(error, member.path, main.path)
                        if role.kind is None or role.kind.is_image or role.need is None
                        else error
                    ) from None

    def _open_main(self, number: int, member: Member) -> _Opened:
        path, _, _, entry, frame, role = member
        if role.refusal is not None:
            raise role.refusal.error
        kind, options = self._kind, self._usual_options
        if self._infers and (
            inferred := role.inferred or kind_by_path(path if path[0] == "/" else self._folder + path)
        ):
            if kind.name == UNKNOWN or inferred.name == DISPARITY:
                kind = self._with_fill(inferred)
                options = self._options(kind, False)
        file = ImageFile.open(path, options if frame is None else replace(options, frame=frame), entry)
        if kind is not self._kind and not _could_be(kind, file.header):
            kind = self._kind  # Such as the coloured preview of a map, in a folder of the same name.
        return _Opened(number, kind, file)

    def _open_other(self, number: int, member: Member, kind: Kind) -> _Opened:
        is_written = member.role.need is None
        if is_written:
            if kind.name == DISPARITY and kind.encoding is None:
                shown = kind_by_path(os.path.abspath(member.path))
                kind = shown if shown and shown.name == DISPARITY else kind
            kind = self._with_fill(kind)
        if (file := self.shared.get(member.path)) is None:
            try:
                file = ImageFile.open(member.path, self._options(kind, True, is_written), member.entry)
            except InputError as error:
                if "--frame" in str(error) or "--bands" in str(error):
                    raise InputError(f"{error}, in a gpuproc convert of its own", kind=error.kind) from None
                raise
            if member.role.is_shared:
                self.shared[member.path] = file
        return _Opened(number, kind._replace(is_follower=True), file)

    def _with_fill(self, kind: Kind) -> Kind:
        return kind._replace(fill=self._settings.mask_fill) if kind.name == MASK else kind

    def _read_options(self, kind: Kind, is_other: bool, is_written: bool = False) -> ReadOptions:
        """A mask's palette is read as ids, unless it is only inferred and the chain makes colours."""
        if is_other:
            return member_options(self._chain, self._settings, kind, is_written)
        try:
            made = self._chain.trace(kind).made
        except UsageError as error:
            raise InputError(
                f"its name shows {kind.noun}, and {error}; if it is not, give --kind", kind="mismatch"
            ) from None
        reads_ids = kind.name == MASK and (not kind.is_inferred or made.name == MASK)
        srgb = any(getattr(step, "srgb", False) for step in self._chain.steps) and not kind.is_picked
        return replace(self._settings.read_options, palette_ids=reads_ids, srgb=srgb)

    # ---- Routes

    def _new_route(self, sample: Sample, opened: list[_Opened], position: int, keeps: bool) -> Route:
        images = [each for each in opened if each.kind.is_image]
        program = Program(self._chain, len(images), position, self._settings.max_pixels)
        warnings: list[str] = []
        needed: list[Any] = [None] * len(self._chain.needs)
        tracks: list[Track] = []
        for slot, (number, kind, file) in enumerate(images):
            header, member = file.header, sample[number]
            kind = kind._replace(tags=kind.with_tags(header.tags.of_values()))
            track = Track(number, slot, ImageInfo.of(header.spec, kind))
            if member.role.need is None or self._chain.needs[member.role.need][1].follows:
                fitted = _fitted(program, track, member, header, images[0].value, warnings) if slot else track
                if fitted is None:
                    continue
                track = fitted
            if member.role.need is not None:
                needed[member.role.need] = track
            else:
                tracks.append(program.with_holes_marked(track) if self._guesses_holes(kind) else track)
        for number, kind, value in opened:
            if not kind.is_image and (need := sample[number].role.need) is not None:
                needed[need] = value
        # A sample with no image keeps its names, whatever the steps would add to them.
        branches = program.follow(tracks, needed) if tracks else [Branch("", [])]
        return self._ending(sample, images, program, branches, needed, warnings, keeps)

    def _has_unmarked_holes(self, kind: Kind) -> bool:
        if kind.is_follower:
            return kind.name == DISPARITY and kind.encoding is None and self._chain.scales
        return self._chain.trace(kind).guesses_holes

    def _ending(
        self,
        sample: Sample,
        images: list[_Opened],
        program: Program,
        branches: list[Branch],
        needed: list[Any],
        warnings: list[str],
        keeps: bool,
    ) -> Route:
        outputs, kept, targets = list[Output](), list[Output](), list[Target]()
        notices = [notice for stage in program.stages if (notice := stage.step.notice)]
        files = {each.member: at for at, each in enumerate(images)}
        for at, (_, tracks) in enumerate(branches):
            for track in tracks:
                member, output = sample[track.member], Output(track, files[track.member], at)
                if member.output is None:
                    outputs += [output] * self._keeps_images
                    continue
                header = images[output.file].value.header
                extension = os.path.splitext(member.output)[1]
                is_own_type = os.path.splitext(member.path)[1] == extension and (
                    self._settings.keeps_types or track.image.kind.is_follower
                )
                format, options, warning = written_as(
                    track, extension, header.format if is_own_type else None, self._settings
                )
                warnings += filter(None, [warning])
                is_kept = (
                    keeps
                    and self._may_keep
                    and format is header.format
                    and format.is_always_lossy
                    and is_unchanged(track)
                )
                (kept if is_kept else outputs).append(output._replace(format=format, options=options))
            moved = {track.member for track in tracks}
            for number, member in enumerate(sample):
                if member.output and number not in moved:
                    main = (tracks[0].image, images[0].value.header) if tracks else None
                    targets.append(_other_file(Target(number, at), member, main, needed, notices, warnings))
        if branches[0].tracks and (unscaled := branches[0].tracks[0].image.kind.unscaled):
            warnings.append(unscaled.message)
        transforms: tuple[Matrix, ...] = ()
        if self._settings.reports_transforms and self._chain.moves_pixels and branches[0].tracks:
            transforms = tuple(tracks[0].image.geometry.transform() for _, tracks in branches)
        suffixes = tuple(branch.suffix for branch in branches)
        note = Note(
            tuple(targets),
            suffixes,
            tuple(dict.fromkeys(warnings)),
            tuple(dict.fromkeys(notices)),
            transforms,
            suffixes != self._chain.suffixes,
        )
        return Route(program.stages, outputs, note, tuple(kept))


def member_options(chain: Chain, settings: Settings, kind: Kind, is_written: bool = False) -> ReadOptions:
    """How to read a member beside the main one. The choice of a frame and of bands is not for it."""
    options = replace(settings.read_options, frame=None, bands=None)
    if not is_written:
        options = replace(options, metadata=False, gps=False)
    return replace(options, palette_ids=kind.name == MASK and (is_written or chain.kind.name == MASK))


def blame(error: InputError, path: str, main: str) -> InputError:
    """The error, with the name of the file at fault if that is not the sample's main member."""
    return error if path == main else error.about(path)


def _keeps_name(member: Member) -> bool:
    return member.output is not None and member.output[-4:] == member.path[-4:]


def _could_be(kind: Kind, header: Header) -> bool:
    if kind.name == MASK or kind.encoding is None:
        return not header.format.is_always_lossy
    try:
        kind.encoding.check(header.spec)
    except InputError:
        return False
    return True


def _fitted(
    program: Program, track: Track, member: Member, header: Header, main: ImageFile, warnings: list[str]
) -> Track | None:
    """The member on the grid of the main one, which is upright. None if it is to be copied instead."""
    role, spec, upright, orientation = member.role, header.spec, main.header.spec, main.header.orientation
    if role.kind is None and role.is_input:
        if (header.format, spec.channels, spec.dtype) != (
            main.header.format,
            upright.channels,
            upright.dtype,
        ):
            names = [os.path.basename(path) for path in (main.path, member.path)]
            raise ambiguous(names, shared_key(names)).error
        return track
    size, stored = size_of(spec), size_of(upright)[:: -1 if orientation >= 5 else 1]
    if orientation != 1 and header.orientation == 1 and size == stored:
        if stored != size_of(upright):
            turned = program.warped(track, Geometry.of(upright_to_stored(*stored, orientation)), upright)
            return turned._replace(image=ImageInfo.of(turned.image.spec, turned.image.kind))
        warnings.append(
            f"it was turned upright, and its {track.image.kind.name} is taken to have been made on the"
            " upright picture: if that was made on the stored one, give --no-orient"
        )
    if size == size_of(upright) or role.need is not None:
        return track
    if role.may_be_copied:
        return None
    raise InputError(
        f"{member.path} is {spec.width} x {spec.height}, but the picture is {upright.width} x"
        f" {upright.height}: give a member of its size, or --with copy= to leave it as it is",
        kind="mismatch",
    )


def _other_file(
    target: Target,
    member: Member,
    main: tuple[ImageInfo, Header] | None,
    needed: list[Any],
    notices: list[str],
    warnings: list[str],
) -> Target:
    """How a member that is not an image follows the main one."""
    role = member.role
    if role.content is not None or main is None or role.kind is None:
        return target._replace(content=role.content)
    image, header = main
    if role.kind.name == DESCRIPTION and not image.spec.is_cloud:
        before = size_of(image.original)
        return target._replace(
            sizes=(before, before[::-1] if header.orientation >= 5 else before, size_of(image.spec))
        )
    if role.kind.name != CALIBRATION or role.need is None:
        return target
    from gpuproc.samples import cameras

    original = cameras.camera_of_original(needed[role.need], image)
    notices.append(f"calibration: {original.description}")
    if (
        image.kind.scaled_by
        and image.kind.name == UNKNOWN
        and image.spec.channels == 1
        and image.geometry.shrink != 1
    ):
        # Integers are as often a grey picture, so they are not remarked on one by one.
        (warnings if image.spec.dtype.kind == "f" else notices).append(
            "values are kept as they are, but the new calibration is for disparities that were scaled with"
            " the width: say what the input is with --kind disparity, depth or picture"
        )
    return target._replace(content=cameras.written(original, image))
