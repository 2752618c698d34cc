"""The passes of `batches` over its files, all on one engine."""

import contextlib
import weakref
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array
from gpuproc.core.tensor_form import TensorForm, whites_of
from gpuproc.engine.engine import Engine
from gpuproc.engine.results import OK, Results
from gpuproc.engine.running import surveyed
from gpuproc.engine.settings import Settings
from gpuproc.loader.image_buffer import ROW, ImageBuffer, spec_of, stacked
from gpuproc.loader.passes import Pass, Turns, warn
from gpuproc.loader.sampler import Sampler
from gpuproc.ops.step import Random, Step
from gpuproc.samples.table import Samples


class Minibatch(NamedTuple):
    """`images` is a DeviceTensor, or on the CPU a NumPy array. `indices` has each one's place in `paths`."""

    images: Any
    indices: Array


class Epochs:
    """The engine starts with the first pass. It ends with `close`, or when nothing holds this any more."""

    def __init__(
        self,
        samples: Samples,
        paths: Sequence[str],
        steps: Sequence[Step],
        settings: Settings,
        sampler: Sampler,
        form: TensorForm,
        batch_size: int,
        skips: bool,
    ) -> None:
        self.samples, self.paths, self.sampler, self.batch_size = samples, paths, sampler, batch_size
        self.skipped: dict[str, str] = {}
        self._steps, self._settings, self._form, self._skips = steps, settings, form, skips
        self._engine: Engine | None = None
        self._resources = contextlib.ExitStack()
        self.turns = Turns()
        self._current: object = None
        # An exception, such as KeyboardInterrupt, can leave the engine in any state. It is then replaced.
        self._is_sound = True
        self._image_buffer: ImageBuffer | None = None
        weakref.finalize(self, self._resources.close)

    def batches(self, epoch: int) -> Pass[Minibatch]:
        """One pass. Once it starts, any earlier one is over, and raises if it is asked for more."""
        return Pass(self._pass(epoch), self.turns)

    def close(self) -> None:
        if self.turns.is_forked:
            return
        self._current = None
        if (engine := self._engine) is not None:
            engine.interrupt()  # Another thread may be waiting for a batch, and so have the turn.
        with self.turns.take():
            self._begin_pass(keeps_engine=False)
            self.turns.process = None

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
        return ours

    def _pass(self, epoch: int) -> Generator[Minibatch, None, None]:
        ours = self._begin_pass(keeps_engine=self._is_sound)
        with contextlib.closing(self._batches(epoch)) as batches:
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
                if batch is None:
                    return
                yield batch
                del batch  # Or it would live until the next is made.
        raise UsageError("this pass was ended by a later one or by close(): make two loaders")

    def _batches(self, epoch: int) -> Generator[Minibatch, None, None]:
        size, waiting, first = self.batch_size, np.zeros(0, ROW), None
        with contextlib.closing(self._share(epoch)) as share:
            for rows in share:
                if first is None:
                    first = self._accepted(rows[0])
                unlike = np.flatnonzero((rows["spec"] != first["spec"]).any(axis=1))
                waiting = np.concatenate([waiting, rows[: unlike[0] if len(unlike) else None]])
                while len(waiting) >= size:
                    yield self._batch(waiting[:size])
                    waiting = waiting[size:]
                if len(unlike):
                    raise self._mismatch(first, rows[unlike[0]])
        if len(waiting) and not self.sampler.drop_last:
            yield self._batch(waiting)

    def _batch(self, rows: Array) -> Minibatch:
        assert self._engine is not None
        return Minibatch(stacked(rows, self._form, self._engine.gpu), rows["index"].copy())

    def _accepted(self, row: Any) -> Any:
        """The row that all others must be like, without its pixels."""
        spec = spec_of(row)
        if objection := self._form.objection(spec, whites_of(spec.dtype, row["white"]).item()):
            raise InputError(f"{self.paths[row['index']]}: {objection}", kind="mismatch")
        return {"index": row["index"], "spec": row["spec"].copy()}

    def _mismatch(self, first: Any, other: Any) -> InputError:
        """Never skipped: neither file is bad, and which comes first is chance."""
        paths, specs = self.paths, (spec_of(first), spec_of(other))
        return InputError(
            f"{paths[other['index']]}: it comes out as {specs[1]}, and {paths[first['index']]} as {specs[0]}."
            f" A batch needs them alike: {self._form.remedy(*specs)}",
            kind="mismatch",
        )

    def _share(self, epoch: int) -> Generator[Array, None, None]:
        """The rows of this rank's images. One of several repeats files for those that it has to skip."""
        indices = self.sampler.indices(epoch)
        missing, bad = len(indices), 0
        while missing:
            before = missing
            with contextlib.closing(self._run(epoch, indices[: missing + bad])) as run:
                for rows in run:
                    if len(rows := rows[:missing]):
                        missing -= len(rows)
                        yield rows
            if missing == before:
                path, cause = next(reversed(self.skipped.items()))
                raise InputError(f"no file can be read, such as {path}: {cause}")
            if self.sampler.world_size == 1:
                return
            bad = bad or missing

    def _run(self, epoch: int, indices: Array) -> Generator[Array, None, None]:
        samples, ours = self.samples.take(indices), self._current
        if self.sampler.places is not None:
            indices = self.sampler.places[indices]
        engine = self._engine = self._engine or self._start(samples)
        image_buffer = self._image_buffer = ImageBuffer(indices, engine.gpu)
        run = engine.run(samples, self.sampler.first_position(epoch), hand_over=image_buffer.hand_over)
        with contextlib.closing(image_buffer), contextlib.closing(run):
            for results in run:
                rows = image_buffer.take(results, engine.whites)
                end, error = self._heard(results, rows["index"])
                yield rows[:end][np.frombuffer(results.statuses, np.uint8)[:end] == OK]
                if error:
                    raise error
        if ours is None or self._current is not ours:
            raise UsageError("the loader was closed")

    def _heard(self, results: Results, indices: Array) -> tuple[int | None, InputError | None]:
        """Pass the warnings on. Gives the place and the error of a file that ends the pass."""
        for place, details in sorted(results.details.items()):
            path = self.paths[indices[place]]
            if details.error and not self._skips:
                return place, details.error.error.about(path)
            if details.error and path not in self.skipped:
                self.skipped[path] = str(details.error)
                warn(f"{path}: {details.error}")
            for warning in details.warnings:
                warn(f"{path}: {warning}")
        return None, None

    def _start(self, expected: Samples) -> Engine:
        steps = [
            step.drawing_by(self.sampler.identify) if isinstance(step, Random) else step
            for step in surveyed(self._steps, self._settings, self.samples, None, warn)
        ]
        engine = self._resources.enter_context(Engine(steps, self._settings, expected, warn))
        if engine.fallback is not None:
            warn(f"using the CPU: {engine.fallback}")
        return engine
