"""A worker's Read order in a run on the CPU: each file goes from its bytes to its outputs."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from gpuproc.codecs.base import Format, WriteOptions
from gpuproc.codecs.image_file import ImageFile
from gpuproc.core.errors import InputError
from gpuproc.core.spec import PITCH_ALIGNMENT, Array, Bytes, ceil_div, round_up
from gpuproc.engine.plan.route import Route, blame, cautions_of
from gpuproc.engine.plan.side_outputs import side_files
from gpuproc.engine.workers.heartbeat import COMPUTING
from gpuproc.engine.workers.messages import SharedImage
from gpuproc.engine.workers.reader import Reader
from gpuproc.engine.workers.writer import write_outputs
from gpuproc.io.jobs import Job

# Every worker keeps its own copy of a shared companion, so a larger one is decoded again instead.
_MOST_SHARED_BYTES = 128 << 20


class CpuReader(Reader):
    def _take(
        self,
        index: int,
        job: Job,
        paths: tuple[str, ...],
        existing: str,
        sources: list[ImageFile],
        route: Route,
    ) -> bool:
        host, kept = self._host_bytes(sources, route), 0
        if self._order.config.keeps_images:
            kept = sum(round_up(spec.nbytes, PITCH_ALIGNMENT) for spec in route.outputs)
        if not self._fits(kept, 0, host, kept):
            return False
        status, reply = self._status, self._reply
        status.begin(index, host)
        images = [self._decode(sources[0], sources)]
        companions = [self._companion(source, sources) for source in sources[1:]]
        findings, notices = list(cautions_of(sources, route)), route.notices
        status.begin(index, COMPUTING)
        with reply.stats.timing("steps"):
            for stage in route.stages:
                step = stage.step.for_position(self._order.config.first + index)
                outcome = step.cpu(images[0], *companions[: stage.companions])
                del companions[: stage.companions]
                images = outcome.images
                findings.append(outcome.findings())
        if not status.begin(index, host):
            return False
        if (format := route.format) is not None:
            plain, (tags, losses) = self._setup.settings.write_options, route.carried(sources[0].header.tags)
            notices += losses
            status.written[index - self._order.start] = True
            with reply.stats.timing("encode and write"):
                files = zip(paths, images, tags, strict=not route.side_files)
                encoded = (
                    (path, self._encode(image, format, plain._replace(tags=own)))
                    for path, image, own in files
                )
                written = chain(encoded, side_files(paths, route.side_files)) if route.side_files else encoded
                write_outputs(index, written, existing, self._setup, reply)
        reply.succeed(index, findings, notices, self._lodge(images) if kept else ())
        if kept and route.meanings and (white := route.meanings[-1].white):
            reply.whites[index] = white
        if reply.summary is not None:
            reply.summary.add(self._order.config.first + index, job.path, findings[-1].value)
        self._count(index, kept, 0, kept)
        return True

    def _host_bytes(self, sources: list[ImageFile], route: Route) -> int:
        """About the most that a file takes. One that cannot fit is refused before it takes any."""
        made = [spec.nbytes for stage in route.stages for spec in stage.outputs]
        least = sum(source.header.spec.nbytes for source in sources) + sum(
            spec.nbytes for spec in route.outputs
        )
        most = sum(source.host_bytes for source in sources) + sum(made) + 2 * max(made, default=0)
        budget, present = self._setup.settings.memory, self._order.config.host_memory
        if budget is not None and most > budget:
            why = f"the budget is {budget >> 20:,} MiB; raise --memory"
        elif least > present:
            why = f"there are only {present >> 20:,} MiB"
        else:
            return most
        raise InputError(f"it needs {ceil_div(most, 1 << 20):,} MiB of memory, and {why}", kind="limit")

    def _companion(self, source: ImageFile, sources: list[ImageFile]) -> Array:
        router = self._router
        if source.path not in router.shared or source.header.spec.nbytes > _MOST_SHARED_BYTES:
            return self._decode(source, sources)
        if source.path not in router.decoded:
            router.decoded[source.path] = self._decode(source, sources)
        return router.decoded[source.path]

    def _decode(self, source: ImageFile, sources: list[ImageFile]) -> Array:
        try:
            with self._reply.stats.timing("read and decode"):
                image = source.decode()
        except InputError as error:
            raise blame(error, source, sources) from None
        self._reply.stats.files[f"decode {source.header.format.name} cpu"] += 1
        return image

    def _encode(self, image: Array, format: Format, options: WriteOptions) -> Sequence[Bytes]:
        self._reply.stats.files[f"encode {format.name} cpu"] += 1
        return format.encoded(image, options)

    def _lodge(self, images: list[Array]) -> tuple[SharedImage, ...]:
        lodged, offset = [], self._buffer_bytes
        for image in images:
            np.ndarray(image.shape, image.dtype, self._room, offset)[...] = image
            lodged.append(SharedImage(offset, image.shape, image.dtype))
            offset += round_up(image.nbytes, PITCH_ALIGNMENT)
        return tuple(lodged)
