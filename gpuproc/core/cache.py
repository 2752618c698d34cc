"""Compiled code on disk. A missing, damaged or unwritable cache costs only time."""

import contextlib
import hashlib
import os
import zlib
from collections.abc import Callable
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("GPUPROC_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpuproc")


def cached_code(
    identity: object, compile: Callable[[], tuple[str, bytes]], afresh: bool = False
) -> tuple[str, bytes]:
    """Return a function's mangled name and machine code, cached under `identity`: all that they depend on."""
    path = cache_folder() / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}.kernel"
    with contextlib.suppress(OSError, ValueError):
        checksum, entry = path.read_bytes().split(b"\n", 1)
        if int(checksum) == zlib.crc32(entry) and not afresh:
            stored_name, code = entry.split(b"\n", 1)
            return stored_name.decode(), code
    import tempfile

    name, code = compile()
    entry = name.encode() + b"\n" + code
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(b"%d\n" % zlib.crc32(entry) + entry)
        os.replace(file.name, path)
    return name, code
