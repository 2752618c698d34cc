"""Changing channels and element types, and rewriting disparities from one encoding to another."""

import contextlib
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Spec
from gpuproc.core.tags import LastChannel, Tags
from gpuproc.ops.convert.options import ConvertOptions
from gpuproc.ops.convert.pixels import Change, as_color, change_for
from gpuproc.ops.holes.disparity import Decoding
from gpuproc.ops.pixels.elements import as_element, as_range
from gpuproc.stereo.encoding import RAW, Encoding, as_encoding, encoding_for


@dataclass(frozen=True)
class Convert(ConvertOptions, Decoding):
    """Give pixels another `type` and other `channels`, or rewrite disparities in `to_encoding`.

    An image that is already as asked is passed on as it is.
    """

    _last_channel: LastChannel = field(default="alpha", init=False, repr=False)
    _white: int | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.type is not None:
            with contextlib.suppress(TypeError):
                object.__setattr__(self, "type", np.dtype(self.type).name)
        super().__post_init__()
        as_encoding(self.encoding)
        as_encoding(self.to_encoding)
        if self.from_range is not None:
            object.__setattr__(self, "from_range", as_range(self.from_range, "the range to convert from"))
        if self.background is not None:
            object.__setattr__(self, "background", as_color(self.background))
            if self.channels == "rgba":
                raise UsageError("--background removes alpha, and --channels rgba keeps it: give one of them")
        if self.recodes and self.srgb:
            raise UsageError("--srgb is for colours, and an encoding is for disparities: give one of them")
        if self.recodes and (self.channels or self.background or self.type or self.from_range):
            raise UsageError(
                "an encoding settles the channels and the type: to change those, add + convert after it"
            )

    @property
    def recodes(self) -> bool:
        return self.encoding is not None or self.to_encoding is not None

    def change(self, source: Spec) -> Change | None:
        """What becomes of such pixels, unless disparities are recoded. None if they stay as they are."""
        asked: Any = self.channels, self.background, self.type, self.from_range
        return change_for(
            source.channels, source.dtype, *asked, self._last_channel, self._white, self._nodata
        )

    @property
    def takes_ids(self) -> bool | None:
        return (
            False
            if self.recodes or self.channels or self.background or self.type or self.from_range
            else None
        )

    def for_tags(self, tags: Tags, source: Spec) -> Self:
        if self.recodes:
            return super().for_tags(tags, source)
        nodata = None if tags.nodata is None else as_element(tags.nodata, source.dtype)
        if (tags.last_channel, tags.white, nodata) == (self._last_channel, self._white, self._nodata):
            return self
        return self._with(_last_channel=tags.last_channel, _white=tags.white, _nodata=nodata)

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        if self.recodes:
            return Tags(geo=tags.geo)
        if (change := self.change(source)) is None:
            return tags
        tags = tags._replace(nodata=change.marker if change.with_holes else None)
        if change.maps:
            tags = tags._replace(bits=None, maxval=None)
        # Channels that are only mapped or left out still stand for the same quantities.
        drops_band = tags.last_channel == "unspecified" and (source.channels, change.channels) in (
            (2, 1),
            (4, 3),
        )
        bands = tags.bands if change.channels == source.channels or drops_band else None
        tags = tags._replace(
            bands=bands and tuple([band.rescaled(*change.line) for band in bands[: change.channels]])
        )
        if change.channels % 2 or source.channels % 2:
            tags = tags._replace(last_channel="alpha")
        return tags._replace(palette=None)

    @property
    def target(self) -> Encoding:
        return as_encoding(self.to_encoding) or RAW

    @property
    def extension(self) -> str | None:
        if not self.recodes:
            return None
        stored_type = self.target.stored_type
        return ".pfm" if stored_type is None else ".png" if stored_type.kind == "u" else ".tif"

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        if not self.recodes:
            change = self.change(source)
            return [change.applied_to(source) if change else source]
        encoding_for(source, self.encoding)
        return [self.converted(source)]

    def converted(self, source: Spec) -> Spec:
        dtype = self.target.stored_type
        if dtype is None:
            dtype = np.dtype(np.float64 if source.dtype == np.float64 else np.float32)
        return Spec(source.width, source.height, 3 if self.target.is_sintel else 1, dtype)
