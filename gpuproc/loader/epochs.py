"""The passes of `batches` over its files, all on one engine."""

import contextlib
import time
import weakref
from collections.abc import Generator, Sequence
from dataclasses import replace

import numpy as np

from gpuproc.core.errors import FatalError, GpuFull, InputError, UsageError
from gpuproc.core.spec import Array
from gpuproc.engine.engine import Engine
from gpuproc.engine.results import OK, Results
from gpuproc.engine.running import surveyed
from gpuproc.engine.settings import Settings
from gpuproc.loader.batch import Collator, Minibatch
from gpuproc.loader.describing import SampleDescriber
from gpuproc.loader.frameworks import Framework, Torch
from gpuproc.loader.grouping import Grouper, Grouping, Progress
from gpuproc.loader.image_buffer import ImageBuffer, row_type
from gpuproc.loader.passes import Access, Pass, warn
from gpuproc.loader.sampler import indices_of
from gpuproc.ops.step import Random, Step
from gpuproc.samples.table import Samples

# How often, and how far apart, a loader tries something for which the model has left no memory.
MOST_TRIES, SECONDS_A_TRY = 100, 0.05


class Epochs:
    """The engine starts with the first pass. It ends with `close`, or when nothing holds this any more.

    `progress` is that of the latest pass, or None once it has ended. `skips` says that bad samples are
    left out, and `framework` is None or "torch".
    """

    def __init__(
        self,
        samples: Samples,
        steps: Sequence[Step],
        settings: Settings,
        describer: SampleDescriber,
        grouping: Grouping,
        collator: Collator,
        framework: str | None,
        skips: bool,
    ) -> None:
        self.samples, self.paths, self.sampler = samples, collator.paths, collator.sampler
        self.grouping, self.skips = grouping, skips
        self.skipped: dict[str, str] = {}
        self.progress: Progress | None = None
        self._steps, self._settings, self._describer, self._collator = steps, settings, describer, collator
        self._framework_name, self._framework = framework, Framework()
        self._outputs = len(collator.contents.fields)
        self._engine: Engine | None = None
        self._resources = contextlib.ExitStack()
        self.access = Access()
        self._current: object = None
        # An exception, such as KeyboardInterrupt, can leave the engine in any state. It is then replaced.
        self._is_sound = True
        self._image_buffer: ImageBuffer | None = None
        weakref.finalize(self, self._resources.close)

    def batches(self, start: Progress) -> Pass[Minibatch]:
        """One pass. Once it starts, any earlier one is over, and raises if it is asked for more."""
        self.progress = start
        return Pass(self._pass(start), self.access)

    def close(self) -> None:
        if self.access.is_forked:
            return
        self._current = None
        if (engine := self._engine) is not None:
            engine.interrupt()  # Another thread may be waiting for a batch, and so hold the access.
        with self.access.take():
            self._begin_pass(keeps_engine=False)
            self.access.process = None

    def _begin_pass(self, keeps_engine: bool) -> object:
        self._current = ours = object()
        if self._image_buffer is not None:
            self._image_buffer.close()
        if not keeps_engine:
            self._is_sound = False
            if self._engine is not None:
                self._engine.close()
            self._engine = None
            self._resources.close()
        elif self._engine is not None:
            self._engine.take_usual_room()
        return ours

    def _pass(self, start: Progress) -> Generator[Minibatch, None, None]:
        # Only new workers can be told which samples were waiting.
        ours = self._begin_pass(keeps_engine=self._is_sound and not start.waiting)
        grouper = Grouper(self.grouping, self.sampler.count, start, row_type(self._outputs))
        with contextlib.closing(self._batches(start, grouper)) as batches:
            while self._current is ours:
                self._is_sound = False
                try:
                    batch = next(batches, None)
                except Exception:
                    if self._current is ours:
                        raise
                if self._current is not ours:  # It was closed meanwhile, so the batch may be cut short.
                    break
                self._is_sound = True
                self.progress = None if batch is None else grouper.progress
                if batch is None:
                    return
                yield batch
                del batch  # Or it would live until the next is made.
        raise UsageError("this pass was ended by a later one or by close(): make two loaders")

    def _batches(self, start: Progress, grouper: Grouper) -> Generator[Minibatch, None, None]:
        def batch(rows: Array) -> Minibatch:
            engine = self._engine
            assert engine is not None
            arguments = rows, grouper.progress, self._steps, engine.gpu, self._framework
            if engine.gpu is not None:
                for _ in range(MOST_TRIES):
                    with contextlib.suppress(*self._framework.memory_errors), engine.turns:
                        return self._collator.batch(*arguments)
                    self._make_room()
            return self._collator.batch(*arguments)

        def is_due(rows: Array) -> bool:
            return grouper.progress.batches > start.replayed

        first = None
        with contextlib.closing(self._share(start)) as share:
            for rows in share:
                if first is None:
                    self._collator.check(rows)
                    first = {"key": rows["key"][:1].copy(), "spec": rows["spec"][:1].copy()}
                unlike = self._collator.first_unlike(rows, first, sizes_vary=self.grouping.buckets > 1)
                grouper.add(rows[: unlike[0]] if unlike else rows)
                yield from map(batch, filter(is_due, grouper.full()))
                if unlike:
                    raise unlike[1]
        yield from map(batch, filter(is_due, grouper.rest()))

    def _share(self, start: Progress) -> Generator[Array, None, None]:
        """The rows of this rank's good samples. One of several ranks starts over to make up for bad ones."""
        epoch, taken, place, waiting = start.epoch, start.samples, start.place, start.waiting
        count, progressed = self.sampler.count, place
        if waiting:
            with contextlib.closing(self._run(epoch, np.array(waiting), is_resumed=True)) as run:
                for rows in run:
                    taken += len(rows)
                    yield rows
        while taken < count and (place < count or self.sampler.world_size > 1):
            # With as many more as have been bad, one run is mostly enough.
            end = min(place + count - taken + max(place - taken, 0), (place // count + 1) * count)
            with contextlib.closing(self._run(epoch, np.arange(place, end))) as run:
                for rows in run:
                    if len(rows := rows[: count - taken]):
                        taken, progressed = taken + len(rows), int(rows["place"][-1]) + 1
                        yield rows
            if (place := end) - progressed >= count:
                path, cause = next(reversed(self.skipped.items()))
                raise InputError(f"no file can be read, such as {path}: {cause}")

    def _run(self, epoch: int, places: Array, is_resumed: bool = False) -> Generator[Array, None, None]:
        """The good rows at these places. Unless they are resumed, the places follow one another."""
        sampler, ours, done, tries = self.sampler, self._current, 0, 0
        numbers, keys = (column[places % sampler.count] for column in sampler.share(epoch))
        resumed = tuple(sampler.position(epoch, place) for place in places.tolist()) if is_resumed else ()
        engine = self._engine = self._engine or self._start(resumed)
        first = -len(resumed) or sampler.position(epoch, int(places[0]))
        while done < len(places):  # More than once only after `_make_room`.
            with contextlib.closing(self._read(engine, numbers[done:], first + done)) as parts:
                for rows, results in parts:
                    own = slice(done, done + len(rows))
                    rows["place"], rows["key"] = places[own], keys[own]
                    end, error = self._heard(results, indices_of(keys[own]))
                    done, tries = done + end, 0 if end else tries + 1
                    if len(rows := _good(rows, results, end)):
                        yield rows
                    if isinstance(error, GpuFull):
                        if tries > MOST_TRIES:
                            raise FatalError(f"{self.paths[indices_of(keys[done])]}: {error}")
                        self._make_room()
                    elif error:
                        raise error
            if ours is None or self._current is not ours:
                raise UsageError("the loader was closed")

    def _read(
        self, engine: Engine, numbers: Array, first: int
    ) -> Generator[tuple[Array, Results], None, None]:
        """The rows of these samples, bad ones too. It ends early if their buffer is closed."""
        image_buffer = self._image_buffer = ImageBuffer(len(numbers), self._outputs, engine.gpu)
        run = engine.run(self.samples.take(numbers), first, (), image_buffer.hand_over, self._describer)
        with contextlib.closing(image_buffer), contextlib.closing(run):
            for results in run:
                yield image_buffer.take(results, engine.records), results
                if image_buffer.is_closed:
                    return

    def _make_room(self) -> None:
        """Give the model what has been read ahead. It is read again later, with less memory."""
        assert self._engine is not None and self._image_buffer is not None
        self._image_buffer.close()
        self._engine.make_room()
        time.sleep(SECONDS_A_TRY)

    def _heard(self, results: Results, indices: Array) -> tuple[int, InputError | GpuFull | None]:
        """Pass the warnings on, up to a file that ends the run. Gives that file's place and its error."""
        for place, details in sorted(results.details.items()):
            path = self.paths[indices[place]]
            if isinstance(details.error, GpuFull):
                return place, details.error
            if details.error and not self.skips:
                return place, details.error.error.about(path)
            if details.error and path not in self.skipped:
                self.skipped[path] = str(details.error)
                warn(f"{path}: {details.error}")
            for warning in details.warnings:
                warn(f"{path}: {warning}")
        return len(indices), None

    def _start(self, resumed: tuple[int, ...]) -> Engine:
        self._steps = surveyed(self._steps, self._settings, self.samples, None, warn)
        identify = replace(self.sampler, resumed=resumed).identify
        steps = [step.drawing_by(identify) if isinstance(step, Random) else step for step in self._steps]
        expected = self.samples.part(0, self.sampler.count)
        engine = self._resources.enter_context(Engine(steps, self._settings, expected, warn))
        if engine.fallback is not None:
            warn(f"using the CPU: {engine.fallback}")
        if self._framework_name:
            self._framework = Torch(engine.gpu.index if engine.gpu else None)
        return engine


def _good(rows: Array, results: Results, end: int) -> Array:
    """The good rows before `end`. They are copied only if some are left out."""
    is_good = np.frombuffer(results.statuses, np.uint8)[:end] == OK
    return rows if end == len(rows) and is_good.all() else rows[:end][is_good]
