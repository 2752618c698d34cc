"""`gpuproc.audit`."""

import os
from typing import Any

from gpuproc.core.errors import UsageError
from gpuproc.ops.audit.findings import PictureAudit
from gpuproc.ops.audit.step import Audit
from gpuproc.ops.interface import dispatch

__all__ = ["Audit", "audit"]


def audit(image: Any, *, min_side: int = 64, device: str | None = None) -> PictureAudit:
    """One picture's size, sharpness, brightness, perceptual hash and flags. For a set, see `audit_files`.

    The last of two or four channels is alpha. Floats run from 0 to 1.

    >>> import numpy as np, gpuproc
    >>> gpuproc.audit(np.zeros((48, 64), np.uint8)).flags
    ('small', 'blank', 'dark', 'grey')
    """
    if isinstance(image, str | os.PathLike):
        raise UsageError("audit takes an array: give files and folders to gpuproc.audit_files")
    return dispatch.apply(Audit(min_side), image, None, device).findings().value
