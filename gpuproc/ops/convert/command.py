"""convert in a chain: it hands on the encoding that it writes, or the one that passes through it."""

from gpuproc.core.errors import UsageError
from gpuproc.ops.convert.step import Convert
from gpuproc.ops.request import Place, Request
from gpuproc.stereo.encoding import Encoding


def request(place: Place, encoding: Encoding | str | None, to_encoding: str | None = None) -> Request:
    if encoding is not None or to_encoding is not None:
        place.require_disparity("convert with an encoding")
        return Request(Convert(encoding or place.encoding, to_encoding), to_encoding or "raw")
    if place.is_last and place.extension is None:
        raise UsageError("say what to convert to: --format EXT, -o FILE.EXT or --to-encoding NAME")
    return Request(Convert(), place.encoding)
