from gpuproc.ops.trim.step import Trim

from gpuproc.ops.interface import dispatch

__all__ = ["Trim", "trim"]


def trim(image, rows=1, edge="top", *, device=None):
    return dispatch.single(Trim(rows, edge), image, device=device)
