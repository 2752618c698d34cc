"""Checking and settling the steps that a user has given to a loader."""

from collections.abc import Sequence

from gpuproc.core.errors import UsageError
from gpuproc.core.names import is_open
from gpuproc.core.tensor_form import TensorForm
from gpuproc.loader.mixing import flattened
from gpuproc.ops.augment.erasing.step import RandomErasing
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.step import Compound, Splitting, Step
from gpuproc.samples.kinds import CLOUD


def has_views(steps: Sequence[Step]) -> bool:
    return any(isinstance(step, Compound) and isinstance(step, Splitting) for step in flattened(steps))


def check_outputs(chain: Chain) -> None:
    splits = [
        step.suffixes(None) for step in chain.steps if isinstance(step, Splitting) and not has_views([step])
    ]
    if (
        not chain.ends_in_images
        or chain.made.name == CLOUD
        or chain.makes_pairs
        or any(len(own) != 1 or is_open(own) for own in splits)
    ):
        raise UsageError(
            "batches needs steps that make one image of each input, or Views; for others use gpuproc.run"
        )


def for_form(step: Step, form: TensorForm) -> Step:
    """This step, told how the batch will be normalised."""
    if isinstance(step, Compound):
        return step.mapped(lambda own: for_form(own, form))
    if isinstance(step, RandomErasing) and form.dtype.kind == "f":
        return step.for_normalized(form.mean, form.std)
    return step
