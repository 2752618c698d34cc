"""All that a file's header settles about its way through the steps, worked out once for each shape."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpuproc.codecs import check_holds, format_for
from gpuproc.codecs.base import Format, ReadOptions
from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import Tags
from gpuproc.engine.chain import check_scale_is_known, doubts
from gpuproc.engine.messages import Recipe
from gpuproc.engine.side_outputs import side_output_of
from gpuproc.io.jobs import Job
from gpuproc.ops.base import Facts, SideFiles, Step, overrides

_REMEMBERED_ROUTES = 4096
_BY_FILE = "for_file", "companion_path", "companion_paths"


class Stage(NamedTuple):
    """One step, as it is settled for a file."""

    step: Step
    input: Spec
    companions: int
    outputs: list[Spec]


@dataclass(slots=True)
class Route:
    """There is no `format` if nothing is written. `on_gpu` is for the reader to fill in.

    `cautions` come before the steps' facts. `side_files` has the contents of one for each output, or of none.
    """

    stages: list[Stage]
    outputs: list[Spec]
    format: Format | None
    notices: tuple[str, ...]
    cautions: tuple[Facts, ...]
    on_gpu: Any = None
    side_files: tuple[bytes, ...] = ()
    settled: Any = None

    def add(self, side: SideFiles) -> None:
        self.side_files = side.contents
        self.notices += side.notices
        self.cautions += (Facts(None, side.warnings),)

    def carried(self, tags: Tags) -> Tags:
        """An input's tags that are true of the outputs, whatever the steps did."""
        return Tags(tags.icc_profile, last_channel=tags.last_channel)


class Router:
    """`decoded` is where a worker on the CPU keeps the pixels of the shared companions."""

    def __init__(self, recipe: Recipe) -> None:
        self._steps, self._options = recipe.steps, ReadOptions(recipe.settings.max_pixels)
        self._routes: dict[tuple[Any, ...], Route] = {}
        self._asked = [(at, step) for at, step in enumerate(self._steps) if overrides(step, *_BY_FILE)]
        self._wary = [
            step
            for at, step in enumerate(self._steps)
            if overrides(step, "caution") and not any(earlier.reading for earlier in self._steps[:at])
        ]
        self._side = side_output_of(self._steps)
        self._doubts = tuple(Facts(None, (each,)) for each in doubts(self._steps))
        self._folder = _working_folder() if self._wary else ""
        self.shared: dict[str, Source | None] = dict.fromkeys(recipe.shared_companions)
        self.decoded: dict[str, Array] = {}

    def open(self, job: Job) -> tuple[list[Source], Route]:
        """The input and its companions, and their route. Raises InputError if the headers rule it out."""
        path, relative, output, member, side = job
        sources = [Source.open(path, self._options, member)]
        spec, extension = sources[0].header.spec, output and output[output.rfind(".") :]
        key: tuple[Any, ...] = spec.width, spec.height, spec.channels, spec.dtype, extension
        settled: dict[int, tuple[Step, tuple[Spec, ...]]] = {}
        for position, step in self._asked:
            own = step.for_file(path, relative)
            companions = [self._open_companion(each) for each in own.companion_paths(path, relative)]
            sources += companions
            specs = tuple([each.header.spec for each in companions])
            settled[position] = own, specs
            # The route holds the settled step, so its identity is not given to another meanwhile.
            key += (id(own), specs)
        caution = None
        for step in self._wary:
            if caution := step.caution(path if path[0] == "/" else self._folder + path):
                key += (caution,)
                break
        if side and self._side:
            key += (found := self._side.find(path, relative),)
        if (route := self._routes.get(key)) is None:
            steps = [settled.get(position, (step, ())) for position, step in enumerate(self._steps)]
            route = _route(spec, steps, extension, caution)
            for stage in route.stages:
                stage.step.check_limit(self._options.max_pixels, stage.input)
            route.settled, route.cautions = settled, route.cautions + self._doubts
            if side and self._side:
                route.add(self._side.make(found, [stage[:2] for stage in route.stages], route.outputs))
            if len(self._routes) >= _REMEMBERED_ROUTES:
                self._routes.clear()
            self._routes[key] = route
        return sources, route

    def _open_companion(self, path: str) -> Source:
        try:
            source = self.shared.get(path) or Source.open(path, self._options)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        if path in self.shared:
            self.shared[path] = source
        return source


def _working_folder() -> str:
    try:
        return os.getcwd() + "/"
    except OSError:  # It has been deleted, and absolute paths still work.
        return ""


def blame(error: InputError, source: Source, sources: list[Source]) -> InputError:
    """The error, with the name of the file at fault if that is a companion."""
    return error if source is sources[0] else InputError(f"{source.path}: {error}")


def _route(
    spec: Spec, steps: list[tuple[Step, tuple[Spec, ...]]], extension: str | None, caution: str | None
) -> Route:
    stages: list[Stage] = []
    outputs = [spec]
    for step, companions in steps:
        check_scale_is_known(step, earlier := [(stage.step, stage.input) for stage in stages])
        step, companions = step.following(earlier, outputs[0], *companions)
        stages.append(Stage(step, outputs[0], len(companions), step.outputs(outputs[0], *companions)))
        outputs = stages[-1].outputs
    format = format_for(extension) if extension else None
    if format is not None:
        for output in outputs:
            check_holds(format, output)
    notices = tuple(notice for step, _ in steps if (notice := step.notice))
    return Route(stages, outputs, format, notices, (Facts(None, (caution,)),) if caution else ())
