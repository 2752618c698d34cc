"""`gpuproc.reproject`."""

from typing import Any

from numpy.typing import DTypeLike

from gpuproc.ops.holes.disparity import array_encoding, channels_must_agree
from gpuproc.ops.interface import dispatch
from gpuproc.ops.reproject.step import Reproject
from gpuproc.samples.cameras import Camera
from gpuproc.samples.kinds import DEPTH
from gpuproc.stereo.encoding import Encoding

__all__ = ["Reproject", "reproject"]


def reproject(
    disparity: Any,
    calibration: Camera,
    *,
    encoding: Encoding | str | None = None,
    homogeneous: bool = False,
    min_depth: float | None = None,
    max_depth: float | None = None,
    stride: int = 1,
    axes: str = "opencv",
    depth: bool = False,
    depth_scale: float = 1.0,
    depth_dtype: DTypeLike = "float32",
    device: str | None = None,
    doffs: float | None = None,
    kind: str = "disparity",
) -> Any:
    """Turn a disparity or depth map into float32 points, (height, width, 3), or into a depth image.

    The point is `(X/W, Y/W, Z/W)`, where `[X Y Z W] = Q [x y d 1]`. It is NaN where the pixel is invalid,
    at infinity or outside the depth limits. A result in host memory comes with a warning if most points
    are behind the camera or depths did not fit; one on the device is queued without waiting to find out.

    Args:
        disparity: uint8, uint16, int16, int32, float32 or float64, on the host or the device. Three equal
            channels count as one; checking that waits for the device.
        calibration: a `Calibration`, the 4 x 4 matrix Q, or the path of a calibration file.
        encoding: "raw", "kitti", "cityscapes", "sintel", "sgbm" or an `Encoding`. Without one the values
            are the disparities, with a warning if they are 16-bit.
        homogeneous: add a fourth channel of 1.
        min_depth, max_depth: keep the points with OpenCV's Z between these, ends included.
        stride: take every Nth row and column.
        axes: "opencv" (x right, y down, z forward), "opengl" (x, -y, -z) or "ros" (z, -x, -y).
        depth: give only OpenCV's Z, times `depth_scale`.
        depth_dtype: "float32", or "uint16", which is rounded, and 0 where it is invalid or does not fit.
        device: "cpu", "cuda" or "cuda:N", to override where the input is.
        doffs: what is added to each disparity, in place of the calibration's difference of principal points.
        kind: "depth" if the values are depths. Integers then need `encoding=Encoding(units in a metre)`, and
            `calibration` may be a single camera: `Rig(focal, cx=..., cy=...)`, or its 3 x 3 matrix.

    Example:
        >>> import gpuproc, numpy as np
        >>> q = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 500], [0, 0, 10, 0]]  # focal 500, baseline 0.1
        >>> gpuproc.reproject(np.float32([[25, 10, 0]]), q, depth=True).tolist()
        [[2.0, 5.0, nan]]
    """
    if kind != DEPTH:
        encoding = array_encoding(disparity, encoding)
    step = Reproject(
        calibration,
        encoding=encoding,
        form="depth" if depth else "dense",
        homogeneous=homogeneous,
        min_depth=min_depth,
        max_depth=max_depth,
        stride=stride,
        depth_scale=depth_scale,
        depth_dtype=depth_dtype,
        axes=axes,
        doffs=doffs,
    ).for_array(disparity, kind)
    step.check_camera(of_depths=kind == DEPTH)
    return dispatch.single(step, disparity, device=device, check=channels_must_agree(disparity, encoding))
