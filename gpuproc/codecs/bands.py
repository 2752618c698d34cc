"""Select and order a file's channels. All of them are decoded first, on the host."""

from dataclasses import replace

from gpuproc.codecs.base import Header, ReadOptions
from gpuproc.codecs.reading import unsupported
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array
from gpuproc.core.tags import array_tags

CHOOSE = "choose up to 4 with --bands, such as --bands 0,1,2 (in Python, bands=)"


def picked_header(whole: Header, options: ReadOptions) -> Header:
    spec, tags, bands = whole.spec, whole.tags, options.bands
    if bands is None:
        raise unsupported(f"the file has {spec.channels} channels; {CHOOSE}")
    if max(bands) >= spec.channels:
        has = f"the bands are 0 to {spec.channels - 1}" if spec.channels > 1 else "the file has only band 0"
        raise InputError(f"there is no band {max(bands)}: {has}", kind="mismatch")
    if bands == tuple(range(spec.channels)):
        return whole
    colors = (0, 1, 2) if spec.channels >= 3 else (0,)
    if bands[: 3 if len(bands) >= 3 else 1] != colors:
        tags = tags.without_color()
    if len(bands) in (2, 4) and bands[-1] != len(colors):
        tags = tags._replace(last_channel="unspecified")
    elif len(bands) == 2 and tags.last_channel == "unknown":
        tags = array_tags(2)
    if tags.bands:
        tags = tags._replace(bands=tuple(tags.bands[band] for band in bands))
    picked_spec = replace(spec, channels=len(bands))
    return Header(
        whole.format,
        picked_spec,
        whole.orientation,
        tags,
        frames=whole.frames,
        warnings=whole.warnings,
        whole=whole,
    )


def picked(image: Array, options: ReadOptions) -> Array:
    bands = options.bands or ()
    return image.reshape(*image.shape[:2], -1).take(bands if len(bands) > 1 else bands[0], axis=2)
