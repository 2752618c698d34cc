"""minmax on the command line: it prints its findings, and takes no encoding from the step before."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.interface.request import Place, Request
from gpuproc.ops.minmax.step import MinMax
from gpuproc.ops.minmax.table import ExtremesTable


def request(place: Place, summary: bool = False, csv: bool = False, **fields: Any) -> Request:
    if csv and place.json:
        raise UsageError("give --json or --csv, not both")
    if "mask_value" in fields and "mask" not in fields:
        raise UsageError("--mask-value needs --mask")
    if fields["encoding"] is not None:
        place.require_disparity("minmax with an encoding")
    return Request(MinMax(**fields), table=ExtremesTable(csv, summary))
