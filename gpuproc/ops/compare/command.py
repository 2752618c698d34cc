"""compare on the command line: it prints its figures, and with -o writes pictures."""

from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.compare.step import Compare
from gpuproc.ops.compare.table import CompareTable
from gpuproc.ops.interface.request import Place, Request


def request(place: Place, summary: bool = False, csv: bool = False, **fields: Any) -> Request:
    place.check_csv(csv)
    if csv and summary:
        raise UsageError("--summary is not a row of the table: leave out --csv, or give --json")
    # If more steps follow, the outputs are theirs.
    step = Compare(pictures=place.is_last and place.destination is not None, **fields)
    return Request(step, table=CompareTable(csv, place.json, summary))
