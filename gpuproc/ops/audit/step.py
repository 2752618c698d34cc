"""The pass over the pixels: each picture's measures and its fingerprint."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Column, Spec
from gpuproc.ops.audit import records
from gpuproc.ops.audit.findings import AuditFindings, PictureAudit
from gpuproc.ops.audit.fingerprints import Fingerprints
from gpuproc.ops.audit.options import AuditOptions
from gpuproc.ops.audit.records import THUMBNAIL
from gpuproc.ops.convert.pixels import SOURCE_TYPES
from gpuproc.ops.convert.step import Convert
from gpuproc.ops.resize.step import Resize
from gpuproc.ops.step import Concluding, Findings, Hardware, Step
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import PICTURE, UNKNOWN

# Sharpness is measured on a copy with about this side's square of pixels, so that the size does not matter.
_WORKING_SIDE = 192
LANCZOS, BICUBIC = (Resize(size=(1, 1), filter=name) for name in ("lanczos", "bicubic"))
# The first 8 rows of the unnormalised DCT-II.
COSINES = 2 * np.cos(np.pi * np.outer(np.arange(8), np.arange(THUMBNAIL) + 0.5) / THUMBNAIL)
# `Alpha` of measure.cu.
IGNORED, STRAIGHT, PREMULTIPLIED = range(3)
_ALPHAS = {"unspecified": IGNORED, "alpha": STRAIGHT, "premultiplied": PREMULTIPLIED}
_CLAMPED = (
    "some of its values are outside 0 to 1, and count as black or white:"
    " start the chain with convert --type uint8 --from-range LO:HI, or give --kind data"
)


@dataclass(frozen=True)
class Audit(AuditOptions, Concluding):
    """Measure a picture, and take its fingerprint. Duplicates are found when the run is summarised."""

    _is_map = False
    _alpha = STRAIGHT
    _white = None

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        tags, is_map = image.kind.tags, image.kind.name not in (UNKNOWN, PICTURE)
        return self._with(_is_map=is_map, _alpha=_ALPHAS[tags.last_channel], _white=tags.white)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        if source.dtype not in SOURCE_TYPES:
            raise InputError(f"audit takes {', '.join(each.name for each in SOURCE_TYPES)}; this is {source}")
        return []

    def summary(self) -> Fingerprints:
        return Fingerprints()

    def concluded(
        self, summary: Fingerprints, failures: list[tuple[str, str]], hardware: Hardware
    ) -> AuditFindings:
        return AuditFindings(summary, Fingerprints(), failures, self.min_side, hardware)

    def cpu_seconds(self, source: Spec) -> float:
        return 1e-8 * source.pixels

    def to_bytes(self, dtype: np.dtype[Any]) -> Convert | None:
        """The step that gives such pixels the levels 0 to 255, if they need one."""
        if dtype == np.uint8 and self._white is None:
            return None
        return Convert(type="uint8")._with(_white=self._white)

    def alpha(self, channels: int) -> int:
        return IGNORED if channels % 2 else self._alpha

    def content(self, dtype: np.dtype[Any]) -> int:
        if self._is_map:
            return records.MAP
        return records.PICTURE if dtype.itemsize == 1 else records.DEEP_PICTURE

    def report(self, record: bytes, is_clamped: bool = False) -> Findings:
        warnings = (_CLAMPED,) if is_clamped and not self._is_map else ()
        return Findings(PictureAudit(record, self.min_side), warnings)


def working_size(width: Column, height: Column) -> tuple[Array, Array]:
    """A small picture keeps its size, because enlarging would make it blurry."""
    scale = np.minimum(_WORKING_SIDE / np.sqrt(np.float64(width) * height), 1)
    return np.ceil(width * scale).astype(np.int64), np.ceil(height * scale).astype(np.int64)


def is_tall(width: Column, height: Column) -> Column:
    """Whether Pillow shrinks the columns first, which changes how the thumbnail is rounded."""
    return (height > THUMBNAIL) & (height - THUMBNAIL > 2 * (width - THUMBNAIL))
