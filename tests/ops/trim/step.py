from dataclasses import dataclass, replace

from gpuproc.ops.trim.options import TrimOptions

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.ops.step import Geometric
from gpuproc.samples.geometry import Geometry


@dataclass(frozen=True)
class Trim(TrimOptions, Geometric):
    """It only states its geometry. The engine makes masks, depths and calibrations follow."""

    @property
    def first_row(self) -> int:
        return self.rows if self.edge == "top" else 0

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        if source.height <= self.rows:
            raise InputError(f"it has only {source.height} rows, so none would be left")
        return [replace(source, height=source.height - self.rows)]

    def geometry(self, source: Spec) -> list[Geometry]:
        return [Geometry(y0=self.first_row)]
