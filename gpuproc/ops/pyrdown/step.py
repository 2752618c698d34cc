"""Levels of a Gaussian pyramid."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.geometry.resampling import Resampling
from gpuproc.ops.holes.holes import checked_channels, tags_after_scaling
from gpuproc.ops.interface.shared_options import check_at_most_one
from gpuproc.ops.pixels.elements import as_element
from gpuproc.ops.pyrdown.options import PyrDownOptions
from gpuproc.ops.step import Splitting
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.stereo.encoding import as_encoding


@dataclass(frozen=True)
class PyrDown(PyrDownOptions, Resampling, Splitting):
    """Blur with the 5 x 5 binomial kernel and keep every second row and column, `levels` times.

    With an `encoding` the image stays a disparity map: holes carry no weight, each level halves the values,
    and `border_value` is a stored value. `nodata` pixels carry no weight either, and nothing is halved.
    """

    scales = True
    # The value of opaque alpha, if it is below the greatest value of the type.
    _white = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_most_one(
            labels=self.labels,
            nodata=self.nodata is not None,
            encoding=as_encoding(self.encoding) is not None,
            premultiply=self.premultiply,
        )
        self._open_calibration(self.calib, self.cameras, self.doffs)

    def suffixes(self, source: Spec | None) -> tuple[str, ...]:
        return tuple(f"_L{level + 1}" for level in range(self.levels)) if self.all_levels else ("",)

    def bind(self, image: ImageInfo, *members: Any) -> Self:
        kind, tags, options = image.kind, image.kind.tags, self._options_for(image)
        has_alpha = not kind.takes_nearest and tags.last_channel in ("alpha", "unknown")
        weighs = has_alpha and self.weighs_alpha(image.spec.channels)
        if weighs and options["nodata"] is not None:
            raise InputError(
                f"it has the no-data value {options['nodata']:g}, which --premultiply would blend as data:"
                " leave out --premultiply",
                kind="mismatch",
            )
        if kind.is_follower and self.border == "constant":
            # The constant is a value of the main member.
            options |= {"border": PyrDownOptions.border, "border_value": 0}
        return self._with(**options, premultiply=weighs, _white=tags.white if weighs else None)

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags_after_scaling(tags, source, self.blends, self.nodata, self.encoding)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        checked_channels("pyrdown", source, self.encoding, self.nodata)
        self.constant(source.dtype)
        return self.pyramid(source)[self.first_kept :]

    def geometry(self, source: Spec) -> list[Geometry]:
        return [Geometry(xx=2 << level, yy=2 << level) for level in range(self.first_kept, self.levels)]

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
