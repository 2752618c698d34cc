"""reproject on the command line: the output's type chooses its form."""

from typing import Any

import numpy as np

from gpuproc.codecs import format_for
from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.interface.request import Place, Request
from gpuproc.ops.reproject.step import Reproject
from gpuproc.samples.kinds import DEPTH
from gpuproc.stereo.encoding import Encoding


def request(place: Place, encoding: Encoding | str | None, depth: bool = False, **fields: Any) -> Request:
    form, depth_dtype = _form(place, depth)
    if "cameras" in fields and not isinstance(fields["calibration"], str):
        raise UsageError("--cameras needs --calib")
    if "depth_scale" in fields and not depth:
        raise UsageError("--depth-scale needs --depth")
    step = Reproject(encoding=encoding, form=form, depth_dtype=depth_dtype, **fields)
    if depth and step.axes != "opencv":
        raise UsageError("--axes does not change --depth, which is always forward")
    notice = None
    if depth_dtype == "uint16" and "depth_scale" not in fields:
        unit = "metres" if place.kind == DEPTH else "units of the baseline"
        notice = f"depths are rounded to whole {unit}: --depth-scale 1000 turns m into mm"
    return Request(step, notice=notice)


def _form(place: Place, depth: bool) -> tuple[str, str]:
    """The form and the depth type that the output can hold."""
    if place.extension is None:
        return "depth" if depth else "cloud" if place.is_last else "dense", "float32"
    holds = format_for(place.extension).holds
    if depth:
        for dtype in "float32", "uint16":
            if holds(Spec(1, 1, 1, np.dtype(dtype))):
                return "depth", dtype
        raise UsageError(f"{place.extension} cannot hold depth: write tif, pfm or npy, or png for 16 bits")
    if place.extension == ".ply":
        return "cloud", "float32"
    if not holds(Spec(1, 1, 3, np.dtype("float32"))):
        raise UsageError(f"{place.extension} cannot hold points: write ply, npy, tif or pfm, or give --depth")
    return "dense", "float32"
