"""A mask or a picture of the input's size, brought to the size that the earlier steps have made."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, records, struct
from gpuproc.ops.geometry.trail import Trail
from gpuproc.ops.pixels.pixelwise import launch_pixelwise
from gpuproc.ops.step import History, Operands

KERNEL = Kernel("ops/geometry/sampling.cu", "sample")
_JOB = struct(("source", IMAGE), ("target", IMAGE), ("x", "f8", (4,)), ("y", "f8", (4,)))
# A place halfway between two pixels takes the later, as `resize` does, whichever way it was rounded.
_HALF = 0.5 + 2.0**-28


class Line(NamedTuple):
    """Pixel i is the companion's `floor(a i + b)`, or 0 unless `low <= a i + b < high`."""

    a: float = 1
    b: float = _HALF
    low: float = -math.inf
    high: float = math.inf

    def pick(self, count: int, length: int) -> tuple[Array, Array]:
        """The indices, and which of the pixels are border."""
        places = self.a * np.arange(count) + self.b
        return places.clip(0, length - 1).astype(np.intp), (places < self.low) | (places >= self.high)


class Sampling(NamedTuple):
    """Each pixel is the nearest one, so that no id is blended and no colour crosses an edge in depth."""

    x: Line = Line()
    y: Line = Line()
    made: Spec | None = None

    @classmethod
    def of(cls, companion: Spec, earlier: History, source: Spec) -> "Sampling":
        made, original = replace(companion, width=source.width, height=source.height), earlier[0][1]
        if companion.shape[:2] == original.shape[:2]:
            (ax, bx, ay, by), _, (left, right, top, bottom) = Trail.of(earlier)
            x, y = (
                Line(ax, bx + _HALF, left + 0.5, right + 0.5),
                Line(ay, by + _HALF, top + 0.5, bottom + 0.5),
            )
            return cls(x, y, made)
        if companion != made:
            raise InputError(
                f"its mask or colour image is {companion.width} x {companion.height}, but it is"
                f" {original.width} x {original.height}, and {source.width} x {source.height} after the"
                " earlier steps",
                kind="mismatch",
            )
        return cls(made=made)

    @property
    def values(self) -> tuple[float, ...]:
        return (*self.x, *self.y)

    def cpu(self, companion: Array) -> Array:
        assert self.made is not None
        rows, border_rows = self.y.pick(self.made.height, companion.shape[0])
        columns, border_columns = self.x.pick(self.made.width, companion.shape[1])
        sampled = companion.take(rows, axis=0).take(columns, axis=1)
        sampled[border_rows] = sampled[:, border_columns] = 0
        return sampled

    @staticmethod
    def cuda(lane: Lane, operands: Operands) -> Operands:
        """Each image's own `values` are the last of its row."""
        sources, sides, count = operands.members[0], operands.images.spec, operands.images.count
        own, x, y = np.split(operands.values, [-2 * len(Line._fields), -len(Line._fields)], axis=1)
        targets = lane.images(replace(sources.spec, width=sides.width, height=sides.height), count)
        jobs = records(_JOB, count, sources.descriptor, targets.descriptor, x.squeeze(), y.squeeze())
        launch_pixelwise(lane, KERNEL[()], jobs, targets.spec, np.int32(sources.spec.pixel_bytes))
        return replace(operands, members=(targets, *operands.members[1:]), values=own)
