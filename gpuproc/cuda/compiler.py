"""NVRTC behind a disk cache.

CuPy's own route flushes denormals and loads NVRTC on every start; with a warm cache this one does neither.
"""

import contextlib
import hashlib
import os
import tempfile
import zlib
from pathlib import Path
from typing import Any

from gpuproc.core.errors import FatalError
from gpuproc.cuda.kernel import Instance, sources

OPTIONS = ("--std=c++17", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
# Older ones lack __dp4a and __dp2a_lo.
OLDEST_NVRTC = (12, 3)


def cache_folder() -> Path:
    if chosen := os.environ.get("GPUPROC_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpuproc")


def compile_cached(
    instance: Instance, architecture: int, runtime_version: int, afresh: bool = False
) -> tuple[str, bytes]:
    """The mangled name and the machine code. A missing, damaged or unwritable cache costs only time."""
    identity = repr((instance.expression, sources(instance.file), OPTIONS, architecture, runtime_version))
    path = cache_folder() / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.kernel"
    with contextlib.suppress(OSError, ValueError):
        checksum, entry = path.read_bytes().split(b"\n", 1)
        if int(checksum) == zlib.crc32(entry) and not afresh:
            stored_name, cubin = entry.split(b"\n", 1)
            return stored_name.decode(), cubin
    name, cubin = compile_cubin(instance, architecture)
    entry = name.encode() + b"\n" + cubin
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(b"%d\n" % zlib.crc32(entry) + entry)
        os.replace(file.name, path)
    return name, cubin


def compile_cubin(instance: Instance, architecture: int) -> tuple[str, bytes]:
    """Compile for `sm_<architecture>`. Needs no driver."""
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise FatalError("NVRTC was not found; `gpuproc info` says how to install it") from error
    if (major, minor) < OLDEST_NVRTC:
        raise FatalError(f"NVRTC {major}.{minor} is too old; `gpuproc info` says how to update it")

    def checked(reply: tuple[Any, ...]) -> Any:
        if reply[0]:
            raise FatalError(f"NVRTC failed on {instance.expression}: {reply[0].name}")
        return reply[-1]

    headers = {name.encode(): text.encode() for name, text in sources(instance.file).items()}
    main = headers.pop(instance.file.encode())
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
