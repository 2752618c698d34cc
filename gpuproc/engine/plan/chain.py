"""Rules for a sequence of steps."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.engine.plan.side_outputs import side_output_of
from gpuproc.ops.step import Step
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
        if position == len(steps) - 1:
            break
        name = step.name
        if not step.suffixes:
            raise UsageError(f"{name} makes no image, so it must be the last step")
        if len(step.suffixes) > 1:
            raise UsageError(f"this {name} makes several images of each input, so it must be the last step")
        if step.extension == ".ply":
            raise UsageError(f"this {name} makes a point cloud, so it must be the last step")
    _check_values_follow_width(steps)
    side_output_of(steps)


def shortened(steps: Sequence[Step]) -> tuple[Step, ...]:
    """The chain, with neighbours joined where they know how, and each step told what comes before it."""
    chain: list[Step] = []
    for step in steps:
        if chain and (both := chain[-1].joined(step)) is not None:
            chain[-1] = both
        else:
            chain.append(step.after(chain))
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
            name = before.name
            itself = f"to {name}, or " if _takes_encoding(before) else ""
            raise UsageError(
                f"{name} would blend the stored values, holes and all, before they are decoded:"
                f" give the encoding {itself}to a convert at the start of the chain"
            )


def _check_values_follow_width(steps: Sequence[Step]) -> None:
    for message, is_certain in _unscaled_values(steps):
        if is_certain:
            raise UsageError(message)


def doubts(steps: Sequence[Step]) -> list[str]:
    """The warnings for every file of a chain that is right only if its user has made up for a step."""
    return list(dict.fromkeys(message for message, _ in _unscaled_values(steps)))


def _unscaled_values(steps: Sequence[Step]) -> Iterator[tuple[str, bool]]:
    """A disparity is a distance along a row, so a step that scales the rows must know to scale it too.

    Gives what is amiss, and whether the result cannot be right. A step that makes lengths allows for it.
    """
    if any(step.reading and step.reading.makes_lengths for step in steps):
        return
    for position, step in enumerate(steps):
        if step.reading is None or step.reading.only_shows:
            continue
        for before in steps[:position]:
            if before.reading is None and getattr(before, "nodata", None) is None and _scales_width(before):
                name = before.name
                yield (
                    f"{name} changes the width but not the values, so they are no longer the image's"
                    f" disparities: give --encoding or --scale to {name} (--encoding raw for floats),"
                    " or --nodata nan if they are depths",
                    not (_keeps_floats(step) or any(map(_may_scale_values, steps))),
                )


def _keeps_floats(step: Step) -> bool:
    """Such a step also serves to make floats of any grey image."""
    plane = Spec(61, 37, 1, np.dtype(np.float32))
    with contextlib.suppress(InputError):
        return not _scales_width(step) and step.outputs(plane) == [plane]
    return False


def _may_scale_values(step: Step) -> bool:
    """By a scale or by weights of the user's own, or to each image's own range."""
    if step.reading is None:
        return step.blends and not _takes_encoding(step)
    given = step.reading.encoding, getattr(step, "to_encoding", None)
    return not step.reading.scale_matters or any(
        each and each.name is None and each.scale != 1 for each in map(as_encoding, given)
    )


def _takes_encoding(step: Step) -> bool:
    return hasattr(step, "encoding")


def _scales_width(step: Step) -> bool:
    for width, height in (61, 37), (16001, 9001):
        with contextlib.suppress(InputError):
            if any(abs(each.ax) != 1 for each in step.maps(Spec(width, height, 1, np.dtype(np.float32)))):
                return True
    return False


def output_extension(steps: Sequence[Step]) -> str | None:
    """The file type that the steps ask for; None keeps each input's."""
    return next((step.extension for step in reversed(steps) if step.extension), None)
