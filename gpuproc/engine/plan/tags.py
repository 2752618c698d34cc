"""What an input's tags become on the way to its outputs."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuproc.codecs.base import Format
from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.step import PixelMap, Step, overrides, varies


class Carried(NamedTuple):
    """The tags of each output, and notices of what their format cannot hold."""

    tags: tuple[Tags, ...]
    losses: tuple[str, ...]


def carry(
    given: Tags, steps: Sequence[tuple[Step, Spec, list[Spec]]], format: Format, outputs: list[Spec]
) -> Carried:
    """Each step comes with its input and its outputs."""
    each = [given]
    for step, source, made in steps:
        tags = _tags_after(step, each[0], source)
        if not tags.has_geometry:
            each = [tags] * len(made)
        elif not varies(step) and (
            overrides(step, "maps") or all(_same_sides(source, spec) for spec in made)
        ):
            each = [tags if moves == PixelMap() else tags.moved(*moves) for moves in step.maps(source)]
        else:
            each = [tags.without_geometry()] * len(made)
    # What a step has added, such as the value of --nodata, is no loss.
    inherited = Tags._make(None if old is None else new for old, new in zip(given, each[0], strict=True))
    if inherited.has_geometry:
        # Nor is the shape that a step has given to square pixels.
        inherited = inherited._replace(resolution=given.resolution, pixel_aspect=given.pixel_aspect)
    losses = [f"{format.label} outputs do not keep the {what}" for what in format.lost(inherited, outputs[0])]
    return Carried(tuple(each), tuple(losses))


def _tags_after(step: Step, before: Tags, source: Spec) -> Tags:
    tags = step.tags_after(before, source)
    if tags.bits and step.takes_ids and step.padding(source):
        # An id has no white, and a writer must not clamp the border's to it.
        tags = tags._replace(bits=None)
    if tags is before:
        return tags
    if tags.bands is before.bands and not overrides(step, "maps", "for_position"):
        # The step does more than move pixels, and has not said what becomes of the scale.
        tags = tags._replace(bands=None)
    # The physical size and the metadata stay true whatever a step does to the values.
    return tags._replace(
        resolution=before.resolution,
        pixel_aspect=before.pixel_aspect,
        exif=before.exif,
        xmp=before.xmp,
        text=before.text,
    )


def _same_sides(first: Spec, second: Spec) -> bool:
    return (first.width, first.height) == (second.width, second.height)
