"""`gpuproc.compare`."""

from typing import Any, NamedTuple

from gpuproc.core.errors import UsageError
from gpuproc.ops.compare.step import Compare
from gpuproc.ops.interface import dispatch

__all__ = ["Compare", "compare"]


class Comparison(NamedTuple):
    psnr: float
    ssim: float | None
    max_diff: float
    differing: int
    picture: Any = None


def compare(
    image: Any,
    reference: Any,
    *,
    window: str = "uniform",
    data_range: float | None = None,
    pictures: bool = False,
    device: str | None = None,
) -> Comparison:
    """Measure how far an image differs from a reference of the same shape and type. It waits for the device.

    `psnr` and `ssim` are scikit-image's, `max_diff` is the greatest difference of any value, and `differing`
    counts the pixels that have one. NaN equals NaN, and differs infinitely from any other value. `ssim` is
    None for unequal images that are smaller than its window.

    Args:
        image, reference: booleans, integers or floats with 1 to 4 channels, on the host or the device.
        window: "uniform" (7 x 7), or "gaussian" (Wang's, 11 x 11).
        data_range: the range of the values. The default is the type's greatest value, or 1 for floats.
        pictures: also make the result's `picture`, which is black where the pixels are equal.
        device: "cpu", "cuda" or "cuda:N", to override where the image is.

    Example:
        >>> import gpuproc, numpy as np
        >>> found = gpuproc.compare(np.uint8([[0, 255, 0, 0]]), np.uint8([[0, 0, 0, 0]]))
        >>> round(found.psnr, 2), found.max_diff, found.differing
        (6.02, 255, 1)
    """
    if reference is None:
        raise UsageError("compare needs a reference")
    step = Compare(None, window=window, data_range=data_range, pictures=pictures)
    outcome = dispatch.apply(step, image, reference, device)
    psnr, ssim, max_diff, differing, _ = outcome.findings().value
    return Comparison(psnr, ssim, max_diff, differing, *outcome.images)
