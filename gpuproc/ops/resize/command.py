"""resize in a chain: it takes the encoding of the step before, and hands it on."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.interface.request import Place, Request
from gpuproc.ops.resize.step import Resize
from gpuproc.stereo.encoding import Encoding


def request(place: Place, encoding: Encoding | str | None, **fields: Any) -> Request:
    if not fields.keys() & {"labels", "nodata"}:
        encoding = encoding or place.encoding
    if encoding is not None:
        place.require_disparity("resize with an encoding")
        if any(earlier.makes_depth for earlier in place.earlier):
            raise UsageError("resize with an encoding would scale the depths: give --filter nearest instead")
    return Request(Resize(encoding=encoding, **fields), encoding)
