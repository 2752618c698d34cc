"""The interfaces of the GPU decoders and encoders.

A codec has two halves. Workers do the work for each file, and a lane does the work for each batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuproc.codecs.base import Format, Header, WriteOptions
from gpuproc.core.spec import Array, Bytes, Column, Rectangle, Spec
from gpuproc.cuda.copying import Rows
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images

# Kernels read whole words, so they may read this many bytes past a file's end.
READ_PADDING = 8
# One file of a batch. `data`, `notes` and `target` are addresses on the GPU, each a multiple of 128.
# `target` and the five fields after it are the upright image to fill.
FILE = np.dtype(
    [
        (name, "i8")
        for name in (
            "data",
            "size",
            "notes",
            "target",
            "pitch",
            "width",
            "height",
            "channels",
            "sample_bytes",
        )
    ]
    + [("numbers", "i8", (4,))]
)


class Description(NamedTuple):
    """What a worker parsed from a file for its decoder: `numbers` for the lane, `notes` for the kernels."""

    numbers: tuple[int, int, int, int] = (0, 0, 0, 0)
    notes: bytes = b""


class Payloads(NamedTuple):
    """The place on the GPU of each image's encoded bytes."""

    rows: Rows


_NOTHING = Description()


class Decoder(ABC):
    """Decodes files on the GPU. Workers call `describe` for each file, and a lane calls `decode`."""

    where = "gpu"

    @abstractmethod
    def takes(self, header: Header, size: int) -> bool: ...

    def extent(self, header: Header, size: int) -> tuple[int, int]:
        """The offset and the size of the part of the file that is uploaded."""
        return 0, size

    def describe(self, header: Header, data: memoryview) -> Description:
        """Parse what `decode` needs from the file. Raise InputError to leave the file to the host."""
        return _NOTHING

    def narrowed(
        self, header: Header, description: Description, needed: Rectangle
    ) -> tuple[Rectangle, Description] | None:
        """A window that holds the needed pixels, and the description that decodes only it. None if it cannot.

        `scratch_bytes` and `decode` are then given the window's size in the place of the image's.
        """
        return None

    @abstractmethod
    def scratch_bytes(self, header: Header, size: int, description: Description) -> int:
        """The most lane memory that this file needs, beyond its bytes, its image and 1 KiB."""

    @abstractmethod
    def decode(self, lane: Lane, files: Array) -> Array:
        """Decode a table of FILE into its images. Return True for each file that is left to the host."""


class Encoder(ABC):
    """Encodes images on the GPU. A lane calls `encode`, and workers call `frame` for each file."""

    where = "gpu"

    @abstractmethod
    def takes(self, format: Format, spec: Spec) -> bool: ...

    def scratch_bytes(self, format: Format, spec: Spec) -> int:
        """The most lane memory that this image needs, beyond 1 KiB."""
        return 0

    @abstractmethod
    def encode(self, lane: Lane, images: Images, format: Format, options: WriteOptions) -> Payloads | None:
        """Encode the images, or return None to leave them to the host. Work may still be queued."""

    @abstractmethod
    def frame(
        self, payload: memoryview, spec: Spec, format: Format, options: WriteOptions
    ) -> Sequence[Bytes]:
        """Add the header and the ending to `payload`, and return the whole file in pieces."""


def targets_of(files: Array) -> tuple[Column, Column, Column, Column]:
    """The descriptors of the images to fill."""
    return files["target"], files["pitch"], files["width"], files["height"]


def by_type(files: Array, keys: Column = 0) -> Iterator[tuple[Array, Images]]:
    """Group the files by pixel type and key. Yield each group, and its images as unsigned samples."""
    kinds = (keys * 8 + files["channels"]) * 16 + files["sample_bytes"]
    for kind in set(kinds.tolist()):
        some = files[kinds == kind]
        ptr, pitch, width, height = targets_of(some)
        spec = Spec(width, height, kind // 16 % 8, np.dtype(f"u{kind % 16}"))
        yield some, Images(len(some), spec, ptr, pitch)
