"""filter on the command line: it refuses an output type that cannot hold its result."""

from typing import Any

from gpuproc.codecs import format_for
from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.filter.step import FLOAT32, Filter
from gpuproc.ops.interface.request import Place, Request


def request(place: Place, **fields: Any) -> Request:
    step = Filter(**fields)
    makes_floats = not step.keep_type and step.reduce != "argmax"
    if place.extension and makes_floats and not format_for(place.extension).holds(Spec(1, 1, 1, FLOAT32)):
        raise UsageError(
            f"{place.extension} cannot hold filter's float32 result; give --keep-type, or write .tif"
        )
    return Request(step)
