"""minmax on the command line: it prints its findings."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.interface.request import Place, Request
from gpuproc.ops.minmax.step import MinMax
from gpuproc.ops.minmax.table import ExtremesTable


def request(place: Place, summary: bool = False, csv: bool = False, **fields: Any) -> Request:
    place.check_csv(csv)
    if "mask_value" in fields and "mask" not in fields:
        raise UsageError("--mask-value needs --mask")
    return Request(MinMax(**fields), table=ExtremesTable(csv, summary))
