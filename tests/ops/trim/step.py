from dataclasses import dataclass, replace

from gpuproc.ops.trim.options import TrimOptions

from gpuproc.ops.step import Step


@dataclass(frozen=True)
class Trim(TrimOptions, Step):
    def outputs(self, source, companion=None):
        return [replace(source, height=source.height - self.rows)]
