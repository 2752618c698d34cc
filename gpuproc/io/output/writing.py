"""Write files atomically: a file under its final name is always complete, and is never removed.

All of an input's outputs are staged before any is named. On Linux a staged file has no name (O_TMPFILE), so a
killed process leaves nothing; elsewhere it has a hidden one. It is then linked into place, which fails if
another run got there first. A file system without links gets a rename, and one without either is refused.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Sequence
from functools import partial

from gpuproc.core.errors import Error, FatalError, InputError
from gpuproc.core.spec import Bytes
from gpuproc.io.output.hidden import hidden_name, remove
from gpuproc.io.output.permissions import copy_permissions

_UNNAMED = getattr(os, "O_TMPFILE", 0)
_UNNAMED_FILE = _UNNAMED | os.O_RDWR
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_NOT_IMPLEMENTED = {errno.EOPNOTSUPP, errno.ENOSYS}
_NO_UNNAMED_FILES = _NOT_IMPLEMENTED | {errno.EISDIR, errno.EINVAL, errno.EXDEV, errno.EPERM}
# Some SMB and FUSE mounts answer a link with EACCES or EIO.
_NO_LINKS = _NO_UNNAMED_FILES | {errno.EACCES, errno.EIO}
_MOST_PIECES_A_CALL = 1024
# An unnamed file holds a descriptor, so an input's further outputs are staged under hidden names.
_MOST_UNNAMED = 8

# Each process learns these for itself, at the cost of one failed call a folder.
_folders_without_unnamed_files: set[str] = set()
_folders_without_links: set[str] = set()


def check_existing(paths: Sequence[str], existing: str) -> bool:
    """True if an input with these outputs is to be skipped. Raise InputError if it must fail."""
    if existing == "overwrite":
        return False
    present = 0
    for path in paths:
        try:
            mode = os.lstat(path).st_mode
        except OSError:
            continue
        if stat.S_ISDIR(mode):
            raise _is_a_folder(path)
        if stat.S_ISLNK(mode) and not os.path.isfile(path):
            raise InputError(
                f"{path} is a link that leads to no file; give --overwrite to replace it", kind="exists"
            )
        if existing == "fail":
            raise _already_there(path)
        present += 1
    return 0 < present == len(paths)


def write_files(files: Iterable[tuple[str, Iterable[Bytes]]], existing: str) -> None:
    """Write one input's outputs. A file or piece need only be valid until the next is asked for.

    A failure in staging leaves nothing. A failure in naming leaves the names already given, because another
    run may have counted on them.
    """
    # Each is a path, its folder, and an unnamed file's descriptor or a hidden file's path.
    staged: list[tuple[str, str, int | str]] = []
    path, named = "", 0
    try:
        for path, pieces in files:
            folder = path[: path.rfind("/") + 1] or "."
            descriptor = _open_unnamed(folder) if len(staged) < _MOST_UNNAMED else None
            if descriptor is None:
                staged.append((path, folder, _write_hidden(folder, pieces)))
            else:
                staged.append((path, folder, descriptor))
                write_pieces(descriptor, pieces)
        # Linking the first name tests it. Check the later names before that, so a conflict leaves nothing.
        for path, _, _ in staged[1:]:
            check_existing((path,), existing)
            if existing == "overwrite" and os.path.isdir(path) and not os.path.islink(path):
                raise _is_a_folder(path)
        for path, folder, file in staged:
            if isinstance(file, int):
                _publish_unnamed(file, folder, path, existing)
            else:
                _publish_hidden(file, folder, path, existing)
            named += 1
    except OSError as error:
        raise _explain(error, path) from error
    finally:
        for _, _, file in staged:
            if isinstance(file, int):
                os.close(file)
            elif named <= 0:
                remove(file)
            named -= 1


class GrowingFile:
    """One output that is staged piece by piece. It owns the staged file: `close` discards it if unpublished.

    Its methods raise OSError, and `publish` raises InputError if the name is taken.
    """

    def __init__(self, path: str) -> None:
        self._path, self._folder = path, path[: path.rfind("/") + 1] or "."
        self._hidden: str | None = None
        self._descriptor = _open_unnamed(self._folder)
        if self._descriptor is None:
            self._hidden = _write_hidden(self._folder, ())
            self._descriptor = os.open(self._hidden, os.O_WRONLY)

    def write(self, piece: Bytes) -> None:
        assert self._descriptor is not None
        write_pieces(self._descriptor, (piece,))

    def write_at_start(self, data: bytes) -> None:
        """Replace the first bytes. Nothing is to be written after this."""
        assert self._descriptor is not None
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        self.write(data)

    def publish(self, existing: str) -> None:
        assert self._descriptor is not None
        if self._hidden is None:
            _publish_unnamed(self._descriptor, self._folder, self._path, existing)
            return
        descriptor, self._descriptor = self._descriptor, None
        os.close(descriptor)  # A network file system may report a full disk only here.
        _publish_hidden(self._hidden, self._folder, self._path, existing)

    def close(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self._descriptor)
        if self._hidden is not None:
            remove(self._hidden)


def check_file_system(folder: str) -> None:
    """Raise FatalError if no file can be moved into place in this existing folder."""
    # Any other trouble is left for each file to report.
    with contextlib.suppress(OSError):
        if (descriptor := _open_unnamed(folder)) is not None:
            os.close(descriptor)
            return
        first, second = _write_hidden(folder, ()), hidden_name(folder)
        try:
            _move_unless_taken(first, folder, second)
        except OSError as error:
            remove(first)
            if error.errno in _NO_LINKS:
                left = f" (the empty file {first} could not be removed)" if os.path.lexists(first) else ""
                raise FatalError(f"{_cannot_move(folder)}{left}") from error
        else:
            remove(second)


def _open_unnamed(folder: str) -> int | None:
    if not _UNNAMED or folder in _folders_without_unnamed_files:
        return None
    try:
        try:
            return os.open(folder, _UNNAMED_FILE, 0o666)
        except FileNotFoundError:
            _make_folders(folder)
            return os.open(folder, _UNNAMED_FILE, 0o666)
    except OSError as error:
        if error.errno not in _NO_UNNAMED_FILES:
            raise
    _folders_without_unnamed_files.add(folder)
    return None


def _write_hidden(folder: str, pieces: Iterable[Bytes]) -> str:
    hidden = hidden_name(folder)
    try:
        descriptor = os.open(hidden, _NEW_FILE, 0o666)
    except FileNotFoundError:
        _make_folders(folder)
        descriptor = os.open(hidden, _NEW_FILE, 0o666)
    try:
        try:
            write_pieces(descriptor, pieces)
        finally:
            os.close(descriptor)  # A network file system may report a full disk only here.
    except BaseException:
        remove(hidden)
        raise
    return hidden


def write_pieces(descriptor: int, pieces: Iterable[Bytes]) -> None:
    done = 0
    if isinstance(pieces, (list, tuple)) and len(pieces) > 1:
        done = os.writev(descriptor, pieces[:_MOST_PIECES_A_CALL])
    for piece in pieces:
        view = memoryview(piece)
        while done < view.nbytes:
            done += os.write(descriptor, view.cast("B")[done:])
        done -= view.nbytes


def _make_folders(folder: str) -> None:
    """As `os.makedirs`, which recurses and so fails on a deep tree."""
    missing = [folder.rstrip("/")]
    while (parent := os.path.dirname(missing[-1])) and not os.path.lexists(parent):
        missing.append(parent)
    for path in reversed(missing):
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)


def _publish_unnamed(descriptor: int, folder: str, path: str, existing: str) -> None:
    try:
        try:
            _name(descriptor, path)
            return
        except FileExistsError:
            if existing != "overwrite":
                _accept_existing(path, existing)
                return
        hidden = hidden_name(folder)
        _name(descriptor, hidden)
        publish = partial(_replace, hidden, path)
    except OSError as error:
        if error.errno not in _NO_LINKS and error.errno != errno.ENOENT:  # ENOENT: no /proc
            raise
        _folders_without_unnamed_files.add(folder)
        os.lseek(descriptor, 0, os.SEEK_SET)
        hidden = _write_hidden(folder, iter(partial(os.read, descriptor, 1 << 20), b""))
        publish = partial(_publish_hidden, hidden, folder, path, existing)
    try:
        publish()
    except BaseException:
        remove(hidden)
        raise


def _name(descriptor: int, path: str) -> None:
    # Python follows the link only when `src_dir_fd` is given. The path is absolute, so its value is unused.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor, follow_symlinks=True)


def _publish_hidden(hidden: str, folder: str, path: str, existing: str) -> None:
    """Give a hidden file its final name. The hidden name is gone afterwards, unless this raises."""
    try:
        if _move_unless_taken(hidden, folder, path):
            return
    except OSError as error:
        if error.errno in _NOT_IMPLEMENTED:
            raise FatalError(_cannot_move(folder)) from error
        raise
    if existing == "overwrite":
        _replace(hidden, path)
    else:
        _accept_existing(path, existing)
        remove(hidden)


def _move_unless_taken(hidden: str, folder: str, path: str) -> bool:
    if folder not in _folders_without_links:
        try:
            os.link(hidden, path)
        except FileExistsError:
            return False
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            _folders_without_links.add(folder)
        else:
            remove(hidden)
            return True
    if os.path.lexists(path):
        return False
    os.rename(hidden, path)
    return True


def _replace(hidden: str, path: str) -> None:
    copy_permissions(path, hidden)
    os.replace(hidden, path)


def _accept_existing(path: str, existing: str) -> None:
    """Raise InputError unless the file that already has this name may be kept as the output."""
    if not check_existing((path,), existing):
        raise _already_there(path)


def _already_there(path: str) -> InputError:
    return InputError(
        f"{path} exists; give --overwrite to replace it or --skip-existing to keep it", kind="exists"
    )


def _is_a_folder(path: str) -> InputError:
    return InputError(f"cannot write {path}: it is a folder", kind="io")


def _cannot_move(folder: str) -> str:
    return (
        f"cannot write to {folder}: its file system can neither link nor rename, so a killed run would"
        " leave partial files; write to a local folder and copy that"
    )


def _explain(error: OSError, path: str) -> Error:
    message = f"cannot write {path}: {error.strerror or error}"
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    return FatalError(message) if is_full else InputError(message, kind="io")
