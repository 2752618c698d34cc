"""reproject.cuh on the CPU: the same operations in the same order, so that both keep the same points."""

from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.jit import fma, jit
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.reproject.step import Reproject
from gpuproc.ops.step import Outcome


def run(step: Reproject, image: Array, color: Array | None = None) -> Outcome:
    source = Spec.of(image)
    (target,) = step.outputs(source, *([] if color is None else [Spec.of(color)]))
    encoding = step.stored_as(source.dtype).settled(image)
    columns, rows = step.grid(source)
    is_depth = step.form == "depth"
    points = np.empty((0 if is_depth else rows, columns, 4 if step.homogeneous else 3), np.float32)
    depths = np.empty((rows if is_depth else 0, columns), np.float64)
    found, behind, kept = project(
        np.ascontiguousarray(encoding.stored(image)),
        (encoding.offset, 1 / encoding.scale, *encoding.invalid_range(source.dtype)),
        np.reshape(step.values(source), (4, 4)),
        int(step.stride),
        step.limits,
        step.turn[1:],
        points,
        depths,
    )
    result, misfits = points, 0
    if is_depth:
        result, fitting = _depth_image(depths, float(step.depth_scale), target.dtype)
        misfits = kept - fitting
    elif step.form == "cloud":
        result = np.empty((1, kept), target.dtype)
        compact(points.reshape(-1, 3), result[0])
        if color is not None:
            colors = _rgb_bytes(color[:: step.stride, :: step.stride])
            compact_colors(points.reshape(-1, 3), colors.reshape(-1, 3), result[0])
    return Outcome([result], partial(step.report, found, behind, misfits, kept))


def _rgb_bytes(color: Array) -> Array:
    """Grey repeated, alpha dropped, and of 16 bits the high 8."""
    color = np.atleast_3d(color)
    if color.dtype == np.uint16:
        color = (color >> 8).astype(np.uint8)
    return np.ascontiguousarray(color[..., :3]) if color.shape[2] >= 3 else color[..., :1].repeat(3, axis=2)


def _depth_image(depths: Array, scale: float, dtype: np.dtype[Any]) -> tuple[Array, int]:
    """The pixels for float64 depths with NaN holes, and how many of them hold a depth."""
    with np.errstate(over="ignore"):
        scaled = np.rint(depths * scale) if dtype == np.uint16 else (depths * scale).astype(np.float32)
    fits = (scaled >= 1) & (scaled <= 65535) if dtype == np.uint16 else np.isfinite(scaled)
    scaled[~fits] = 0 if dtype == np.uint16 else np.nan
    return scaled.astype(dtype, copy=False), int(np.count_nonzero(fits))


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
