"""Working out a route from a sample's headers."""

import os
from typing import Any

from gpuproc.codecs import check_holds, format_for
from gpuproc.codecs.base import WriteOptions
from gpuproc.codecs.registry import is_known_extension
from gpuproc.core.errors import InputError
from gpuproc.engine.plan.opening import Opened
from gpuproc.engine.plan.route import Note, Output, Route, Target, interned
from gpuproc.engine.settings import Settings
from gpuproc.io.sources.entries import CELL
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.chains.stages import Branch, Program, Track
from gpuproc.samples.fitting import onto_grid
from gpuproc.samples.geometry import Matrix
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import BOXES, CALIBRATION, DESCRIPTION, MASK, PICTURE, UNKNOWN
from gpuproc.samples.table import Sample


class RouteMaker:
    """For one sample. Its methods raise InputError if the headers do not suit the chain or the outputs."""

    def __init__(
        self, chain: Chain, settings: Settings, sample: Sample, opened: list[Opened], position: int
    ) -> None:
        self._chain, self._settings, self._sample = chain, settings, sample
        self._images = [each for each in opened if each.kind.is_image]
        self._values = {each.member: each.value for each in opened if not each.kind.is_image}
        self._program = Program(chain, len(self._images), position, settings.max_pixels)
        self._warnings: list[str] = []
        self._notices: list[str] = []

    def route(self, keeps_images: bool, may_keep: bool) -> Route:
        """`may_keep` allows an image that no step changes to keep its coded pixels."""
        branches, stages = self._branches(), self._program.stages
        self._notices += [notice for stage in stages if (notice := stage.step.notice)]
        outputs, kept, targets = list[Output](), list[Output](), list[Target]()
        files = {each.member: at for at, each in enumerate(self._images)}
        for branch, (_, tracks) in enumerate(branches):
            for track in tracks:
                output = Output(track, files[track.member], branch)
                if self._sample[track.member].output is not None:
                    output = self._with_format(output)
                    (kept if may_keep and self._can_be_kept(output) else outputs).append(output)
                elif keeps_images:
                    outputs.append(output)
            for number, member in enumerate(self._sample):
                if member.output and all(track.member != number for track in tracks):
                    target = Target(number, branch)
                    targets.append(self._following(target, tracks[0].image) if tracks else target)
        if branches and branches[0].tracks and (unscaled := branches[0].tracks[0].image.kind.unscaled):
            self._warnings.append(unscaled.message)
        transforms: dict[int, tuple[Matrix, ...]] = {}
        if self._settings.calibration and outputs:
            self._check_calibration(outputs[0].track.image)
        is_affine = self._chain.moves_pixels and not self._chain.remaps
        for _, tracks in branches if self._settings.reports_transforms and is_affine else ():
            for number, _, image, *_ in tracks:
                transforms[number] = (*transforms.get(number, ()), image.geometry.transform())
        suffixes = tuple([branch.suffix for branch in branches])
        remarks = tuple(dict.fromkeys(self._warnings)), tuple(dict.fromkeys(self._notices))
        note = Note(tuple(targets), suffixes, *remarks, transforms or None, suffixes != self._chain.suffixes)
        if len(self._sample) > len(self._images) and branches and (boxes := self._possible_boxes()):
            from gpuproc.engine.plan.placing import placement_of

            read = [each.value for each in self._images]
            note = note._replace(placement=placement_of(self._chain, self._sample, boxes, read, branches))
        return Route(stages, outputs, interned(note), tuple(kept))

    def _check_calibration(self, image: ImageInfo) -> None:
        from gpuproc.samples.followed_cameras import handed_on

        if handed_on(image) != self._settings.calibration:
            size = "{1} x {0}".format(*self._images[0].value.header.spec.shape)
            raise InputError(
                f"it is {size} and the first frame is not, so one calibration cannot hold for both outputs:"
                " give each size a run of its own",
                kind="mismatch",
            )

    def _possible_boxes(self) -> list[int]:
        kinds = (each.role.kind for each in self._sample)
        return [number for number, kind in enumerate(kinds) if kind and kind.name in (BOXES, DESCRIPTION)]

    def _branches(self) -> list[Branch]:
        """Take the images through the chain. A sample with no image keeps its names."""
        program, needs, tracks = self._program, self._chain.needs, []
        values = {self._sample[number].role.need: value for number, value in self._values.items()}
        needed: list[Any] = [values.get(need) for need in range(len(needs))]
        for slot, (number, kind, file) in enumerate(self._images):
            need, header = self._sample[number].role.need, file.header
            tagged = kind._replace(tags=kind.with_tags(header.tags.of_values()))
            track = Track(number, slot, ImageInfo.of(header.spec, tagged))
            if need is not None and needs[need][1].is_view:
                from gpuproc.samples.views import check_views

                check_views(self._images[0].value.header.spec, header.spec)
                tracks.append(track._replace(image=track.image._replace(is_right=True)))
                continue
            is_stated = self._sample[number].role.kind is None and self._chain.kind.name != UNKNOWN
            if slot and not is_stated and (need is None or needs[need][1].follows):
                main = self._images[0].value
                if (geometry := onto_grid(self._sample[number], file, main, self._warnings)) is None:
                    continue
                if not geometry.is_identity:
                    track = program.warped(track, geometry, main.header.spec)
                    track = track._replace(image=ImageInfo.of(track.image.spec, track.image.kind))
            if window := self._sample[number].role.window:
                track = program.from_window(track, *window)
            if need is not None:
                needed[need] = track
            else:
                tracks.append(program.with_holes_marked(track) if self._chain.guesses_holes(kind) else track)
        return program.follow(tracks, needed) if tracks else [Branch("", [])]

    def _with_format(self, output: Output) -> Output:
        member, (spec, kind, *_) = self._sample[output.track.member], output.track.image
        own, extension = (
            self._images[output.file].value.header.format,
            os.path.splitext(member.output or "")[1],
        )
        format = format_for(extension) if is_known_extension(extension) else own
        is_inherited = (self._settings.keeps_types or kind.is_follower) and member.path.endswith(extension)
        # A Parquet cell with no path is only named after the first image of its column.
        is_misnamed = member.entry is not None and member.entry.method == CELL and format is not own
        if is_inherited and (is_misnamed or not format.holds(spec)) and own.holds(spec):
            format = own
            self._warnings.append(f"it is a {own.label} file named {extension}, and so is its output")
        check_holds(format, spec)
        if kind.name == MASK and format.is_always_lossy:
            advice = "leave out --format, or give --kind picture"
            raise InputError(f"it is a mask, and {format.label} would change its ids: {advice}")
        is_exact = kind.name == MASK or (kind.is_follower and kind.name != PICTURE)
        options = WriteOptions() if is_exact else self._settings.write_options
        return Output(*output[:3], format, options._replace(tags=kind.tags))

    def _can_be_kept(self, output: Output) -> bool:
        own = self._images[output.file].value.header.format
        return own.is_always_lossy and output.format is own and output.track.is_unchanged

    def _following(self, target: Target, image: ImageInfo) -> Target:
        """How a member that is not an image follows the main one."""
        kind = self._sample[target.member].role.kind
        if kind and kind.name == DESCRIPTION and not image.spec.is_cloud:
            original = self._images[0].value.header.spec if image.is_remapped else image.original
            before, after = original.shape[1::-1], image.spec.shape[1::-1]
            is_turned = self._images[0].value.header.orientation >= 5
            return target._replace(sizes=(before, before[::-1] if is_turned else before, after))
        is_known = target.member in self._values or self._sample[target.member].role.content is not None
        if kind and kind.name == CALIBRATION and is_known and not image.spec.is_cloud:
            from gpuproc.samples.followed_cameras import handed_on, written

            if image.is_remapped:
                return target._replace(content=handed_on(image))
            return target._replace(
                content=written(self._values[target.member], image, self._warnings, self._notices)
            )
        return target
