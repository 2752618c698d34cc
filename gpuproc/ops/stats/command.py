"""stats on the command line: it prints its findings."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.interface.request import Place, Request
from gpuproc.ops.stats.step import Stats
from gpuproc.ops.stats.table import StatsTable


def request(place: Place, summary: bool = False, csv: bool = False, **fields: Any) -> Request:
    place.check_csv(csv)
    if "mask_value" in fields and "mask" not in fields:
        raise UsageError("--mask-value needs --mask")
    step = Stats(**fields)
    return Request(step, table=StatsTable(csv, summary, step.histogram or 0))
