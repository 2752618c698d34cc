"""Correlation with a kernel or a bank of them."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import FLOAT32_MAX, Array, Spec
from gpuproc.core.tags import Band, Tags
from gpuproc.ops.filter.options import FilterOptions
from gpuproc.ops.filter.taps import as_bank, as_kernel, factors
from gpuproc.ops.holes.holes import Holes, holes_of
from gpuproc.ops.pixels.elements import check_element_type, finite_nodata
from gpuproc.ops.step import Splitting, Step
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import COPY, DEPTH, MASK, Kind
from gpuproc.samples.needs import Need
from gpuproc.stereo.encoding import RAW

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# filter.cu counts along a row or a column in 32 bits, reflections included.
_MAX_LINE = 1 << 29


class Pass(NamedTuple):
    """One sweep over an image. A kernel takes one, or two when it is separated."""

    taps: Array
    border_value: float


@dataclass(frozen=True, eq=False)
class Filter(FilterOptions, Splitting):
    """Correlate each channel with a kernel anchored at `side // 2`, or with each kernel of a bank.

    `kernel` is an array, a mapping of names to arrays, or the path of a file that holds either.
    """

    passes: list[tuple[Pass, ...]] = field(init=False, repr=False)
    _nodata: float | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not abs(self.border_value) <= FLOAT32_MAX:
            raise UsageError(f"the border value must be finite and fit float32; got {self.border_value!r}")
        if isinstance(self.kernel, str | os.PathLike):
            self._load(os.fspath(self.kernel))
        if self.reduce and not isinstance(self.kernel, Mapping):
            raise UsageError(f"{self.reduce} reduces a bank's responses, and this is a single kernel")
        if self.reduce == "argmax" and self.keep_type:
            raise UsageError("argmax gives the kernels' indices, so it cannot keep the input's type")
        kernel = as_bank(self.kernel) if isinstance(self.kernel, Mapping) else as_kernel(self.kernel)
        named = kernel if isinstance(kernel, dict) else {"the kernel": kernel}
        object.__setattr__(self, "kernel", kernel)
        object.__setattr__(self, "passes", [self._split(name, taps) for name, taps in named.items()])

    def _load(self, path: str) -> None:
        from gpuproc.ops.filter.kernel_files import load_kernels  # It imports the codecs.

        try:
            object.__setattr__(self, "kernel", load_kernels(path))
        except InputError as error:
            raise UsageError(str(error)) from error
        object.__setattr__(self, "needs", (Need(Kind(COPY), files=(path,)),))

    def _split(self, name: str, taps: Array) -> tuple[Pass, ...]:
        value = float(self.border_value)
        if not self.separable:
            return (Pass(taps, value),)
        if (pair := factors(taps)) is None:
            raise UsageError(
                f"{name} is not separable: it is not a column times a row, to 7 digits; leave out --separable"
            )
        row, column = pair
        # Above and below the image, the first pass would have filtered the constant too.
        return Pass(row, value), Pass(column, value * float(row.sum()))

    def suffixes(self, source: Spec | None) -> tuple[str, ...]:
        if isinstance(self.kernel, Mapping) and not self.reduce:
            return tuple(f"_{name}" for name in self.kernel)
        return ("",)

    @property
    def output_count(self) -> int:
        return 1 if self.reduce else len(self.passes)

    def takes(self, kind: Kind) -> Kind:
        if kind.name == MASK:
            if not kind.is_inferred:
                raise UsageError(
                    "filter would blend the class ids of a mask: give --kind data to filter them"
                )
            return Kind(tags=kind.tags, extension=kind.extension)
        # The holes of plain depths are filtered as a no-data value is.
        is_plain_depth = kind.name == DEPTH and kind.encoding is not None and kind.encoding.name is None
        if kind.encoding not in (None, RAW) and not is_plain_depth:
            raise UsageError(
                f"filter would blend encoded {kind.noun}: put + convert --to-encoding raw before it"
            )
        return kind

    def makes(self, kind: Kind) -> Kind:
        if self.reduce == "argmax":
            return kind.becomes(MASK, ".png")._replace(is_inferred=True).maybe_rescaled()
        extension = kind.extension if self.keep_type else ".tif"
        return kind._replace(blended_by=self.name, extension=extension).maybe_rescaled()

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        kind, source = image.kind, image.spec
        nodata = finite_nodata(kind.tags, source)
        if kind.name == DEPTH and kind.encoding:
            nodata = kind.encoding.with_nodata(nodata, source.dtype).invalid
        if nodata is None:
            return self
        if self.reduce == "argmax":
            raise InputError(
                f"it has the no-data value {nodata:g}, and argmax has no index for a hole:"
                " use --reduce max, or leave out --reduce"
            )
        return self._with(_nodata=nodata)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        check_element_type("filter", source)
        if max(source.width * source.channels, source.height) > _MAX_LINE:
            raise InputError(
                f"filter takes rows and columns of up to {_MAX_LINE:,} values; this is {source}", kind="limit"
            )
        return [retyped(source, self.output_type(source.dtype))] * self.output_count

    def holes(self, dtype: np.dtype[Any]) -> Holes | None:
        """The input's no-data value. It is filtered as NaN, and written again if the type is kept."""
        holes = holes_of(None, self._nodata, dtype)
        if holes is None or dtype.kind == "f":
            return holes
        # A value that saturates must not become a hole.
        least, greatest, marker = holes.least, holes.greatest, holes.marker
        return holes._replace(least=least + (marker == least), greatest=greatest - (marker == greatest))

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        if self.reduce == "argmax":
            return Tags()
        tags = tags._replace(palette=None, bands=tags.bands and self._bands_after(tags.bands))
        if self.keep_type:
            return tags
        return tags._replace(nodata=None if tags.nodata is None else math.nan, bits=None, maxval=None)

    def _bands_after(self, bands: tuple[Band, ...]) -> tuple[Band, ...] | None:
        """The offset is multiplied by the kernel's sum. A bank has several sums, so it gets no scale."""
        if len(self.passes) > 1 or self.reduce:
            return None
        gain = math.prod(float(taps.sum(dtype=np.float64)) for taps, _ in self.passes[0])
        return tuple([band._replace(offset=band.offset * gain) for band in bands])

    def cpu_seconds(self, source: Spec) -> float:
        taps = sum(each.taps.size for passes in self.passes for each in passes)
        return source.pixels * source.channels * (4e-9 * len(self.passes) + 0.1e-9 * taps)

    def output_type(self, source: np.dtype[Any]) -> np.dtype[Any]:
        if self.reduce == "argmax":
            return np.dtype(np.uint8 if len(self.passes) <= 256 else np.uint16)
        return source if self.keep_type else FLOAT32


def real_type(source: np.dtype[Any]) -> np.dtype[Any]:
    """The narrowest float that holds every value of the source exactly."""
    return FLOAT32 if source.itemsize < 4 or source == FLOAT32 else FLOAT64


def retyped(spec: Spec, dtype: np.dtype[Any]) -> Spec:
    return Spec(spec.width, spec.height, spec.channels, dtype)
