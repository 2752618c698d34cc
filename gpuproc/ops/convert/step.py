"""Passing pixels through, and rewriting disparities from one encoding to another."""

from dataclasses import dataclass

import numpy as np

from gpuproc.core.spec import Spec
from gpuproc.ops.base import Reading, Step
from gpuproc.ops.convert.options import ConvertOptions
from gpuproc.stereo.encoding import RAW, Encoding, as_encoding, encoding_for


@dataclass(frozen=True)
class Convert(ConvertOptions, Step):
    """Rewrite disparities in `to_encoding` (raw floats unless given). With no encoding, change nothing."""

    def __post_init__(self) -> None:
        super().__post_init__()
        as_encoding(self.encoding)
        as_encoding(self.to_encoding)

    @property
    def passes_through(self) -> bool:
        return self.encoding is None and self.to_encoding is None

    @property
    def target(self) -> Encoding:
        return as_encoding(self.to_encoding) or RAW

    @property
    def extension(self) -> str | None:
        if self.passes_through:
            return None
        stored_type = self.target.stored_type
        return ".pfm" if stored_type is None else ".png" if stored_type.kind == "u" else ".tif"

    @property
    def reading(self) -> Reading | None:
        return None if self.passes_through else Reading(self.encoding)

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        if self.passes_through:
            return [source]
        encoding_for(source, self.encoding)
        return [self.converted(source)]

    def converted(self, source: Spec) -> Spec:
        dtype = self.target.stored_type
        if dtype is None:
            dtype = np.dtype(np.float64 if source.dtype == np.float64 else np.float32)
        return Spec(source.width, source.height, 3 if self.target.is_sintel else 1, dtype)
