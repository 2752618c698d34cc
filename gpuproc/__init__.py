"""Batch image processing on the GPU, with a CPU path that gives the same results.

The names in `__all__` are the public interface. Each is loaded when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "1.0.0"

if TYPE_CHECKING:
    from gpuproc.codecs.files import imread, imwrite
    from gpuproc.core.errors import Error, FatalError, InputError, UsageError
    from gpuproc.cuda.image import DeviceImage
    from gpuproc.engine.load import load
    from gpuproc.engine.results import Result
    from gpuproc.engine.run import run
    from gpuproc.ops.colordisp.function import colordisp
    from gpuproc.ops.colordisp.step import ColorDisp
    from gpuproc.ops.convert.step import Convert
    from gpuproc.ops.filter.function import filter
    from gpuproc.ops.filter.step import Filter
    from gpuproc.ops.makefilter.function import makefilter
    from gpuproc.ops.minmax.function import minmax
    from gpuproc.ops.minmax.step import MinMax
    from gpuproc.ops.pyrdown.function import pyrdown
    from gpuproc.ops.pyrdown.step import PyrDown
    from gpuproc.ops.reproject.function import reproject
    from gpuproc.ops.reproject.step import Reproject
    from gpuproc.stereo.calibration import Calibration, load_calibration
    from gpuproc.stereo.encoding import Encoding

_MODULES = {
    "Calibration": "stereo.calibration",
    "ColorDisp": "ops.colordisp.step",
    "Convert": "ops.convert.step",
    "DeviceImage": "cuda.image",
    "Encoding": "stereo.encoding",
    "Error": "core.errors",
    "FatalError": "core.errors",
    "Filter": "ops.filter.step",
    "InputError": "core.errors",
    "MinMax": "ops.minmax.step",
    "PyrDown": "ops.pyrdown.step",
    "Reproject": "ops.reproject.step",
    "Result": "engine.results",
    "UsageError": "core.errors",
    "colordisp": "ops.colordisp.function",
    "filter": "ops.filter.function",
    "imread": "codecs.files",
    "imwrite": "codecs.files",
    "load": "engine.load",
    "load_calibration": "stereo.calibration",
    "makefilter": "ops.makefilter.function",
    "minmax": "ops.minmax.function",
    "pyrdown": "ops.pyrdown.function",
    "reproject": "ops.reproject.function",
    "run": "engine.run",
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
