"""All that a file's header settles about its way through the steps, worked out once for each shape."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from gpuproc.codecs import check_holds, format_for
from gpuproc.codecs.base import Format
from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Spec
from gpuproc.engine.chain import check_scale_is_known
from gpuproc.engine.messages import Recipe
from gpuproc.io.jobs import Job
from gpuproc.ops.base import Step

_REMEMBERED_ROUTES = 4096


class Stage(NamedTuple):
    """One step, as it is settled for a file."""

    step: Step
    input: Spec
    has_companion: bool
    outputs: list[Spec]


@dataclass(slots=True)
class Route:
    """There is no `format` if nothing is written. `on_gpu` is for the reader to fill in."""

    stages: list[Stage]
    outputs: list[Spec]
    format: Format | None
    notices: tuple[str, ...]
    on_gpu: Any = None


class Router:
    def __init__(self, recipe: Recipe) -> None:
        self._steps, self._max_pixels = recipe.steps, recipe.settings.max_pixels
        self._routes: dict[tuple[Any, ...], Route] = {}

    def open(self, job: Job) -> tuple[list[Source], Route]:
        """The input and its companions, and their route. Raises InputError if the headers rule it out."""
        path, relative, output, member = job
        sources = [Source.open(path, self._max_pixels, member)]
        spec, extension = sources[0].header.spec, output and output[output.rfind(".") :]
        key: tuple[Any, ...] = spec.width, spec.height, spec.channels, spec.dtype, extension
        steps, companions = list[Step](), list[Spec | None]()
        for step in self._steps:
            settled = step.for_file(path, relative)
            companion = None
            if (companion_path := settled.companion_path(path, relative)) is not None:
                sources.append(self._open_companion(companion_path))
                companion = sources[-1].header.spec
            if settled is not step or companion:
                # The route holds the settled step, so its identity is not given to another meanwhile.
                key += (len(steps), id(settled), companion)
            steps.append(settled)
            companions.append(companion)
        if (route := self._routes.get(key)) is None:
            route = _route(spec, steps, companions, extension)
            if len(self._routes) >= _REMEMBERED_ROUTES:
                self._routes.clear()
            self._routes[key] = route
        return sources, route

    def _open_companion(self, path: str) -> Source:
        try:
            return Source.open(path, self._max_pixels)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def blame(error: InputError, source: Source, sources: list[Source]) -> InputError:
    """The error, with the name of the file at fault if that is a companion."""
    return error if source is sources[0] else InputError(f"{source.path}: {error}")


def _route(spec: Spec, steps: list[Step], companions: list[Spec | None], extension: str | None) -> Route:
    stages: list[Stage] = []
    outputs = [spec]
    for step, companion in zip(steps, companions, strict=True):
        check_scale_is_known(step, [(stage.step, stage.input) for stage in stages])
        stages.append(Stage(step, outputs[0], companion is not None, step.outputs(outputs[0], companion)))
        outputs = stages[-1].outputs
    format = format_for(extension) if extension else None
    if format is not None:
        for output in outputs:
            check_holds(format, output)
    return Route(stages, outputs, format, tuple(notice for step in steps if (notice := step.notice)))
