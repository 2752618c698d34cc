"""match on the command line: the output's type chooses how disparities are stored."""

from typing import Any

import numpy as np

from gpuproc.codecs import format_for
from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.interface.request import Place, Request
from gpuproc.ops.match.step import Match


def request(place: Place, **fields: Any) -> Request:
    if place.extension is None or "to_encoding" in fields or _holds(place.extension, "float32"):
        return Request(Match(**fields))
    if not _holds(place.extension, "uint16"):
        raise UsageError(
            f"{place.extension} cannot hold disparities: write pfm, tif, npy or png, or add + colordisp for a"
            " picture of them"
        )
    notice = "disparities are stored times 256, with 0 for a hole: read them with --encoding kitti"
    return Request(Match(to_encoding="kitti", **fields), notice=notice)


def _holds(extension: str, dtype: str) -> bool:
    return format_for(extension).holds(Spec(1, 1, 1, np.dtype(dtype)))
