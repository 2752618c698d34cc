"""convert on the command line: it must be told what to convert to."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.convert.step import Convert
from gpuproc.ops.interface.request import Place, Request


def request(place: Place, **fields: Any) -> Request:
    packs = place.destination is not None and place.destination.is_packed
    is_told = packs or place.is_selective or any(value is not None for value in fields.values())
    if place.is_last and place.extension is None and not is_told:
        raise UsageError(
            "say what to convert to: --format EXT, -o FILE.EXT, --channels, --type or --to-encoding NAME"
        )
    return Request(Convert(**fields))
