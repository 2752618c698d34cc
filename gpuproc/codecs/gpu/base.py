"""What takes files to images on the GPU, and back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gpuproc.codecs.base import Format, WriteOptions
from gpuproc.codecs.gpu.workers import Workers
from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Bytes, Spec
from gpuproc.cuda.gpu import Gpu
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.pinned import PinnedPool


@dataclass(frozen=True, slots=True)
class Host:
    """The host's side of a run: the threads, and their pinned buffers."""

    gpu: Gpu
    workers: Workers
    pinned: PinnedPool


@dataclass(slots=True)
class Output:
    image: DeviceImage
    format: Format
    options: WriteOptions


class Codec:
    """One of an ordered list. A run has its own instances, which its lanes share."""

    where = "gpu"

    def __init__(self, host: Host) -> None:
        self.host = host

    def pays(self, spec: Spec, files: int) -> bool:
        """Whether it beats the host on a run of so many images like this one, start-up included."""
        return True

    def reserved_bytes(self, spec: Spec) -> int:
        """The GPU memory that a library keeps, outside the lanes, once it has met such an image."""
        return 0

    def close(self) -> None:
        """Give back what was set up."""


class Decoder(Codec, ABC):
    @abstractmethod
    def takes(self, source: Source) -> bool: ...

    def scratch_bytes(self, source: Source) -> int:
        """The most of a lane's memory that it takes for this file, beyond the image and 1 KiB."""
        return 0

    def held_bytes(self, source: Source) -> int:
        """The host memory that this file takes until its whole batch is decoded."""
        return 0

    @abstractmethod
    def decode(
        self, lane: Lane, sources: Sequence[Source], images: Sequence[DeviceImage]
    ) -> Sequence[InputError | None]:
        """Fill the images, and say which it could not. Any work that is still queued is on the lane."""


class Encoder(Codec, ABC):
    @abstractmethod
    def takes(self, format: Format, spec: Spec) -> bool: ...

    def scratch_bytes(self, format: Format, spec: Spec) -> int:
        """The most of a lane's memory that it takes for this image, beyond 1 KiB."""
        return 0

    @abstractmethod
    def encode(self, lane: Lane, outputs: Sequence[Output]) -> Sequence[Iterable[Bytes] | None]:
        """Each file's pieces, to be drawn by a worker; None leaves it to the host."""
