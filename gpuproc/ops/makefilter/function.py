"""`gpuproc.makefilter` and `gpuproc.preview`."""

from collections.abc import Mapping
from typing import Any

from gpuproc.core.spec import Array
from gpuproc.cuda import probe
from gpuproc.cuda.gpu import Gpu
from gpuproc.cuda.lane import Lane
from gpuproc.ops.filter.taps import as_bank, as_kernel
from gpuproc.ops.makefilter.preview import draw_preview
from gpuproc.ops.makefilter.step import MakeFilter


def makefilter(
    kind: str, *, normalize: str | None = None, device: str | None = None, **parameters: Any
) -> Any:
    """A 2-D float32 NumPy kernel; or, where a parameter is a list, a dict with one for each combination.

    The kinds and their parameters, with angles in degrees:

        gaussian            sigma, coeff=0, max_half=0, threshold=1 (a single row)
        dog                 sigma, theta=0, half=0 (a second derivative, not a difference of Gaussians)
        gabor               major, minor, period, phase=0, theta=0, size="auto"
        hmax                size, div, gamma=0.3, theta=0
        diff-of-gaussians   sigma, sigma2=1.6 * sigma
        hmax-s1             none: the 64 kernels of HMAX's first layer

    `normalize` is "sum", "l2" or "zero-mean-l2". The taps are computed on `device`, else where
    GPUPROC_DEVICE says, else on the CPU. Parameters that cannot work raise UsageError.

    >>> kernel = gpuproc.makefilter("gabor", major=3, minor=2, period=6, theta=30)
    >>> bank = gpuproc.makefilter("dog", sigma=[1, 2], theta=[0, 90])
    """
    request = MakeFilter(kind, parameters, normalize)
    gpu, _ = probe.choose_device(device, default="cpu")
    kernels = make_on(gpu, request)
    return kernels if request.is_bank else kernels.popitem()[1]


def preview(kernels: Array | Mapping[str, Array]) -> Array:
    """A labelled contact sheet of a kernel or a bank, as uint8 RGB: blue below zero and red above.

    >>> gpuproc.imwrite("sheet.png", gpuproc.preview(gpuproc.makefilter("hmax-s1")))
    """
    bank = as_bank(kernels) if isinstance(kernels, Mapping) else {"kernel": as_kernel(kernels)}
    return draw_preview({name: taps.astype("float32") for name, taps in bank.items()})


def make_on(gpu: Gpu | None, request: MakeFilter) -> dict[str, Array]:
    if gpu is None:
        return request.cpu()
    with gpu.activated():
        return request.cuda(Lane(gpu, gpu.current_stream()))
