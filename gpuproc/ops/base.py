"""What every operation provides. The engine, the command line and the array functions know no more."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.stereo.encoding import Encoding

Image = TypeVar("Image")
Op = TypeVar("Op", bound="Operation")
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Facts:
    """What an operation learnt from the pixels: its finding, if it measures, and what to warn of."""

    value: Any = None
    warnings: tuple[str, ...] = ()


@dataclass(slots=True)
class Outcome(Generic[Image]):
    """What an operation made of one image.

    `facts` may wait for the device, so it is called as late as possible. It raises InputError when the
    pixels themselves turn out to be unusable; `images` are then to be thrown away.
    """

    images: list[Image]
    facts: Callable[[], Facts] = Facts


@dataclass(slots=True)
class Call(Generic[Op]):
    """One image of a batch, with the operation as `for_file` settled it."""

    op: Op
    image: DeviceImage
    companion: DeviceImage | None = None


class Reading(NamedTuple):
    """How a step reads its input as disparities: in the encoding given, and whether their scale matters."""

    encoding: Encoding | str | None
    scale_matters: bool = True


class Operation(ABC):
    """A frozen dataclass that raises UsageError for options that cannot work."""

    @property
    def suffixes(self) -> tuple[str, ...]:
        """What each output adds to the file's stem. Only a step with exactly one can have a next step."""
        return ("",)

    @property
    def extension(self) -> str | None:
        """The file type written unless another is asked for; None keeps that of the step before."""
        return None

    @property
    def notice(self) -> str | None:
        """A choice made for the user that is worth saying, once a run."""
        return None

    @property
    def reading(self) -> Reading | None:
        """None if the step takes the stored values as they are."""
        return None

    @property
    def blends(self) -> bool:
        """Whether a value that it makes is mixed from several pixels."""
        return False

    def check_after(self, earlier: Sequence["Operation"]) -> None:  # noqa: B027
        """Raise UsageError if this step makes no sense after those."""

    def for_file(self, path: str, relative: str) -> Self:
        """This operation with whatever depends on the input's name looked up."""
        return self

    def companion_path(self, path: str, relative: str) -> str | None:
        """The second image that this input needs, such as its mask."""
        return None

    def side_inputs(self, path: str, relative: str) -> list[str]:
        """Every other file that is read for this input, so that no output replaces it."""
        companion = self.companion_path(path, relative)
        return [] if companion is None else [companion]

    @abstractmethod
    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        """One spec a suffix, or InputError if the input is unfit. A cloud's width is its greatest."""

    def scratch_bytes(self, source: Spec) -> int:
        """The most device memory that `cuda` takes for this image, beyond its outputs and 4 KiB."""
        return 0

    @abstractmethod
    def cpu(self, image: Array, companion: Array | None = None) -> Outcome[Array]: ...

    @abstractmethod
    def cuda(self, lane: Lane, calls: Sequence[Call[Self]]) -> list[Outcome[DeviceImage]]:
        """Queue the work for a batch of any mix of sizes and types, all accepted by `outputs`."""


def group_indices(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """Positions by key: the images of a batch that one kernel instantiation can take together."""
    groups: dict[Key, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return groups


def device_bytes(op: Operation, source: Spec, outputs: Sequence[Spec]) -> int:
    """All the device memory that one image may take in one step."""
    return sum(spec.device_bytes for spec in outputs) + op.scratch_bytes(source) + 4096
