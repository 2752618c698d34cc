"""reproject.cuh on the CPU: the same operations in the same order, so that both keep the same points."""

import numpy as np

from gpuproc.core.jit import fma, jit
from gpuproc.core.spec import Array


@jit
def project(
    stored: Array,
    codec: tuple[float, float, float, float],
    q: Array,
    stride: int,
    limits: tuple[float, float],
    forward: tuple[int, float],
    points: Array,
    depths: Array,
) -> tuple[int, int, int]:
    """Fill `points`, or `depths` if it is not empty. Gives the points found, behind the camera, and kept."""
    offset, reciprocal, invalid_low, invalid_high = codec
    wants_depth = depths.size > 0
    rows, columns = depths.shape if wants_depth else points.shape[:2]
    depth_is_x, depth_sign = forward
    nan = np.float32(np.nan)
    found = behind = kept = 0
    for row in range(rows):
        v = float(row * stride)
        row_x, row_y = fma(q[0, 1], v, q[0, 3]), fma(q[1, 1], v, q[1, 3])
        row_z, row_w = fma(q[2, 1], v, q[2, 3]), fma(q[3, 1], v, q[3, 3])
        for column in range(columns):
            u, value = float(column * stride), np.float64(stored[row * stride, column * stride])
            disparity = (value - offset) * reciprocal
            pixel_w = fma(q[3, 0], u, row_w)
            w = fma(q[3, 2], disparity, pixel_w)
            inverse = 1.0 / w
            wide_z = fma(q[2, 2], disparity, fma(q[2, 0], u, row_z)) * inverse
            x = np.float32(fma(q[0, 2], disparity, fma(q[0, 0], u, row_x)) * inverse)
            y = np.float32(fma(q[1, 2], disparity, fma(q[1, 0], u, row_y)) * inverse)
            z = np.float32(wide_z)
            depth = (x if depth_is_x else z) * depth_sign
            is_point = (
                ((value < invalid_low) | (value > invalid_high))
                & (abs(w) > fma(abs(pixel_w), 2.0**-50, 2.0**-1000))
                & (abs(w) < 2.0**1000)
                & np.isfinite(x)
                & np.isfinite(y)
                & np.isfinite(z)
            )
            keep = is_point & (limits[0] <= depth) & (depth <= limits[1])
            found += is_point
            behind += is_point & (depth < 0)
            kept += keep
            if wants_depth:
                depths[row, column] = wide_z if keep else np.nan
                continue
            points[row, column, 0] = x if keep else nan
            points[row, column, 1] = y if keep else nan
            points[row, column, 2] = z if keep else nan
            if points.shape[2] == 4:
                points[row, column, 3] = np.float32(1) if keep else nan
    return found, behind, kept


@jit
def compact(points: Array, cloud: Array) -> None:
    """Copy the points that are not NaN into the records of `cloud`, which has room for just those."""
    count = 0
    for pixel in range(len(points)):
        if not np.isnan(points[pixel, 0]):
            record = cloud[count]
            record["x"], record["y"], record["z"] = points[pixel, 0], points[pixel, 1], points[pixel, 2]
            count += 1


@jit
def compact_colors(points: Array, colors: Array, cloud: Array) -> None:
    """The colours for the records that `compact` fills."""
    count = 0
    for pixel in range(len(points)):
        if not np.isnan(points[pixel, 0]):
            record = cloud[count]
            record["red"], record["green"], record["blue"] = (
                colors[pixel, 0],
                colors[pixel, 1],
                colors[pixel, 2],
            )
            count += 1
