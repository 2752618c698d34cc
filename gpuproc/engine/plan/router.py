"""Finding a sample's route. A route is worked out once for each set of headers."""

from typing import Any

from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.spec import Array
from gpuproc.core.tags import NO_TAGS
from gpuproc.engine.plan.opening import Opened, Opener
from gpuproc.engine.plan.route import Route
from gpuproc.engine.plan.route_maker import RouteMaker
from gpuproc.engine.settings import Settings
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.step import Random
from gpuproc.samples.table import Member, Sample, main_of

_REMEMBERED_STAGES = 16384


class Router:
    """One for each worker. `keeps_images` says that the caller gets the pixels, and nothing is written.

    `shared` has the files that all samples have in common, and `decoded` is where the CPU keeps their pixels.
    """

    def __init__(self, chain: Chain, settings: Settings, keeps_images: bool = False) -> None:
        self._chain, self._settings, self._keeps_images = chain, settings, keeps_images
        self._opener = Opener(chain, settings, keeps_images)
        self._routes: dict[tuple[Any, ...], Route] = {}
        self._stages = 0
        self._may_keep = settings.quality is None and settings.subsampling is None
        self.shared, self.decoded = self._opener.shared, dict[str, Array]()

    def open(self, sample: Sample, position: int) -> tuple[list[ImageFile], Route]:
        """The sample's images, the main one first, and its route. Raises InputError for unfit headers."""
        opened = self._opener.open(sample)
        if len(sample) == len(opened) == 1:
            files, key = [opened[0].value], self._key_of(sample[0], opened[0])
        else:
            files, key = [], ()
            for each in opened:
                key += (self._key_of(sample[each.member], each),)
                if each.kind.is_image:
                    files.append(each.value)
                    key += (each.value.header.orientation,)
            for member in sample:
                key += member.role.kind, member.role.need, member.output is None
        for step in self._chain.compounds:
            key += step.taken(position)
        if sample[0].role.window or (len(sample) > 1 and main_of(sample).role.window):
            return files, self._new_route(sample, opened, position, may_keep=False)
        if (route := self._routes.get(key)) is None:
            route = self._new_route(sample, opened, position, self._may_keep)
            self._stages += len(route.stages) + 1
            if self._stages > _REMEMBERED_STAGES:
                self._routes, self._stages = {}, 0
            if route.redraws or not self._chain.is_random:
                self._routes[key] = route
        if route.kept and not all(files[each.file].copy() for each in route.kept):
            route = self._new_route(sample, opened, position, may_keep=False)
        return files, route

    def _new_route(self, sample: Sample, opened: list[Opened], position: int, may_keep: bool) -> Route:
        route = RouteMaker(self._chain, self._settings, sample, opened, position).route(
            self._keeps_images, may_keep
        )
        if self._chain.is_random and len(sample) == 1:
            # Random draws differ for each sample. The route can be shared if nothing else depends on them.
            depends = sample[0].output or self._chain.needs or self._settings.reports_transforms
            route.redraws = not depends and not any(
                stage.launch.is_warp or (isinstance(stage.step, Random) and stage.step.draws_size)
                for stage in route.stages
            )
        return route

    def _key_of(self, member: Member, opened: Opened) -> tuple[Any, ...]:
        if not opened.kind.is_image:
            return opened.member, opened.value
        header, output = opened.value.header, member.output
        spec, tags = header.spec, header.tags if header.tags is NO_TAGS else header.tags.of_values()
        extension = output and output[output.rfind(".") :]
        types = header.format, extension, extension and member.path.endswith(extension)
        kind = None if opened.kind is self._opener.kind else opened.kind  # A kind is slow to hash.
        return opened.member, spec.width, spec.height, spec.channels, spec.dtype, types, tags, kind
