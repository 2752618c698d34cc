"""Runs a step on the caller's array, where that array lives, and answers in kind."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from gpuproc.core.spec import Spec
from gpuproc.cuda import probe
from gpuproc.cuda.arrays import as_device_image, current_stream, device_index, is_from, on_device, to_host
from gpuproc.cuda.gpu import Gpu
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.ops.step import Findings, Operands, Outcome, Queued, Step


def apply(
    step: Step, image: Any, member: Any = None, device: str | None = None, further: tuple[Any, ...] = ()
) -> Outcome:
    """With no `device`, the work is done where the image is; GPUPROC_DEVICE decides for host arrays."""
    resident = on_device(image)
    if resident and device in (None, "auto", "cuda"):
        gpu: Gpu | None = probe.open_gpu(device_index(image))
    else:
        gpu, _ = probe.choose_device(device, default="cpu")
    if not resident:
        image = to_host(image)
    images = (image,) if member is None else (image, member, *further)
    outcome = _on_cpu(step, images) if gpu is None else _on_gpu(step, images, gpu)
    if gpu is not None and not resident:
        outcome.images = [made.to_host() for made in outcome.images]
    elif gpu is not None and is_from(image, "cupy"):
        outcome.images = [made._as_cupy() for made in outcome.images]
    if len(image.shape) == 3 and image.shape[2] == 1:
        outcome.images = [_with_channel_axis(made) for made in outcome.images]
    return outcome


def single(step: Step, image: Any, member: Any = None, device: str | None = None, check: bool = False) -> Any:
    """The step's one image. Its findings are heeded where that costs no wait, or if `check` is set."""
    outcome = apply(step, image, member, device)
    (made,) = outcome.images
    if check or isinstance(made, np.ndarray):
        for warning in outcome.findings().warnings:
            warnings.warn(warning, RuntimeWarning, stacklevel=3)
    return made


def _on_cpu(step: Step, images: tuple[Any, ...]) -> Outcome:
    arrays = [to_host(item) for item in images]
    specs = [Spec.of(array) for array in arrays]
    step.outputs(*specs)
    return step.cpu(*(array.reshape(spec.shape) for array, spec in zip(arrays, specs, strict=True)))


def _on_gpu(step: Step, images: tuple[Any, ...], gpu: Gpu) -> Outcome:
    with gpu.activated():
        lane = Lane(gpu, current_stream(images[0], gpu))
        inputs = [as_device_image(item, lane) for item in images]
        step.outputs(*[item.spec for item in inputs])
        first, *members = [item._as_table() for item in inputs]
        queued = step.cuda(lane, Operands(first, np.array([step.values(first.spec)]), tuple(members)))
    # A new lane, since this one would keep the scratch memory for as long as the findings are unread.
    findings = partial(_fetch_findings, Lane(gpu, lane.stream), queued)
    return Outcome([lane.image_of(made) for made in queued.images], findings)


def _fetch_findings(lane: Lane, queued: Queued) -> Findings:
    with lane.gpu.activated():
        return queued.findings(*(lane.download(tally, np.uint8).tobytes() for tally in queued.tallies))


def _with_channel_axis(image: Any) -> Any:
    return image[..., None] if not isinstance(image, DeviceImage) and image.ndim == 2 else image
