"""Changing channels and element types, and rewriting disparities from one encoding to another."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.core.tags import LastChannel, Tags
from gpuproc.ops.convert.options import ConvertOptions
from gpuproc.ops.convert.pixels import Change, Keep, as_color, change_for
from gpuproc.ops.holes.disparity import Decoding
from gpuproc.ops.pixels.elements import as_element, as_range
from gpuproc.ops.step import UNCHANGED, Step
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DATA, DEPTH, DISPARITY, MASK, PICTURE, UNKNOWN, Kind
from gpuproc.stereo.encoding import RAW, Encoding, as_encoding, encoding_for


@dataclass(frozen=True)
class Convert(ConvertOptions, Decoding):
    """Give pixels another `type` and other `channels`, or rewrite disparities in `to_encoding`.

    An image that is already as asked is passed on as it is. A mask keeps its ids in the new type, or fails.
    """

    _last_channel: LastChannel = field(default="alpha", init=False, repr=False)
    _white: int | None = field(default=None, init=False, repr=False)
    _keep: Keep | None = field(default=None, init=False, repr=False)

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

    @property
    def target(self) -> Encoding:
        return as_encoding(self.to_encoding) or RAW

    def takes(self, kind: Kind) -> Kind:
        if self.recodes:
            return kind.as_disparity("convert with an encoding", self.encoding, or_depth=True)
        if kind.name == DATA and (self.srgb or self.background):
            flag = "--srgb" if self.srgb else "--background"
            raise UsageError(f"{flag} is for pictures, and data has no colour and no alpha")
        if kind.name == MASK and (
            self.from_range or (kind.is_inferred and (self.channels or self.background))
        ):
            return kind.becomes(PICTURE)
        if kind.name in (DEPTH, DISPARITY) and not self._leaves_map(kind):
            return kind.becomes(UNKNOWN if kind.is_inferred else PICTURE)
        return kind

    def _leaves_map(self, kind: Kind) -> bool:
        """True if these depths or disparities are still such after the change of type and channels."""
        if self.from_range:
            return False
        if kind.is_inferred and (self.background or self.channels in ("rgb", "rgba")):
            return False
        if self.channels and kind.encoding and kind.encoding.is_sintel:
            return False
        if self.type is None:
            return True
        if np.dtype(self.type).kind != "f":
            return False
        if kind.name == DEPTH:
            return not (kind.encoding and kind.encoding.stored_type)
        return kind.encoding == RAW or (kind.encoding is None and not kind.is_inferred)

    def makes(self, kind: Kind) -> Kind:
        if not self.recodes:
            return kind
        stored_type = self.target.stored_type
        if stored_type is None:
            kind = kind.maybe_rescaled()  # This also serves to make floats of any grey image.
        extension = ".pfm" if stored_type is None else ".png" if stored_type.kind == "u" else ".tif"
        return kind._replace(encoding=self.target, has_scale=True, is_inferred=False, extension=extension)

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        if self.recodes:
            return self.decoding(image)
        kind, source, tags = image.kind, image.spec, image.kind.tags
        if kind.name == MASK:
            # No channel of a mask weights another, and its no-data value is an id like any other.
            step = self._with(_keep="ids", _last_channel="unspecified")
        else:
            nodata = None if tags.nodata is None else as_element(tags.nodata, source.dtype)
            # --background says that the second of two channels is alpha.
            is_alpha = self.background and source.channels == 2 and tags.last_channel == "unspecified"
            step = self._with(
                _last_channel="alpha" if is_alpha else tags.last_channel, _white=tags.white, _nodata=nodata
            )
            if (
                self.type
                and kind.name in (DEPTH, DISPARITY)
                and not (kind.is_inferred and kind.name == DISPARITY)
            ):
                step = step._with(_keep="values", _white=None)
        if (change := step.change(source)) is None:
            return UNCHANGED
        mixes, adds_alpha = (
            change.channels == 1 and source.channels >= 3,
            change.channels == 4 != source.channels,
        )
        if kind.name == DATA and (mixes or adds_alpha):
            raise InputError(
                f"data has no colour and no alpha, so --channels {self.channels} cannot be made of its"
                f" {source.channels}: choose channels with --bands, or give --kind picture"
            )
        return step

    def change(self, source: Spec) -> Change | None:
        """The change of type and channels for such an image, or None if there is none."""
        asked: Any = self.channels, self.background, self.type, self.from_range
        meaning = self._last_channel, self._white, self._nodata, self._keep
        return change_for(source.channels, source.dtype, *asked, *meaning)

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        if self.recodes:
            return Tags()
        if (change := self.change(source)) is None:
            return tags
        if self._keep == "ids" and tags.nodata is not None:
            tags = tags._replace(nodata=as_element(tags.nodata, change.dtype))
        else:
            tags = tags._replace(nodata=change.marker if change.with_holes else None)
        if change.maps or self._keep:
            tags = tags._replace(bits=None, maxval=None)
        # Channels that are only mapped or left out still stand for the same quantities.
        drops_last = (source.channels, change.channels) in ((2, 1), (4, 3))
        keeps_bands = change.channels == source.channels or (
            drops_last and tags.last_channel == "unspecified"
        )
        bands = tags.bands if keeps_bands else None
        tags = tags._replace(
            bands=bands and tuple([band.rescaled(*change.line) for band in bands[: change.channels]])
        )
        if change.channels % 2 or source.channels % 2:
            tags = tags._replace(last_channel="alpha")
        return tags._replace(palette=None)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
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
