"""What tests of several rooms share."""

import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gpuproc.core.spec import Spec
from gpuproc.cuda import probe
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.ops.base import Call, Outcome, device_bytes

ROOT = Path(__file__).parent.parent
SAMPLE_DATA = ROOT / "sample_data"


def public_data_folder():
    return Path(os.environ.get("GPUPROC_TEST_DATA") or ROOT.parent / "shared" / "data")


def apply(op, images, device, companions=None):
    """One mixed batch, as NumPy outcomes. `op` is one operation, or a list with one for each image.

    On the GPU the batch gets exactly the memory that it declared, filled with rubbish.
    """
    ops = op if isinstance(op, list) else [op] * len(images)
    companions = companions or [None] * len(images)
    inputs = [
        [np.ascontiguousarray(item).reshape(Spec.of(item).shape) for item in pair if item is not None]
        for pair in zip(images, companions, strict=True)
    ]
    declared = [each.outputs(*map(Spec.of, arrays)) for each, arrays in zip(ops, inputs, strict=True)]
    if device == "cpu":
        outcomes = [each.cpu(*arrays) for each, arrays in zip(ops, inputs, strict=True)]
    else:
        gpu = probe.open_gpu(0)
        calls = [Call(each, *map(upload, arrays)) for each, arrays in zip(ops, inputs, strict=True)]
        size = sum(
            device_bytes(call.op, call.image.spec, specs) for call, specs in zip(calls, declared, strict=True)
        )
        arena, stream = gpu.allocate(size), gpu.new_stream()
        gpu.fill(arena.ptr, 0xA5, size, stream)
        outcomes = [
            Outcome([image.to_host() for image in outcome.images], outcome.facts)
            for outcome in ops[0].cuda(Lane(gpu, stream, arena), calls)
        ]
        stream.synchronize()
    for outcome, specs in zip(outcomes, declared, strict=True):
        for image, spec in zip(outcome.images, specs, strict=True):
            assert image.dtype == spec.dtype
            assert image.shape == spec.shape or (spec.is_cloud and image.shape[1] <= spec.width)
    return outcomes


def upload(array):
    """A device image whose row padding holds rubbish."""
    gpu, spec = probe.open_gpu(0), Spec.of(array)
    image = DeviceImage(spec.width, spec.height, spec.channels, spec.dtype)
    gpu.fill(image.ptr, 0xFE, spec.device_bytes, gpu.current_stream())
    image.upload(array)
    return image


@contextmanager
def separate_allocations(lane):
    """Keep alive what a lane with no arena allocates. A sanitizer sees where each piece ends."""
    kept, allocate = [], lane.allocate
    lane.allocate = lambda size: kept.append(allocate(size)) or kept[-1]
    try:
        yield
    finally:
        del lane.allocate
