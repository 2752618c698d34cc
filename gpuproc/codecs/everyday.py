"""The 8-bit formats that imageio reads and writes, through its Pillow plugin."""

import io
import re
import struct
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuproc.codecs.animation import kept_open
from gpuproc.codecs.base import Format, Header, ReadAt, ReadOptions, Warn, WriteOptions
from gpuproc.codecs.color import for_straight_alpha
from gpuproc.codecs.reading import Stream, blame_file, chosen_frame, over_limit, part_of, unsupported
from gpuproc.codecs.resolution import stated, whole_numbers
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Array, Bytes, Spec
from gpuproc.core.tags import BLACK_AND_WHITE, Palette, Tags

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_CHANNELS = {mode: channels for channels, mode in _MODES.items()} | {"1": 1, "P": 3, "RGBX": 3}
_UINT8 = np.dtype(np.uint8)
_PILLOWS_LIMIT = threading.Lock()
# A BMP's pixels per metre, across and down, and where they lie.
_DENSITY, _DENSITY_AT = struct.Struct("<ii"), 38


class _Animation(NamedTuple):
    """Shared by the headers of all frames of a file, since counting the frames reads the whole file."""

    spec: Spec
    frames: int


@dataclass(frozen=True, eq=False)
class Everyday(Format):
    """A format that Pillow handles. `channels` lists the channel counts that can be written."""

    name: str
    extensions: tuple[str, ...]
    magic: bytes
    channels: tuple[int, ...] = ()
    max_side: int = MAX_SIDE
    carries = frozenset(("premultiplied",))

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_written", bool(self.channels))

    def matches(self, start: bytes) -> bool:
        return re.match(self.magic, start, re.DOTALL) is not None

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        if (known := options.frame_index) is not None and not options.palette_ids:
            return Header(self, known.spec, frames=known.frames, frame_index=known)
        with _opened(Stream(read, file_size), self.name.upper(), options) as file:
            facts, (frames, height, width, *samples) = (
                file.metadata(index=0),
                file.properties(index=...).shape,
            )
        chosen_frame(options, frames)
        if (channels := _CHANNELS.get(facts["mode"])) is None:
            raise unsupported(
                f"{self.name.upper()} with {facts['mode']} pixels is not read; save it as TIFF first"
            )
        if options.palette_ids and facts["mode"] == "P":
            if frames > 1:
                raise unsupported("an animation has no one palette, so it cannot be read as labels")
            tags = Tags(palette=_palette(Stream(read, file_size), self.label))
            return Header(self, Spec(width, height, 1, _UINT8), tags=tags)
        if options.palette_ids and (facts["mode"], frames) == ("1", 1):
            return Header(self, Spec(width, height, 1, _UINT8), tags=Tags(palette=BLACK_AND_WHITE))
        # Later frames may bring colours of their own.
        if frames > 1 and channels < 3:
            channels += 2
        if channels % 2 and ("transparency" in facts or (facts["mode"], samples) == ("P", [4])):
            channels += 1
        spec = Spec(width, height, channels, _UINT8)
        return Header(self, spec, frames=frames, frame_index=_Animation(spec, frames) if frames > 1 else None)

    def decode(self, data: Bytes, header: Header, options: ReadOptions, warn: Warn) -> Array:
        if header.tags.palette:
            with _opened(io.BytesIO(data), self.label, options) as file:
                return file.read(index=0, mode=file.metadata(index=0)["mode"]).astype(_UINT8)
        return read_frame(data, self.name.upper(), header, options)

    def holds(self, spec: Spec) -> bool:
        fits = max(spec.width, spec.height) <= self.max_side
        return fits and spec.dtype == _UINT8 and spec.channels in self.channels

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        return write(for_straight_alpha(image, options.tags), self.extensions[0])


class Bmp(Everyday):
    carries = frozenset(("premultiplied", "resolution"))

    def read_header(self, read: ReadAt, file_size: int, options: ReadOptions) -> Header:
        header = super().read_header(read, file_size, options)
        # The oldest form of header, of 12 bytes, has no resolution.
        if read(14, 1) == b"\x0c":
            return header
        size = stated(*_DENSITY.unpack(read(_DENSITY_AT, _DENSITY.size)), 1)
        return header._replace(tags=header.tags._replace(resolution=size.resolution))

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        from imagecodecs import bmp_encode

        # Pillow writes no mask for alpha, so readers would ignore that channel.
        image = for_straight_alpha(image, options.tags)
        file = memoryview(bmp_encode(image) if image.shape[2:] == (4,) else write(image, ".bmp")[0])
        # Both libraries claim 96 pixels an inch. Zeros say that the size is not known.
        density = _DENSITY.pack(*whole_numbers(options.tags.resolution, 1, 2**31 - 1) or (0, 0))
        return [file[:_DENSITY_AT], density, file[_DENSITY_AT + _DENSITY.size :]]


class Gif(Everyday):
    def lost(self, tags: Tags, spec: Spec) -> tuple[str, ...]:
        colors = ("colours past GIF's 256",) if spec.channels > 1 else ()
        alpha = ("partial transparency",) if spec.channels in (2, 4) else ()
        return super().lost(tags, spec) + colors + alpha

    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        from PIL import Image

        image = for_straight_alpha(image, options.tags)
        if image.ndim == 2:
            return write(image, ".gif", optimize=False)
        # If Pillow does the reduction, it changes a picture with alpha even when it has few colours.
        pixels = np.array(Image.fromarray(image).convert("RGBA"))
        clear = pixels[..., 3] < 128
        pixels[clear] = pixels.reshape(-1, 4)[clear.argmin()]
        ids = Image.fromarray(pixels[..., :3]).quantize(255 if clear.any() else 256)
        ids.putpalette(bytes(ids.getpalette() or ()).ljust(768, b"\0"))
        ids.paste(255, mask=Image.fromarray(clear))
        file = io.BytesIO()
        ids.save(file, "GIF", optimize=False, **({"transparency": 255} if clear.any() else {}))
        return [file.getbuffer()]


def read_frame(
    data: Bytes, label: str, header: Header, options: ReadOptions, checked: Callable[[Bytes], Bytes] = bytes
) -> Array:
    """Decode a frame, drawn over the earlier ones. `checked` sees the whole file before the decoder does."""

    def start() -> Any:
        return _open(io.BytesIO(checked(part_of(data, 0, len(data)))), options)

    with blame_file(label), _within_limit(options), kept_open(header, options, start) as file:
        return file.read(index=options.frame or 0, mode=_MODES[header.spec.channels])


def _palette(stream: Any, label: str) -> Palette:
    """Read the palette with Pillow. imageio removes repeated colours, which changes the ids."""
    from PIL import Image

    with blame_file(label), warnings.catch_warnings(action="ignore"), Image.open(stream) as image:
        # Use an image of one pixel, since asking the real image would decode it.
        sample = Image.new("P", (1, 1))
        mode, colors = image.palette.getdata()  # type: ignore[union-attr]
        sample.putpalette(colors, mode)
        return Palette(bytes(sample.getpalette() or bytes(3)))


def write(image: Array, extension: str, **options: Any) -> Sequence[Bytes]:
    from imageio.v3 import imwrite

    return [imwrite("<bytes>", image, plugin="pillow", extension=extension, is_batch=False, **options)]


@contextmanager
def _opened(stream: Any, label: str, options: ReadOptions) -> Iterator[Any]:
    with blame_file(label), _within_limit(options), _open(stream, options) as file:
        yield file


def _open(stream: Any, options: ReadOptions) -> Any:
    from imageio.v3 import imopen
    from PIL import Image

    # Pillow has a pixel limit of its own, in a global. Ours takes its place while a file is opened.
    with _PILLOWS_LIMIT, warnings.catch_warnings(action="ignore"):
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, options.max_pixels
        try:
            return imopen(stream, "r", plugin="pillow")
        except OSError as error:
            raise error.__cause__ or error from None
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


@contextmanager
def _within_limit(options: ReadOptions) -> Iterator[None]:
    from PIL import Image

    try:
        yield
    except Image.DecompressionBombError:
        limit = f"{options.max_pixels:,} (--max-pixels)"
        raise over_limit(f"the header asks for a number of pixels over the limit of {limit}") from None


FORMATS = (
    Bmp("bmp", (".bmp",), rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", (1, 3, 4)),
    Gif("gif", (".gif",), rb"GIF8[79]a", (1, 2, 3, 4), 65535),
    Everyday("qoi", (".qoi",), rb"qoif"),
    Everyday("sun", (".ras",), rb"\x59\xa6\x6a\x95"),
    Everyday("dds", (".dds",), rb"DDS \x7c\0\0\0"),
    Everyday("pcx", (".pcx",), rb"\x0a[\0\x02\x03\x05]\x01[\x01\x08]"),
    # Not SGI's 16 bits, of which Pillow keeps 8.
    Everyday("sgi", (".sgi",), rb"\x01\xda[\0\x01]\x01"),
    # TGA has no signature, only fields with few valid values, so it is tried last.
    Everyday(
        "tga",
        (".tga",),
        rb".(\0[\x02\x03\x0a\x0b].{5}|\x01[\x01\x09].{4}[\x10\x18\x20]).{8}[\x08\x10\x18\x20][\0-\x3f]",
        (1, 2, 3, 4),
        65535,
    ),
)
