"""Images of one size, normalised into one array on the GPU."""

import numpy as np

from gpuproc.core.spec import Array, Spec, ceil_div
from gpuproc.core.tensor_form import WHITES, TensorForm
from gpuproc.cuda.kernel import Kernel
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

# As in stacking.cu.
_THREADS, _PIXELS_A_THREAD = 256, 8
_JOB = struct(("source", "u8"), ("target", "u8"), ("white", "f4"))
_FORM = struct(
    *((name, "i8") for name in ("pixels", "pixel_stride", "channel_stride")),
    *((name, "f4", (4,)) for name in ("mean", "deviation")),
    ("channels", "i4"),
)


def stack(lane: Lane, addresses: Array, whites: Array, spec: Spec, form: TensorForm) -> DeviceTensor:
    """Queue `TensorForm.stack` for the images at these addresses, whose rows have no padding."""
    count, pixels, channels = len(addresses), spec.pixels, spec.channels
    tensor = DeviceTensor(lane.gpu, form.shape(count, spec), form.dtype, lane.stream)
    targets = tensor.ptr + pixels * channels * form.dtype.itemsize * np.arange(count)
    strides = (1, pixels) if form.is_planar else (channels, 1)
    numbers = np.resize(form.mean, 4), np.resize(form.std, 4)
    lane.launch_tiles(
        KERNEL[spec.dtype, _TARGETS[form.dtype.itemsize]],
        records(_JOB, count, addresses, targets, whites),
        ceil_div(pixels, _THREADS * _PIXELS_A_THREAD),
        _THREADS,
        np.array([(pixels, *strides, *numbers, channels)], _FORM),
    )
    return tensor
