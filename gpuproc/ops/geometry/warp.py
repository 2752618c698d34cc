"""Make any member follow any geometry. Each new pixel is the nearest old one.

So no id is blended, and no depth is made up between a near and a far surface. A disparity is a distance along
a row, so its value is divided as the rows are shrunk.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, spaced, struct
from gpuproc.ops.geometry.resampling import disparity_encoding, fill_for
from gpuproc.ops.geometry.window import fill_pixel
from gpuproc.ops.holes.holes import Holes, holes_of, tags_after_scaling
from gpuproc.ops.holes.planes import from_plane, from_planes, misfit_findings, plane_of, to_planes
from gpuproc.ops.pixels.pixelwise import launch_pixelwise
from gpuproc.ops.step import Findings, Geometric, Operands, Outcome, Queued
from gpuproc.samples.geometry import IDENTITY, Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DISPARITY, Fill
from gpuproc.stereo.encoding import DISPARITY_TYPES, Encoding

WARP = Kernel("ops/geometry/warp.cu", "warp_nearest")
DIVIDE = Kernel("ops/geometry/warp.cu", "divide_disparities", [(dtype,) for dtype in DISPARITY_TYPES])
_JOB = struct(("source", IMAGE), ("target", IMAGE), ("x", "f8", (5,)), ("y", "f8", (5,)))
_DIVIDE_JOB = struct(("image", IMAGE), ("divisor", "f8"), ("misfits", "u8"))
_PIXEL = struct(("bytes", "u1", (32,)))
# A position halfway between two pixels takes the later, whichever way it was rounded.
_HALF = 0.5 + 2.0**-28
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Warp(Geometric):
    """The engine runs it in the place of a step that does not handle a member. `size` is (width, height)."""

    mapping: Geometry = IDENTITY
    size: tuple[int, int] = (1, 1)
    fill: Fill | None = None
    encoding: Encoding | None = None

    def bind(self, image: ImageInfo, *members: Any) -> "Warp":
        kind, encoding = image.kind, None
        if kind.name == DISPARITY:
            if self.mapping.xy or self.mapping.yx:
                raise InputError(
                    "a disparity is a distance along a row, so its map cannot be turned: use depths",
                    kind="mismatch",
                )
            encoding = disparity_encoding(image)
        return self._with(fill=fill_for(image, None), encoding=encoding)

    def geometry(self, source: Spec) -> list[Geometry]:
        return [self.mapping]

    def border_fill(self, dtype: np.dtype[Any]) -> Fill | None:
        return self.fill

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        if self.encoding:
            self.encoding.check(source)
            source = replace(source, channels=3 if self.encoding.is_sintel else 1)
        fill_pixel(self.fill, source)
        return [Spec(*self.size, source.channels, source.dtype)]

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags_after_scaling(tags, source, False, None, self.encoding)

    def values(self, source: Spec) -> tuple[float, ...]:
        """For x and for y, `Line` of warp.cu. Then the size, and what disparities are divided by."""
        xx, xy, x0, yx, yy, y0, (left, right, top, bottom) = self.mapping
        across = xx, xy, x0 + _HALF, max(left + 0.5, 0), min(right + 0.5, source.width + 2**-20)
        down = yx, yy, y0 + _HALF, max(top + 0.5, 0), min(bottom + 0.5, source.height + 2**-20)
        return *across, *down, *self.size, self.mapping.shrink

    def scratch_bytes(self, source: Spec) -> int:
        if self.encoding is None or source.channels == 1:
            return 0
        plane = plane_of(source, self.encoding)
        return plane.device_bytes + Spec(*self.size, 1, plane.dtype).device_bytes

    def cpu(self, image: Array, *members: Array) -> Outcome:
        values, (width, height), holes = self.values(Spec.of(image)), self.size, self._holes(image.dtype)
        source = self.encoding.stored(image) if self.encoding else image
        made, misfits = np.empty((height, width, *source.shape[2:]), source.dtype), 0
        for top in range(0, height, _ROWS_AT_ONCE):
            x, y = np.arange(width), np.arange(top, min(top + _ROWS_AT_ONCE, height))[:, None]
            columns, outside_x = _nearest(values[:5], x, y, source.shape[1])
            rows, outside_y = _nearest(values[5:10], x, y, source.shape[0])
            part = source[rows, columns]
            part[outside_x | outside_y] = fill_pixel(self.fill, Spec.of(source))
            if holes:
                exact = (part.astype(np.float64) - holes.offset) / values[-1] + holes.offset
                part, lost = holes.settle(np.where(holes.valid(part), exact, np.nan), source.dtype)
                misfits += lost
            made[top : top + _ROWS_AT_ONCE] = part
        warnings = self.encoding.misfit_warnings(misfits, image.dtype) if self.encoding else ()
        return Outcome([from_plane(made, self.encoding)], partial(Findings, None, warnings))

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        sources, count, dtype = operands.images, operands.images.count, operands.images.spec.dtype
        if self.encoding is None or (holes := self._holes(dtype)) is None:
            return Queued([self._warped(lane, sources, operands.values)])
        tally = lane.filled(8 * count)
        misfits = spaced(tally, count)
        made = self._warped(lane, to_planes(lane, sources, self.encoding, misfits + 4), operands.values)
        jobs = records(_DIVIDE_JOB, count, made.descriptor, operands.values[:, -1], misfits)
        launch_pixelwise(lane, DIVIDE[made.spec.dtype], jobs, made.spec, holes.record)
        return Queued(
            [from_planes(lane, made, self.encoding)], (tally,), partial(misfit_findings, self.encoding, dtype)
        )

    def _warped(self, lane: Lane, sources: Images, values: Array) -> Images:
        width, height = values[:, 10:12].astype(np.int64).T
        targets = lane.images(replace(sources.spec, width=width, height=height), sources.count)
        jobs = np.empty(sources.count, _JOB)
        for name, images in ("source", sources), ("target", targets):
            for field, column in zip(IMAGE.names or (), images.descriptor, strict=True):
                jobs[name][field] = column
        jobs["x"], jobs["y"] = values[:, :5], values[:, 5:10]
        fill = np.frombuffer(fill_pixel(self.fill, sources.spec).tobytes().ljust(_PIXEL.itemsize), _PIXEL)
        launch_pixelwise(lane, WARP[()], jobs, targets.spec, fill, np.int32(sources.spec.pixel_bytes))
        return targets

    def _holes(self, dtype: np.dtype[Any]) -> Holes | None:
        return holes_of(self.encoding, None, dtype) if self.encoding else None


def _nearest(line: tuple[float, ...], x: Array, y: Array, length: int) -> tuple[Array, Array]:
    """Each pixel's index along one axis of the source, and whether it belongs to the border."""
    by_x, by_y, start, low, high = line
    place = by_x * x + by_y * y + start
    return place.clip(0, length - 1).astype(np.intp), (place < low) | (place >= high)
