"""Affine maps from a new image to the old one, written as Pillow's `Image.transform` takes them."""

import math
from typing import NamedTuple

from gpuproc.samples.geometry import Geometry

Point = tuple[float, float]
Coefficients = tuple[float, float, float, float, float, float]

# Pillow finds nearest pixels in fixed point, with 16 bits on either side of the point.
_FIXED_ONE, _FIXED_LIMIT = 65536, 32768


class Placement(NamedTuple):
    """A new image of `width` x `height`. Its point (x, y) is (a x + b y + c, d x + e y + f) of the old one.

    (0, 0) is the outer corner of the first pixel. The flips mirror the finished image.
    """

    matrix: Coefficients
    width: int
    height: int
    flips_x: bool = False
    flips_y: bool = False

    @property
    def geometry(self) -> Geometry:
        xx, xy, x0, yx, yy, y0 = self.matrix
        if self.flips_x:
            xx, x0, yx, y0 = -xx, x0 + xx * self.width, -yx, y0 + yx * self.width
        if self.flips_y:
            xy, x0, yy, y0 = -xy, x0 + xy * self.height, -yy, y0 + yy * self.height
        return Geometry(xx, xy, x0 + (xx + xy - 1) / 2, yx, yy, y0 + (yx + yy - 1) / 2)

    def matrix_for(self, filter: str) -> Coefficients:
        """For `nearest` it is rounded as Pillow rounds it, so that the same pixels are chosen."""
        xx, xy, x0, yx, yy, y0 = self.matrix
        if filter != "nearest" or not (xy or yx):
            return self.matrix
        corners = (0, 0), (self.width, 0), (0, self.height), (self.width, self.height)
        if any(max(map(abs, _mapped(self.matrix, *corner))) >= _FIXED_LIMIT for corner in corners):
            return self.matrix
        return *_fixed(xx, xy, x0), *_fixed(yx, yy, y0)


def rotation(width: int, height: int, degrees: float, expand: bool, center: Point | None = None) -> Placement:
    """An anticlockwise turn. The sums are in the order of Pillow's `rotate`, which decides some last bits."""
    degrees %= 360
    if expand and degrees in (90, 270) and center is None:
        turn = (0, -1, width, 1, 0, 0) if degrees == 90 else (0, 1, 0, -1, 0, height)
        return Placement(turn, height, width)
    angle, (x, y) = -math.radians(degrees), center or (width / 2, height / 2)
    cos, sin = round(math.cos(angle), 15), round(math.sin(angle), 15)
    matrix = cos, sin, cos * -x + sin * -y + x, -sin, cos, -sin * -x + cos * -y + y
    if not expand:
        return Placement(matrix, width, height)
    corners = [_mapped(matrix, x, y) for x in (0, width) for y in (0, height)]
    across, down = (math.ceil(max(each)) - math.floor(min(each)) for each in zip(*corners, strict=True))
    x0, y0 = _mapped(matrix, (width - across) / 2, (height - down) / 2)
    return Placement((cos, sin, x0, -sin, cos, y0), across, down)


def similarity_with_shear(
    center: Point, degrees: float, shift: Point, scale: float, shear: Point
) -> Coefficients:
    """As torchvision's `affine`: shear along x and y, turn clockwise and scale about `center`, then shift."""
    angle, along_x, along_y = math.radians(degrees), math.radians(shear[0]), math.radians(shear[1])
    cos, sin = math.cos(angle - along_y), math.sin(angle - along_y)
    slope, stretch = math.tan(along_x), math.cos(along_y)
    xx, xy = (
        (math.cos(angle) - sin * slope / stretch) / scale,
        (cos * slope / stretch + math.sin(angle)) / scale,
    )
    yx, yy = -sin / stretch / scale, cos / stretch / scale
    x, y = -center[0] - shift[0], -center[1] - shift[1]
    return xx, xy, xx * x + xy * y + center[0], yx, yy, yx * x + yy * y + center[1]


def _mapped(matrix: Coefficients, x: float, y: float) -> Point:
    return matrix[0] * x + matrix[1] * y + matrix[2], matrix[3] * x + matrix[4] * y + matrix[5]


def _fixed(by_x: float, by_y: float, start: float) -> tuple[float, float, float]:
    """Round the steps and the place of the first pixel's centre. Sums of the results are exact in float64."""
    first = math.floor((start + by_x * 0.5 + by_y * 0.5) * _FIXED_ONE + 0.5) / _FIXED_ONE
    by_x, by_y = (
        math.floor(by_x * _FIXED_ONE + 0.5) / _FIXED_ONE,
        math.floor(by_y * _FIXED_ONE + 0.5) / _FIXED_ONE,
    )
    return by_x, by_y, first - (by_x + by_y) / 2
