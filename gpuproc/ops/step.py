"""The contract between a step and the engine, the command line and the array functions.

`Step` is what every step provides. The small classes after it are for the steps that do more: they move
pixels, measure, make several outputs, match two views, draw random numbers, or need a first pass.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.records import record
from gpuproc.core.spec import Array, Rectangle, Spec
from gpuproc.core.tags import Tags
from gpuproc.cuda.gpu import Buffer, Gpu
from gpuproc.cuda.lane import Lane
from gpuproc.cuda.tables import Images
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DATA, DISPARITY, PICTURE, UNKNOWN, Fill, Kind
from gpuproc.samples.needs import Need
from gpuproc.samples.rounding import Rounding
from gpuproc.stereo.encoding import RAW

# For the padding of a step's allocations, and its small tables.
_SLACK_BYTES = 4096


class Findings(NamedTuple):
    """What a step measured in one image, if it measures, and its warnings.

    With a `failure` the sample is reported as failed, but keeps its findings and its outputs.
    """

    value: Any = None
    warnings: tuple[str, ...] = ()
    failure: str | None = None


@record
class Outcome:
    """What a step made of one image.

    `findings` may wait for the device, so it is called as late as possible. It raises InputError if the
    pixels turn out to be unusable; `images` are then thrown away.
    """

    images: list[Any]
    findings: Callable[[], Findings] = Findings


@record
class Operands:
    """A step's input on the GPU: many images of one type, in any mix of sizes.

    `values` has a row for each image, from `Step.values`. `members` has a table for each image that the step
    needs. Several samples may share a member's memory, so it is only to be read.
    """

    images: Images
    values: Array
    members: tuple[Images, ...] = ()

    @property
    def member(self) -> Images | None:
        return self.members[0] if self.members else None


@record
class Queued:
    """The work that a step has queued on a lane: a table of images for each output, and what it counts.

    `tallies` are tables of counts on the device, with one record for each image. `findings` takes an
    image's records as bytes, and is pickled to run in a worker.
    It raises InputError as `Outcome.findings` does.
    """

    images: list[Images]
    tallies: tuple[Buffer, ...] = ()
    findings: Callable[..., Findings] = Findings


class Step(ABC):
    """A frozen dataclass of options. Making one raises UsageError if they cannot work.

    A step in `<folder>/step.py` inherits its fields from `options.py`, and has its two forms in `cpu.py` and
    `cuda.py`. Only `outputs` has no default.
    """

    _folder: ClassVar[str | None] = None

    # The other members of a sample that it reads, such as a mask.
    needs: tuple[Need, ...] = ()
    # A choice that was made for the user and is worth saying, once in a run.
    notice: str | None = None

    def __init_subclass__(cls) -> None:
        folder, _, module = cls.__module__.rpartition(".")
        if module == "step" and cls.__module__ != __name__ and "_folder" not in vars(cls):
            cls._folder = folder

    @property
    def name(self) -> str:
        """What messages call it."""
        return type(self).__name__.lower()

    # ---- Before any file is opened

    def check_after(self, earlier: Sequence["Step"]) -> None:
        """Raise UsageError if it cannot follow these steps, or lacks something that they do not hand on."""
        return

    def takes(self, kind: Kind) -> Kind:
        """The input's kind, with what this step's options say about it. Raises UsageError if it is unfit."""
        return kind

    def makes(self, kind: Kind) -> Kind:
        """The kind of the outputs, given the one that `takes` returned."""
        return kind

    def joined(self, later: "Step") -> "Step | None":
        """One step that gives the same result as this one and then `later`, with less work."""
        return None

    # ---- From a sample's headers. These raise InputError if the sample is unfit.

    def bind(self, image: ImageInfo, *members: Any) -> "Step":
        """This step, set up for that image. It returns UNCHANGED if it has nothing to do.

        `members` has an ImageInfo or a loaded value for each of `needs` that has a `find`. On the GPU, one
        launch takes all the images of one kind, type and number of channels. For that launch the step is
        bound again, to a 1 x 1 image and no members. So whatever depends on an image's size or members must
        reach `cuda` through `values`.
        """
        return self

    @abstractmethod
    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        """The shape and type of each image that it makes. A point cloud is one row, of its most points."""

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        """Which of the file's tags, such as its no-data value, still hold. The engine moves its position."""
        return Tags()

    def values(self, source: Spec) -> tuple[float, ...]:
        """The numbers that differ from image to image, for `Operands.values`."""
        return ()

    def cpu_seconds(self, source: Spec) -> float:
        """About how long `cpu` takes on one core. `--device auto` chooses by it."""
        return 3e-9 * source.nbytes

    def scratch_bytes(self, source: Spec) -> int:
        """The most device memory that `cuda` takes for this image, beyond its outputs and 4 KiB."""
        measure = self._folder and getattr(form_of(self, "cuda"), "scratch_bytes", None)
        return measure(self, source) if measure else 0

    # ---- The work

    def cpu(self, image: Array, *members: Array) -> Outcome:
        return form_of(self, "cpu").run(self, image, *members)

    def cuda(self, lane: Lane, operands: Operands) -> Queued:
        """Queue the work on the lane, and do not wait for it."""
        return form_of(self, "cuda").run(self, lane, operands)

    def _with(self, **state: Any) -> Self:
        """A changed copy. `dataclasses.replace` would check the options and read their files again."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **state)
        return changed


class _Unchanged(Step):
    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [source]


UNCHANGED: Step = _Unchanged()


class Geometric(Step):
    """A step that moves pixels. It states its geometry, and the rest of the sample follows.

    Its own two forms get only the images that it `handles`. For the others, such as masks and disparities,
    the engine takes the nearest pixel by the geometry, and keeps their values true.
    """

    # Whether it enlarges or shrinks the image, so that disparities would have to change too.
    scales = False
    # False if its options leave every pixel in its place.
    moves_pixels = True
    # True if it may change the values too, even where its geometry is the identity.
    changes_values = False

    @abstractmethod
    def geometry(self, source: Spec) -> list[Geometry]:
        """Where the pixels of each output lie in the input."""

    def rounding(self, source: Spec) -> Rounding | None:
        """How it finds a mask's nearest pixel. None if it rounds the positions that its geometry gives."""
        return None

    def handles(self, image: ImageInfo) -> bool:
        return image.kind.name in (UNKNOWN, PICTURE, DATA)

    def makes(self, kind: Kind) -> Kind:
        return kind._replace(scaled_by=self.name) if self.scales and kind.name == UNKNOWN else kind

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return tags

    def border_fill(self, dtype: np.dtype[Any]) -> Fill | None:
        """What its forms write where the geometry leaves the input. None stands for 0."""
        return None

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        """Refuse to make a larger image: UsageError with no `source`, and InputError for that one."""


class Narrowing(Geometric):
    """A step that reads only a part of its input. A GPU decoder may then make little more than that part."""

    @abstractmethod
    def reads(self, values: tuple[float, ...]) -> Rectangle:
        """The pixels that it reads of an image. `values` start with its own, and may go on."""

    @abstractmethod
    def values_from(self, values: tuple[float, ...], x: int, y: int) -> tuple[float, ...]:
        """The `values` for a part of that image, whose first pixel is (x, y)."""


class Stereo(Step):
    """A step that gives later steps a camera or a view, or takes one from earlier steps."""

    # True if its `hands_on` gives the later steps a camera.
    has_camera = False
    # True if it takes the left view of an earlier `Matching` step, as its last member.
    takes_colors = False
    # What it multiplies the depths that it makes by.
    depth_scale: float = 1

    def hands_on(self, made: ImageInfo) -> ImageInfo:
        """Each output as the later steps get it. A bound step may add a camera, for example."""
        return made


class Remapping(Stereo):
    """A step that moves pixels by a map, which no `Geometry` can state. It runs on every image of a sample.

    Its one member is its calibration, or None if that is shared. For the later steps, its output is the image
    that the chain starts from, and it hands on that image's camera.
    Its CUDA form may leave maps in `Lane.kept`.
    """

    has_camera = True

    def hands_on(self, made: ImageInfo) -> ImageInfo:
        return ImageInfo.of(made.spec, made.kind)._replace(is_right=made.is_right, is_remapped=True)

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        """As for a `Geometric` step."""


class Matching(Stereo):
    """A step that makes the left view's disparities of both views. The right view ends with it.

    Its last member is the right view, which has the left one's size and has been through the same steps.
    The step itself or an earlier one asks for it, with `samples.views.right_view` among its `needs`.
    """

    def check_after(self, earlier: Sequence[Step]) -> None:
        if not any(need.is_view for step in (*earlier, self) for need in step.needs):
            raise UsageError(f"{self.name} needs the right views: give --right FILE or --right FOLDER")

    def takes(self, kind: Kind) -> Kind:
        if kind.name not in (UNKNOWN, PICTURE, DATA):
            raise UsageError(
                f"{self.name} needs pictures, and it is given {kind.noun}. --kind is that of the chain's"
                " inputs, and a later step does not need it"
            )
        return kind

    def makes(self, kind: Kind) -> Kind:
        return Kind(DISPARITY, RAW, extension=".pfm")


class Summary(Protocol):
    """A step's findings over many files. Parts merge in any order, across batches and machines."""

    def add(self, index: int, path: str, finding: Any) -> None:
        """`index` is the file's place among the run's inputs."""

    def merge(self, other: Self) -> None: ...


@runtime_checkable
class Total(Protocol):
    """A summary that means nothing unless every file is in it."""

    def expect(self, files: int) -> None:
        """Told, before it is read, how many files there were, with those that failed or are missing."""


class Measuring(Step):
    """A step with a finding for each image. If it makes no image, its input goes on to the next step.

    With `needs_every_input`, a run cannot be resumed: an output that exists does not say what was found.
    """

    makes_images = False
    needs_every_input = False

    @abstractmethod
    def summary(self) -> Summary:
        """An empty summary."""


class Hardware(NamedTuple):
    """What a step may use to conclude. `memory` is the user's budget, if any."""

    gpu: Gpu | None
    memory: int | None
    cores: int


class Concluding(Measuring):
    """A step whose findings are complete only when all the inputs are measured."""

    needs_every_input = True

    @abstractmethod
    def concluded(self, summary: Any, failures: list[tuple[str, str]], hardware: Hardware) -> Any:
        """The findings of the whole run. `failures` has the name and the cause of each input that failed."""


class Splitting(Step):
    """A step that may make several images of one. The steps after it run on each."""

    @abstractmethod
    def suffixes(self, source: Spec | None) -> tuple[str, ...]:
        """What each output adds to the sample's name.

        With no `source` it gives the names to reserve. There `core.names.NUMBER` stands for any number, if
        only the header tells how many outputs there are.
        """


class Part(NamedTuple):
    """One output of a `Tiling` step, and the step that makes it. Beyond `inner` pixels it is border."""

    suffix: str
    step: Geometric
    inner: tuple[int, int]


class Tiling(Splitting):
    """A step whose outputs are each cut from a part of the image, so a large image can be read by windows.

    The engine runs its parts in its place. They all get the launch of its `bind`.
    """

    @property
    @abstractmethod
    def skips_empty(self) -> bool:
        """Whether the outputs with no content are left out."""

    @abstractmethod
    def parts(self, source: Spec, window: Rectangle | None = None) -> list[Part]:
        """All the outputs, or those of one of its windows. Their steps then get only that window."""

    @abstractmethod
    def windows(
        self, source: Spec, piece: tuple[int, int], most_pixels: int, most_wide: int
    ) -> list[Rectangle]:
        """Each part lies in one of these. The file is decoded in pieces of that width and height.

        A window has about `most_pixels`, or up to `most_wide` where that saves decoding a piece again.
        """


class Random(Step):
    """A step that draws random numbers for each sample. All the members of a sample get the same draws."""

    # Whether the size of its output depends on the draws.
    draws_size = False
    occurrence = 0

    @abstractmethod
    def drawn(self, position: int) -> Step:
        """This step for the sample at that place in the run. It must fit the memory of this one."""

    @abstractmethod
    def drawing_by(self, identify: Callable[[int], tuple[int, int, int]]) -> Step:
        """This step, told how a position in a run gives the seed, the epoch and the sample's index."""

    def numbered(self, occurrence: int) -> Step:
        """This step, told how many of its type come before it, so that its draws differ from theirs."""
        return self._with(occurrence=occurrence)


class Compound(Random):
    """A step that stands for other steps. The engine runs those in its place."""

    @property
    @abstractmethod
    def parts(self) -> tuple[tuple[Step, ...], ...]:
        """Its lists of steps."""

    @abstractmethod
    def mapped(self, change: Callable[[Step], Step]) -> Self:
        """This step, with `change` applied to each of the steps in its parts."""

    @abstractmethod
    def taken(self, position: int) -> tuple[tuple[str, int | None], ...]:
        """For each output of the sample at that place, its suffix and the part that makes it, if any does."""

    def drawn(self, position: int) -> Step:
        return self

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [source]


class Surveying(Step):
    """A step whose options may depend on all the inputs, which are then read twice."""

    @abstractmethod
    def survey(self) -> Measuring | None:
        """The step to run in this one's place in a first pass, if it needs one."""

    @abstractmethod
    def surveyed(self, summary: Any) -> Step:
        """This step, settled by the summary of that pass."""


def form_of(step: Step, name: str) -> ModuleType:
    """The module of its "cpu" or "cuda" form."""
    return _form(step._folder, name)


@cache
def _form(folder: str, name: str) -> ModuleType:
    return import_module(f"{folder}.{name}")


def preload(step: Step, name: str) -> None:
    """Import a form, so that forked workers need not."""
    if step._folder is not None:
        form_of(step, name)


def kernel_package(step: Step) -> str:
    """Import a step's kernels, and return the name of their package."""
    preload(step, "cuda")
    return step._folder or type(step).__module__.rpartition(".")[0]


def device_bytes(step: Step, source: Spec, outputs: list[Spec]) -> int:
    """All the device memory that one image may take in one step."""
    return sum(spec.device_bytes for spec in outputs) + step.scratch_bytes(source) + _SLACK_BYTES
