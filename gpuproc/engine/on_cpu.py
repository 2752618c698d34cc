"""A run on the CPU: each worker takes one file from its bytes to its outputs."""

from collections.abc import Callable, Generator, Iterable

from gpuproc.codecs.gpu.workers import Workers
from gpuproc.codecs.source import Source
from gpuproc.core.errors import InputError
from gpuproc.core.spec import Array
from gpuproc.engine.job import Stats
from gpuproc.engine.ordering import in_order
from gpuproc.engine.task import Task
from gpuproc.io.jobs import Job


class CpuRunner:
    device = "cpu"

    def __init__(self, workers: Workers, stats: Stats) -> None:
        self._workers = workers
        self._stats = stats

    def run(
        self, jobs: Iterable[Job], prepare: Callable[[Job], Task], total: int, keeps_images: bool
    ) -> Generator[Task, None, None]:
        workers = self._workers
        ahead = workers.count * (2 if keeps_images else 8)
        return in_order(workers.pool, lambda job: self._process(prepare(job)), jobs, ahead, workers.stop)

    def close(self) -> None:
        pass

    def _process(self, task: Task) -> Task:
        if task.result is None:
            made = sum(spec.nbytes for stage in task.stages for spec in stage.outputs)
            try:
                with self._workers.holding(sum(source.host_bytes for source in task.sources) + 3 * made):
                    if not self._workers.stopping:
                        self._work(task)
            except InputError as error:
                task.fail(error)
        return task

    def _work(self, task: Task) -> None:
        images, facts = [self._decode(task, task.sources[0])], []
        for stage in task.stages:
            companion = None if stage.companion is None else self._decode(task, stage.companion)
            with self._stats.timing("steps"):
                outcome = stage.op.cpu(images[0], companion)
                images = outcome.images
                facts.append(outcome.facts())
        if task.format is None:
            task.succeed(facts, images)
            return
        with self._stats.timing("encode"):
            files = [task.format.encode(image, task.write_options) for image in images]
        self._stats.count(f"encode {task.format.name} cpu", len(files))
        with self._stats.timing("write"):
            task.write(files)
        task.succeed(facts)

    def _decode(self, task: Task, source: Source) -> Array:
        try:
            with self._stats.timing("read and decode"):
                image = source.decode()
        except InputError as error:
            task.fail(error, source)
            raise
        self._stats.count(f"decode {source.header.format.name} cpu")
        return image
