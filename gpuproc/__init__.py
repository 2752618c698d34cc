"""Batch image processing on the GPU, with a CPU path that gives the same results.

The names in `__all__` are the public interface. `__init__.pyi` lists them, and each is loaded on first use.
"""

from importlib import import_module
from typing import Any

from gpuproc.core import exports as _exports

__version__ = "1.0.0"
__all__ = sorted(_exports.public_names())


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gpuproc' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_exports.public_names()[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
