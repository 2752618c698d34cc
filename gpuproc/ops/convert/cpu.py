"""Rewriting disparities on the CPU."""

from functools import partial

from gpuproc.core.spec import Array, Spec
from gpuproc.ops.base import Facts, Outcome
from gpuproc.ops.convert.step import Convert
from gpuproc.stereo.encoding import encoding_for


def run(step: Convert, image: Array, companion: None) -> Outcome:
    if step.passes_through:
        return Outcome([image])
    source = Spec.of(image)
    dtype = step.outputs(source)[0].dtype
    pixels, misfits = step.target.encode(encoding_for(source, step.encoding).decode(image), dtype)
    return Outcome([pixels], partial(Facts, warnings=step.target.misfit_warnings(misfits, dtype)))
