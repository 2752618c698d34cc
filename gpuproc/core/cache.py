"""Compiled code on disk. A missing, damaged or unwritable cache costs only time."""

import contextlib
import hashlib
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("GPUPROC_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpuproc")


def find_code(identity: object) -> tuple[str, bytes] | None:
    """A function's mangled name and machine code, if they are cached under `identity`: all they depend on."""
    for folder in _folders(create=False):
        with contextlib.suppress(OSError, ValueError):
            checksum, entry = (folder / _file_name(identity)).read_bytes().split(b"\n", 1)
            if int(checksum) == zlib.crc32(entry):
                name, code = entry.split(b"\n", 1)
                return name.decode(), code
    return None


def cached_code(
    identity: object, compile: Callable[[], tuple[str, bytes]], afresh: bool = False
) -> tuple[str, bytes]:
    """As `find_code`. What is not found is compiled and stored."""
    if not afresh and (found := find_code(identity)):
        return found
    import tempfile

    name, code = compile()
    entry = name.encode() + b"\n" + code
    for folder in _folders(create=True):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                file.write(b"%d\n" % zlib.crc32(entry) + entry)
            os.replace(file.name, folder / _file_name(identity))
            break
    return name, code


def _file_name(identity: object) -> str:
    return f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}.kernel"


def _folders(create: bool) -> Iterator[Path]:
    """The cache, and then a temporary folder for when the home directory is read-only."""
    yield cache_folder()
    if os.environ.get("GPUPROC_CACHE_DIR"):
        return
    spare = Path(os.environ.get("TMPDIR") or "/tmp", f"gpuproc-cache-{os.geteuid()}")
    try:
        if create:
            spare.mkdir(mode=0o700, exist_ok=True)
        status = spare.lstat()
    except OSError:
        return
    # What is in it will be run, so nobody else may have been able to write there.
    if status.st_uid == os.geteuid() and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077:
        yield spare
