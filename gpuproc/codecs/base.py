"""What every file format provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpuproc.choices import SUBSAMPLINGS
from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Bytes, Spec

# read(offset, size) gives up to `size` bytes of the file, fewer only at its end.
ReadAt = Callable[[int, int], bytes]


@dataclass(frozen=True, slots=True)
class RawLayout:
    """Where uncompressed pixels lie in a file: packed rows of interleaved channels."""

    offset: int
    bottom_up: bool = False
    big_endian: bool = False


class Header(NamedTuple):
    """What a file's first bytes say.

    `spec` describes the pixels as they are delivered: upright, in native byte order, palettes expanded.
    `raw` is set when the stored bytes are those pixels. `plain` marks a PNG of 8 or 16 bits with no
    palette, tRNS or interlacing, and an 8-bit Huffman JPEG in grey or YCbCr.
    `samplings` has a JPEG's sampling factors, a byte for each component.
    `segments` is set for a TIFF whose strips or tiles hold those pixels in a form that the GPU takes.
    """

    format: "Format"
    spec: Spec
    orientation: int = 1
    icc_profile: bytes | None = None
    raw: RawLayout | None = None
    plain: bool = False
    samplings: bytes = b""
    progressive: bool = False
    segments: Any = None


@dataclass(frozen=True, slots=True)
class Palette:
    """Red, green and blue for each id from 0, and alpha for the first few. Ids past the end are black."""

    colors: bytes
    alphas: bytes = b""

    def __post_init__(self) -> None:
        if len(self.colors) not in range(3, 769, 3) or 3 * len(self.alphas) > len(self.colors):
            raise ValueError("a palette has 1 to 256 colours of three bytes, and at most an alpha for each")


class WriteOptions(NamedTuple):
    """With a `palette`, a PNG of one-channel uint8 holds ids. Other images and formats ignore it."""

    quality: int = 95
    subsampling: str = "420"
    icc_profile: bytes | None = None
    palette: Palette | None = None


def subsampling_named(value: str | int) -> str:
    """The name is all digits, so callers may well give it as a number."""
    if str(value) not in SUBSAMPLINGS:
        raise UsageError(f"subsampling is one of {', '.join(SUBSAMPLINGS)}; got {value!r}")
    return str(value)


class Format(ABC):
    """Bytes to pixels and back on the host. Thread-safe; a bad file raises InputError and nothing else."""

    name: str
    extensions: tuple[str, ...]

    @abstractmethod
    def matches(self, start: bytes) -> bool:
        """Whether a file whose first 32 bytes are `start` is of this format."""

    @abstractmethod
    def read_header(self, read: ReadAt, file_size: int) -> Header: ...

    @abstractmethod
    def decode(self, data: Bytes, header: Header) -> Array:
        """The whole file to a C-contiguous array of `header.spec`."""

    @abstractmethod
    def holds(self, spec: Spec) -> bool:
        """Whether such an image can be written with nothing clipped, narrowed or dropped."""

    @abstractmethod
    def encode(self, image: Array, options: WriteOptions) -> Sequence[Bytes]:
        """The file's bytes, in pieces."""

    def raw_prefix(self, spec: Spec) -> tuple[bytes, RawLayout] | None:
        """The header and pixel layout, where a file is no more than those two."""
        return None
