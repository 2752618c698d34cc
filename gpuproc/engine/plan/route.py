"""All that a sample's headers settle: the stages that it goes through, and the files that are made of it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuproc.codecs.base import Format, WriteOptions
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.records import record
from gpuproc.core.spec import Spec
from gpuproc.engine.results import CocoLines
from gpuproc.ops.chains.stages import Stage, Track
from gpuproc.ops.chains.tags import tags_of_output
from gpuproc.ops.step import Random, Step
from gpuproc.samples.geometry import Matrix

if TYPE_CHECKING:
    from gpuproc.samples.annotations.placement import Placement


class Output(NamedTuple):
    """An image that the chain ends with. It has no `format` if it is not written.

    `file` is its member's position among the sample's image files, and `branch` its suffix's position.
    """

    track: Track
    file: int
    branch: int
    format: Format | None = None
    options: WriteOptions | None = None


class Target(NamedTuple):
    """One file to write, for a member and a suffix. It has one of these, or else it is a plain copy.

    image: the position among the route's outputs of the image to encode, as `extension` with `options`.
    content: bytes that are settled already.
    sizes: the sizes that a description may state for the input, and then the output's.
    kept: the position and the version of an image file whose coded pixels are kept.
    """

    member: int
    branch: int
    image: int | None = None
    extension: str = ""
    options: WriteOptions | None = None
    content: bytes | None = None
    sizes: tuple[tuple[int, ...], ...] = ()
    kept: tuple[int, Any] | None = None


class Note(NamedTuple):
    """What it takes to write and report a sample once its pixels are ready. Many samples share one.

    If it has a `placement`, `workers/boxes.py` makes the sample's own note of it. That has the annotations'
    content, `coco`, and `occupied`, which says for each branch whether any object is left in it.
    """

    targets: tuple[Target, ...] = ()
    suffixes: tuple[str, ...] = ("",)
    warnings: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    transforms: dict[int, tuple[Matrix, ...]] | None = None
    settles_suffixes: bool = False
    keeps_pixels: bool = False
    occupied: tuple[bool, ...] | None = None
    placement: "Placement | None" = None
    coco: tuple[CocoLines, ...] = ()

    def of_branches(self, kept: list[int]) -> "Note":
        """The note of a sample that has only these of its branches."""
        places = {branch: place for place, branch in enumerate(kept)}
        targets = [
            each._replace(branch=places[each.branch]) for each in self.targets if each.branch in places
        ]
        transforms = {
            member: tuple(own[at] for at in kept) for member, own in (self.transforms or {}).items()
        }
        suffixes = tuple(self.suffixes[branch] for branch in kept)
        coco = tuple(each._replace(branch=places[each.branch]) for each in self.coco if each.branch in places)
        note = self._replace(targets=tuple(targets), suffixes=suffixes, transforms=transforms, coco=coco)
        return note._replace(occupied=None)


@record
class Route:
    """Samples with equal headers share one. `note` has the targets that are not images.

    `redraws` says that each sample has its own random draws for these stages. `on_gpu` and `on_cpu` are the
    readers' caches. `kept` are the outputs whose coded pixels can be kept, because no step changes them.
    """

    stages: list[Stage]
    outputs: list[Output]
    note: Note
    kept: tuple[Output, ...] = ()
    redraws: bool = False
    on_gpu: Any = None
    on_cpu: Any = None
    _last: tuple[Any, Note] | None = None

    def steps_at(self, position: int) -> list[Step]:
        """The stages' steps for the sample at this place in the run."""
        if not self.redraws:
            return [stage.drawn for stage in self.stages]
        return [step.drawn(position) if isinstance(step, Random) else step for _, step, *_ in self.stages]

    @property
    def specs(self) -> list[Spec]:
        return [output.track.image.spec for output in self.outputs]

    def note_for(self, files: Sequence[ImageFile]) -> Note:
        """The note with these files' own tags and warnings. Neighbours mostly have equal tags."""
        note = self.note
        if self.outputs and self.outputs[0].format:
            tags = files[0].header.tags if len(files) == 1 else [file.header.tags for file in files]
            if self._last is None or self._last[0] != tags:
                self._last = tags, self._with_images(files)
            note = self._last[1]
        if self.kept:
            targets = [
                Target(each.track.member, each.branch, kept=(each.file, files[each.file].version))
                for each in self.kept
            ]
            note = note._replace(targets=_in_order([*note.targets, *targets]), keeps_pixels=True)
        for number, file in enumerate(files):
            if file.warnings:
                own = tuple(f"{file.path}: {warning}" if number else warning for warning in file.warnings)
                note = note._replace(warnings=(*own, *note.warnings))
        return note

    def _with_images(self, files: Sequence[ImageFile]) -> Note:
        targets, notices = list(self.note.targets), dict.fromkeys(self.note.notices)
        for number, (track, file, branch, format, options) in enumerate(self.outputs):
            assert format is not None and options is not None
            tags, losses = tags_of_output(files[file].header.tags, track, format)
            targets.append(
                Target(track.member, branch, number, format.extensions[0], options._replace(tags=tags))
            )
            notices.update(dict.fromkeys(losses))
        return interned(self.note._replace(targets=_in_order(targets), notices=tuple(notices)))


_first_equal: Callable[[Any], Any] = lru_cache(256)(lambda note: note)


def interned(note: Note) -> Note:
    """Images of different sizes mostly have equal notes. As one object, those are pickled once."""
    return note if note.transforms or note.placement else _first_equal(note)


def _in_order(targets: list[Target]) -> tuple[Target, ...]:
    """In an archive, the files of one suffix must follow one another."""
    return tuple(sorted(targets, key=lambda target: (target.branch, target.member)))
