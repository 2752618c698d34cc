"""pyrdown in a chain: it takes the encoding of the step before, and hands it on."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.interface.request import Place, Request
from gpuproc.ops.pyrdown.step import PyrDown
from gpuproc.stereo.encoding import Encoding


def request(place: Place, encoding: Encoding | str | None, **fields: Any) -> Request:
    if not fields.keys() & {"labels", "nodata"}:
        encoding = encoding or place.encoding
    if encoding is not None:
        place.require_disparity("pyrdown with an encoding")
        if any(earlier.makes_depth for earlier in place.earlier):
            raise UsageError("pyrdown with an encoding would halve the depths: give reproject --stride N")
    return Request(PyrDown(encoding=encoding, **fields), encoding)
