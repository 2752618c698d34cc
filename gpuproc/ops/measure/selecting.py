"""The base of the steps that measure the selected pixels of an image."""

import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpuproc.core.spec import Spec
from gpuproc.ops.measure.counted import Counted, counted_values
from gpuproc.ops.measure.mask import check_mask
from gpuproc.ops.pixels.elements import check_element_type, finite_nodata
from gpuproc.ops.step import Measuring
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import MASK, Kind
from gpuproc.samples.needs import Need
from gpuproc.stereo.encoding import Encoding, as_encoding


class Selecting(Measuring):
    """A step that measures the pixels under a mask, and leaves out holes and one `ignore` value."""

    # The encoding by which the values are decoded. With None they are measured as they are stored.
    decoded_as: Encoding | None = None
    # For values that are not decoded: the encoding whose holes are left out, and the file's no-data value.
    _holes: Encoding | None = None
    _nodata: float | None = None

    if TYPE_CHECKING:

        @property
        def encoding(self) -> Encoding | str | None: ...

        @property
        def mask_value(self) -> float | None: ...

        @property
        def ignore(self) -> float | None: ...

    def _select(self, mask: str | os.PathLike[str] | None) -> None:
        """Finish the construction, from the options."""
        vars(self)["decoded_as"] = as_encoding(self.encoding)
        if mask is not None:
            from gpuproc.samples.pairing import Pairing  # It imports the codecs.

            masks = Pairing(os.fspath(mask), MASK, "--mask")
            vars(self)["needs"] = (Need(Kind(MASK, fill=0), masks.find, masks.is_shared),)

    def takes(self, kind: Kind) -> Kind:
        if self.encoding is None:
            return kind
        return kind.as_disparity(self.name, self.encoding, or_depth=True, only_shows=True)

    def decoding(self, image: ImageInfo, encoding: Encoding | None) -> Self:
        """This step, set to measure the image's decoded values."""
        nodata = finite_nodata(image.kind.tags, image.spec)
        return self._with(decoded_as=encoding and encoding.with_nodata(nodata, image.spec.dtype))

    def as_stored(self, image: ImageInfo, holes: Encoding | None) -> Self:
        """This step, set to measure the image's stored values, without the holes of that encoding."""
        step = self._with(_holes=holes, _nodata=finite_nodata(image.kind.tags, image.spec))
        if holes:
            step.counted_values(image.spec.dtype, True)  # Raises InputError for too many values to leave out.
        return step

    def counted_values(self, dtype: np.dtype[Any], finite: bool) -> Counted:
        encoding = self.decoded_as or self._holes
        return counted_values(dtype, encoding, self.ignore, finite, self._nodata, bool(self.decoded_as))

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        if self.decoded_as:
            self.decoded_as.check(source)
        else:
            check_element_type(self.name, source)
        check_mask(members[0] if members else None, self.mask_value, source)
        return []
