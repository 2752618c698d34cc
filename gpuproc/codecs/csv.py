"""CSV: one channel, a line a row, each number in the shortest form that reads back as itself."""

from collections.abc import Sequence

from gpuproc.codecs.base import WriteOptions
from gpuproc.codecs.npy import NUMERIC_TYPES
from gpuproc.codecs.output_only import OutputOnly
from gpuproc.core.spec import Array, Bytes, Spec


class Csv(OutputOnly):
    name = "csv"
    extensions = (".csv",)

    def holds(self, spec: Spec) -> bool:
        return spec.channels == 1 and spec.dtype in NUMERIC_TYPES

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        rows = image.reshape(image.shape[:2])
        return ["".join(",".join(row.astype(str).tolist()) + "\n" for row in rows).encode()]


FORMATS = (Csv(),)
