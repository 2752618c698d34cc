"""Opening a sample's members: each one's kind is settled, and its header is read as that kind needs."""

import os
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from gpuproc.codecs.base import Header, ReadOptions
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import Cause, InputError, UsageError
from gpuproc.engine.settings import Settings, working_folder
from gpuproc.io.sources.source import Source
from gpuproc.ops.chains.chain import Chain
from gpuproc.samples.fitting import open_member
from gpuproc.samples.kinds import CALIBRATION, DISPARITY, MASK, PICTURE, UNKNOWN, Kind, kind_by_path
from gpuproc.samples.table import Member, Sample, main_of


class Opened(NamedTuple):
    """A member's position in its sample, its kind, and its image file or its loaded value."""

    member: int
    kind: Kind
    value: Any


class Opener:
    """`kind` is that of most inputs. `shared` has the files that all samples have in common."""

    def __init__(self, chain: Chain, settings: Settings, keeps_images: bool) -> None:
        self._chain, self._settings, self._keeps_images = chain, settings, keeps_images
        self.kind, self.shared = self._with_fill(chain.kind), dict[str, ImageFile]()
        self._infers = chain.kind.name in (UNKNOWN, DISPARITY) and chain.kind.encoding is None
        self._folder = os.path.join(settings.folder or working_folder(), "")
        self._main_options = lru_cache(None)(self._options_for_main)
        self._other_options = lru_cache(None)(lambda *sort: member_options(chain, settings, *sort))
        self._usual_options = self._main_options(self.kind)

    def open(self, sample: Sample) -> list[Opened]:
        """The main member comes first. Copies, and members that nothing would use, are not opened."""
        if len(sample) == 1 and sample[0].role.kind is None and not sample[0].role.may_be_copied:
            return [self._open_main(0, sample[0])]
        main, opened = main_of(sample), list[Opened]()
        members = list(enumerate(sample))
        if main is not sample[0]:
            members.sort(key=lambda each: each[1] is not main)
        for number, member in members:
            try:
                if member.refusal is not None:
                    raise Cause.of(member.refusal).error
                if (member is main or self._is_used(member)) and (
                    found := self._open(number, member, opened)
                ):
                    opened.append(found)
            except InputError as error:
                if not (error.kind == "unsupported" and member.role.may_be_copied and _keeps_type(member)):
                    raise blame(error, member.path, main.path) from None
        return opened

    def _is_used(self, member: Member) -> bool:
        if member.role.need is None:
            return bool(member.output or self._keeps_images)
        return member.role.need < len(self._chain.needs)  # A first pass runs only the start of the chain.

    def _open(self, number: int, member: Member, earlier: list[Opened]) -> Opened | None:
        kind, need = member.role.kind, member.role.need
        if kind is None:
            return self._open_main(number, member)
        if (
            kind.name == PICTURE
            and need is None
            and self._chain.takes_pictures
            and earlier[0].kind is self.kind
        ):
            return Opened(number, kind, open_member(member, replace(self._usual_options, frame=None)))
        if need is not None and self._chain.needs[need][1].is_view:
            left = earlier[0].kind
            return Opened(number, left, open_member(member, replace(self._main_options(left), frame=None)))
        if need is not None and self._chain.needs[need][1].is_counterpart:
            return Opened(number, kind, self._open_counterpart(member, earlier[0].value))
        if kind.is_image:
            return self._open_other(number, member, kind)
        if need is not None and (load := self._chain.needs[need][1].load):
            value, for_input = load(Source(member.path, member.entry)), self._chain.needs[need][1].for_input
            if for_input and earlier:
                value = for_input(value, os.path.join(self._folder, earlier[0].value.path))
            return Opened(number, kind, value)
        if kind.name == CALIBRATION and member.role.content is None:
            from gpuproc.samples.followed_cameras import calibration_if_ours, read_to_follow

            read = calibration_if_ours if kind.is_inferred else read_to_follow
            if (calibration := read(Source(member.path, member.entry))) is not None:
                return Opened(number, kind, calibration)
        return None

    def _open_main(self, number: int, member: Member) -> Opened:
        path, _, _, entry, frame, role = member
        if role.refusal is not None:
            raise role.refusal.error
        kind, options = self.kind, self._usual_options
        if self._infers:
            shown = role.inferred or kind_by_path(path if path[0] == "/" else self._folder + path)
            if shown and (kind.name == UNKNOWN or shown.name == DISPARITY):
                options = self._main_options(kind := self._with_fill(shown))
        if role.window:
            options = replace(options, window=role.window[0])
        file = ImageFile.open(path, options if frame is None else replace(options, frame=frame), entry)
        if kind is not self.kind and not _could_be(kind, file.header):
            kind = self.kind  # Such as the coloured preview of a map, in a folder of the same name.
        return Opened(number, kind, file)

    def _open_counterpart(self, member: Member, main: ImageFile) -> ImageFile:
        options = replace(main.options, srgb=False, window=None, frame_index=None)
        file, frames = ImageFile.open(member.path, options, member.entry), main.header.frames
        # Only the input's frames are planned, so its last one answers for those that it lacks.
        if self._settings.frame == "all" and (options.frame or 0) + 1 == frames < file.header.frames:
            raise InputError(
                f"its reference {member.path} has {file.header.frames:,} frames, and it has only {frames:,}",
                kind="mismatch",
            )
        return file

    def _open_other(self, number: int, member: Member, kind: Kind) -> Opened:
        if is_written := member.role.need is None:
            if kind.name == DISPARITY and kind.encoding is None:
                shown = kind_by_path(os.path.abspath(member.path))
                kind = shown if shown and shown.name == DISPARITY else kind
            kind = self._with_fill(kind)
        if member.role.window or (file := self.shared.get(member.path)) is None:
            file = open_member(member, self._other_options(kind, is_written))
            if member.role.is_shared:
                self.shared[member.path] = file
        return Opened(number, kind._replace(is_follower=True), file)

    def _with_fill(self, kind: Kind) -> Kind:
        return kind._replace(fill=self._settings.mask_fill) if kind.name == MASK else kind

    def _options_for_main(self, kind: Kind) -> ReadOptions:
        """A mask's palette is read as ids, unless it is only inferred and the chain makes colours."""
        try:
            keeps_ids = self._chain.trace(kind).keeps_ids
        except UsageError as error:
            why = f"its name shows {kind.noun}, and {error}; if it is not, give --kind"
            raise InputError(why, kind="mismatch") from None
        reads_ids = kind.name == MASK and (not kind.is_inferred or keeps_ids)
        srgb = any(getattr(step, "srgb", False) for step in self._chain.steps) and not kind.takes_nearest
        return replace(self._settings.read_options, palette_ids=reads_ids, srgb=srgb)


def member_options(chain: Chain, settings: Settings, kind: Kind, is_written: bool = False) -> ReadOptions:
    """How to read a member beside the main one. The choice of a frame and of bands is not for it."""
    options = replace(settings.read_options, frame=None, bands=None)
    if not is_written:
        options = replace(options, metadata=False, gps=False)
    return replace(options, palette_ids=kind.name == MASK and (is_written or chain.kind.name == MASK))


def blame(error: InputError, path: str, main: str) -> InputError:
    """The error, with the name of the file at fault if that is not the main member, and is not named yet."""
    return error if path == main or path in str(error) else error.about(path)


def _keeps_type(member: Member) -> bool:
    return (
        member.output is not None and os.path.splitext(member.output)[1] == os.path.splitext(member.path)[1]
    )


def _could_be(kind: Kind, header: Header) -> bool:
    if kind.name == MASK or kind.encoding is None or header.format.is_always_lossy:
        return not header.format.is_always_lossy
    try:
        kind.encoding.check(header.spec)
    except InputError:
        return False
    return True
