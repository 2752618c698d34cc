"""`gpuproc.filter`."""

import os
from collections.abc import Mapping
from typing import Any

from gpuproc.cuda import arrays
from gpuproc.ops.filter.step import Filter
from gpuproc.ops.interface import dispatch

__all__ = ["Filter", "filter"]


def filter(
    image: Any,
    kernel: Any,
    *,
    separable: bool = False,
    border: str = "reflect101",
    border_value: float = 0,
    reduce: str | None = None,
    keep_type: bool = False,
    device: str | None = None,
) -> Any:
    """Correlate each channel with `kernel`, anchored at `side // 2`, as cv2.filter2D does.

    `kernel` is an array, a bank (a mapping of names to arrays), or the path of a file that holds either.
    A bank gives a dict of responses, or one image if `reduce` is "max", "max-abs" or "argmax".
    `separable` runs a 1-D kernel along both axes, and a 2-D one as its row and its column.
    The result is float32; with `keep_type` it is rounded and saturated to the image's type.
    It lives where the image does, and the work is only queued if that is a GPU. A kernel that is
    itself on a GPU is fetched first, which waits.

    >>> edges = gpuproc.filter(image, [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    >>> blurred = gpuproc.filter(image, gpuproc.makefilter("gaussian", sigma=2), separable=True)
    """
    if isinstance(kernel, str | os.PathLike):
        from gpuproc.ops.filter.kernel_files import load_kernels

        kernel = load_kernels(kernel)
    is_bank = isinstance(kernel, Mapping)
    kernel = {name: _on_host(taps) for name, taps in kernel.items()} if is_bank else _on_host(kernel)
    step = Filter(kernel, separable, border, border_value, reduce, keep_type)
    images = dispatch.apply(step, image, device=device).images
    return dict(zip(kernel, images, strict=True)) if is_bank and not reduce else images[0]


def _on_host(taps: Any) -> Any:
    return arrays.to_host(taps) if arrays.on_device(taps) else taps
