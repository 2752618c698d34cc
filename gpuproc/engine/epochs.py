"""The passes of `batches` over its files, all on one engine."""

import contextlib
import sys
import traceback
import warnings
import weakref
from collections.abc import Generator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array
from gpuproc.core.tensor_form import TensorForm
from gpuproc.engine.engine import Engine
from gpuproc.engine.results import OK, Results
from gpuproc.engine.running import surveyed
from gpuproc.engine.sampler import Drawing, Sampler
from gpuproc.engine.settings import Settings
from gpuproc.engine.shelf import ROW, Shelf, spec_of, stacked
from gpuproc.io.jobs import Jobs
from gpuproc.ops.base import Step


class Minibatch(NamedTuple):
    """`images` is a DeviceTensor, or on the CPU a NumPy array. `indices` has each one's place in `paths`."""

    images: Any
    indices: Array


class Epochs:
    """The engine starts with the first pass. It ends with `close`, or when nothing holds this any more."""

    def __init__(
        self,
        jobs: Jobs,
        steps: Sequence[Step],
        settings: Settings,
        sampler: Sampler,
        form: TensorForm,
        batch_size: int,
        skips: bool,
    ) -> None:
        self.jobs, self.sampler, self.batch_size = jobs, sampler, batch_size
        self.skipped: dict[str, str] = {}
        self._steps, self._settings, self._form, self._skips = steps, settings, form, skips
        self._engine: Engine | None = None
        self._resources = contextlib.ExitStack()
        self._passes = 0
        self._shelf: Shelf | None = None
        weakref.finalize(self, self._resources.close)

    def batches(self, epoch: int) -> Generator[Minibatch, None, None]:
        """One pass. Any earlier one is over, and raises if it is asked for more."""
        self._end_pass()
        ours = self._passes
        with contextlib.closing(self._batches(epoch)) as batches:
            for batch in batches:
                yield batch
                del batch  # Or it would live until the next is made.
                if self._passes != ours:
                    raise UsageError("this pass was ended by a later one or by close(): make two loaders")

    def close(self) -> None:
        self._end_pass()
        self._engine = None
        self._resources.close()

    def _end_pass(self) -> None:
        self._passes += 1
        if self._shelf is not None:
            self._shelf.close()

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
        if objection := self._form.objection(spec_of(row)):
            raise InputError(f"{self.jobs.paths[row['index']]}: {objection}", kind="mismatch")
        return {"index": row["index"], "spec": row["spec"].copy()}

    def _mismatch(self, first: Any, other: Any) -> InputError:
        """Never skipped: neither file is bad, and which comes first is chance."""
        paths, specs = self.jobs.paths, (spec_of(first), spec_of(other))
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
        jobs = self.jobs.take(indices)
        engine = self._engine = self._engine or self._start(jobs)
        shelf = self._shelf = Shelf(indices, engine.gpu)
        run = engine.run(jobs, self.sampler.first_position(epoch), hand_over=shelf.hand_over)
        with contextlib.closing(shelf), contextlib.closing(run):
            for results in run:
                rows, (end, error) = shelf.take(results), self._heard(results)
                yield rows[:end][np.frombuffer(results.statuses, np.uint8)[:end] == OK]
                if error:
                    raise error

    def _heard(self, results: Results) -> tuple[int | None, InputError | None]:
        """Pass the warnings on. Gives the place and the error of a file that ends the pass."""
        for place, details in sorted(results.details.items()):
            path = results.jobs.paths[place]
            if details.error and not self._skips:
                return place, details.error.error.about(path)
            if details.error and path not in self.skipped:
                self.skipped[path] = str(details.error)
                _warn(f"{path}: {details.error}")
            for warning in details.warnings:
                _warn(f"{path}: {warning}")
        return None, None

    def _start(self, expected: Jobs) -> Engine:
        steps = [
            step.drawing_by(self.sampler.identify) if isinstance(step, Drawing) else step
            for step in surveyed(self._steps, self._settings, self.jobs, None, _warn)
        ]
        engine = self._resources.enter_context(Engine(steps, self._settings, expected, _warn))
        if engine.fallback is not None:
            _warn(f"using the CPU: {engine.fallback}")
        return engine


def _warn(message: str) -> None:
    """At the caller's own line, however many generators lie between."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    ours = takewhile(lambda module: module.startswith("gpuproc."), modules)
    warnings.warn(message, RuntimeWarning, stacklevel=len(list(ours)) + 1)
