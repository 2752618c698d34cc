"""Turn, shear or shift an image with a filter, on either device. For uint8 the result is Pillow's."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec, packed
from gpuproc.cuda.kernel import Kernel
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import IMAGE, Images, records, struct
from gpuproc.ops.geometry.placement import Placement
from gpuproc.ops.geometry.window import fill_pixel
from gpuproc.ops.holes.holes import Holes, checked_channels, holes_of
from gpuproc.ops.pixels.alpha import premultiplied, unpremultiply
from gpuproc.ops.pixels.elements import ELEMENT_TYPES, opaque_value
from gpuproc.ops.pixels.tabled import launch_tabled, pixel_tiles
from gpuproc.samples.kinds import Fill

# The kernels know a filter by its position here.
FILTERS = ("nearest", "bilinear", "bicubic")
# How many `Sampler.values` an image has.
VALUES = 10
# One pixel in the numbers of a map.
MAP_ONE = 1024
STILL = 1.0, 0.0, 0.0, 0.0, 1.0, 0.0

KERNEL = Kernel("ops/geometry/affine.cu", "affine", [(dtype,) for dtype in ELEMENT_TYPES])
_LOOP = Loop("gpuproc.ops.geometry.affine_loops", "make_affine")
_JOB = struct(("source", IMAGE), ("target", IMAGE), ("matrix", "f8", (6,)), ("flips", "i4", (2,)))
_SAMPLING = struct(
    ("fill", "V32"),
    ("holes", "f8", (len(Holes._fields),)),
    *((name, "i4") for name in ("filter", "channels", "has_nodata", "opaque")),
)
# Nearest pixels are only copied, so any type can go as the one of its size.
_BY_SIZE = {np.dtype(name).itemsize: np.dtype(name) for name in ("u1", "u2", "i4", "f8")}
_PIXELS_AT_ONCE = 1 << 18


class Sampler(NamedTuple):
    """How a new pixel is made of the old ones around its place.

    Pixels of the value `nodata`, NaN and infinity are holes. A new pixel is a hole if the nearest old one is.
    Beside a hole it is the bilinear mean of the valid pixels. With `has_alpha`, the last of 2 or 4 channels
    weights the others. `white` is given for samples that do not fill their type.
    """

    filter: str = "nearest"
    fill: Fill | None = None
    nodata: float | None = None
    has_alpha: bool = False
    white: int | None = None

    @property
    def blends(self) -> bool:
        return self.filter != "nearest"

    def made(self, name: str, source: Spec, placement: Placement) -> Spec:
        """The result's spec. Raises InputError if the image does not suit the options of the step `name`."""
        if self.blends:
            checked_channels(name, source, None, self.nodata)
        elif source.dtype.itemsize not in _BY_SIZE:
            raise InputError(f"{name} does not take {source.dtype.name} pixels")
        fill_pixel(self.fill, source)
        return Spec(placement.width, placement.height, source.channels, source.dtype)

    def values(self, placement: Placement) -> tuple[float, ...]:
        """An image's row of the table that `cuda` takes."""
        return *placement.matrix_for(self.filter), *placement[1:]

    def cpu_mapped(self, image: Array, places: Array) -> Array:
        """`places` has x and y for each new pixel, times MAP_ONE. Here uint8 is rounded to the nearest."""
        return self.cpu(image, Placement(STILL, places.shape[1], len(places)), places)

    def cpu(self, image: Array, placement: Placement, places: Array | None = None) -> Array:
        spec, (_, width, height, flips_x, flips_y) = Spec.of(image), placement
        dtype, opaque, has_nodata = self._type(spec), self._opaque(spec), self._has_nodata
        source = np.atleast_3d(packed(image)).view(dtype)
        source = premultiplied(source, self.white) if opaque else source
        made = np.zeros((height, width, spec.channels), dtype)
        fill, holes = fill_pixel(self.fill, spec).view(dtype), self._holes(dtype)
        constants = (
            spec.channels,
            FILTERS.index(self.filter),
            dtype.kind == "f",
            dtype == np.uint8 and places is None,
            has_nodata,
            0 if places is None else MAP_ONE,
        )
        matrix = np.array(placement.matrix_for(self.filter), np.float64)
        numbers = matrix, np.array(holes, np.float64), np.empty(0, np.int32) if places is None else places
        rows = max(_PIXELS_AT_ONCE // width, 1)
        for top in range(0, height, rows):
            band = made[top : top + rows]
            values, inside = np.zeros(band.shape) if has_nodata else band, np.zeros(band.shape[:2], np.uint8)
            _LOOP(constants, source, spec.width, spec.height, values, inside, width, top, len(band), *numbers)
            if has_nodata:
                band[...] = holes.settle(values, dtype)[0]
            elif opaque:
                unpremultiply(band, self.white)
            if has_nodata or any(fill.tobytes()):
                band[inside == 0] = fill
        made = np.ascontiguousarray(made[:: -1 if flips_y else 1, :: -1 if flips_x else 1]).view(spec.dtype)
        return made.reshape(Spec.of(made).shape)

    def cuda(self, lane: Lane, sources: Images, values: Array, targets: Images | None = None) -> Images:
        spec, count = sources.spec, sources.count
        if targets is None:
            width, height = values[:, 6:8].astype(np.int64).T
            targets = lane.images(replace(spec, width=width, height=height), count)
        jobs = np.empty(count, _JOB)
        jobs["source"], jobs["target"] = (
            records(IMAGE, count, *each.descriptor) for each in (sources, targets)
        )
        jobs["matrix"], jobs["flips"] = values[:, :6], values[:, 8:10]
        dtype, how = self.on_gpu(spec)
        launch_tabled(lane, KERNEL[dtype], jobs, pixel_tiles(targets.spec), how)
        return targets

    def on_gpu(self, source: Spec) -> tuple[np.dtype[Any], Array]:
        """The type that a kernel takes the pixels as, and the `Sampling` of sampler.cuh."""
        dtype, fill = self._type(source), fill_pixel(self.fill, source).tobytes().ljust(32)
        options = FILTERS.index(self.filter), source.channels, self._has_nodata, self._opaque(source)
        return dtype, np.array([(fill, self._holes(dtype), *options)], _SAMPLING)

    @property
    def _has_nodata(self) -> bool:
        return self.blends and self.nodata is not None

    def _type(self, source: Spec) -> np.dtype[Any]:
        return source.dtype if self.blends else _BY_SIZE[source.dtype.itemsize]

    def _opaque(self, source: Spec) -> int:
        """The alpha of an opaque pixel, or 0 if alpha does not weight the colours."""
        weighs = self.has_alpha and self.blends and self.nodata is None and source.channels % 2 == 0
        return opaque_value(source.dtype, self.white) if weighs else 0

    def _holes(self, dtype: np.dtype[Any]) -> Holes:
        if self._has_nodata and (holes := holes_of(None, self.nodata, dtype)):
            return holes
        limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        return Holes(math.inf, -math.inf, 0, 0, float(limits.min), float(self.white or limits.max))
