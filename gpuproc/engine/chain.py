"""Rules for a sequence of steps."""

import contextlib
from collections.abc import Iterable, Sequence

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.ops.base import Step
from gpuproc.stereo.encoding import as_encoding, is_ambiguous


def as_chain(steps: Step | Sequence[Step]) -> tuple[Step, ...]:
    chain = tuple(steps) if isinstance(steps, Iterable) else (steps,)
    if not all(isinstance(step, Step) for step in chain):
        raise UsageError("steps are operations, such as [gpuproc.PyrDown()]")
    return chain


def check_chain(steps: Sequence[Step]) -> None:
    for position, step in enumerate(steps):
        step.check_after(steps[:position])
        _check_holes_are_known(step, steps[:position])
        _check_values_follow_width(step, steps[:position])
        if position == len(steps) - 1:
            break
        name = type(step).__name__.lower()
        if not step.suffixes:
            raise UsageError(f"{name} makes no image, so it must be the last step")
        if len(step.suffixes) > 1:
            raise UsageError(f"this {name} makes several images of each input, so it must be the last step")
        if step.extension == ".ply":
            raise UsageError(f"this {name} makes a point cloud, so it must be the last step")


def shortened(steps: Sequence[Step]) -> tuple[Step, ...]:
    """The chain, with neighbours joined where they know how."""
    chain: list[Step] = []
    for step in steps:
        if chain and (both := chain[-1].joined(step)) is not None:
            chain[-1] = both
        else:
            chain.append(step)
    return tuple(chain)


def check_scale_is_known(step: Step, earlier: Sequence[tuple[Step, Spec]]) -> None:
    """A 16-bit map still needs its scale once a step has made floats of it. `earlier` has their inputs."""
    reading = step.reading
    if reading is None or reading.encoding is not None or not reading.scale_matters:
        return
    for before, source in reversed(earlier):
        if before.reading is not None:
            return
        if is_ambiguous(source.dtype):
            raise InputError(
                "16-bit disparity needs a scale: start the chain with convert and --encoding kitti (/256),"
                " cityscapes or sgbm (/16), or --scale 1"
            )


def _check_holes_are_known(step: Step, earlier: Sequence[Step]) -> None:
    encoding = step.reading and as_encoding(step.reading.encoding)
    if not encoding or encoding.survives_blending:
        return
    for before in reversed(earlier):
        if before.reading is not None:
            return
        if before.blends:
            name = type(before).__name__.lower()
            itself = f"to {name}, or " if _takes_encoding(before) else ""
            raise UsageError(
                f"{name} would blend the stored values, holes and all, before they are decoded:"
                f" give the encoding {itself}to a convert at the start of the chain"
            )


def _check_values_follow_width(step: Step, earlier: Sequence[Step]) -> None:
    """A disparity is a distance along a row, so a step that scales the rows must know to scale it too."""
    if step.reading is None or step.reading.only_shows:
        return
    if any(before.reading and before.reading.makes_lengths for before in earlier):
        return
    for before in earlier:
        if before.reading is None and _scales_width(before):
            name = type(before).__name__.lower()
            raise UsageError(
                f"{name} changes the width but not the values, so they are no longer the image's disparities:"
                f" give --encoding or --scale to {name} (--encoding raw for floats)"
            )


def _takes_encoding(step: Step) -> bool:
    return hasattr(step, "encoding")


def _scales_width(step: Step) -> bool:
    """A step that only cuts changes the width too, but has no use for an encoding."""
    if not _takes_encoding(step):
        return False
    for width, height in (61, 37), (16001, 9001):
        with contextlib.suppress(InputError):
            if step.outputs(Spec(width, height, 1, np.dtype(np.float32)))[0].width != width:
                return True
    return False


def output_extension(steps: Sequence[Step]) -> str | None:
    """The file type that the steps ask for; None keeps each input's."""
    return next((step.extension for step in reversed(steps) if step.extension), None)
