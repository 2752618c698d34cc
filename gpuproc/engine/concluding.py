"""What a `Concluding` step may use after its run: the device, other inputs, and the files again."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuproc.core import machine
from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array
from gpuproc.cuda import probe
from gpuproc.engine.engine import Engine
from gpuproc.engine.plan.planning import Selection
from gpuproc.engine.planned import PlannedRun
from gpuproc.engine.results import Results
from gpuproc.engine.running import Follow, Notice, drain
from gpuproc.engine.settings import Settings
from gpuproc.ops.chains.chain import Chain, makes_images
from gpuproc.ops.step import Hardware, Step

# For fewer samples, `auto` does not start CUDA only to conclude.
_LEAST_FOR_CUDA = 10_000


def hardware_for(settings: Settings, samples: int, is_remote: bool = False) -> Hardware:
    """After a run on a cluster, this machine need not have the device that was asked for."""
    kind, _ = probe.parse_device(device := settings.device)
    if kind != "cpu" and (kind == "auto" or is_remote):
        is_worth_it = probe.has_opened() or samples >= _LEAST_FOR_CUDA
        device = "cpu" if not is_worth_it else "auto" if is_remote else device
    cores = min(settings.workers or machine.usable_cores(), machine.usable_cores())
    return Hardware(probe.choose_device(device)[0], settings.memory, cores)


class RunEnd:
    """The `FinishedRun` of the step at `position`. Making one may raise UsageError.

    `other_inputs` go through the same steps up to that one. The files `also_written` must not replace them.
    """

    hardware: Hardware
    other_summary: Any = None

    def __init__(
        self,
        planned: PlannedRun,
        position: int,
        other_inputs: Sequence[str],
        also_written: Sequence[str],
        notice: Notice,
    ) -> None:
        self._planned, self._position = planned, position
        self.samples, self.notice = planned.samples, notice
        self.failures: list[tuple[str, str]] = []
        self._others = None
        if other_inputs:
            steps = [*self._earlier_steps, planned.steps[position]]
            settings = replace(planned.settings, reports_findings=False)
            # Even without -r, or a leak into a subfolder would pass unseen.
            selection = Selection(recursive=True, all_frames=settings.frame == "all")
            self._others = PlannedRun(other_inputs, steps, settings, None, selection, None, (), also_written)

    @property
    def other_inputs(self) -> int:
        return self._others.samples.inputs if self._others else 0

    def note_failures(self, results: Results) -> None:
        self.failures += [(each.label, each.error) for each in results.with_details() if each.error]

    def finish(self, cluster: str | None, follow: Follow = drain) -> None:
        """Measure the other inputs, and choose the device. The run's own engine must be closed."""
        if others := self._others:
            if passed_over := str(others.passed_over):
                self.notice(f"of the files to compare with, passed over {passed_over}")
            others.steps = [*self._earlier_steps, others.steps[-1]]  # A survey may have settled them since.
            with (
                others.open(cluster, self.notice) as engine,
                contextlib.closing(engine.run(others.samples)) as run,
            ):
                follow(run)
                self.other_summary = engine.summaries[-1]
        samples = len(self.samples) + self.other_inputs
        self.hardware = hardware_for(self._planned.settings, samples, cluster is not None)

    def images(self, inputs: Sequence[int], steps: Sequence[Step], of_others: bool) -> list[Array | None]:
        planned, numbers = self._others if of_others else self._planned, sorted(set(inputs) - {-1})
        steps, found = [*self._earlier_steps, *steps], {}
        with contextlib.suppress(UsageError):  # The steps may not suit the inputs' kind.
            chain = Chain(steps, self._planned.settings.kind)
            if planned and numbers and chain.makes_one_image and not chain.needs:
                samples = planned.samples.take(np.array(numbers)).without_outputs().mains()
                settings = replace(planned.settings, device="cpu", memory=None, fail_fast=False)
                with Engine(steps, settings, samples) as engine:
                    made = [each.images for results in engine.run(samples) for each in results]
                found = {number: own[0] for number, own in zip(numbers, made, strict=True) if own}
        return list(map(found.get, inputs))

    @property
    def _earlier_steps(self) -> list[Step]:
        return list(filter(makes_images, self._planned.steps[: self._position]))
