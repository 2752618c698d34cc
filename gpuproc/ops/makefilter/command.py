"""makefilter on the command line: it prints or writes the kernels, and may draw them."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from gpuproc import codecs
from gpuproc.codecs.base import WriteOptions
from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.cuda import probe
from gpuproc.io.output.writing import check_existing, write_files
from gpuproc.ops.filter.kernel_files import encode_kernels, kernel_extension
from gpuproc.ops.makefilter.function import make_on
from gpuproc.ops.makefilter.preview import draw_preview
from gpuproc.ops.makefilter.step import MakeFilter


def run(
    notice: Callable[[str], None],
    output: str | None = None,
    preview: str | None = None,
    overwrite: bool = False,
    skip_existing: bool = False,
    device: str | None = None,
    quiet: bool = False,
    **fields: Any,
) -> Iterator[str]:
    request = MakeFilter(**fields)
    extension = kernel_extension(output, request.is_bank) if output is not None else ""
    if preview is not None:
        _check_preview(preview, output)
    if overwrite and skip_existing:
        raise UsageError("give --overwrite or --skip-existing, not both")
    probe.parse_device(device)  # A usage error is reported before an output that exists.
    existing = "overwrite" if overwrite else "skip" if skip_existing else "fail"
    check_existing([path for path in (output, preview) if path], existing)

    gpu, fallback = probe.choose_device(device)
    if fallback and not quiet:
        notice(f"using the CPU: {fallback}")
    kernels = make_on(gpu, request)

    files = [(output, encode_kernels(kernels, extension))] if output else []
    if preview:
        files.append((preview, codecs.format_for(preview).encode(draw_preview(kernels), WriteOptions())))
    write_files(files, existing)
    if not output:
        yield from _lines(kernels, request.is_bank)


def _check_preview(preview: str, output: str | None) -> None:
    if not codecs.format_for(preview).holds(Spec(1, 1, 3, np.dtype(np.uint8))):
        raise UsageError(f"{preview}: the preview is a colour picture; write it to a .png file")
    if output and os.path.realpath(output) == os.path.realpath(preview):
        raise UsageError("-o and --preview name the same file")


def _lines(kernels: Mapping[str, Array], titled: bool) -> Iterator[str]:
    """Format the kernels. Titles are not comments, so a printed bank cannot be read back as one kernel."""
    for index, (name, kernel) in enumerate(kernels.items()):
        if index:
            yield ""
        if titled:
            yield f"{name}:"
        rows = [[str(tap) for tap in row] for row in kernel]
        width = max(len(cell) for row in rows for cell in row)
        for row in rows:
            yield " ".join(cell.rjust(width) for cell in row)
