"""Base classes for random steps that choose some parameters for each image, and then apply them."""

from abc import abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.ops.augment.draws import RandomStep
from gpuproc.ops.geometry.placement import Placement
from gpuproc.ops.geometry.resampling import Resampling, fill_for
from gpuproc.ops.geometry.rounding import rounding_of
from gpuproc.ops.geometry.window import Window
from gpuproc.ops.step import UNCHANGED, Geometric, Outcome, Step
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import DATA, PICTURE, UNKNOWN, Fill, Kind
from gpuproc.samples.rounding import Rounding

Chosen = TypeVar("Chosen")


class Choosing(Generic[Chosen], RandomStep):
    """Its `cuda` gets the `values_of` each image's parameters."""

    @abstractmethod
    def choose(self, position: int, source: Spec) -> Chosen:
        """The parameters for the sample at that place in the run. They depend only on the image's size."""

    @abstractmethod
    def values_of(self, chosen: Chosen) -> tuple[float, ...]: ...

    @abstractmethod
    def apply(self, chosen: Chosen, image: Array) -> Outcome:
        """The CPU form."""

    def made_by(self, chosen: Chosen, source: Spec) -> Spec:
        return self.outputs(source)[0]

    def drawn(self, position: int) -> Step:
        return _Drawn(self, position)

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [source]

    def _set(self, **checked: Any) -> None:
        """Store checked arguments in a frozen step."""
        vars(self).update(checked)


class Moving(Choosing[Chosen], Resampling):
    """One that moves pixels. Its own `outputs` are the largest that it can draw."""

    labels = False
    encoding = None

    @abstractmethod
    def geometry_of(self, chosen: Chosen, source: Spec) -> Geometry: ...

    def drawn(self, position: int) -> Step:
        return DrawnMove(self, position)

    def geometry(self, source: Spec) -> list[Geometry]:
        """That of the first sample. The engine asks the drawn step instead."""
        return [self.geometry_of(self.choose(0, source), source)]


class Retouching(Choosing[Chosen]):
    """One that changes the values of 8-bit pictures. It leaves masks, depths and disparities alone."""

    # Whether it also suits values that are not colours.
    takes_data = False

    def takes(self, kind: Kind) -> Kind:
        if not self.takes_data:
            check_not_data(self, kind)
        return kind

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        if not (is_picture(image.kind) or (self.takes_data and image.kind.name == DATA)):
            return UNCHANGED
        check_eight_bits(self, image)
        return self

    def tags_after(self, tags: Tags, source: Spec) -> Tags:
        return retouched_tags(tags)


def is_picture(kind: Kind) -> bool:
    return kind.name in (UNKNOWN, PICTURE) and not kind.is_follower


def check_not_data(step: Step, kind: Kind) -> None:
    if kind.name == DATA and not kind.is_inferred:
        raise UsageError(f"{type(step).__name__} changes colours, and the kind data has none")


def check_eight_bits(step: Step, image: ImageInfo) -> None:
    if image.spec.dtype != np.uint8 or image.kind.tags.white:
        raise InputError(
            f'{type(step).__name__} takes images of 8 bits: put Convert(type="uint8") before it',
            kind="mismatch",
        )


def retouched_tags(tags: Tags) -> Tags:
    """The values have changed, so none of them marks a hole or stands for a measurement any longer."""
    return tags._replace(nodata=None, palette=None, bands=None)


def border_of(image: ImageInfo, fill: Fill | None) -> Fill | None:
    """A step's `fill` is for pictures. Where it is 0, as by default, a file's no-data value comes first."""
    return fill_for(image, None if image.kind.takes_nearest else fill or None)


class _Drawn(Step):
    """A step for one sample. It is cheap to make, and chooses once, when it is first asked."""

    _size = None

    def __init__(self, step: Any, position: int) -> None:
        self.step, self.position = step, position

    def chosen(self, source: Spec) -> Any:
        if self._size != (size := (source.width, source.height)):
            self._chosen, self._size = self.step.choose(self.position, source), size
        return self._chosen

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [self.step.made_by(self.chosen(source), source)]

    def values(self, source: Spec) -> tuple[float, ...]:
        return self.step.values_of(self.chosen(source))

    def cpu(self, image: Array, *members: Array) -> Outcome:
        return self.step.apply(self.chosen(Spec.of(image)), image)


class DrawnMove(_Drawn, Geometric):
    @property
    def changes_values(self) -> bool:  # type: ignore[override]
        return self.step.changes_values

    def geometry(self, source: Spec) -> list[Geometry]:
        return [self.step.geometry_of(self.chosen(source), source)]

    def rounding(self, source: Spec) -> Rounding | None:
        chosen = self.chosen(source)
        return rounding_of(chosen) if isinstance(chosen, Window | Placement) else None

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        self.step.check_limit(max_pixels, source)
