"""Levels of a Gaussian pyramid."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.geometry.moving import Moving
from gpuproc.ops.holes.holes import agreed_nodata, checked_channels, tagged_encoding, tags_after_scaling
from gpuproc.ops.interface.shared_options import check_one_content
from gpuproc.ops.pixels.elements import as_element
from gpuproc.ops.pyrdown.options import PyrDownOptions
from gpuproc.ops.step import PixelMap, Reading
from gpuproc.stereo.encoding import as_encoding
from gpuproc.stereo.layouts import mistaken


@dataclass(frozen=True)
class PyrDown(PyrDownOptions, Moving):
    """Blur with the 5 x 5 binomial kernel and keep every second row and column, `levels` times.

    With an `encoding` the image stays a disparity map: holes carry no weight, each level halves the values,
    and `border_value` is a stored value. `nodata` pixels carry no weight either, and nothing is halved.
    """

    # The value of opaque alpha, in samples that do not fill their type.
    _white = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_one_content(
            labels=self.labels,
            nodata=self.nodata is not None,
            encoding=as_encoding(self.encoding) is not None,
            premultiply=self.premultiply,
        )
        self._open_calibrations(self.calib, self.cameras, self.doffs)

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(f"_L{level + 1}" for level in range(self.levels)) if self.all_levels else ("",)

    @property
    def reading(self) -> Reading | None:
        return None if self.encoding is None else Reading(self.encoding)

    @property
    def blends(self) -> bool:
        return not self.labels

    def caution(self, path: str) -> str | None:
        return mistaken(path, as_disparities=self.encoding is not None, as_labels=self.labels)

    @property
    def takes_ids(self) -> bool:
        return self.labels

    def for_tags(self, tags: Tags, source: Spec) -> Self:
        if self.labels:
            return self
        if self.encoding is not None:
            return (
                self
                if tags.nodata is None
                else self._with(encoding=tagged_encoding(self.encoding, tags, source))
            )
        nodata = agreed_nodata(self.nodata, tags, source.dtype)
        weighs = self.weighs_alpha(source.channels) and tags.last_channel in ("alpha", "unknown")
        if weighs and nodata is None:
            return self._with(_white=tags.white) if tags.white else self
        if weighs:
            raise InputError(
                f"it has the no-data value {nodata:g}, which --premultiply would blend as data:"
                " leave out --premultiply",
                kind="mismatch",
            )
        return (
            self._with(nodata=nodata, premultiply=False) if self.premultiply or nodata is not None else self
        )

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags_after_scaling(tags, source, self.blends, self.nodata, self.encoding)

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        checked_channels("pyrdown", source, self.encoding, self.nodata)
        self.constant(source.dtype)
        return self.pyramid(source)[self.first_kept :]

    def maps(self, source: Spec) -> list[PixelMap]:
        return [PixelMap(2 << level, 0, 2 << level, 0) for level in range(self.first_kept, self.levels)]

    def cpu_seconds(self, source: Spec) -> float:
        is_plain = not (self.encoding or self.premultiply) and self.nodata is None
        return super().cpu_seconds(source) / (10 if is_plain else 1)

    @property
    def first_kept(self) -> int:
        return 0 if self.all_levels else self.levels - 1

    def weighs_alpha(self, channels: int) -> bool:
        return self.premultiply and channels % 2 == 0

    def pyramid(self, source: Spec) -> list[Spec]:
        encoding = as_encoding(self.encoding)
        channels = 1 if encoding and not encoding.is_sintel else source.channels
        return [
            Spec(-(-source.width >> level), -(-source.height >> level), channels, source.dtype)
            for level in range(1, int(self.levels) + 1)
        ]

    def constant(self, dtype: np.dtype[Any]) -> float:
        constant = as_element(self.border_value, dtype)
        if constant is None:
            raise InputError(
                f"the border value {self.border_value} does not fit {dtype.name} pixels", kind="mismatch"
            )
        return constant
