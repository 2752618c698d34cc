"""crop in a chain: it hands on the encoding of the step before."""

from typing import Any

from gpuproc.ops.crop.step import Crop
from gpuproc.ops.interface.request import Place, Request


def request(place: Place, **fields: Any) -> Request:
    return Request(Crop(**fields), place.encoding)
