"""Check and clean the output folders before a run."""

import contextlib
import os
from collections.abc import Iterable
from functools import cache

from gpuproc.core.errors import FatalError
from gpuproc.io.output.hidden import sweep
from gpuproc.io.output.writing import check_file_system, split_existing


def prepare_output_folders(output_folders: Iterable[str]) -> None:
    """Remove what killed runs left. Raise FatalError if no output could be written."""
    folders = sorted(output_folders)
    if not folders:
        return
    why_unwritable = cache(_why_unwritable)
    nearest = [split_existing(folder)[0] for folder in folders]
    if all(map(why_unwritable, nearest)):
        raise FatalError(f"cannot write to {folders[0] or '.'}: {why_unwritable(nearest[0])}")
    by_device: dict[int, str] = {}
    for folder in dict.fromkeys(nearest):
        with contextlib.suppress(OSError):
            device = os.stat(folder).st_dev
            if device not in by_device and not why_unwritable(folder):
                by_device[device] = folder
    for folder in folders:
        sweep(folder)
    for folder in by_device.values():
        check_file_system(folder)


def are_new(folders: Iterable[str]) -> bool:
    return not any(os.path.lexists(folder or ".") for folder in folders)


def _why_unwritable(folder: str) -> str | None:
    if not os.path.isdir(folder):
        return f"{folder} is not a folder"
    return None if os.access(folder, os.W_OK | os.X_OK) else f"no permission to write in {folder}"
