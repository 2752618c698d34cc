"""Find whether an image has any content. The engine runs this on each tile under --skip-empty."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.kernel import C_TYPES, Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, spaced, struct
from gpuproc.ops.holes.holes import tagged_nodata
from gpuproc.ops.pixels.pixelwise import launch_pixelwise
from gpuproc.ops.step import UNCHANGED, Findings, Operands, Outcome, Queued, Step
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DISPARITY, MASK
from gpuproc.stereo.encoding import UNSTATED

_TYPES = (*C_TYPES.values(), "u64", "s64")
KERNEL = Kernel("ops/holes/content.cu", "find_content", [(name,) for name in _TYPES])
_JOB = struct(("image", IMAGE), ("found", "u8"))
_BLANK = struct(("low", "f8"), ("high", "f8"), ("also", "f8"), ("range", "i4", (2,)), ("channels", "i4"))


@dataclass(frozen=True)
class FindContent(Step):
    """Its finding is False if the first `size` pixels across and down are all holes, or a mask's background.

    Bound, it takes for blank what is not finite, the values from `low` to `high`, and `also`. It looks only
    at the range of `channels`.
    """

    size: tuple[int, int] = (1, 1)
    low: float = math.inf
    high: float = -math.inf
    also: float = math.nan
    channels: tuple[int, int] = (0, 1)

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        spec, kind = image.spec, image.kind
        nodata, is_float = tagged_nodata(kind.tags, spec.dtype), spec.dtype.kind == "f"
        also = math.nan if nodata is None else float(spec.dtype.type(nodata))
        has_alpha = spec.channels % 2 == 0 and kind.tags.last_channel in ("alpha", "premultiplied")
        if kind.name == MASK:
            return self._with(low=0, high=0, also=also, channels=(0, spec.channels - has_alpha))
        encoding = kind.encoding or (UNSTATED if kind.name == DISPARITY and is_float else None)
        if encoding:
            low, high = encoding.invalid_range(spec.dtype)
            return self._with(low=low, high=high, also=also, channels=(0, spec.channels))
        if has_alpha:
            return self._with(low=0, high=0, channels=(spec.channels - 1, spec.channels))
        if nodata is None and not is_float:
            return UNCHANGED
        return self._with(also=also, channels=(0, spec.channels))

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return []

    def values(self, source: Spec) -> tuple[float, ...]:
        return self.size

    def cpu(self, image: Array, *members: Array) -> Outcome:
        width, height = self.size
        values = np.atleast_3d(image)[:height, :width, slice(*self.channels)].astype(np.float64)
        content = np.isfinite(values) & ((values < self.low) | (values > self.high)) & (values != self.also)
        return Outcome([], partial(Findings, bool(content.any())))

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        images, (width, height) = operands.images, operands.values.astype(np.int64).T
        spec, found = replace(images.spec, width=width, height=height), lane.filled(4 * images.count)
        places = spaced(found, images.count)
        jobs = records(_JOB, images.count, (images.ptr, images.pitch, width, height), places)
        blank = np.array([(self.low, self.high, self.also, self.channels, spec.channels)], _BLANK)
        kind = spec.dtype.kind.replace("i", "s")
        launch_pixelwise(lane, KERNEL[f"{kind}{8 * spec.dtype.itemsize}"], jobs, spec, blank)
        return Queued([], (found,), _findings)


def _findings(found: bytes) -> Findings:
    return Findings(any(found))
