"""audit on the command line."""

from itertools import chain
from typing import Any

from gpuproc.ops.audit.conclusion import AuditConclusion
from gpuproc.ops.audit.options import AuditOptions
from gpuproc.ops.audit.step import Audit
from gpuproc.ops.audit.table import AuditTable
from gpuproc.ops.interface.request import Place, Request


def request(
    place: Place,
    min_side: int = AuditOptions.min_side,
    csv: bool = False,
    fail_on: tuple[tuple[str, ...], ...] = (),
    **files: Any,
) -> Request:
    place.check_csv(csv)
    conclusion = AuditConclusion(min_side, fail_on=chain(*fail_on), **files)
    return Request(Audit(min_side), table=AuditTable(csv), conclusion=conclusion)
