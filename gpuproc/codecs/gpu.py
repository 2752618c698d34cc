"""What a codec provides for a run on the GPU.

Each has two halves: the work for each file, which workers do, and the work for each batch, which a lane does.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuproc.codecs.base import Format, Header, WriteOptions
from gpuproc.core.spec import Array, Bytes, Column, Spec
from gpuproc.cuda.copying import Rows
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images

# Kernels read whole words, and may look so many bytes past a file's end.
SLACK = 8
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
    """What a worker found in a file for its decoder: numbers for the lane, and notes for the kernels."""

    numbers: tuple[int, int, int, int] = (0, 0, 0, 0)
    notes: bytes = b""


class Payloads(NamedTuple):
    """Where the bytes that an encoder made of each image lie on the GPU."""

    rows: Rows


_NOTHING = Description()


class Decoder(ABC):
    where = "gpu"

    @abstractmethod
    def takes(self, header: Header, size: int) -> bool: ...

    def extent(self, header: Header, size: int) -> tuple[int, int]:
        """The offset and the size of the part of the file that is uploaded."""
        return 0, size

    def describe(self, header: Header, data: memoryview) -> Description:
        """Raises InputError to leave the file to the host."""
        return _NOTHING

    @abstractmethod
    def scratch_bytes(self, header: Header, size: int, description: Description) -> int:
        """The most of a lane's memory that it takes for this file, beyond its bytes, its image and 1 KiB."""

    @abstractmethod
    def decode(self, lane: Lane, files: Array) -> Array:
        """Fill the images of a table of FILE. Gives True for each that is left to the host."""


class Encoder(ABC):
    where = "gpu"

    @abstractmethod
    def takes(self, format: Format, spec: Spec) -> bool: ...

    def scratch_bytes(self, format: Format, spec: Spec) -> int:
        """The most of a lane's memory that it takes for this image, beyond 1 KiB."""
        return 0

    @abstractmethod
    def encode(self, lane: Lane, images: Images, format: Format, options: WriteOptions) -> Payloads | None:
        """None leaves the images to the host. Work may still be queued on the lane."""

    @abstractmethod
    def frame(
        self, payload: memoryview, spec: Spec, format: Format, options: WriteOptions
    ) -> Sequence[Bytes]:
        """The whole file, in pieces."""


def targets_of(files: Array) -> tuple[Column, Column, Column, Column]:
    """The descriptors of the images to fill."""
    return files["target"], files["pitch"], files["width"], files["height"]


def by_type(files: Array, keys: Column = 0) -> Iterator[tuple[Array, Images]]:
    """The files that share a pixel type and a key, and their images as unsigned samples."""
    kinds = (keys * 8 + files["channels"]) * 16 + files["sample_bytes"]
    for kind in set(kinds.tolist()):
        some = files[kinds == kind]
        ptr, pitch, width, height = targets_of(some)
        spec = Spec(width, height, kind // 16 % 8, np.dtype(f"u{kind % 16}"))
        yield some, Images(len(some), spec, ptr, pitch)
