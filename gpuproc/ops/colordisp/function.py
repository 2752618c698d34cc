"""`gpuproc.colordisp` and `gpuproc.legend`."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array
from gpuproc.ops.colordisp.legend import draw_legend
from gpuproc.ops.colordisp.step import ColorDisp
from gpuproc.ops.holes.disparity import array_encoding, channels_must_agree
from gpuproc.ops.interface import dispatch
from gpuproc.samples.kinds import DEPTH
from gpuproc.stereo.encoding import Encoding

__all__ = ["ColorDisp", "colordisp", "legend"]


def colordisp(
    disparity: Any,
    *,
    ndisp: float | None = None,
    range: tuple[float, float] | None = None,
    colormap: str = "hue",
    layout: str = "rgb",
    encoding: Encoding | str | None = None,
    device: str | None = None,
    kind: str = "disparity",
) -> Any:
    """Colour a disparity or depth map, as uint8. Holes are black, and transparent where there is alpha.

    Args:
        disparity: uint8, uint16, int16, int32, float32 or float64, on the host or the device. Three equal
            channels count as one; checking that waits for the device.
        ndisp: spread the colours from 0 to this.
        range: spread them from low to high. With neither, they span the image's own valid values.
            Values outside take the colour of the nearer end.
        colormap: "hue" (OpenCV's drawColorDisp), "turbo", "jet", "viridis", "magma", "inferno", "gray",
            "kitti", or any of Matplotlib's if that is installed. Add "_r" to reverse one.
        layout: "rgb", "rgba" or "bgra".
        encoding: "raw", "kitti", "cityscapes", "sintel", "sgbm" or an `Encoding`. Without one the values
            are the disparities, with a warning if they are 16-bit and the range is given.
        device: "cpu", "cuda" or "cuda:N", to override where the input is.
        kind: "depth" if the values are depths, of which 0 is a hole.

    Example:
        >>> import gpuproc, numpy as np
        >>> gpuproc.colordisp(np.float32([[0, 32, 64, np.inf]]), ndisp=64).tolist()
        [[[0, 0, 255], [0, 255, 0], [255, 0, 0], [0, 0, 0]]]
    """
    if kind != DEPTH:
        encoding = array_encoding(disparity, encoding, scale_matters=ndisp is not None or range is not None)
    step = ColorDisp(ndisp, range, colormap, layout, encoding).for_array(disparity, kind)
    return dispatch.single(step, disparity, device=device, check=channels_must_agree(disparity, encoding))


def legend(
    *, ndisp: float | None = None, range: tuple[float, float] | None = None, colormap: str = "hue"
) -> Array:
    """A colour bar with numbers, as uint8 RGB, for pictures that `colordisp` made with the same arguments.

    >>> gpuproc.imwrite("legend.png", gpuproc.legend(ndisp=64, colormap="turbo"))
    """
    ends = ColorDisp(ndisp, range, colormap).fixed_range
    if ends is None:
        raise UsageError("a legend needs ndisp or a range of two numbers; gpuproc.summarize finds a batch's")
    return draw_legend(colormap, *ends)
