"""The two models of a lens: OpenCV's pinhole with radial and tangential distortion, and its fisheye."""

import math
from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import Array

# k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4. A fisheye has k1 to k4.
MOST_COEFFICIENTS = 12
# A flat picture cannot show all that a fisheye sees, so its view ends this far from the axis.
WIDEST_ANGLE = math.radians(65)
# As in OpenCV, whose choice of a view depends on where the search stops.
_ITERATIONS = 5
_TRIED_ANGLES = 4096


class Lens(NamedTuple):
    """A camera's intrinsics, in pixels whose centres lie at whole numbers."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    is_fisheye: bool = False

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def coefficients(self) -> tuple[float, ...]:
        return self.distortion + (0.0,) * (MOST_COEFFICIENTS - len(self.distortion))

    def pixels(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Where the rays (x, y, 1) meet the raw frame. `Lens` of ops/rectify/rectify.cu is the same."""
        if self.is_fisheye:
            radius = np.sqrt(x * x + y * y)
            scale = self._bent(np.arctan(radius)) / np.maximum(radius, 1e-300)
            x, y = x * scale, y * scale
        else:
            scale, across, down = self._distortion_at(x, y)
            x, y = x * scale + across, y * scale + down
        return self.fx * x + self.cx, self.fy * y + self.cy

    def rays(self, columns: Array, rows: Array) -> Array:
        """The rays (x, y, 1) of these pixels, as columns. They serve only to choose a view."""
        x, y = seen_x, seen_y = (columns - self.cx) / self.fx, (rows - self.cy) / self.fy
        if self.is_fisheye:
            angles, radius = np.linspace(0, WIDEST_ANGLE, _TRIED_ANGLES), np.hypot(x, y)
            bent = self._bent(angles)
            rising = slice(1 + int(np.argmax(np.append(np.diff(bent), 0) <= 0)))
            scale = np.tan(np.interp(radius, bent[rising], angles[rising])) / np.maximum(radius, 1e-300)
            return np.array([x * scale, y * scale, np.ones_like(x)])
        is_lost = np.zeros(x.shape, bool)
        for _ in range(_ITERATIONS):
            scale, across, down = self._distortion_at(x, y)
            is_lost |= ~(scale > 0)  # The polynomial has turned back before this pixel.
            x = np.where(is_lost, seen_x, (seen_x - across) / scale)
            y = np.where(is_lost, seen_y, (seen_y - down) / scale)
        return np.array([x, y, np.ones_like(x)])

    def _bent(self, angle: Array) -> Array:
        (k1, k2, k3, k4), square = self.coefficients[:4], angle * angle
        return angle * (1 + square * (k1 + square * (k2 + square * (k3 + square * k4))))

    def _distortion_at(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        """The radial scale, and the shifts in x and y."""
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = self.coefficients
        square, xy = x * x + y * y, 2 * x * y
        scale = 1 + square * (k1 + square * (k2 + square * k3))
        if k4 or k5 or k6:
            scale /= 1 + square * (k4 + square * (k5 + square * k6))
        across = p1 * xy + 2 * p2 * x * x + square * (p2 + s1 + square * s2)
        down = p2 * xy + 2 * p1 * y * y + square * (p1 + s3 + square * s4)
        return scale, across, down
