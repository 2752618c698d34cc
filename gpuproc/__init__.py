"""Batch image processing on the GPU, with a CPU path that gives the same results.

The names in `__all__` are the public interface. Each is loaded when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "1.0.0"

if TYPE_CHECKING:
    from gpuproc.api.colordisp import colordisp
    from gpuproc.api.filter import filter
    from gpuproc.api.images import imread, imwrite
    from gpuproc.api.load import load
    from gpuproc.api.makefilter import makefilter
    from gpuproc.api.minmax import minmax
    from gpuproc.api.pyrdown import pyrdown
    from gpuproc.api.reproject import reproject
    from gpuproc.api.run import run
    from gpuproc.batch.job import Result
    from gpuproc.cuda.image import DeviceImage
    from gpuproc.errors import Error, FatalError, InputError, UsageError
    from gpuproc.ops.colordisp import ColorDisp
    from gpuproc.ops.convert import Convert
    from gpuproc.ops.filter import Filter
    from gpuproc.ops.minmax import MinMax
    from gpuproc.ops.pyrdown import PyrDown
    from gpuproc.ops.reproject import Reproject
    from gpuproc.stereo.calibration import Calibration, load_calibration
    from gpuproc.stereo.encoding import Encoding

_MODULES = {
    "Calibration": "stereo.calibration",
    "ColorDisp": "ops.colordisp",
    "Convert": "ops.convert",
    "DeviceImage": "cuda.image",
    "Encoding": "stereo.encoding",
    "Error": "errors",
    "FatalError": "errors",
    "Filter": "ops.filter",
    "InputError": "errors",
    "MinMax": "ops.minmax",
    "PyrDown": "ops.pyrdown",
    "Reproject": "ops.reproject",
    "Result": "batch.job",
    "UsageError": "errors",
    "colordisp": "api.colordisp",
    "filter": "api.filter",
    "imread": "api.images",
    "imwrite": "api.images",
    "load": "api.load",
    "load_calibration": "stereo.calibration",
    "makefilter": "api.makefilter",
    "minmax": "api.minmax",
    "pyrdown": "api.pyrdown",
    "reproject": "api.reproject",
    "run": "api.run",
}

__all__ = [
    "Calibration",
    "ColorDisp",
    "Convert",
    "DeviceImage",
    "Encoding",
    "Error",
    "FatalError",
    "Filter",
    "InputError",
    "MinMax",
    "PyrDown",
    "Reproject",
    "Result",
    "UsageError",
    "colordisp",
    "filter",
    "imread",
    "imwrite",
    "load",
    "load_calibration",
    "makefilter",
    "minmax",
    "pyrdown",
    "reproject",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'gpuproc' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"gpuproc.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
