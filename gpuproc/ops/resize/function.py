"""`gpuproc.resize`."""

from typing import Any

import numpy as np

from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import Spec
from gpuproc.cuda.arrays import on_device, to_host
from gpuproc.ops.holes.disparity import channels_must_agree
from gpuproc.ops.interface import dispatch
from gpuproc.ops.interface.shared_options import Fill
from gpuproc.ops.pixels.elements import array_has_alpha
from gpuproc.ops.resize.step import Resize
from gpuproc.stereo.encoding import Encoding, as_encoding

__all__ = ["Resize", "resize"]


def resize(
    image: Any,
    size: tuple[int, int] | None = None,
    fit: str = "inside",
    *,
    shorter: int | None = None,
    longer: int | None = None,
    factor: float | None = None,
    filter: str | None = None,
    no_enlarge: bool = False,
    fill: Fill | None = None,
    no_alpha: bool = False,
    labels: bool = False,
    nodata: float | None = None,
    encoding: Encoding | str | None = None,
    max_pixels: int = MAX_PIXELS,
    device: str | None = None,
    alpha: bool = False,
    multiple_of: int | None = None,
) -> Any:
    """The image at another size. It keeps its type and channels, and is on the same device.

    Give `size` as (width, height), the `shorter` or `longer` side, or a `factor`. The image keeps its shape
    and lies inside `size`, unless `fit` is cover, pad (with `fill`) or stretch. `filter` is bicubic,
    bilinear, box, lanczos, nearest or mode. For uint8 the result is that of Pillow's `Image.resize`.
    The last of 4 channels of uint8 or uint16 is alpha and weights the others, unless `no_alpha`. In any
    other array of 2 or 4 channels it is data, unless `alpha`.

    `multiple_of` rounds each side to a multiple of that number. If it is given alone, nothing is resampled:
    the last rows and columns are cut off.

    NaN and infinity are holes: they stay where `nearest` puts them, and carry no weight elsewhere.

    `labels` are never blended. Pixels of the value `nodata` stay holes and carry no weight. With an
    `encoding` the same holds for a disparity map's holes, and its values are scaled with its width.

    >>> import numpy as np, gpuproc
    >>> gpuproc.resize(np.array([[10, 20, 30, 40, 250, 0, 0]], np.uint8), (3, 1), "stretch")
    array([[11, 95, 52]], dtype=uint8)
    """
    image = image if on_device(image) else to_host(image)
    no_alpha = no_alpha or not (alpha or array_has_alpha(image))
    step = Resize(
        size,
        fit,
        shorter,
        longer,
        factor,
        filter,
        no_enlarge,
        fill,
        no_alpha,
        labels,
        nodata,
        encoding,
        alpha=alpha,
        multiple_of=multiple_of,
    )
    step.check_limit(max_pixels)
    # Only the sides matter here, and PyTorch's types are not NumPy's.
    step.check_limit(max_pixels, Spec.of(np.broadcast_to(0, tuple(image.shape))))
    stored_as = as_encoding(encoding)
    check = stored_as is not None and channels_must_agree(image, stored_as)
    return dispatch.single(step, image, device=device, check=check)
