"""Where the pixels of a new image come from."""

import math
from typing import NamedTuple, Self

import numpy as np

from gpuproc.core.spec import Spec
from gpuproc.core.tags import Affine

Matrix = tuple[tuple[float, float, float], ...]
# Left, right, top and bottom.
Edges = tuple[float, float, float, float]

_ALL: Edges = -math.inf, math.inf, -math.inf, math.inf
# A rectangle of no area, outside every image.
_NOTHING: Edges = -1.0, -1.0, -1.0, -1.0


class Geometry(NamedTuple):
    """The position in the old image of each new pixel (x, y). Pixel centres lie at whole numbers.

        x_old = xx x + xy y + x0
        y_old = yx x + yy y + y0

    A new pixel whose position is outside the old image belongs to the border. After several steps the old
    image may also have been cut: `kept` holds the left, right, top and bottom edge of the part that is left.
    After a turn by another angle than a multiple of 90 degrees, that part is no such rectangle, and `kept`
    only encloses it. To find it exactly, follow the steps' geometries one by one.

    >>> Geometry(y0=2)  # Drops the first two rows.
    >>> Geometry(xx=-1, x0=639)  # Mirrors an image that is 640 pixels wide.
    """

    xx: float = 1
    xy: float = 0
    x0: float = 0
    yx: float = 0
    yy: float = 1
    y0: float = 0
    kept: Edges = _ALL

    @classmethod
    def of(cls, affine: Affine) -> Self:
        return cls(*affine[0], *affine[1])

    @property
    def affine(self) -> Affine:
        return (self.xx, self.xy, self.x0), (self.yx, self.yy, self.y0)

    @property
    def is_identity(self) -> bool:
        return self[:6] == IDENTITY[:6]

    @property
    def shrink(self) -> float:
        """How many pixels of an old row make a distance of one new pixel. Disparities are divided by this."""
        if not self.yx:
            return abs(self.xx)
        return abs(self.xx * self.yy - self.xy * self.yx) / math.hypot(self.yx, self.yy)

    @property
    def shrink_of_views(self) -> float:
        """As `shrink`, for what a matcher finds after both views have moved. A mirror negates that."""
        return -self.shrink if self.xx < 0 else self.shrink

    def position(self, x: float, y: float) -> tuple[float, float]:
        return self.xx * x + self.xy * y + self.x0, self.yx * x + self.yy * y + self.y0

    def bounds(self, made: Spec) -> Edges:
        """The left, right, top and bottom of the old positions of all the pixels of `made`."""
        return self._bounds(0, made.width - 1, 0, made.height - 1)

    def has_border(self, source: Spec, made: Spec) -> bool:
        left, right, top, bottom = self.bounds(made)
        if self.kept is not _ALL:
            low_x, high_x, low_y, high_y = self.kept
            if left < low_x or right > high_x or top < low_y or bottom > high_y:
                return True
        return min(left, top) < -0.5 or right > source.width - 0.5 or bottom > source.height - 0.5

    def then(self, later: "Geometry", between: Spec, made: Spec) -> "Geometry":
        """This geometry, which makes the image `between`, followed by one that makes `made` of that."""
        if self is IDENTITY and later is not IDENTITY:  # The first step of a chain.
            return later
        xx, xy, _, yx, yy, _, kept = self
        if later.has_border(between, made):
            there = _overlap(later.kept, (-0.5, between.width - 0.5, -0.5, between.height - 0.5))
            is_empty = there[0] > there[1] or there[2] > there[3]
            kept = _NOTHING if is_empty else _overlap(kept, self._bounds(*there))
        x0, y0 = self.position(later.x0, later.y0)
        return Geometry(
            *(xx * later.xx + xy * later.yx, xx * later.xy + xy * later.yy, x0),
            *(yx * later.xx + yy * later.yx, yx * later.xy + yy * later.yy, y0),
            kept,
        )

    def transform(self) -> Matrix:
        """The 3 x 3 matrix from old coordinates to new. (0, 0) is the outer corner of the first pixel."""
        area = self.xx * self.yy - self.xy * self.yx
        xx, xy, yx, yy = self.yy / area, -self.xy / area, -self.yx / area, self.xx / area
        left, top = (each + 0.5 for each in self.position(-0.5, -0.5))
        rows = (xx, xy, -xx * left - xy * top), (yx, yy, -yx * left - yy * top), (0.0, 0.0, 1.0)
        return tuple((a + 0.0, b + 0.0, c + 0.0) for a, b, c in rows)  # Adding 0 removes the sign of -0.

    def with_disparity(self, shrink: float) -> np.ndarray:
        """The 4 x 4 matrix from a new (x, y, d, 1) to the old, for disparities divided by `shrink`."""
        return np.array(
            [[self.xx, self.xy, 0, self.x0], [self.yx, self.yy, 0, self.y0], [0, 0, shrink, 0], [0, 0, 0, 1]]
        )

    def _bounds(self, left: float, right: float, top: float, bottom: float) -> Edges:
        xx, xy, _, yx, yy, _, _ = self
        x, y = self.position((left + right) / 2, (top + bottom) / 2)
        half_width, half_height = (right - left) / 2, (bottom - top) / 2
        across = abs(xx) * half_width + abs(xy) * half_height
        down = abs(yx) * half_width + abs(yy) * half_height
        return x - across, x + across, y - down, y + down


IDENTITY = Geometry()


def _overlap(one: Edges, other: Edges) -> Edges:
    return max(one[0], other[0]), min(one[1], other[1]), max(one[2], other[2]), min(one[3], other[3])
