"""The fallback encoder: the pixels are downloaded, and a worker encodes them in any format."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.base import Format, WriteOptions
from gpuproc.codecs.gpu import Encoder, Payloads
from gpuproc.core.spec import Bytes, Spec
from gpuproc.cuda.copying import Rows
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images


class HostEncoder(Encoder):
    where = "cpu"

    def takes(self, format: Format, spec: Spec) -> bool:
        return True

    def encode(self, lane: Lane, images: Images, format: Format, options: WriteOptions) -> Payloads:
        return Payloads(Rows.of(images))

    def frame(
        self, payload: memoryview, spec: Spec, format: Format, options: WriteOptions
    ) -> Sequence[Bytes]:
        return format.encoded(np.frombuffer(payload, spec.dtype).reshape(spec.shape), options)
