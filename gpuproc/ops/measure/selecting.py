"""What the steps that measure an image's selected pixels share."""

import os
from typing import TYPE_CHECKING, Self

from gpuproc.core.spec import Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.measure.mask import check_mask
from gpuproc.ops.pixels.elements import check_element_type
from gpuproc.ops.step import Reading, Step, finite_nodata
from gpuproc.stereo.encoding import Encoding, as_encoding
from gpuproc.stereo.pairing import Pairing


class Measuring(Step):
    _masks: Pairing | None = None
    _encoding: Encoding | None = None
    _nodata: float | None = None

    if TYPE_CHECKING:

        @property
        def mask_value(self) -> float | None: ...

        @property
        def ignore(self) -> float | None: ...

    def _select(self, mask: str | os.PathLike[str] | None, encoding: Encoding | str | None) -> None:
        vars(self)["_encoding"] = as_encoding(encoding)
        if mask is not None:
            vars(self)["_masks"] = Pairing(os.fspath(mask), "mask")

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ()

    @property
    def reading(self) -> Reading | None:
        return None if self._encoding is None else Reading(self._encoding, only_shows=True)

    def companion_path(self, path: str, relative: str) -> str | None:
        return None if self._masks is None else self._masks.find(path, relative)

    @property
    def shared_companions(self) -> tuple[str, ...]:
        return () if self._masks is None else self._masks.shared

    def for_tags(self, tags: Tags, source: Spec) -> Self:
        if self._encoding is None:
            return self if tags.nodata is None else self._with(_nodata=tags.nodata)
        if (nodata := finite_nodata(tags, source)) is None:
            return self
        return self._with(_encoding=self._encoding.with_nodata(nodata, source.dtype))

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        if self._encoding:
            self._encoding.check(source)
        else:
            check_element_type(self.name, source)
        check_mask(companion, self.mask_value, source)
        return []
