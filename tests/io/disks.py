"""Stand-ins for file systems that a test cannot mount, and ways to fill a folder."""

import os
import zlib
from pathlib import Path


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def failing(code):
    def fail(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    return fail


def without_unnamed_files(monkeypatch, code):
    real = os.open

    def open_named(path, flags, *args, **kwargs):
        return (failing(code) if flags & os.O_TMPFILE == os.O_TMPFILE else real)(path, flags, *args, **kwargs)

    monkeypatch.setattr(os, "open", open_named)


def with_inodes(monkeypatch, inode_of):
    """Report `inode_of(path)` as each inode number."""

    def wrap(real):
        def status(path, **options):
            found = real(path, **options)
            return os.stat_result((found[0], inode_of(str(path)), *found[2:]))

        return status

    for name in "stat", "lstat":
        monkeypatch.setattr(os, name, wrap(getattr(os, name)))


def folding(monkeypatch, fold, spared=None):
    """Names with the same `fold` are one name, and each spelling has its own inode number, as under FUSE.

    A folder named `spared` is on an ordinary disk.
    """
    listdir = os.listdir

    def stored(path):
        found = "/"
        for part in os.path.join(os.getcwd(), path).split("/"):
            try:
                names = [] if spared in found.split("/") else listdir(found)
            except OSError:
                names = []
            found = os.path.join(found, next((name for name in names if fold(name) == fold(part)), part))
        return found

    def wrap(real):
        return lambda path, *args, **kwargs: real(stored(path), *args, **kwargs)

    for name in "stat", "lstat", "listdir", "scandir", "readlink", "access":
        monkeypatch.setattr(os, name, wrap(getattr(os, name)))
    with_inodes(monkeypatch, lambda path: zlib.crc32(os.fsencode(os.path.abspath(path))))
