"""Builds kernels into shared libraries, cached by their source."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from gpuproc.core.cache import cache_folder
from gpuproc.cuda.kernel import PACKAGE, sources

HERE = Path(__file__).parent
# A misaligned access is a fault on a GPU, so every build checks for it.
FLAGS = "-std=c++20 -O1 -g1 -fPIC -shared -w -fno-strict-aliasing -fwrapv -ffp-contract=off -fno-gnu-unique"
CHECKS = "-fsanitize=alignment -fno-sanitize-recover=all"
# AddressSanitizer needs its runtime preloaded: see `sanitized_environment`.
SANITIZED_CHECKS = "-fsanitize=address,alignment,bounds,shift-exponent -fno-sanitize-recover=all"
SANITIZE = "GPUPROC_EMULATOR_ASAN"


def sanitized_environment():
    """The environment of a process whose emulated kernels run under AddressSanitizer."""
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    options = "detect_leaks=0:detect_stack_use_after_return=0:allocator_may_return_null=1"
    return os.environ | {SANITIZE: "1", "LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": options}


def _library(text, dependencies, flags):
    headers = [(HERE / name).read_text() for name in ("scheduler.h", "intrinsics.h")]
    key = hashlib.sha256(repr((text, dependencies, headers, flags)).encode()).hexdigest()[:32]
    path = cache_folder() / "emulator" / f"{key}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            built = Path(folder, "built.so")
            command = ["g++", *flags.split(), f"-I{HERE}", f"-I{PACKAGE}", "-x", "c++", "-", "-o", built]
            environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
            done = subprocess.run(command, input=text, text=True, capture_output=True, env=environment)
            assert done.returncode == 0, done.stderr
            built.replace(path)
    return str(path)


@cache
def _scheduler():
    text = (HERE / "scheduler.cpp").read_text()
    return ctypes.CDLL(_library(text, (), FLAGS + " -O2 -fcf-protection=none"), ctypes.RTLD_GLOBAL)


@cache
def launcher(instance):
    _scheduler()
    # Internal linkage lets AddressSanitizer guard the shared arrays of templates.
    text = f"""#include "intrinsics.h"
namespace {{
#include "{instance.file}"
}}
extern "C" const char* emulate(const emulator::Launch* request) {{
    return emulator::launch(&{instance.expression}, *request);
}}
"""
    checks = SANITIZED_CHECKS if os.environ.get(SANITIZE) else CHECKS
    function = ctypes.CDLL(_library(text, sources(instance.file), f"{FLAGS} {checks}")).emulate
    function.restype = ctypes.c_char_p
    return function
