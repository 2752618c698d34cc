"""A window of each image."""

from dataclasses import dataclass
from typing import Self

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.crop.options import PLACES, CropOptions
from gpuproc.ops.geometry.moving import Moving
from gpuproc.ops.geometry.window import Axis, Cutting, Window, check_pixels, fill_pixel
from gpuproc.ops.holes.holes import tagged_nodata
from gpuproc.ops.interface.shared_options import Fill, checked_fill, checked_pair
from gpuproc.ops.step import PixelMap


@dataclass(frozen=True)
class Crop(CropOptions, Cutting, Moving):
    """Keep a window of `size`, which is (width, height). `at` names its place, or is its corner (x, y)."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", checked_pair("size", self.size))
        object.__setattr__(self, "fill", checked_fill(self.fill))
        if not isinstance(self.at, str):
            object.__setattr__(self, "at", checked_pair("at", self.at, "a name or (x, y)", -MAX_SIDE))
        elif self.at not in PLACES:
            raise UsageError(f"unknown place {self.at!r}: at is {', '.join(PLACES)} or (x, y)")
        super().__post_init__()
        self._open_calibrations(self.calib, self.cameras, self.doffs)

    def cut(self, window: Window) -> Window:
        (x, y, flip), (width, height) = window, self.size
        assert not flip, "places are those of the unflipped result"
        if self.at == "center":
            return Window(x.centred(width), y.centred(height))
        if isinstance(self.at, str):
            left, top = (x.size - width) * ("right" in self.at), (y.size - height) * ("bottom" in self.at)
        else:
            left, top = self.at
            if self.fill is None and not (0 <= left <= x.size - width and 0 <= top <= y.size - height):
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

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        if self.window(source).has_border:
            fill_pixel(self.fill, source)
        return [Spec(*self.size, source.channels, source.dtype)]

    @property
    def takes_ids(self) -> bool | None:
        return self.labels or None

    def for_tags(self, tags: Tags, source: Spec) -> Self:
        """A corner given as numbers still needs --fill to leave the image, since that may be a mistake."""
        nodata = tagged_nodata(tags, source.dtype)
        is_wanted = nodata is not None and self.fill is None and isinstance(self.at, str)
        return self._with(fill=nodata) if is_wanted else self

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags

    def maps(self, source: Spec) -> list[PixelMap]:
        return [self.window(source).map]

    def padding(self, source: Spec) -> Fill | None:
        return (self.fill or 0) if self.window(source).has_border else None

    def cpu_seconds(self, source: Spec) -> float:
        return super().cpu_seconds(self.outputs(source)[0]) / 10

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        check_pixels("--size", *self.size, max_pixels, source)
