from typing import Any

from gpuproc.ops.trim.step import Trim

from gpuproc.ops.interface import dispatch

__all__ = ["Trim", "trim"]


def trim(image: Any, rows: int = 1, edge: str = "top", *, device: str | None = None) -> Any:
    return dispatch.single(Trim(rows, edge), image, device=device)
