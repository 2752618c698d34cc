"""Points and depths on the CPU. The results are the same as on the GPU, bit for bit."""

from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec
from gpuproc.ops.reproject.step import Reproject
from gpuproc.ops.step import Outcome

_PROJECT = Loop("gpuproc.ops.reproject.loops", "make_project")
_COMPACT = Loop("gpuproc.ops.reproject.loops", "make_compact")
_NO_COLORS = np.empty(0, np.uint8)


def run(step: Reproject, image: Array, color: Array | None = None) -> Outcome:
    source = Spec.of(image)
    (target,) = step.outputs(source, *([] if color is None else [Spec.of(color)]))
    encoding = step.stored_as(source.dtype).settled(image)
    columns, rows = step.grid(source)
    is_depth = step.form == "depth"
    channels = 1 if is_depth else 4 if step.homogeneous else 3
    dense = (
        np.empty((rows, columns), np.float64) if is_depth else np.empty((rows, columns, channels), np.float32)
    )
    stored, q = np.ascontiguousarray(encoding.stored(image)), np.array(step.values(source), np.float64)
    codec = encoding.offset, 1 / encoding.scale, *encoding.invalid_range(source.dtype)
    depth_is_x, depth_sign = step.output_axes[1:]
    settings, counts = np.array([*codec, *step.limits, depth_sign], np.float64), np.empty(3, np.int64)
    sizes = map(int, (source.width, columns, rows, step.stride))
    _PROJECT((channels, int(step.reads_depths)), stored, *sizes, q, settings, int(depth_is_x), dense, counts)
    found, behind, kept = counts.tolist()
    result, misfits = dense, 0
    if is_depth:
        result, fitting = _depth_image(dense, float(step.depth_scale), target.dtype)
        misfits = kept - fitting
    elif step.form == "cloud":
        result = np.empty((1, kept), target.dtype)
        colors = _NO_COLORS if color is None else _rgb_bytes(color[:: step.stride, :: step.stride])
        _COMPACT(
            (int(color is not None),),
            dense,
            dense.view(np.uint8),
            colors,
            dense.size // 3,
            result.view(np.uint8),
        )
    return Outcome([result], partial(step.report, found, behind, misfits, kept))


def _rgb_bytes(color: Array) -> Array:
    """Convert to 8-bit RGB: repeat grey, drop alpha, and keep the high byte of 16-bit values."""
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
