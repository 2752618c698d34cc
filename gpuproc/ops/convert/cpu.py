"""Converting pixels and rewriting disparities on the CPU."""

from functools import partial

import numpy as np

from gpuproc.core.native import Loop
from gpuproc.core.spec import Array, Spec, packed
from gpuproc.ops.convert.pixels import Change
from gpuproc.ops.convert.step import Convert
from gpuproc.ops.step import Findings, Outcome

_CHANGE = Loop("gpuproc.ops.convert.loops", "make_change")


def run(step: Convert, image: Array) -> Outcome:
    source = Spec.of(image)
    if not step.recodes:
        change = step.change(source)
        return _changed(image, source, change) if change else Outcome([image])
    dtype = step.outputs(source)[0].dtype
    disparities = step.stored_as(source.dtype).settled(image).decode(image)
    pixels, misfits = step.target.encode(disparities, dtype)
    return Outcome([pixels], partial(Findings, warnings=step.target.misfit_warnings(misfits, dtype)))


def _changed(image: Array, source: Spec, change: Change) -> Outcome:
    made, tally = np.empty(change.applied_to(source).shape, change.dtype), np.zeros(2, np.int64)
    constants = (
        source.channels,
        change.channels,
        change.maps,
        change.counts,
        change.dtype.kind == "f",
        change.with_holes,
        change.checks_ids,
    )
    pixels = packed(image)
    _CHANGE(constants, pixels, made, source.pixels, *change.numbers, tally)
    return Outcome([made], partial(change.report, *tally.tolist()))
