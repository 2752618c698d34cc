"""Write files atomically: a file under its final name is always complete, and is never removed.

All of an input's outputs are staged before any is named. On Linux a staged file has no name (O_TMPFILE), so a
killed process leaves nothing; elsewhere it has a hidden one. It is then linked into place, which fails if
another run got there first. A file system without links gets a rename, and one without either is refused.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Container, Iterable, Sequence
from functools import partial

from gpuproc.core.errors import FatalError, InputError
from gpuproc.core.machine import spare_descriptors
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
MOST_PIECES_A_CALL = 1024
_CLOSED = -1
# An unnamed file holds a descriptor, so an input's further outputs are staged under hidden names. Those take
# their folder's lock three times, not once. The workers may be threads, which share the limit on descriptors.
_LEAST_UNNAMED, _SHARE_OF_DESCRIPTORS = 8, 128

# Each process learns these for itself, at the cost of one failed call for each folder.
_folders_without_unnamed_files: set[str] = set()
_folders_without_links: set[str] = set()


def check_existing(paths: Sequence[str], existing: str, images: Container[str] = ()) -> bool:
    """True if an input with these outputs is to be skipped. Raise InputError if it must fail.

    An empty file with an extension in `images` is no output. A power cut leaves such files.
    """
    if existing == "overwrite":
        return False
    present = 0
    for path in paths:
        try:
            status = os.lstat(path)
        except OSError:
            continue
        if stat.S_ISDIR(status.st_mode):
            raise _is_a_folder(path)
        if stat.S_ISLNK(status.st_mode) and not os.path.isfile(path):
            raise InputError(
                f"{path} is a link that leads to no file; give --overwrite to replace it", kind="exists"
            )
        if existing == "fail":
            raise _already_there(path)
        present += status.st_size > 0 or os.path.splitext(path)[1].lower() not in images
    return 0 < present == len(paths)


def write_files(files: Iterable[tuple[str, Iterable[Bytes]]], existing: str, is_new: bool = False) -> None:
    """Write one input's outputs. A file or piece need only be valid until the next is asked for.

    A failure in staging leaves nothing. A failure in naming leaves the names already given, because another
    run may have counted on them. `is_new` says that this run made the folders, so no file is looked for.
    """
    staged: list[StagedFile] = []
    path, most_unnamed = "", _LEAST_UNNAMED
    try:
        for path, pieces in files:
            if len(staged) == _LEAST_UNNAMED:
                most_unnamed = spare_descriptors() // _SHARE_OF_DESCRIPTORS
            staged.append(file := StagedFile(path, len(staged) < most_unnamed))
            file.write_all(pieces)
        # Linking the first name tests it. Check the later names before that, so a conflict leaves nothing.
        for file in () if is_new else staged[1:]:
            check_existing((path := file.path,), existing)
            if existing == "overwrite" and os.path.isdir(path) and not os.path.islink(path):
                raise _is_a_folder(path)
        for file in staged:
            path = file.path
            file.publish(existing)
    except OSError as error:
        message = f"cannot write {path}: {error.strerror or error}"
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise (FatalError(message) if is_full else InputError(message, kind="io")) from error
    finally:
        for file in staged:
            file.close()


class StagedFile:
    """An output that does not have its name yet. `close` discards it, unless it has been published.

    Its methods raise OSError, and `publish` raises InputError if the name is taken.
    """

    def __init__(self, path: str, may_be_unnamed: bool = True) -> None:
        self.path, self._folder = path, path[: path.rfind("/") + 1] or "."
        self._hidden: str | None = None
        self._descriptor = _open_unnamed(self._folder) if may_be_unnamed else _CLOSED
        if self._descriptor == _CLOSED:
            self._open_hidden()

    def write(self, piece: Bytes) -> None:
        write_pieces(self._descriptor, (piece,))

    def write_all(self, pieces: Iterable[Bytes]) -> None:
        """Write the rest of the file. Nothing can be written after this."""
        write_pieces(self._descriptor, pieces)
        if self._hidden is not None:
            descriptor, self._descriptor = self._descriptor, _CLOSED
            os.close(descriptor)  # A network file system may report a full disk only here.

    def write_at_start(self, data: bytes) -> None:
        """Replace the first bytes. Nothing can be written after this."""
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        self.write_all((data,))

    def publish(self, existing: str) -> None:
        """Give the file its name. Call it after `write_all` or `write_at_start`."""
        if self._take_name(existing):
            self._hidden = None
        elif existing == "overwrite":
            assert self._hidden is not None
            copy_permissions(self.path, self._hidden)
            os.replace(self._hidden, self.path)
            self._hidden = None
        elif not check_existing((self.path,), existing):
            raise _already_there(self.path)
        elif os.path.isfile(self.path) and not os.path.getsize(self.path):
            self.publish("overwrite")

    def close(self) -> None:
        if self._descriptor != _CLOSED:
            try:  # noqa: SIM105 (`suppress` takes a microsecond for each output)
                os.close(self._descriptor)
            except OSError:
                pass
        if self._hidden is not None:
            remove(self._hidden)

    def _open_hidden(self) -> None:
        hidden = hidden_name(self._folder)
        self._descriptor, self._hidden = _create(hidden, self._folder, _NEW_FILE), hidden

    def _take_name(self, existing: str) -> bool:
        """Return False if another file has the name. To overwrite that file, this one gets a hidden name."""
        if self._hidden is None:
            try:
                return self._link_unnamed(existing)
            except OSError as error:
                if error.errno not in _NO_LINKS and error.errno != errno.ENOENT:  # ENOENT: no /proc
                    raise
            self._copy_to_hidden()
        assert self._hidden is not None
        try:
            return _move_unless_taken(self._hidden, self._folder, self.path)
        except OSError as error:
            if error.errno in _NOT_IMPLEMENTED:
                raise FatalError(_cannot_move(self._folder)) from error
            raise

    def _link_unnamed(self, existing: str) -> bool:
        try:
            _name(self._descriptor, self.path)
        except FileExistsError:
            if existing == "overwrite":
                _name(self._descriptor, hidden := hidden_name(self._folder))
                self._hidden = hidden
            return False
        return True

    def _copy_to_hidden(self) -> None:
        """This is for a file system that makes unnamed files, but cannot link them."""
        _folders_without_unnamed_files.add(self._folder)
        with open(self._descriptor, "rb") as unnamed:
            self._descriptor = _CLOSED
            unnamed.seek(0)
            self._open_hidden()
            self.write_all(iter(partial(unnamed.read, 1 << 20), b""))


def check_file_system(folder: str) -> None:
    """Raise FatalError if no file can be moved into place in this existing folder."""
    # Any other trouble is left for each file to report.
    with contextlib.suppress(OSError):
        if (descriptor := _open_unnamed(folder)) != _CLOSED:
            os.close(descriptor)
            return
        first, second = hidden_name(folder), hidden_name(folder)
        os.close(os.open(first, _NEW_FILE, 0o666))
        try:
            _move_unless_taken(first, folder, second)
        except OSError as error:
            remove(first)
            if error.errno in _NO_LINKS:
                left = f" (the empty file {first} could not be removed)" if os.path.lexists(first) else ""
                raise FatalError(f"{_cannot_move(folder)}{left}") from error
        else:
            remove(second)


def _open_unnamed(folder: str) -> int:
    """Return _CLOSED if the file system has no unnamed files."""
    if _UNNAMED and folder not in _folders_without_unnamed_files:
        try:
            return _create(folder, folder, _UNNAMED_FILE)
        except OSError as error:
            if error.errno not in _NO_UNNAMED_FILES:
                raise
        _folders_without_unnamed_files.add(folder)
    return _CLOSED


def _create(path: str, folder: str, flags: int) -> int:
    try:
        return os.open(path, flags, 0o666)
    except FileNotFoundError:
        # `os.makedirs` recurses, and so fails on a deep tree.
        for missing in reversed(split_existing(folder)[1]):
            with contextlib.suppress(FileExistsError):
                os.mkdir(missing)
        return os.open(path, flags, 0o666)


def split_existing(folder: str) -> tuple[str, list[str]]:
    """Return the nearest path that exists, and the missing folders from this one up to it."""
    folder, missing = folder.rstrip("/") or folder, []
    while folder != os.path.dirname(folder) and not os.path.lexists(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    return folder or ".", missing


def write_pieces(descriptor: int, pieces: Iterable[Bytes]) -> None:
    done = 0
    if isinstance(pieces, (list, tuple)) and len(pieces) > 1:
        done = os.writev(descriptor, pieces[:MOST_PIECES_A_CALL])
    for piece in pieces:
        view = memoryview(piece)
        while done < view.nbytes:
            done += os.write(descriptor, view.cast("B")[done:])
        done -= view.nbytes


def _name(descriptor: int, path: str) -> None:
    # Python follows the link only when `src_dir_fd` is given. The path is absolute, so its value is unused.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor, follow_symlinks=True)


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
