"""Writing files so that one under its final name is always whole.

On Linux a file is written with no name (O_TMPFILE) and then linked into place: a killed process leaves
nothing, and the link fails if another run got there first. Where a file system lacks that, and to replace
a file, it has a hidden name for a moment; `sweep` removes those that a killed run left.
"""

import contextlib
import errno
import itertools
import os
import re
import time
import zlib
from collections.abc import Iterable, Sequence
from functools import cache, partial

from gpuproc.core.errors import Error, FatalError, InputError
from gpuproc.core.spec import Bytes

_UNNAMED = getattr(os, "O_TMPFILE", 0)
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
# How kernels and file systems say that they lack unnamed files or hard links.
_UNSUPPORTED = {errno.EOPNOTSUPP, errno.ENOSYS, errno.EISDIR, errno.EINVAL, errno.EXDEV, errno.EPERM}
_MOST_PIECES_A_CALL = 1024
_HIDDEN_NAME = re.compile(r"\.gpuproc-([0-9a-f]{8})-([0-9]{1,9})-[0-9a-f]+\.tmp")
_ABANDONED_AFTER_SECONDS = 3600

_serials = itertools.count(int.from_bytes(os.urandom(4)))
_folders_without_unnamed_files: set[str] = set()


def check_existing(paths: Sequence[str], existing: str) -> bool:
    """Whether an input with these outputs is to be skipped. Raises InputError if it must fail."""
    if existing == "overwrite":
        return False
    present = 0
    for path in paths:
        if not os.path.lexists(path):
            continue
        if os.path.isdir(path) and not os.path.islink(path):
            raise InputError(f"cannot write {path}: it is a folder")
        if existing == "fail":
            raise _already_there(path)
        present += 1
    return 0 < present == len(paths)


def write_files(files: Sequence[tuple[str, Iterable[Bytes]]], existing: str) -> None:
    """Write one input's outputs, all or none. A piece need only be valid until the next is asked for."""
    created: list[str] = []
    replacements: list[tuple[str, str]] = []
    path = ""
    try:
        for path, pieces in files:
            outcome = _write(path, pieces, keep_spare=existing == "overwrite")
            if outcome == path:
                created.append(path)
            elif outcome is not None:
                replacements.append((outcome, path))
            elif existing == "fail":
                raise _already_there(path)
        # Last, because a replaced file cannot be brought back.
        for spare, path in replacements:
            os.replace(spare, path)
    except BaseException as error:
        for leftover in created + [spare for spare, _ in replacements]:
            _remove(leftover)
        if isinstance(error, OSError):
            raise _explain(error, path) from error
        raise


def sweep(folder: str) -> None:
    """Remove the hidden files of runs that are dead: by process id on this machine, else by age."""
    try:
        names = [name for name in os.listdir(folder or ".") if name.startswith(".gpuproc-")]
    except OSError:
        return
    for match in filter(None, map(_HIDDEN_NAME.fullmatch, names)):
        path = os.path.join(folder, match[0])
        with contextlib.suppress(OSError):
            if match[1] == _machine():
                abandoned = not _is_running(int(match[2]))
            else:
                abandoned = time.time() - os.lstat(path).st_mtime > _ABANDONED_AFTER_SECONDS
            if abandoned:
                os.unlink(path)


def _write(path: str, pieces: Iterable[Bytes], keep_spare: bool) -> str | None:
    """The name that the bytes now have: `path`, or if that is taken a hidden one or none."""
    folder = os.path.dirname(path) or "."
    descriptor = _open_unnamed(folder)
    if descriptor is None:
        return _write_hidden(folder, path, pieces, keep_spare)
    try:
        _write_pieces(descriptor, pieces)
        return _link(descriptor, folder, path, keep_spare)
    finally:
        os.close(descriptor)


def _link(descriptor: int, folder: str, path: str, keep_spare: bool) -> str | None:
    try:
        return _name(descriptor, path)
    except FileExistsError:
        return _name(descriptor, _hidden_name(folder)) if keep_spare else None
    except OSError as error:
        if error.errno not in _UNSUPPORTED and error.errno != errno.ENOENT:  # ENOENT: no /proc
            raise
    _folders_without_unnamed_files.add(folder)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return _write_hidden(folder, path, iter(partial(os.read, descriptor, 1 << 20), b""), keep_spare)


def _open_unnamed(folder: str) -> int | None:
    if not _UNNAMED or folder in _folders_without_unnamed_files:
        return None
    try:
        return _open(folder, _UNNAMED | os.O_RDWR, folder)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    _folders_without_unnamed_files.add(folder)
    return None


def _name(descriptor: int, path: str) -> str:
    # Python follows the link only when it is given a folder's descriptor, which goes unused.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor, follow_symlinks=True)
    return path


def _write_hidden(folder: str, path: str, pieces: Iterable[Bytes], keep_spare: bool) -> str | None:
    hidden = _hidden_name(folder)
    descriptor = _open(hidden, _NEW_FILE, folder)
    try:
        try:
            _write_pieces(descriptor, pieces)
        finally:
            os.close(descriptor)  # A network file system may report a full disk only here.
        if _move_unless_taken(hidden, path):
            return path
    except BaseException:
        _remove(hidden)
        raise
    if keep_spare:
        return hidden
    _remove(hidden)
    return None


def _move_unless_taken(hidden: str, path: str) -> bool:
    try:
        os.link(hidden, path)
    except FileExistsError:
        return False
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        if os.path.lexists(path):
            return False
        os.rename(hidden, path)
    else:
        _remove(hidden)
    return True


def _open(path: str, flags: int, folder: str) -> int:
    try:
        return os.open(path, flags, 0o666)
    except FileNotFoundError:
        os.makedirs(folder, exist_ok=True)
        return os.open(path, flags, 0o666)


def _write_pieces(descriptor: int, pieces: Iterable[Bytes]) -> None:
    done = 0
    if isinstance(pieces, list | tuple) and len(pieces) > 1:
        done = os.writev(descriptor, pieces[:_MOST_PIECES_A_CALL])
    for piece in pieces:
        view = memoryview(piece)
        while done < view.nbytes:
            done += os.write(descriptor, view.cast("B")[done:])
        done -= view.nbytes


def _hidden_name(folder: str) -> str:
    return os.path.join(folder, f".gpuproc-{_machine()}-{os.getpid()}-{next(_serials):x}.tmp")


@cache
def _machine() -> str:
    """Names the place in which this process's id means something: a host, or a container on it."""
    import socket

    try:
        namespace = os.readlink("/proc/self/ns/pid")
    except OSError:
        namespace = ""
    return f"{zlib.crc32(os.fsencode(socket.gethostname() + namespace)):08x}"


def _is_running(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)
    except ProcessLookupError:
        return False
    return True


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def _already_there(path: str) -> InputError:
    return InputError(f"{path} exists; give --overwrite to replace it or --skip-existing to keep it")


def _explain(error: OSError, path: str) -> Error:
    kind = FatalError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
    return kind(f"cannot write {path}: {error.strerror or error}")
