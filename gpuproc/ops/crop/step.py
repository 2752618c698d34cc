"""The crop step."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Spec
from gpuproc.ops.crop.options import PLACES, CropOptions
from gpuproc.ops.geometry.resampling import NO_HOLE_VALUE, fill_for
from gpuproc.ops.geometry.window import Axis, Cutting, Window, check_pixels, fill_pixel
from gpuproc.ops.interface.shared_options import check_at_most_one, checked_fill, checked_pair
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DISPARITY, Fill
from gpuproc.stereo.encoding import as_encoding


@dataclass(frozen=True)
class Crop(CropOptions, Cutting):
    """Keep a window of `size`, which is (width, height). `at` names its place, or is its corner (x, y)."""

    # Whether the user gave a fill. Without one, a corner (x, y) that leaves the image is taken for a mistake.
    _has_fill = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", checked_pair("size", self.size))
        object.__setattr__(self, "fill", checked_fill(self.fill))
        if not isinstance(self.at, str):
            object.__setattr__(self, "at", checked_pair("at", self.at, "a name or (x, y)", -MAX_SIDE))
        elif self.at not in PLACES:
            raise UsageError(f"unknown place {self.at!r}: at is {', '.join(PLACES)} or (x, y)")
        super().__post_init__()
        check_at_most_one(labels=self.labels, encoding=as_encoding(self.encoding) is not None)
        vars(self)["_has_fill"] = self.fill is not None
        self._open_calibration(self.calib, self.cameras, self.doffs)

    def handles(self, image: ImageInfo) -> bool:
        return True

    def bind(self, image: ImageInfo, *members: Any) -> Self:
        kind = image.kind
        is_stated = self.encoding is not None and kind.name == DISPARITY and not kind.is_follower
        return self._with(fill=fill_for(image, self.fill), encoding=self.encoding if is_stated else None)

    def cut(self, window: Window) -> Window:
        (x, y, flip), (width, height) = window, self.size
        assert not flip, "places are those of the unflipped result"
        if self.at == "center":
            return Window(x.centred(width), y.centred(height))
        if isinstance(self.at, str):
            left = x.size - width if "right" in self.at else 0
            top = y.size - height if "bottom" in self.at else 0
        else:
            left, top = self.at
            if not self._has_fill and not (0 <= left <= x.size - width and 0 <= top <= y.size - height):
                raise InputError(
                    f"a window of {width} x {height} at {left},{top} leaves the image, which is"
                    f" {x.size} x {y.size}: move it with --at, or give --fill",
                    kind="mismatch",
                )
        return Window(x.cut(left, width), y.cut(top, height))

    def window(self, source: Spec) -> Window:
        width, height = source.width, source.height
        return self.cut(Window(Axis.scaling(width, width), Axis.scaling(height, height)))

    def values(self, source: Spec) -> tuple[float, ...]:
        return self.window(source).values

    def geometry(self, source: Spec) -> list[Geometry]:
        return [self.window(source).geometry]

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        if encoding := as_encoding(self.encoding):
            encoding.check(source)
        if self.window(source).has_border:
            if (fill := self.border_fill(source.dtype)) is None and encoding:
                raise InputError(NO_HOLE_VALUE, kind="mismatch")
            fill_pixel(fill, source)
        return [Spec(*self.size, source.channels, source.dtype)]

    def border_fill(self, dtype: np.dtype[Any]) -> Fill | None:
        encoding = as_encoding(self.encoding)
        return encoding.marker(dtype) if encoding and self.fill is None else self.fill

    def cpu_seconds(self, source: Spec) -> float:
        return super().cpu_seconds(self.outputs(source)[0]) / 10

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        check_pixels("--size", *self.size, max_pixels, source)
