"""Binding a chain to a sample's headers: which steps run on which image, and what each makes.

The result is a short program. Its images are numbered slots: first the sample's own, and then each stage's
outputs in turn. The CPU and the GPU run the same program.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Rectangle, Spec
from gpuproc.core.tags import is_oblique
from gpuproc.ops.chains.chain import Chain, Node
from gpuproc.ops.geometry.resampling import NO_HOLE_VALUE
from gpuproc.ops.geometry.warp import Warp
from gpuproc.ops.holes.content import FindContent
from gpuproc.ops.holes.marking import MarkHoles
from gpuproc.ops.step import (
    UNCHANGED,
    Compound,
    Geometric,
    Matching,
    Measuring,
    Random,
    Remapping,
    Splitting,
    Step,
    Stereo,
    Tiling,
)
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DISPARITY, MASK, UNKNOWN, Kind
from gpuproc.stereo.encoding import is_ambiguous

# The engine's own steps come after the chain's, at these positions.
_OWN_STEPS = FindContent(), Warp(), MarkHoles()
_FIND_CONTENT, _WARP, _MARK_HOLES = -3, -2, -1
_ANY_TYPE = np.dtype(np.uint8)
_NO_HOLE_VALUE_OR_FILL = (
    "its disparities have no value for a hole, so the border would be taken for disparities: first rewrite"
    " them with convert --to-encoding raw"
)


# Where a finding belongs: its step's number among those that measure, its name, and the image's suffix.
FindingKey = tuple[int, str, str]
# In the place of that number, for what --skip-empty asks of a picture and of a mask.
HAS_VALUES, HAS_OBJECTS = -1, -2


class Launch(NamedTuple):
    """What the stages of all the samples that share a launch on the GPU have in common.

    `position` is the step's in the chain, and `inputs` are slots. `finding` is set for a measuring step.
    """

    position: int
    kind: Kind
    inputs: tuple[int, ...]
    finding: FindingKey | None = None

    @property
    def is_warp(self) -> bool:
        return self.position == _WARP

    def bound(self, chain: Chain, source: Spec) -> Step:
        image = ImageInfo.of(Spec(1, 1, source.channels, source.dtype), self.kind)
        return self.step_in(chain).bind(image)

    def step_in(self, chain: Chain) -> Step:
        return (*chain.steps, *_OWN_STEPS)[self.position]


class Stage(NamedTuple):
    """One step on one image. `drawn` is `step` with this sample's random draws, if it has any."""

    launch: Launch
    step: Step
    drawn: Step
    source: Spec
    outputs: list[Spec]

    @property
    def leaves_pixels(self) -> bool:
        if not isinstance(self.drawn, Geometric) or self.outputs != [self.source]:
            return False
        changes_values = self.drawn.changes_values or self.launch.kind.encoding
        return not changes_values and self.drawn.geometry(self.source)[0].is_identity


class Track(NamedTuple):
    """One member's image on its way through the chain. `history` has the stages that have changed it.

    `colors` is the left view that its disparities were made of.
    """

    member: int
    slot: int
    image: ImageInfo
    history: tuple[Stage, ...] = ()
    colors: "Track | None" = None

    @property
    def is_unchanged(self) -> bool:
        """Whether the image still has the pixels that it was read with."""
        return not self.image.has_moved and all(stage.leaves_pixels for stage in self.history)

    @property
    def moves(self) -> list[tuple[Geometry, Spec]]:
        """The geometry of each step that has moved `image.original`, with the image that it made."""
        history = self.history
        while any(isinstance(stage.step, Remapping) for stage in history):
            history = history[1:]
        results = [*(stage.source for stage in history), self.image.spec][1:]
        return [
            (stage.drawn.geometry(stage.source)[stage.outputs.index(made)], made)
            for stage, made in zip(history, results, strict=True)
            if isinstance(stage.drawn, Geometric)
        ]


class Branch(NamedTuple):
    """The images that get one suffix. The main member's is first."""

    suffix: str
    tracks: list[Track]


class Program:
    """`slots` is the number of images that the sample brings, and `position` its place in the run."""

    def __init__(self, chain: Chain, slots: int, position: int, max_pixels: int) -> None:
        self.stages: list[Stage] = []
        self._chain, self._slots, self._position, self._max_pixels = chain, slots, position, max_pixels
        self._window: Rectangle | None = None
        # The position and the members of a `Remapping` step, and the main track before it.
        self._remapping: tuple[int, list[Any], Track] | None = None

    def from_window(self, track: Track, window: Rectangle, size: tuple[int, int]) -> Track:
        """The track of an image of which only this window is read. Its history starts with that cut."""
        self._window, image = window, track.image
        whole = Spec(*size, image.spec.channels, image.spec.dtype)
        cut = Warp(Geometry(x0=window.x, y0=window.y), window[2:])
        stage = Stage(Launch(_WARP, image.kind, ()), cut, cut, whole, [image.spec])
        return track._replace(image=ImageInfo(image.spec, image.kind, whole, cut.mapping), history=(stage,))

    def with_holes_marked(self, track: Track) -> Track:
        spec, tags = track.image.spec, track.image.kind.tags
        if spec.dtype.kind != "f" or spec.channels != 1 or tags.nodata is not None:
            return track
        return self._run(_MARK_HOLES, _OWN_STEPS[_MARK_HOLES], track)[0]

    def warped(self, track: Track, geometry: Geometry, made: Spec) -> Track:
        if geometry.is_identity and track.image.spec.shape[:2] == made.shape[:2]:
            return track
        return self._run(_WARP, Warp(geometry, (made.width, made.height)), track)[0]

    def follow(self, tracks: list[Track], needed: Sequence[Any]) -> list[Branch]:
        """Take the tracks through the whole chain. `needed` has a Track, a value or None for each need."""
        return self._follow(self._chain.outline, [Branch("", tracks)], needed)

    def _follow(self, nodes: list[Node], branches: list[Branch], needed: Sequence[Any]) -> list[Branch]:
        for position, parts in nodes:
            if isinstance(step := self._chain.steps[position], Compound):
                branches = [
                    made
                    for before, tracks in branches
                    for suffix, part in step.taken(self._position)
                    for made in self._follow(
                        [] if part is None else parts[part], [Branch(before + suffix, tracks)], needed
                    )
                ]
                continue
            own = [
                (need.follows, member)
                for (at, need), member in zip(self._chain.needs, needed, strict=True)
                if at == position and member is not None and not need.is_written
            ]
            advance = self._cut if isinstance(step, Tiling) else self._advance
            branches = [made for branch in branches for made in advance(position, step, branch, own)]
        return branches

    def _cut(self, position: int, step: Step, branch: Branch, needed: list[tuple[bool, Any]]) -> list[Branch]:
        assert isinstance(step, Tiling)
        image, window = branch.tracks[0].image, None if position else self._window
        branches = []
        for suffix, part, inner in step.parts(image.original if window else image.spec, window):
            (made,) = self._advance(position, part, Branch(branch.suffix + suffix, branch.tracks), needed)
            branches.append(made)
            for number, track in enumerate(made.tracks) if step.skips_empty else ():
                is_mask = track.image.kind.name == MASK
                if is_mask or not number:
                    finding = HAS_OBJECTS if is_mask else HAS_VALUES, step.name, made.suffix
                    self._run(_FIND_CONTENT, FindContent(inner), track, (), finding)
        return branches

    def _advance(
        self, position: int, step: Step, branch: Branch, needed: list[tuple[bool, Any]]
    ) -> list[Branch]:
        main, *others = branch.tracks
        members = [
            self._aligned_with(main, member) if follows and isinstance(member, Track) else member
            for follows, member in needed
        ]
        if isinstance(step, Stereo) and step.takes_colors and main.colors:
            members.append(self._colors_of(main, main.colors))
        if isinstance(step, Matching):
            return [branch._replace(tracks=self._matched(position, step, branch.tracks, members))]
        if isinstance(step, Remapping):
            self._remapping = position, members or [None], main
            return [branch._replace(tracks=[self._remapped(track) for track in branch.tracks])]
        finding = None
        if isinstance(step, Measuring):
            number = sum(isinstance(each, Measuring) for each in self._chain.steps[:position])
            finding = number, step.name, branch.suffix
        if not (made := self._run_on_main(position, step, main, members, finding)):
            if finding is None:
                return []
            # The images go on unchanged, but what the step's options say about them holds from now on.
            return [branch._replace(tracks=[_after_measuring(step, track) for track in branch.tracks])]
        columns, moves = [made], self._moves(step, main, made) if others else []
        for track in others:
            if not (track.image.kind.is_follower or finding):
                columns.append(self._run_on_main(position, step, track))
            elif moves and isinstance(step, Geometric) and step.handles(track.image):
                columns.append(self._run(position, step, track))
            else:
                columns.append([self.warped(track, *move) for move in moves] or [track] * len(made))
        suffixes = step.suffixes(main.image.spec) if isinstance(step, Splitting) else ("",)
        return [
            Branch(branch.suffix + suffix, list(tracks))
            for suffix, *tracks in zip(suffixes, *columns, strict=True)
        ]

    def _remapped(self, track: Track) -> Track:
        assert self._remapping is not None
        position, members, _ = self._remapping
        run = self._run if track.image.kind.is_follower else self._run_on_main
        return run(position, self._chain.steps[position], track, members)[0]

    def _matched(self, position: int, step: Step, tracks: list[Track], members: list[Any]) -> list[Track]:
        left, *others = tracks
        (right,) = (track for track in others if track.image.is_right)
        (made,) = self._run_on_main(position, step, left, [*members, right])
        # The disparities are measured in the pixels that the views have now.
        image = made.image._replace(shrink=made.image.geometry.shrink_of_views, border=None)
        return [made._replace(image=image, colors=left), *(track for track in others if track is not right)]

    def _colors_of(self, disparities: Track, colors: Track) -> Track:
        """The left view, moved as the disparities have been since they were made."""
        for move in disparities.moves[len(colors.moves) :]:
            colors = self.warped(colors, *move)
        return colors

    def _run_on_main(
        self,
        position: int,
        step: Step,
        track: Track,
        members: Sequence[Any] = (),
        finding: FindingKey | None = None,
    ) -> list[Track]:
        """Run a step on a main member. Unlike a follower, it takes the kind that the step makes."""
        if (taken := step.takes(track.image.kind)) is not track.image.kind:
            track = track._replace(image=track.image.taken_as(taken))
        if isinstance(step, Geometric) and not step.handles(track.image):
            moves = self._geometry(step, track.image)
            made = [self.warped(track, geometry, spec) for geometry, spec in moves]
        else:
            made = self._run(position, step, track, members, finding)
        kind = step.makes(taken)
        is_float = made and made[0].image.spec.dtype.kind == "f"
        has_no_encoding = kind.name in (UNKNOWN, DISPARITY) and kind.encoding is None
        if is_float and has_no_encoding and is_ambiguous(track.image.spec.dtype):
            kind = kind._replace(has_scale=False)  # A 16-bit map that became floats still needs its scale.
        if made and made[0].image.kind.tags is not kind.tags:
            kind = kind._replace(tags=made[0].image.kind.tags)
        return [_with_kind(each, kind) for each in made]

    def _run(
        self,
        position: int,
        step: Step,
        track: Track,
        members: Sequence[Any] = (),
        finding: FindingKey | None = None,
    ) -> list[Track]:
        image, source = track.image, track.image.spec
        bound = step.bind(image, *(each.image if isinstance(each, Track) else each for each in members))
        if bound is UNCHANGED:
            return [track]
        drawn = self._drawn(bound)
        read = [each for each in members if isinstance(each, Track)]
        outputs = drawn.outputs(source, *(each.image.spec for each in read))
        launch = Launch(position, image.kind, (track.slot, *(each.slot for each in read)), finding)
        stage = Stage(launch, bound, drawn, source, outputs)
        self.stages.append(stage)
        tags = bound.tags_after(image.kind.tags, source)
        after = image if tags == image.kind.tags else image._replace(kind=image.kind._replace(tags=tags))
        if isinstance(bound, Remapping):
            bound.check_limit(self._max_pixels, source)
        if isinstance(bound, Geometric) and isinstance(drawn, Geometric):
            bound.check_limit(self._max_pixels, source)
            moves = zip(drawn.geometry(source), outputs, strict=True)
            images = [_moved(after, geometry, spec, bound) for geometry, spec in moves]
        else:
            images = [after._replace(spec=spec) for spec in outputs]
        if isinstance(bound, Stereo):
            images = list(map(bound.hands_on, images))
        first, self._slots = self._slots, self._slots + len(outputs)
        return [
            Track(track.member, slot, each, (*track.history, stage), track.colors)
            for slot, each in enumerate(images, first)
        ]

    def _drawn(self, step: Step) -> Step:
        return step.drawn(self._position) if isinstance(step, Random) else step

    def _geometry(self, step: Geometric, image: ImageInfo) -> list[tuple[Geometry, Spec]]:
        """Each output's geometry and size, which depend on nothing but the input's size."""
        plain = ImageInfo.of(Spec(image.spec.width, image.spec.height, 1, _ANY_TYPE), Kind(is_follower=True))
        drawn = self._drawn(step.bind(plain))
        assert isinstance(drawn, Geometric)
        drawn.check_limit(self._max_pixels, plain.spec)
        return list(zip(drawn.geometry(plain.spec), drawn.outputs(plain.spec), strict=True))

    @staticmethod
    def _moves(step: Step, before: Track, made: list[Track]) -> list[tuple[Geometry, Spec]]:
        """How the step has moved the main member, for the others to follow. A cloud has no grid."""
        if not isinstance(step, Geometric) or made[0].image.spec.is_cloud:
            return []
        moves = []
        for number, track in enumerate(made):
            if len(track.history) == len(before.history):
                moves.append((Geometry(), track.image.spec))
                continue
            stage = track.history[-1]
            assert isinstance(stage.drawn, Geometric)
            geometries = stage.drawn.geometry(stage.source)
            moves.append((geometries[min(number, len(geometries) - 1)], track.image.spec))
        return moves

    def _aligned_with(self, leader: Track, track: Track) -> Track:
        """A member of the input's size is moved as the input was. One of the new size is used as it is."""
        main = leader.image
        if self._remapping and main.is_remapped:
            raw = self._remapping[2]
            if track.image.spec.shape[:2] == raw.image.original.shape[:2]:
                track = self._remapped(self._aligned_with(raw, _as_member(track)))
        size, original, now = (each.shape[:2] for each in (track.image.spec, main.original, main.spec))
        if main.has_moved and size == original:
            track, moves = _as_member(track), leader.moves
            # One geometry cannot say which corners a turn has cut off, so then each step is followed.
            if not any(is_oblique(geometry.affine) for geometry, _ in moves):
                moves = [(main.geometry, main.spec)]
            for move in moves:
                track = self.warped(track, *move)
            return track
        if original != now and size != now:
            raise InputError(
                f"its mask or colour image is {size[1]} x {size[0]}, but it is {original[1]} x {original[0]},"
                f" and {now[1]} x {now[0]} after the earlier steps",
                kind="mismatch",
            )
        return track


def _with_kind(track: Track, kind: Kind) -> Track:
    return track if kind is track.image.kind else track._replace(image=track.image._replace(kind=kind))


def _as_member(track: Track) -> Track:
    """A mask that a step reads has a border of 0, whatever the file's no-data value."""
    kind = track.image.kind
    return _with_kind(track, kind._replace(fill=0)) if kind.name == MASK else track


def _after_measuring(step: Step, track: Track) -> Track:
    kind = track.image.kind
    return track if kind.is_follower else _with_kind(track, step.makes(step.takes(kind)))


def _moved(image: ImageInfo, geometry: Geometry, made: Spec, step: Geometric) -> ImageInfo:
    """The image after a step with this geometry. Raises InputError if its border cannot be marked."""
    kind, border, shrink = image.kind, image.border, image.shrink
    if made.is_cloud:
        return image._replace(spec=made)
    if geometry.has_border(image.spec, made):
        fill = step.border_fill(made.dtype)
        if fill is None and kind.name == DISPARITY and (kind.encoding or not kind.is_inferred):
            takes_fill = not (kind.is_follower or isinstance(step, Warp))
            raise InputError(NO_HOLE_VALUE if takes_fill else _NO_HOLE_VALUE_OR_FILL, kind="mismatch")
        border = (fill or 0) if border is None else border
    if kind.name == DISPARITY:
        shrink *= geometry.shrink
    geometry = image.geometry.then(geometry, image.spec, made)
    moved = image._replace(spec=made, geometry=geometry, shrink=shrink, border=border)
    return moved if border is None else moved.taken_as(kind)
