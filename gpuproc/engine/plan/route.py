"""All that a file's header settles about its way through the steps, worked out once for each shape."""

import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gpuproc.codecs import check_holds, format_for
from gpuproc.codecs.base import Format
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array, Spec
from gpuproc.core.tags import NO_TAGS, Tags
from gpuproc.engine.plan.chain import check_scale_is_known, doubts
from gpuproc.engine.plan.side_outputs import side_output_of
from gpuproc.engine.plan.tags import Carried, carry
from gpuproc.engine.workers.messages import WorkerSetup
from gpuproc.io.jobs import Job
from gpuproc.ops.step import Findings, SideFiles, Step, overrides

_REMEMBERED_ROUTES = 4096
_NOTHING_CARRIED = Carried((), ())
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

    `cautions` come before the steps' findings. `side_files` has one for each output, or none.
    `meanings` are as in a Kind.
    """

    stages: list[Stage]
    outputs: list[Spec]
    format: Format | None
    notices: tuple[str, ...]
    cautions: tuple[Findings, ...]
    meanings: tuple[Tags, ...]
    on_gpu: Any = None
    _last: tuple[Tags, Carried] | None = None
    side_files: tuple[bytes, ...] = ()
    settled: Any = None

    def add(self, side: SideFiles) -> None:
        self.side_files = side.contents
        self.notices += side.notices
        self.cautions += (Findings(None, side.warnings),)

    def carried(self, tags: Tags) -> Carried:
        """Neighbours mostly have equal tags. They then get one object, of which a parcel carries one copy."""
        if self.format is None:
            return _NOTHING_CARRIED
        if self._last is None or self._last[0] != tags:
            steps = [(stage.step, stage.input, stage.outputs) for stage in self.stages]
            self._last = tags, carry(tags, steps, self.format, self.outputs)
        return self._last[1]


class Router:
    """`decoded` is where a worker on the CPU keeps the pixels of the shared companions."""

    def __init__(self, setup: WorkerSetup) -> None:
        self._steps, settings = setup.steps, setup.settings
        ids = next((step.takes_ids for step in self._steps if step.takes_ids is not None), False)
        srgb = any(getattr(step, "srgb", False) for step in self._steps)
        self._options = replace(settings.read_options, palette_ids=ids, srgb=srgb)
        self._companion_options, self._keeps_types = settings.companion_options, settings.keeps_types
        self._routes: dict[tuple[Any, ...], Route] = {}
        self._asked = [(at, step) for at, step in enumerate(self._steps) if overrides(step, *_BY_FILE)]
        self._wary = [
            step
            for at, step in enumerate(self._steps)
            if overrides(step, "caution") and not any(earlier.reading for earlier in self._steps[:at])
        ]
        self._side = side_output_of(self._steps)
        self._doubts = tuple(Findings(None, (each,)) for each in doubts(self._steps))
        self._folder = _working_folder() if self._wary else ""
        self.shared: dict[str, ImageFile | None] = dict.fromkeys(setup.shared_companions)
        self.decoded: dict[str, Array] = {}

    def open(self, job: Job) -> tuple[list[ImageFile], Route]:
        """The input and its companions, and their route. Raises InputError if the headers rule it out."""
        path, relative, output, member, frame, side = job
        sources = [
            ImageFile.open(
                path, self._options if frame is None else replace(self._options, frame=frame), member
            )
        ]
        header, extension = sources[0].header, output and output[output.rfind(".") :]
        spec, tags = header.spec, header.tags if header.tags is NO_TAGS else header.tags.of_values()
        content = header.format if self._keeps_types and extension and path.endswith(extension) else None
        key: tuple[Any, ...] = spec.width, spec.height, spec.channels, spec.dtype, extension, content, tags
        settled: dict[int, tuple[Step, tuple[Spec, ...]]] = {}
        caution = None
        for position, step in self._asked:
            own = step.for_file(path, relative)
            companions = [self._open_companion(each, own) for each in own.companion_paths(path, relative)]
            if companions and (first := companions[0].header).tags.nodata is not None:
                caution = caution or own.companion_caution(first.tags, first.spec)
            sources += companions
            specs = tuple([each.header.spec for each in companions])
            settled[position] = own, specs
            # The route holds the settled step, so its identity is not given to another meanwhile.
            key += (id(own), specs)
        for step in self._wary:
            caution = caution or step.caution(path if path[0] == "/" else self._folder + path)
        if caution:
            key += (caution,)
        if side and self._side:
            key += (found := self._side.find(path, relative),)
        if (route := self._routes.get(key)) is None:
            steps = [settled.get(position, (step, ())) for position, step in enumerate(self._steps)]
            route = _route(spec, tags, steps, extension, content, caution)
            for stage in route.stages:
                stage.step.check_limit(self._options.max_pixels, stage.input)
            route.settled, route.cautions = settled, route.cautions + self._doubts
            if side and self._side:
                route.add(self._side.make(found, [stage[:2] for stage in route.stages], route.outputs))
            if len(self._routes) >= _REMEMBERED_ROUTES:
                self._routes.clear()
            self._routes[key] = route
        return sources, route

    def _open_companion(self, path: str, step: Step) -> ImageFile:
        options = self._companion_options
        try:
            source = self.shared.get(path) or ImageFile.open(
                path, replace(options, palette_ids=True) if step.takes_ids else options
            )
        except InputError as error:
            if "--frame" in str(error) or "--bands" in str(error):
                error = InputError(f"{error}, in a gpuproc convert of its own", kind=error.kind)
            raise error.about(path) from None
        if path in self.shared:
            self.shared[path] = source
        return source


def _working_folder() -> str:
    try:
        return os.getcwd() + "/"
    except OSError:  # It has been deleted, and absolute paths still work.
        return ""


def blame(error: InputError, source: ImageFile, sources: list[ImageFile]) -> InputError:
    """The error, with the name of the file at fault if that is a companion."""
    return error if source is sources[0] else error.about(source.path)


def cautions_of(sources: list[ImageFile], route: Route) -> tuple[Findings, ...]:
    """The route's, and the slack that the files have shown so far."""
    slack = sources[0].warnings
    for companion in sources[1:]:
        slack += tuple([f"{companion.path}: {warning}" for warning in companion.warnings])
    return (Findings(None, slack), *route.cautions) if slack else route.cautions


def _route(
    spec: Spec,
    tags: Tags,
    steps: list[tuple[Step, tuple[Spec, ...]]],
    extension: str | None,
    content: Format | None,
    caution: str | None,
) -> Route:
    """`content` is the input's format, if the outputs have their extension only because it has."""
    stages: list[Stage] = []
    outputs, meanings, cautions = [spec], [tags], [caution] if caution else []
    for step, companions in steps:
        source = outputs[0]
        step = step.for_tags(meanings[-1], source)
        if meanings[-1].palette and step.blends:
            raise InputError(
                f"{step.name} would blend a palette's ids: give --labels to every step or to none"
            )
        check_scale_is_known(step, earlier := [(stage.step, stage.input) for stage in stages])
        step, companions = step.following(earlier, source, *companions)
        outputs = step.outputs(source, *companions)
        if unheeded := step.nodata_caution(meanings[-1], source):
            cautions.append(unheeded)
        stages.append(Stage(step, source, len(companions), outputs))
        meanings.append(step.tags_after(meanings[-1], source))
    format = format_for(extension) if extension else None
    if format and content and not all(map(format.holds, outputs)) and all(map(content.holds, outputs)):
        format = content
        cautions.append(f"it is a {format.label} file named {extension}, and so is its output")
    if format is not None:
        for output in outputs:
            check_holds(format, output)
    notices = tuple(notice for step, _ in steps if (notice := step.notice))
    return Route(
        stages,
        outputs,
        format,
        notices,
        (Findings(None, tuple(cautions)),) if cautions else (),
        () if set(meanings) == {NO_TAGS} else tuple(meanings),
    )
