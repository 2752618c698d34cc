"""Images of one size, normalised into one array on the GPU."""

import math
from typing import Any

import numpy as np

from gpuproc.core.spec import Array, Spec, ceil_div
from gpuproc.core.tensor_form import WHITES, Levels, Mix, TensorForm, ValueForm
from gpuproc.cuda.kernel import Instance, Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import records, struct
from gpuproc.cuda.tensor import DeviceTensor

# The kernel's type for a target of so many bytes.
_TARGETS = {1: "u8", 2: "u16", 4: "f32"}
KERNEL = Kernel(
    "cuda/stacking.cu",
    "stack_images",
    [(np.dtype("u1"), "u8"), *((source, target) for source in WHITES for target in ("u16", "f32"))],
)
VALUES_KERNEL = Kernel("cuda/stacking.cu", "stack_values", [("s64",), ("f32",)])

# As in stacking.cu.
_THREADS, _PIXELS_A_THREAD = 256, 8
_JOB = struct(("source", "u8"), ("other", "u8"), ("target", "u8"), ("white", "f4"), ("other_white", "f4"))
_VALUES_JOB = struct(
    ("source", "u8"),
    ("target", "u8"),
    ("type", "i4"),
    ("channels", "i4"),
    ("levels", "f8", (len(Levels._fields),)),
)
_MIX = struct(("box", "i4", (4,)), ("width", "i4"), ("blends", "i4"), ("weights", "f4", (2,)))
_UNMIXED = Mix(1, (0, 0, 0, 0))
_FORM = struct(
    *((name, "i8") for name in ("pixels", "pixel_stride", "channel_stride")),
    *((name, "f4", (4,)) for name in ("mean", "deviation")),
    ("channels", "i4"),
)


def stack(
    lane: Lane, addresses: Array, whites: Array, spec: Spec, form: TensorForm, mix: Mix | None = None
) -> DeviceTensor:
    """Queue `TensorForm.stack` for the images at these addresses, whose rows have no padding."""
    count, (share, box) = len(addresses), mix or _UNMIXED
    tensor, targets = _tensor(lane, form.shape(count, spec), form.dtype)
    others = np.arange(count) - 1
    jobs = records(_JOB, count, addresses, addresses[others], targets, whites, whites[others])
    numbers = (form.mean.tolist() * 4)[:4], (form.std.tolist() * 4)[:4]
    mixing = np.array([(box or 0, spec.width, box is None, (share, 1 - share))], _MIX)
    kernel = KERNEL[spec.dtype, _TARGETS[form.dtype.itemsize]]
    _launch(lane, kernel, jobs, spec.pixels, spec.channels, form.is_planar, numbers, mixing)
    return tensor


def stack_values(
    lane: Lane, addresses: Array, types: Array, channels: Array, levels: Array, spec: Spec, form: ValueForm
) -> DeviceTensor:
    """Queue `ValueForm.stack`. Each image has its own `channels`, and its type as a character's code."""
    tensor, targets = _tensor(lane, form.shape(len(addresses), spec), form.dtype)
    jobs = records(_VALUES_JOB, len(addresses), addresses, targets, types, channels, levels)
    kernel = VALUES_KERNEL["f32" if form.dtype.kind == "f" else "s64"]
    _launch(
        lane, kernel, jobs, spec.pixels, spec.channels if form.has_channels else 1, form.is_planar, (0, 1)
    )
    return tensor


def _tensor(lane: Lane, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[DeviceTensor, Array]:
    """A new array, and the address of each of its images."""
    tensor = DeviceTensor(lane.gpu, shape, dtype, lane.stream)
    return tensor, tensor.ptr + math.prod(shape[1:]) * dtype.itemsize * np.arange(shape[0])


def _launch(
    lane: Lane,
    kernel: Instance,
    jobs: Array,
    pixels: int,
    channels: int,
    is_planar: bool,
    numbers: tuple[Any, Any],
    *more: Array,
) -> None:
    """`numbers` are the means and the deviations."""
    strides = (1, pixels) if is_planar else (channels, 1)
    form = np.array([(pixels, *strides, *numbers, channels)], _FORM)
    lane.launch_tiles(kernel, jobs, ceil_div(pixels, _THREADS * _PIXELS_A_THREAD), _THREADS, form, *more)
