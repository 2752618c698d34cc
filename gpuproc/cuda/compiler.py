"""NVRTC behind a disk cache.

CuPy's own compiler flushes denormals and loads NVRTC on every start. With a warm cache this does neither.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from gpuproc.core.cache import cached_code
from gpuproc.core.errors import FatalError
from gpuproc.core.machine import usable_cores
from gpuproc.cuda.kernel import Instance, Use, likely, sources

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

OPTIONS = ("--std=c++17", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
# Older ones lack __dp4a and __dp2a_lo.
OLDEST_NVRTC = (12, 3)
_OLDEST_NVRTC_FOR = {100: (12, 8), 103: (12, 9), 110: (13, 0), 120: (12, 8), 121: (12, 9)}


# Called on a lane's thread before a kernel that the cache lacks is compiled.
on_compiling: list[Callable[[], None]] = []
# What the batches so far have needed. With it, all of a batch's kernels are compiled side by side.
uses: set[Use] = set()
_ahead: dict[tuple[Instance, int], "Future[tuple[str, bytes]]"] = {}


def compile_cached(
    instance: Instance, architecture: int, driver_version: int, afresh: bool = False
) -> tuple[str, bytes]:
    """The mangled name and the machine code."""
    identity = _identity(instance, architecture, driver_version)
    return cached_code(identity, lambda: compile_cubin(instance, architecture), afresh)


def compile_with_neighbours(instance: Instance, architecture: int, driver_version: int) -> tuple[str, bytes]:
    """As `compile_cached`. If the cache lacks it, spare cores compile the kernels that will follow it."""

    def compile() -> tuple[str, bytes]:
        for listener in on_compiling:
            listener()
        for other in likely(instance, uses.copy()):
            if (other, architecture) not in _ahead:
                _ahead[other, architecture] = _spare_cores().submit(
                    compile_cached, other, architecture, driver_version
                )
        return compile_cubin(instance, architecture)

    if (future := _ahead.get((instance, architecture))) and not future.cancel():
        return future.result()
    return cached_code(_identity(instance, architecture, driver_version), compile)


def _identity(instance: Instance, architecture: int, driver_version: int) -> object:
    return instance.expression, sources(instance.file), OPTIONS, architecture, driver_version


@cache
def _spare_cores() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max(usable_cores() - 1, 1), "gpuproc-compile")


def nvrtc_version() -> tuple[int, int] | None:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError):
        return None
    return major, minor


def oldest_nvrtc_for(architecture: int) -> tuple[int, int]:
    return _OLDEST_NVRTC_FOR.get(architecture, OLDEST_NVRTC)


def require_nvrtc(architecture: int) -> None:
    if (version := nvrtc_version()) is None:
        raise FatalError("NVRTC was not found; `gpuproc info` says how to install it")
    if version < oldest_nvrtc_for(architecture):
        raise FatalError(
            f"NVRTC {version[0]}.{version[1]} is too old for sm_{architecture};"
            " `gpuproc info` says how to update it"
        )


def compile_cubin(instance: Instance, architecture: int) -> tuple[str, bytes]:
    """Compile for `sm_<architecture>`. No driver is needed."""
    require_nvrtc(architecture)
    from cuda.bindings import nvrtc

    def checked(reply: tuple[Any, ...]) -> Any:
        if reply[0]:
            raise FatalError(f"NVRTC failed on {instance.expression}: {reply[0].name}")
        return reply[-1]

    headers = {name.encode(): text.encode() for name, text in sources(instance.file).items()}
    main = _without_other_kernels(headers.pop(instance.file.encode()), instance)
    program = checked(
        nvrtc.nvrtcCreateProgram(main, b"kernel.cu", len(headers), list(headers.values()), list(headers))
    )
    try:
        expression = instance.expression.encode()
        checked(nvrtc.nvrtcAddNameExpression(program, expression))
        options = [option.encode() for option in (*OPTIONS, f"--gpu-architecture=sm_{architecture}")]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytearray(checked(nvrtc.nvrtcGetProgramLogSize(program)))
            checked(nvrtc.nvrtcGetProgramLog(program, log))
            cause = " ".join(log.rstrip(b"\0").decode(errors="replace").split())
            raise FatalError(f"cannot compile {instance.expression} for sm_{architecture}: {cause}")
        cubin = bytearray(checked(nvrtc.nvrtcGetCUBINSize(program)))
        checked(nvrtc.nvrtcGetCUBIN(program, cubin))
        return checked(nvrtc.nvrtcGetLoweredName(program, expression)).decode(), bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _without_other_kernels(source: bytes, instance: Instance) -> bytes:
    """NVRTC compiles every kernel of a file that is not a template, so make templates of the others."""
    name = instance.expression.partition("<")[0].encode()
    return re.sub(rb"(?m)(?<!>\n)^__global__(?![^{]*\b%b\()" % name, b"template <class> __global__", source)
