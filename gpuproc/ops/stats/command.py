"""stats on the command line: it prints its findings, and takes the holes and encoding of the step before."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.geometry.window import Cutting
from gpuproc.ops.interface.request import Place, Request
from gpuproc.ops.stats.step import Stats
from gpuproc.ops.stats.table import StatsTable
from gpuproc.stereo.encoding import Encoding


def request(
    place: Place, encoding: Encoding | str | None, summary: bool = False, csv: bool = False, **fields: Any
) -> Request:
    if csv and place.json:
        raise UsageError("give --json or --csv, not both")
    if "mask_value" in fields and "mask" not in fields:
        raise UsageError("--mask-value needs --mask")
    if encoding is not None:
        place.require_disparity("stats with an encoding")
    elif place.encoding is None:
        fields.setdefault("ignore", _nodata(place))
    step = Stats(encoding=encoding or place.encoding, **fields)
    return Request(step, table=StatsTable(csv, summary, step.histogram or 0))


def _nodata(place: Place) -> float | None:
    """That of the step before, which a crop between them does not change."""
    steps = [earlier.step for earlier in place.earlier if not isinstance(earlier.step, Cutting)]
    return getattr(steps[-1], "nodata", None) if steps else None
