"""The native loops of reproject. They do the operations of reproject.cuh in the same order."""

import math
from collections.abc import Callable

import numpy as np

from gpuproc.core.intrinsics import fma, move
from gpuproc.core.spec import Array


def make_project(channels: int, reads_depths: int) -> Callable[..., None]:
    """With 1 channel the loop writes float64 depths. With 3 or 4 it writes float32 points."""

    def project(
        stored: Array,
        width: int,
        columns: int,
        rows: int,
        stride: int,
        q: Array,
        settings: Array,
        depth_is_x: int,
        result: Array,
        counts: Array,
    ) -> None:
        """`counts` receives the number of points found, behind the camera, and kept."""
        offset, reciprocal, invalid_low, invalid_high = settings[0], settings[1], settings[2], settings[3]
        min_depth, max_depth, depth_sign = settings[4], settings[5], settings[6]
        # Read once, because the compiler cannot know that `result` does not overlap `q`.
        x_u, y_u, z_u, w_u = q[0], q[4], q[8], q[12]
        x_d, y_d, z_d, w_d = q[2], q[6], q[10], q[14]
        nan = np.float32(np.nan)
        found = behind = kept = 0
        for row in range(rows):
            v = float(row * stride)
            row_x, row_y = fma(q[1], v, q[3]), fma(q[5], v, q[7])
            row_z, row_w = fma(q[9], v, q[11]), fma(q[13], v, q[15])
            for column in range(columns):
                u, value = float(column * stride), np.float64(stored[(row * width + column) * stride])
                disparity = (value - offset) * reciprocal
                pixel_w = fma(w_u, u, row_w)
                w = fma(w_d, disparity, pixel_w)
                factor = w if reads_depths else 1.0 / w
                wide_z = fma(z_d, disparity, fma(z_u, u, row_z)) * factor
                x = np.float32(fma(x_d, disparity, fma(x_u, u, row_x)) * factor)
                y = np.float32(fma(y_d, disparity, fma(y_u, u, row_y)) * factor)
                z = np.float32(wide_z)
                depth = (x if depth_is_x else z) * depth_sign
                is_point = (
                    ((value < invalid_low) | (value > invalid_high))
                    & (abs(w) > fma(abs(pixel_w), 2.0**-50, 2.0**-1000))
                    & (abs(w) < 2.0**1000)
                    & (abs(x) < math.inf)
                    & (abs(y) < math.inf)
                    & (abs(z) < math.inf)
                )
                keep = is_point & (min_depth <= depth) & (depth <= max_depth)
                found += is_point
                behind += is_point & (depth < 0)
                kept += keep
                at = (row * columns + column) * channels
                if channels == 1:
                    result[at] = wide_z if keep else np.nan
                else:
                    result[at] = x if keep else nan
                    result[at + 1] = y if keep else nan
                    result[at + 2] = z if keep else nan
                if channels == 4:
                    result[at + 3] = np.float32(1) if keep else nan
        counts[0], counts[1], counts[2] = found, behind, kept

    return project


def make_compact(has_colors: int) -> Callable[..., None]:
    def compact(points: Array, point_bytes: Array, colors: Array, pixels: int, cloud: Array) -> None:
        """Copy the points that are not NaN into `cloud`, as bytes: a coloured record is not aligned."""
        at = 0
        for pixel in range(pixels):
            if not np.isnan(points[3 * pixel]):
                move(cloud, at, point_bytes, 12 * pixel, 12)
                at += 12
                if has_colors:
                    move(cloud, at, colors, 3 * pixel, 3)
                    at += 3

    return compact
