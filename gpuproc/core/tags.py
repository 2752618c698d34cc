"""What a file says about its pixels beyond their values: how to show them, and where on earth they lie."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError

# The meaning of the last of 2 or 4 channels. "unknown" is the fourth of a plain array: it is written as
# alpha, with its values unchanged.
LastChannel = Literal["alpha", "premultiplied", "unspecified", "unknown"]
# (xx, xy, x0), (yx, yy, y0): `x_in = xx x_out + xy y_out + x0`, with pixel centres at whole numbers.
Affine = tuple[tuple[float, float, float], tuple[float, float, float]]

_RASTER_TYPE_KEY, _PIXEL_IS_POINT = 1025, 2
# The cosine of the angle between a pixel's sides. Rounding a resized image's size skews it a little.
_MOST_SKEW = 0.02


@dataclass(frozen=True, slots=True)
class Palette:
    """Red, green and blue for each id from 0, and alpha for the first few. Ids past the end are black."""

    colors: bytes
    alphas: bytes = b""

    def __post_init__(self) -> None:
        if len(self.colors) not in range(3, 769, 3) or 3 * len(self.alphas) > len(self.colors):
            raise ValueError("a palette has 1 to 256 colours of three bytes, and at most an alpha for each")


# A mask of one bit has the ids 0 and 1. With this palette it still looks the same.
BLACK_AND_WHITE = Palette(b"\0\0\0\xff\xff\xff")


class Band(NamedTuple):
    """A stored value of this channel stands for `scale * value + offset`, in `unit`."""

    scale: float = 1.0
    offset: float = 0.0
    unit: str = ""
    name: str = ""

    def rescaled(self, gain: float, shift: float) -> "Band":
        """For values that have become `gain * value + shift`."""
        return self._replace(scale=self.scale / gain, offset=self.offset - self.scale * shift / gain)


class Geo(NamedTuple):
    """GeoTIFF's six tags and a satellite's 92 RPC numbers, as stored. Absent ones are empty."""

    scale: tuple[float, ...] = ()
    tiepoints: tuple[float, ...] = ()
    matrix: tuple[float, ...] = ()
    keys: tuple[int, ...] = ()
    doubles: tuple[float, ...] = ()
    text: bytes = b""
    rpc: tuple[float, ...] = ()

    @property
    def pixel_is_point(self) -> bool:
        """True if raster position (0, 0) is the first pixel's centre, and not its outer corner."""
        entries = zip(self.keys[4::4], self.keys[7::4], strict=False)
        return (_RASTER_TYPE_KEY, _PIXEL_IS_POINT) in entries

    def moved(self, ax: float, bx: float, ay: float, by: float) -> "Geo":
        """For an image whose pixel x lies at `ax x + bx` of this one's, and likewise y."""
        return self.mapped(((ax, 0, bx), (0, ay, by)))

    def mapped(self, affine: Affine) -> "Geo":
        return self._grid_mapped(affine)._replace(rpc=self.rpc and _rpc_mapped(self.rpc, affine))

    def _grid_mapped(self, affine: Affine) -> "Geo":
        raster = np.eye(4)
        raster[:2, [0, 1, 3]] = affine
        if not self.pixel_is_point:
            raster[:2, 3] += (1 - raster[:2, :2].sum(axis=1)) / 2
        if len(self.tiepoints) == 6 and len(self.scale) == 3:
            i, j, k, *point = self.tiepoints
            model = np.diag([self.scale[0], -self.scale[1], self.scale[2], 1.0])
            model[:3, 3] = point - model[:3, :3] @ (i, j, k)
            model = model @ raster
            if raster[0, 0] > 0 and raster[1, 1] > 0 and raster[0, 1] == raster[1, 0] == 0:
                scale = float(model[0, 0]), -float(model[1, 1]), self.scale[2]
                return self._replace(
                    scale=scale, tiepoints=(0.0, 0.0, 0.0, *model[:3, 3].tolist()), matrix=()
                )
            # A pixel scale cannot say that the picture is mirrored or turned.
            return self._replace(scale=(), tiepoints=(), matrix=tuple(model.ravel().tolist()))
        points = np.array(self.tiepoints, float).reshape(-1, 6)
        points[:, :2] = (points[:, :2] - raster[:2, 3]) @ np.linalg.inv(raster[:2, :2]).T
        matrix = np.array(self.matrix, float).reshape(-1, 4) @ raster
        scale_now = (np.array(self.scale) @ np.abs(raster[:3, :3])).tolist() if self.scale else ()
        return self._replace(
            scale=tuple(scale_now),
            tiepoints=tuple(points.ravel().tolist()),
            matrix=tuple(matrix.ravel().tolist()),
        )


def is_oblique(affine: Affine) -> bool:
    """True unless the new axes lie along the old ones, apart from rounding."""
    (xx, xy, _), (yx, yy, _) = affine
    straight, crossed = abs(xx) + abs(yy), abs(xy) + abs(yx)
    return min(straight, crossed) > 1e-12 * max(straight, crossed)


def _rpc_mapped(rpc: tuple[float, ...], affine: Affine) -> tuple[float, ...]:
    """A row or column is `offset + scale * numerator / denominator`, with pixel centres at whole numbers."""
    if is_oblique(affine):
        raise InputError(
            "its position is a satellite's RPC model, which can only follow flips and quarter turns",
            kind="mismatch",
        )
    (xx, xy, x0), (yx, yy, y0) = affine

    def axis(at: int, polynomials: int, step: float, start: float) -> tuple[float, ...]:
        numerator = [each if step > 0 else -each for each in rpc[polynomials : polynomials + 20]]
        denominator = rpc[polynomials + 20 : polynomials + 40]
        return (rpc[at] - start) / step, rpc[at + 5] / abs(step), *numerator, *denominator

    row, column = axis(2, 12, yx + yy, y0), axis(3, 52, xx + xy, x0)
    if abs(xx) < abs(yx):
        row, column = column, row
    return *rpc[:2], row[0], column[0], *rpc[4:7], row[1], column[1], *rpc[9:12], *row[2:], *column[2:]


class Tags(NamedTuple):
    """The metadata that is carried from a file to its outputs. Equal tags have equal hashes.

    `cicp`, `gamma` and `chromaticities` are the contents of PNG's cICP, gAMA and cHRM.
    With a `palette`, one channel of uint8 holds ids. `bits` is the depth of unsigned samples that do not fill
    their type. Where their `white` is not the greatest number of that depth, it is the `maxval`.
    `bands` has an entry for each channel.
    `resolution` is in pixels per metre, across and down. `pixel_aspect` is a pixel's width over its height,
    for a file that gives only that ratio; it is None for square pixels.
    `exif` is a TIFF-structured block without the "Exif" prefix, and `text` has pairs of a key and its text.
    """

    icc_profile: bytes | None = None
    cicp: bytes | None = None
    gamma: bytes | None = None
    chromaticities: bytes | None = None
    palette: Palette | None = None
    nodata: float | None = None
    geo: Geo | None = None
    last_channel: LastChannel = "alpha"
    bits: int | None = None
    resolution: tuple[float, float] | None = None
    pixel_aspect: float | None = None
    exif: bytes | None = None
    xmp: bytes | None = None
    text: tuple[tuple[str, str], ...] | None = None
    maxval: int | None = None
    bands: tuple[Band, ...] | None = None

    @property
    def white(self) -> int | None:
        """The value of white, if it is below the greatest value of the type."""
        return self.bits and (self.maxval or 2**self.bits - 1)

    def with_white(self, white: int, dtype: np.dtype[Any]) -> "Tags":
        if dtype.kind != "u" or not 0 < white < 256**dtype.itemsize - 1:
            return self
        return self._replace(bits=white.bit_length(), maxval=white if white & (white + 1) else None)

    @property
    def has_geometry(self) -> bool:
        """True if any tag changes when the pixels move."""
        return bool(self.geo or self.resolution or self.pixel_aspect)

    def moved(self, ax: float, bx: float, ay: float, by: float) -> "Tags":
        """After a step that moves pixels by `x_in = ax x_out + bx` and `y_in = ay y_out + by`."""
        return self.mapped(((ax, 0, bx), (0, ay, by)))

    def mapped(self, affine: Affine) -> "Tags":
        """After pixels are shifted, scaled, mirrored or turned. Raises InputError if no tag can be true."""
        if not self.has_geometry:
            return self
        (xx, xy, _), (yx, yy, _) = affine
        geo = self.geo and self.geo.mapped(affine)
        if is_oblique(affine):
            return self._obliquely_mapped(affine)._replace(geo=geo)
        width, height, keeps_axes = abs(xx + yx), abs(xy + yy), abs(xx) > abs(yx)
        resolution, aspect = self.resolution, self.pixel_aspect
        if resolution:
            across, down = resolution if keeps_axes else resolution[::-1]
            resolution = across / width, down / height
        if aspect:
            aspect = (aspect if keeps_axes else 1 / aspect) * width / height
        return self._replace(geo=geo, resolution=resolution, pixel_aspect=aspect)

    def _obliquely_mapped(self, affine: Affine) -> "Tags":
        """The new size and shape of a pixel. It has neither if its sides are no longer at right angles."""
        resolution = self.resolution
        aspect = resolution[1] / resolution[0] if resolution else self.pixel_aspect or 1
        (xx, xy, _), (yx, yy, _) = affine
        # A new pixel's two sides, in heights of an old pixel.
        width, height = math.hypot(aspect * xx, yx), math.hypot(aspect * xy, yy)
        if abs(aspect * xx * aspect * xy + yx * yy) <= _MOST_SKEW * width * height:
            return self._replace(
                resolution=resolution and (resolution[1] / width, resolution[1] / height),
                pixel_aspect=self.pixel_aspect and width / height,
            )
        if abs(aspect - 1) > _MOST_SKEW:
            raise InputError(
                f"its pixels are {aspect:.4g} times as wide as they are high, so turning them by this angle"
                " would skew the picture: first make them square with resize --size WxH --fit stretch",
                kind="mismatch",
            )
        return self._replace(resolution=None, pixel_aspect=None)  # The steps have skewed it on purpose.

    def without_geometry(self) -> "Tags":
        return self._replace(geo=None, resolution=None, pixel_aspect=None)

    def of_values(self) -> "Tags":
        """Keep only the tags that affect how pixels are processed. Many files have these in common."""
        palette = self.palette and _ANY_PALETTE
        return Tags(
            palette=palette,
            nodata=self.nodata,
            last_channel=self.last_channel,
            bits=self.bits,
            maxval=self.maxval,
        )

    def without_color(self) -> "Tags":
        """Drop the colour tags, for values that are no longer the colours that the file described."""
        return self._replace(icc_profile=None, cicp=None, gamma=None, chromaticities=None, palette=None)


_ANY_PALETTE = Palette(bytes(3))
NO_TAGS = Tags()
ARRAY_TAGS = Tags(last_channel="unknown")
_TWO_BAND_TAGS = Tags(last_channel="unspecified")


def array_tags(channels: int) -> Tags:
    """The tags of a plain array. Two channels are more often a vector, such as flow, than grey with alpha."""
    return _TWO_BAND_TAGS if channels == 2 else ARRAY_TAGS
