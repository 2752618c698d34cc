"""A loader keeps the working folder and the GPU that were current when it was made."""

import contextlib
import os
from dataclasses import dataclass, fields

from gpuproc.cuda.probe import pinned_device
from gpuproc.engine.settings import Settings


@dataclass(frozen=True, slots=True, kw_only=True)
class _Anchored(Settings):
    folder: str = ""


def anchored(settings: Settings) -> Settings:
    values = {each.name: getattr(settings, each.name) for each in fields(settings)}
    with contextlib.suppress(OSError):  # The folder has been deleted, and absolute paths still work.
        values["folder"] = os.getcwd()
    values["device"] = pinned_device(settings.device)
    return _Anchored(**values)


def folder_of(settings: Settings) -> str:
    """Where relative paths start, or "" if that is the working folder of the moment."""
    return settings.folder if isinstance(settings, _Anchored) else ""
