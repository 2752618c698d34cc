"""A data loader: decoded images on the device, read ahead of the loop."""

import contextlib
from collections.abc import Generator, Sequence
from typing import Any, Literal

from gpuproc.api.run import results_of
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.engine.plan.planning import Paths, Selection
from gpuproc.engine.planned import PlannedRun
from gpuproc.engine.settings import Settings
from gpuproc.loader.passes import Access, Pass, warn
from gpuproc.ops.chains.chain import Chain, as_steps
from gpuproc.ops.step import Step


def load(
    inputs: Paths,
    steps: Step | Sequence[Step] = (),
    *,
    recursive: bool = False,
    include: str | Sequence[str] = (),
    skip_bad: bool = False,
    device: str | None = None,
    workers: int | None = None,
    memory: int | None = None,
    codec: str = "auto",
    max_pixels: int = MAX_PIXELS,
    frame: int | Literal["all"] | None = None,
    bands: Sequence[int] | None = None,
    orient: bool = True,
    strict: bool = False,
    kind: str | None = None,
) -> Pass[tuple[str, Any]]:
    """Yield (path, image) for files, folders, archives or globs, in order, after any `steps`.

    An image is a DeviceImage, or on the CPU a NumPy array, and is the caller's to keep. A bad file raises
    InputError, or with `skip_bad` draws a warning. Leaving the loop stops the work and frees its memory.
    With frame="all", a path ends in the frame's number, as in scan.tif[0].

        for path, image in gpuproc.load("photos/", gpuproc.PyrDown()):
            tensor = torch.from_dlpack(image)
    """
    settings = Settings(
        device,
        workers,
        memory,
        codec,
        max_pixels,
        frame=frame,
        bands=bands,
        orient=orient,
        strict=strict,
        kind=kind,
    )
    if not Chain(chain := as_steps(steps), kind).makes_one_image:
        raise UsageError("load needs steps that make one image of each input; for others use gpuproc.run")
    selection = Selection(recursive, include, keep_repeats=True, all_frames=frame == "all")
    return Pass(_images(PlannedRun(inputs, chain, settings.anchored(), None, selection), skip_bad), Access())


def _images(planned: PlannedRun, skip_bad: bool) -> Generator[tuple[str, Any], None, None]:
    with contextlib.closing(results_of(planned)) as results:
        for result in results:
            if result.error and not skip_bad:
                raise InputError(f"{result.label}: {result.error}", kind=result.error_kind or "unsupported")
            for remark in (result.error,) if result.error else result.warnings:
                warn(f"{result.label}: {remark}")
            if result.images:
                yield result.label, result.images[0]
