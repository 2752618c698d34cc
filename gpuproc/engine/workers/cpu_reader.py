"""A worker's Read order in a run on the CPU: each sample goes from its bytes to its outputs."""

from collections.abc import Sequence

import numpy as np

from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Bytes, ceil_div, round_up
from gpuproc.engine.gpu.parcel import StageFindings
from gpuproc.engine.plan.opening import blame
from gpuproc.engine.plan.route import Route, Target
from gpuproc.engine.workers.empty import check_none_stays, without_empty
from gpuproc.engine.workers.heartbeat import COMPUTING
from gpuproc.engine.workers.messages import SharedImage
from gpuproc.engine.workers.reader import Reader
from gpuproc.engine.workers.writer import own_note
from gpuproc.samples.table import Sample

# Every worker keeps its own copy of a shared member, so a larger one is decoded again instead.
_MOST_SHARED_BYTES = 128 << 20


class CpuReader(Reader):
    def _take(self, index: int, sample: Sample, files: list[ImageFile], route: Route) -> bool:
        host, kept = self._host_bytes(files, route), 0
        if self._order.config.keeps_images:
            kept = sum(round_up(spec.nbytes, PITCH_ALIGNMENT) for spec in route.specs)
        if not self._fits(kept, 0, host, kept):
            return False
        status, reply, position = self._status, self._reply, self._order.config.first + index
        status.begin(index, host)
        slots = [self._decode(file, files[0]) for file in files]
        findings: StageFindings = []
        status.begin(index, COMPUTING)
        with reply.stats.timing("steps"):
            for stage, step in zip(route.stages, route.steps_at(position), strict=True):
                outcome = step.cpu(*[slots[slot] for slot in stage.launch.inputs])
                slots += outcome.images
                findings.append((stage.launch.finding, outcome.findings()))
        if not status.begin(index, host):
            return False
        images, note = [slots[output.track.slot] for output in route.outputs], route.note_for(files)
        del slots

        def encode(target: Target) -> Sequence[Bytes]:
            assert target.image is not None and target.options is not None
            format = route.outputs[target.image].format
            assert format is not None
            reply.stats.files[f"encode {format.name} cpu"] += 1
            return format.encoded(images[target.image], target.options)

        if note.placement:
            note = own_note(sample, note, self._settings)
        given = tuple(images) if kept else ()
        if self._chain.skips_empty:
            planned, (note, findings, given) = note, without_empty(note, findings, given)
            check_none_stays(sample, planned, note, self._settings)
        if note.targets:
            with reply.stats.timing("encode and write"):
                self._write(index, sample, note, encode, files)
        reply.succeed(index, note, findings, self._share(given))
        reply.summarize(position, sample, findings)
        self._count(index, route, kept, 0, kept)
        return True

    def _host_bytes(self, files: list[ImageFile], route: Route) -> int:
        """About the most that a sample takes. One that cannot fit is refused before it takes any."""
        if route.on_cpu is None:
            made = [spec.nbytes for stage in route.stages for spec in stage.outputs]
            by_stage = [sum(spec.nbytes for spec in stage.outputs) for stage in route.stages]
            route.on_cpu = max(by_stage, default=0), sum(made) + 2 * max(made, default=0)
        least, most = route.on_cpu
        for file in files:
            least, most = least + file.header.spec.nbytes, most + file.host_bytes
        budget, present = self._settings.memory, self._order.config.host_memory
        if budget is not None and most > budget:
            why = f"the budget is {budget >> 20:,} MiB; raise --memory"
        elif least > present:
            why = f"there are only {present >> 20:,} MiB"
        else:
            return most
        raise InputError(
            f"it needs {ceil_div(most, 1 << 20):,} MiB of memory, and {why}{files[0].tile_advice}",
            kind="limit",
        )

    def _decode(self, file: ImageFile, main: ImageFile) -> Array:
        router = self._router
        is_shared = router.shared.get(file.path) is file and file.header.spec.nbytes <= _MOST_SHARED_BYTES
        if is_shared and file.path in router.decoded:
            return router.decoded[file.path]
        try:
            with self._reply.stats.timing("read and decode"):
                image = file.decode()
        except InputError as error:
            raise blame(error, file.path, main.path) from None
        self._reply.stats.files[f"decode {file.header.format.name} cpu"] += 1
        if is_shared:
            router.decoded[file.path] = image
        return image

    def _share(self, images: Sequence[Array]) -> tuple[SharedImage, ...]:
        """Leave the images in the order's region, for the caller."""
        shared, offset = [], self._buffer_bytes
        for image in images:
            np.ndarray(image.shape, image.dtype, self._region, offset)[...] = image
            shared.append(SharedImage(offset, image.shape, image.dtype))
            offset += round_up(image.nbytes, PITCH_ALIGNMENT)
        return tuple(shared)
