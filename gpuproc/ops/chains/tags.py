"""What an input's tags become on the way to an output."""

from gpuproc.codecs.base import Format
from gpuproc.core.tags import NO_TAGS, Tags
from gpuproc.ops.chains.stages import Track
from gpuproc.ops.step import Geometric, Remapping
from gpuproc.samples.kinds import DATA, MASK


def tags_of_output(given: Tags, track: Track, format: Format) -> tuple[Tags, list[str]]:
    """The tags to write, and notices of what the format cannot hold."""
    image, keeps_place = track.image, True
    if given == NO_TAGS == image.kind.tags and image.spec.channels % 2:
        return NO_TAGS, []  # Most photographs. Two or four channels could lose their alpha.
    tags = given = image.kind.with_tags(given) if image.kind.name == DATA else given
    for _, step, _, source, outputs in track.history:
        before, tags = tags, step.tags_after(tags, source)
        if isinstance(step, Geometric):
            continue
        keeps_place &= outputs[0].shape[:2] == source.shape[:2] and not isinstance(step, Remapping)
        if tags is not before and tags.bands is before.bands:
            tags = tags._replace(bands=None)  # The step changes the values, and has not restated their scale.
    if tags.bits and image.kind.name == MASK and image.border:
        tags = tags._replace(bits=None, maxval=None)  # An id has no white, to which a writer would clamp it.
    if tags is not given:
        # These stay true whatever a step does to the values.
        lasting = "geo", "resolution", "pixel_aspect", "exif", "xmp", "text"
        tags = tags._replace(**{name: getattr(given, name) for name in lasting})
    # What the steps have added or moved is no loss: a new no-data value, or pixels that are not square.
    inherited = Tags._make(None if old is None else new for old, new in zip(given, tags, strict=True))
    losses = [f"{format.label} outputs do not keep the {what}" for what in format.lost(inherited, image.spec)]
    if not keeps_place:
        return tags.without_geometry(), losses
    return tags if image.geometry.is_identity else tags.mapped(image.geometry.affine), losses
