"""What every file format provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

from gpuproc.choices import SUBSAMPLINGS
from gpuproc.codecs.color import fitting_profile
from gpuproc.core.errors import Error, InputError, UsageError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import Array, Bytes, Rectangle, Spec
from gpuproc.core.tags import NO_TAGS, Tags

# read(offset, size) gives up to `size` bytes of the file, fewer only at its end.
ReadAt = Callable[[int, int], bytes]
# Receives a warning about a fault in a file whose pixels are all present.
Warn = Callable[[str], None]

_LOSSES = {
    "icc_profile": "ICC profile",
    "cicp": "colour space (cICP)",
    "gamma": "gamma (gAMA)",
    "chromaticities": "primary colours (cHRM)",
    "palette": "palette",
    "nodata": "no-data value",
    "geo": "GeoTIFF position",
    "bits": "note that the samples have fewer than 16 bits; convert --type uint16 scales them",
    "white": "note that white is {white}; convert --type {type} scales the samples to the whole range",
    "bands": "scale, offset, unit or name of the bands",
    "not_square": "note that the pixels are not square",
    "exif": "EXIF data",
    "xmp": "XMP data",
    "text": "text fields",
    "premultiplied": "note that the colours are premultiplied by alpha",
    "unspecified": "note that the last channel is not alpha",
}


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """How to read a file. It must be decoded with the options that its header was read with.

    `frame` and `bands` count from 0; without them, several frames or over four channels are an error.
    `strict` turns warnings into errors. `palette_ids` gives a palette or 1-bit image as one channel of ids.
    `metadata` reads EXIF, XMP and text into the tags, and `gps` keeps the positions in them.
    `srgb` converts the pixels through the file's profile.
    `mark_holes` sets every hole of a TIFF, such as those of its mask, to the no-data value of the tags.
    `window` is the part of the upright image to read. The tags still describe the whole image.
    `frame_index` comes from an earlier header of the same file.
    """

    max_pixels: int = MAX_PIXELS
    frame: int | None = None
    bands: tuple[int, ...] | None = None
    orient: bool = True
    strict: bool = False
    palette_ids: bool = False
    metadata: bool = False
    gps: bool = False
    srgb: bool = False
    mark_holes: bool = True
    window: Rectangle | None = None
    frame_index: Any = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.frame is not None:
            if not _is_index(self.frame):
                raise UsageError(f"frame is a whole number from 0 up; got {self.frame!r}")
            object.__setattr__(self, "frame", int(self.frame))
        if self.bands is not None:
            bands = tuple(self.bands) if isinstance(self.bands, Iterable) else (self.bands,)
            if not (1 <= len(bands) <= 4 and all(map(_is_index, bands))):
                raise UsageError(f"bands are 1 to 4 channel numbers, counted from 0; got {self.bands!r}")
            object.__setattr__(self, "bands", tuple(map(int, bands)))


def _is_index(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


DEFAULT_READING = ReadOptions()


@dataclass(frozen=True, slots=True)
class RawLayout:
    """Where uncompressed pixels lie in a file: packed rows of interleaved channels."""

    offset: int
    bottom_up: bool = False
    big_endian: bool = False


class Pieces(NamedTuple):
    """How a file can be read in parts: the whole upright image, and the upright size of one part.

    `host_bytes` is the memory that reading a window takes, beside that for the window's own pixels.
    """

    spec: Spec
    width: int
    height: int
    host_bytes: int


class Header(NamedTuple):
    """The description of an image file, read without decoding its pixels.

    `spec` describes the pixels as they are delivered: upright, in native byte order, palettes expanded.
    `raw` is set when the stored bytes are those pixels. `plain` marks a PNG of 8 or 16 bits with no
    palette, tRNS or interlacing, and an 8-bit Huffman JPEG in grey or YCbCr.
    `samplings` has a JPEG's sampling factors, a byte for each component.
    `segments` is set for a TIFF whose strips or tiles hold those pixels in a form that the GPU takes.
    `whole` is set when the decoded pixels are then picked, converted or sliced, and describes them before.
    `pieces` is set when the format itself reads only the window, which `spec` then describes.
    `parsed` is for the format's own `decode`, which then need not read the header again.
    `frame_index` tells the format where all the frames lie. A format that gives one also decodes a FileView.
    `read_from` are the parts of the file that settle all this, if the format knows them.
    """

    format: "Format"
    spec: Spec
    orientation: int = 1
    tags: Tags = NO_TAGS
    raw: RawLayout | None = None
    plain: bool = False
    samplings: bytes = b""
    progressive: bool = False
    segments: Any = None
    frames: int = 1
    warnings: tuple[str, ...] = ()
    whole: "Header | None" = None
    parsed: Any = None
    frame_index: Any = None
    pieces: Pieces | None = None
    read_from: tuple[slice, ...] = ()


class Decoded(NamedTuple):
    """A decoded image and its warnings, including those from the header."""

    image: Array
    warnings: tuple[str, ...]


class WriteOptions(NamedTuple):
    """How to write a file. With no `quality`, JPEG uses 95, and formats that can be lossless are."""

    quality: int | None = None
    subsampling: str = "420"
    tags: Tags = NO_TAGS

    @property
    def lossless(self) -> bool:
        return self.quality is None

    @property
    def lossy_quality(self) -> int:
        return self.quality or 95


def subsampling_named(value: str | int) -> str:
    """Check the name of a chroma subsampling. It is all digits, so a number is accepted too."""
    if str(value) not in SUBSAMPLINGS:
        raise UsageError(f"subsampling is one of {', '.join(SUBSAMPLINGS)}; got {value!r}")
    return str(value)


class Format(ABC):
    """A file format's host decoder and encoder. Thread-safe; a bad file raises only InputError."""

    name: str
    extensions: tuple[str, ...]
    is_written = True
    has_quality = False
    has_subsampling = False
    # Such a format loses quality each time it is encoded, so `copied` is used where possible.
    is_always_lossy = False
    # The fields of Tags that `encode` writes, and the meanings of a last channel that it preserves.
    carries: frozenset[str] = frozenset()

    @property
    def label(self) -> str:
        """The format's name in messages."""
        return (self.extensions[0][1:] if self.name == "pnm" else self.name).upper()

    @abstractmethod
    def matches(self, start: bytes) -> bool:
        """True if a file whose first 32 bytes are `start` is of this format."""

    @abstractmethod
    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        """Describe the chosen frame with all its channels.

        The registry applies limits, bands and `strict`.
        """

    @abstractmethod
    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        """Decode the whole file to a C-contiguous array of `header.spec`."""

    @abstractmethod
    def holds(self, spec: Spec) -> bool:
        """True if such an image can be written with nothing clipped, narrowed or dropped."""

    @abstractmethod
    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        """The file's bytes, in pieces."""

    def encoded(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        """Call `encode`, and turn a library's failure into an InputError, so that only this image fails."""
        try:
            return self.encode(image, options)
        except Error:
            raise
        except RuntimeError as error:
            raise InputError(f"the {self.label} encoder failed ({error}); write .tif instead") from error

    def copied(self, data: bytes, header: Header, options: ReadOptions) -> Sequence[Bytes] | None:
        """Return the file with its compressed pixels unchanged, and only the tags that an output keeps.

        Returns None if the image must be encoded again.
        """
        return None

    def lost(self, tags: Tags, spec: Spec) -> tuple[str, ...]:
        """Describe, for a warning, each of the `tags` that this format cannot store for such an image."""
        said = {name for name, value in zip(Tags._fields, tags, strict=True) if value is not None}
        if spec.channels in (2, 4):
            said.add(tags.last_channel)
        if tags.bits and not self.keeps_depth(tags, spec):
            said.remove("bits")
            said.add("white")
        if self._loses_pixel_shape(tags):
            said.add("not_square")
        has_ids = tags.palette is not None and spec.pixel_bytes == 1 and "palette" in self.carries
        unfit = (
            set() if fitting_profile(tags.icc_profile, 3 if has_ids else spec.channels) else {"icc_profile"}
        )
        lost = said - (self.carries - unfit)
        return tuple(
            words.format(white=tags.white, type=spec.dtype) for name, words in _LOSSES.items() if name in lost
        )

    def keeps_depth(self, tags: Tags, spec: Spec) -> bool:
        """True if `bits` is enough to keep the white level of such samples. If not, "white" is needed."""
        return tags.maxval is None and spec.dtype.itemsize == 2

    def _loses_pixel_shape(self, tags: Tags) -> bool:
        """Most files state some resolution, so its loss is reported only if it distorts the picture."""
        if tags.resolution:
            return "resolution" not in self.carries and not math.isclose(*tags.resolution, rel_tol=0.01)
        return "pixel_aspect" not in self.carries and not math.isclose(
            tags.pixel_aspect or 1, 1, rel_tol=0.01
        )

    def raw_prefix(self, spec: Spec) -> tuple[bytes, RawLayout] | None:
        """Return the header and the pixel layout, or None if the format is more than those two."""
        return None
