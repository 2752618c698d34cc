"""convert in a chain: it hands on the encoding that it writes, or the one that passes through it."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.convert.step import Convert
from gpuproc.ops.interface.request import Place, Request
from gpuproc.stereo.encoding import Encoding


def request(
    place: Place, encoding: Encoding | str | None, to_encoding: str | None = None, **pixels: Any
) -> Request:
    if encoding is not None or to_encoding is not None:
        place.require_disparity("convert with an encoding")
        return Request(Convert(encoding or place.encoding, to_encoding, **pixels), to_encoding or "raw")
    if not (pixels or place.is_selective) and place.is_last and place.extension is None:
        raise UsageError(
            "say what to convert to: --format EXT, -o FILE.EXT, --channels, --type or --to-encoding NAME"
        )
    if place.encoding is not None and pixels.keys() & {"type", "from_range"}:
        return Request(Convert(**pixels), makes="a picture")
    return Request(Convert(**pixels), place.encoding)
