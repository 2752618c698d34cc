"""The last step of a loader with `buckets`: each image is scaled to the listed size nearest its shape."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from gpuproc.core.errors import UsageError
from gpuproc.ops.interface.shared_options import checked_pair
from gpuproc.ops.resize.step import Resize
from gpuproc.samples.images import ImageInfo

_FITS = "cover", "pad", "stretch"


@dataclass(frozen=True)
class ToBucket(Resize):
    """`size` is the largest of `sizes` until the step is bound to an image."""

    sizes: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, buckets: Any, fit: str) -> Self:
        """Raises UsageError."""
        given = list(buckets) if isinstance(buckets, Iterable) else []
        if not given or not all(isinstance(each, Iterable) and not isinstance(each, str) for each in given):
            raise UsageError(f"buckets is a list of sizes, such as [(640, 480), (480, 640)]; got {buckets!r}")
        if fit not in _FITS:
            raise UsageError(f"bucket_fit is one of {', '.join(_FITS)}; got {fit!r}")
        sizes = tuple(dict.fromkeys(checked_pair("size", each) for each in given))
        return cls(max(sizes, key=math.prod), fit, sizes=sizes)

    def bind(self, image: ImageInfo, *members: Any) -> Self:
        """Among sizes of one shape, it takes the one whose area is nearest."""
        width, height = image.spec.width, image.spec.height

        def distances(size: tuple[int, int]) -> tuple[float, float]:
            return _ratio(size[0] * height, size[1] * width), _ratio(size[0] * size[1], width * height)

        return Resize.bind(self._with(size=min(self.sizes, key=distances)), image)


def _ratio(one: int, other: int) -> float:
    return max(one, other) / min(one, other)
