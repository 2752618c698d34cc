"""Telling whether the images of a sample are all pictures, and what to advise if they are not."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from gpuproc.codecs.base import Format, Header
from gpuproc.core.errors import Cause
from gpuproc.samples.keys import is_picture_field, measurement_in
from gpuproc.samples.kinds import MASK, PICTURE


class Sort(NamedTuple):
    """What the several pictures of one sample must have in common."""

    format: Format
    channels: int
    dtype: Any
    has_palette: bool

    @classmethod
    def of(cls, header: Header) -> Self:
        return cls(header.format, header.spec.channels, header.spec.dtype, header.tags.palette is not None)


def ambiguous(sorts: Mapping[str, Sort | None], key: str) -> Cause:
    """`sorts` are by file name, and None for a file that cannot be read.

    The advice names every image but the likeliest picture and those of its sort.
    """
    fields = {name[len(key) :]: sort for name, sort in sorts.items() if sort}
    main = max(fields, key=lambda field: _likeness_to_a_picture(field, fields[field]), default=None)
    options = [
        f"--with {measurement_in(field) or (PICTURE if sort.format.is_always_lossy else MASK)}={field}"
        for field, sort in fields.items()
        if main and field != main and (sort != fields[main] or sort.has_palette or measurement_in(field))
    ]
    return Cause(
        f"its sample has images of different sorts ({', '.join(sorts)}), so say what they are:"
        f" {' '.join(options) or '--with KIND=FIELD'}"
        " (the kinds are picture, mask, depth, disparity, data and copy)",
        "mismatch",
    )


def _likeness_to_a_picture(field: str, sort: Sort) -> tuple[int, ...]:
    is_named_so, is_photograph = is_picture_field(field), sort.format.is_always_lossy
    return (
        not measurement_in(field),
        is_named_so,
        is_photograph,
        sort.channels,
        not sort.has_palette,
        -len(field),
    )
