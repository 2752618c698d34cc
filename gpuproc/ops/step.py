"""The contract between a step and the engine, the command line and the array functions."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.gpu import Buffer
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images
from gpuproc.ops.pixels.elements import as_element
from gpuproc.stereo.encoding import Encoding

if TYPE_CHECKING:
    from gpuproc.ops.geometry.sampling import Sampling
    from gpuproc.ops.interface.shared_options import Fill

# For the padding of a step's allocations, and its small tables.
_SLACK_BYTES = 4096
# What a CPU form that imports Numba takes at the least, which is more than CUDA's start.
NUMBA_START_SECONDS = 0.7


class Findings(NamedTuple):
    """A step's finding for one image, if it measures, and its warnings."""

    value: Any = None
    warnings: tuple[str, ...] = ()


@dataclass(slots=True)
class Outcome:
    """What a step made of one image.

    `findings` may wait for the device, so it is called as late as possible. It raises InputError when the
    pixels turn out to be unusable; `images` are then to be thrown away.
    """

    images: list[Any]
    findings: Callable[[], Findings] = Findings


@dataclass(slots=True)
class Operands:
    """A step's input on the GPU. `values` has a row for each image, from `Step.values`.

    `companions` are the images' first companions, and `further` has a table for each of the others. Images
    may share a companion's memory, so it is only to be read.
    """

    images: Images
    values: Array
    members: tuple[Images, ...] = ()

    @property
    def member(self) -> Images | None:
        return self.members[0] if self.members else None


@dataclass(slots=True)
class Queued:
    """The work that a step has queued on a lane: a table of images for each suffix, and what it counts.

    Each of `tallies` has one record an image. `findings` takes an image's records as bytes, and is pickled to
    run in a worker. It raises InputError as `Outcome.findings` does.
    """

    images: list[Images]
    tallies: tuple[Buffer, ...] = ()
    findings: Callable[..., Findings] = Findings


class Summary(Protocol):
    """A step's findings over many files. Parts merge in any order, across batches and machines."""

    def add(self, index: int, path: str, finding: Any) -> None:
        """`index` is the file's place among the run's inputs."""

    def merge(self, other: Self) -> None: ...


@runtime_checkable
class Total(Protocol):
    """A summary that means nothing unless every file is in it."""

    def expect(self, files: int) -> None:
        """Told, before it is read, how many files there were, those that failed or are lacking included."""


class Reading(NamedTuple):
    """How a step reads its input as disparities: in the encoding given, and whether their scale matters.

    A step that `only_shows` them is right whatever size of image they were measured in. After one that
    `makes_lengths`, such as depths, the values no longer depend on the size.
    """

    encoding: Encoding | str | None
    scale_matters: bool = True
    only_shows: bool = False
    makes_lengths: bool = False


class PixelMap(NamedTuple):
    """`x_in = ax x_out + bx` and `y_in = ay y_out + by`, with pixel centres at whole numbers."""

    ax: float = 1
    bx: float = 0
    ay: float = 1
    by: float = 0

    def then(self, later: "PixelMap") -> "PixelMap":
        return PixelMap(
            self.ax * later.ax, self.ax * later.bx + self.bx, self.ay * later.ay, self.ay * later.by + self.by
        )


# The steps that a file has been through, each with its input.
History = Sequence[tuple["Step", Spec]]


class SideFiles(NamedTuple):
    """The `contents` of one file for each of a chain's outputs."""

    contents: tuple[bytes, ...] = ()
    notices: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class SideOutput(Protocol):
    """A small file beside each of a chain's outputs, with its stem. It is made from headers, not pixels.

    Messages name it by its `flag`.
    """

    flag: str
    extension: str

    def inputs(self, path: str, relative: str) -> list[str]:
        """The files that are read for this input, so that no output replaces them."""

    def find(self, path: str, relative: str) -> Hashable:
        """All that depends on the input's name. Where it is equal, inputs of a shape share files."""

    def make(self, found: Any, history: History, outputs: Sequence[Spec]) -> SideFiles:
        """`history` is the whole chain. Raises InputError if `found` does not suit the input."""


class Step(ABC):
    """A frozen dataclass that raises UsageError for options that cannot work.

    A step in `<folder>/step.py` inherits its fields from `options.py`, and has its two forms in `cpu.py` and
    `cuda.py`.
    """

    _folder: ClassVar[str | None] = None
    # How the companion follows the pixels, in a step that comes after one that moves them.
    _sampling: "Sampling | None" = None

    def __init_subclass__(cls) -> None:
        folder, _, module = cls.__module__.rpartition(".")
        if module == "step":
            cls._folder = folder

    @property
    def name(self) -> str:
        """What messages call it."""
        return type(self).__name__.lower()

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

    @property
    def reads(self) -> tuple[str, ...]:
        """The files that were read to make the step, such as a kernel. No output may replace them."""
        return ()

    @property
    def side_output(self) -> SideOutput | None:
        """At most one step of a chain has one."""
        return None

    def check_after(self, earlier: Sequence["Step"]) -> None:  # noqa: B027
        """Raise UsageError if this step makes no sense after those."""

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:  # noqa: B027
        """Refuse to make a larger image: UsageError with no `source`, and InputError for that one."""

    def joined(self, later: "Step") -> "Step | None":
        """One step that gives the same result as this one and then `later`, with less work."""
        return None

    def after(self, earlier: Sequence["Step"]) -> Self:
        """This step as it runs after those."""
        moves = any(overrides(step, "maps") for step in earlier)
        if not (moves and overrides(self, "companion_path")) or any(map(varies, earlier)):
            return self
        from gpuproc.ops.geometry.sampling import Sampling

        return self._with(_sampling=Sampling())

    def following(self, earlier: History, source: Spec, *companions: Spec) -> tuple[Self, tuple[Spec, ...]]:
        """This step for a file that has been through those, and its companions as `outputs` takes them."""
        if self._sampling is None or not companions:
            return self, companions
        sampling = self._sampling.of(companions[0], earlier, source)
        return self._with(_sampling=sampling), (sampling.made or companions[0], *companions[1:])

    def _with(self, **state: Any) -> Self:
        """Not dataclasses.replace, which would check the options and read their files again."""
        settled = copy.copy(self)
        vars(settled).update(state)
        return settled

    def for_file(self, path: str, relative: str) -> Self:
        """This step, with whatever depends on the input's name looked up."""
        return self

    @property
    def takes_ids(self) -> bool | None:
        """Whether a palette image is to be read as ids, not colours. None leaves it to the next step."""
        return False

    def for_tags(self, tags: Tags, source: Spec) -> Self:
        """This step, for pixels of that meaning. Of `source` it may use only the channels and the type."""
        return self

    def nodata_caution(self, tags: Tags, source: Spec) -> str | None:
        return None

    def companion_caution(self, tags: Tags, companion: Spec) -> str | None:
        """Asked of a first companion that has a no-data value."""
        return None

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        """What is still true of the outputs. A place on earth is moved afterwards, by `maps`."""
        return Tags(geo=tags.geo)

    def for_position(self, position: int) -> "Step":
        """This step for the file at that place in the run, such as with its own random draws.

        Only `values` and `cpu` are asked of it, so its outputs and its memory must be within this one's.
        """
        return self

    def companion_path(self, path: str, relative: str) -> str | None:
        """The second image that this input needs, such as its mask. It follows the input's pixels."""
        return None

    def companion_paths(self, path: str, relative: str) -> tuple[str, ...]:
        """For a step that needs several. `outputs` and the "cpu" form take each as one more argument."""
        companion = self.companion_path(path, relative)
        return () if companion is None else (companion,)

    @property
    def shared_companions(self) -> tuple[str, ...]:
        """The companions that every input has in common, which are then decoded once and kept."""
        return ()

    def side_inputs(self, path: str, relative: str) -> list[str]:
        """Every other file that is read for this input, so that no output replaces it."""
        return list(self.companion_paths(path, relative))

    def caution(self, path: str) -> str | None:
        """A warning that the input's absolute path calls for. Not asked after a step with a `reading`."""
        return None

    def lacking(self, paths: Sequence[str], relatives: Sequence[str]) -> dict[str, str]:
        """The files for which these inputs, all of a run's, are not enough. Each fails, with its cause."""
        return {}

    @abstractmethod
    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        """One spec a suffix, or InputError if the input is unfit. A cloud's width is its greatest."""

    def maps(self, source: Spec) -> list[PixelMap]:
        """Where the pixels of each output lie in the input."""
        return [PixelMap()] * len(self.suffixes)

    def padding(self, source: Spec) -> "Fill | None":
        """The value of the border that it puts around such an image, if it does."""
        return None

    def values(self, source: Spec) -> tuple[float, ...]:
        """The numbers that differ from file to file, for `Operands.values`."""
        return ()

    def summary(self) -> Summary | None:
        """An empty summary, if the step's findings can be reduced."""
        return None

    @property
    def survey(self) -> "Step | None":
        """A step to run in this one's place over all the inputs first. Its summary goes to `surveyed`."""
        return None

    def surveyed(self, summary: Any) -> Self:
        return self

    def preload(self, form: str) -> None:
        """Import the "cpu" or "cuda" form, so that forked workers need not."""
        if self._folder is not None:
            _form(self._folder, form)

    def cpu_seconds(self, source: Spec) -> float:
        """About how long `cpu` takes on one core. `--device auto` chooses by it."""
        return 3e-9 * source.nbytes

    def cpu(self, image: Array, companion: Array | None = None, *further: Array) -> Outcome:
        if self._sampling and companion is not None:
            companion = self._sampling.cpu(companion)
        return _form(self._folder, "cpu").run(self, image, *[companion] * (companion is not None), *further)

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        """Queue the work for images of any mix of sizes, all accepted by `outputs`."""
        if self._sampling and operands.members:
            operands = self._sampling.cuda(lane, operands)
        return _form(self._folder, "cuda").run(self, lane, operands)

    def scratch_bytes(self, source: Spec) -> int:
        """The most device memory that `cuda` takes for this image, beyond its outputs and 4 KiB."""
        return _form(self._folder, "cuda").scratch_bytes(self, source)


@cache
def _form(folder: str, name: str) -> ModuleType:
    return import_module(f"{folder}.{name}")


def overrides(step: Step, *methods: str) -> bool:
    """Most steps override none of the methods that take a path, and need not be asked about each file."""
    return any(getattr(type(step), name) is not getattr(Step, name) for name in methods)


def finite_nodata(tags: Tags, source: Spec) -> float | None:
    """A no-data value that such pixels can have, and that would pass for a number."""
    held = None if tags.nodata is None else as_element(tags.nodata, source.dtype)
    return held if held is not None and math.isfinite(held) else None


def varies(step: Step) -> bool:
    """Whether files of one shape may be treated differently, so that `maps` does not hold for each."""
    return overrides(step, "for_position")


def device_values(step: Step, source: Spec) -> tuple[float, ...]:
    """An image's row of `Operands.values`."""
    sampling = step._sampling
    return (*step.values(source), *sampling.values) if sampling and sampling.made else step.values(source)


def device_bytes(step: Step, source: Spec, outputs: Sequence[Spec]) -> int:
    """All the device memory that one image may take in one step."""
    if step._sampling and step._sampling.made:
        outputs = [*outputs, step._sampling.made]
    return sum(spec.device_bytes for spec in outputs) + step.scratch_bytes(source) + _SLACK_BYTES
