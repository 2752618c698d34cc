"""Rules for a sequence of steps that hold whatever the input."""

from collections.abc import Iterable, Sequence

from gpuproc.errors import UsageError
from gpuproc.ops.base import Operation


def as_chain(steps: Operation | Sequence[Operation]) -> tuple[Operation, ...]:
    chain = tuple(steps) if isinstance(steps, Iterable) else (steps,)
    if not all(isinstance(step, Operation) for step in chain):
        raise UsageError("steps are operations, such as [gpuproc.PyrDown()]")
    return chain


def check_chain(steps: Sequence[Operation]) -> None:
    for position, step in enumerate(steps):
        step.check_after(steps[:position])
        if position == len(steps) - 1:
            break
        name = type(step).__name__.lower()
        if not step.suffixes:
            raise UsageError(f"{name} makes no image, so it must be the last step")
        if len(step.suffixes) > 1:
            raise UsageError(f"this {name} makes several images of each input, so it must be the last step")
        if step.extension == ".ply":
            raise UsageError(f"this {name} makes a point cloud, so it must be the last step")


def output_extension(steps: Sequence[Operation]) -> str | None:
    """The file type that the steps ask for; None keeps each input's."""
    return next((step.extension for step in reversed(steps) if step.extension), None)
