"""Find out whether two paths lead to the same folder or file.

Inode numbers cannot settle it: FUSE gives each spelling of a name its own, and btrfs subvolumes over NFS
share one. So paths are compared, with links resolved and names spelt as their folders list them. Inode
numbers only serve to find a folder that is mounted twice.
"""

import os
import stat

from gpuproc.io.find.spelling import fold, other_spellings

MOST_LINKS = 40


class Places:
    """Resolves folders to canonical paths for one plan, with a cache so that each is examined once."""

    def __init__(self) -> None:
        self._real = {"/": "/"}
        self._places: dict[str, str] = {}
        self._first: dict[tuple[int, int], str] = {}
        self._listings: dict[str, dict[str, set[str]]] = {}

    def place(self, folder: str) -> str:
        """Return the canonical path of this folder, which need not exist yet."""
        if (known := self._places.get(folder)) is None:
            existing, rest = self.split_existing(self.real(folder))
            known = self._places[folder] = os.path.join(self._first_mount(existing), *rest)
        return known

    def real(self, folder: str, links: int = 0) -> str:
        """As `os.path.realpath`, but cached, and with each name spelt as it is stored."""
        path = folder.rstrip("/") or folder[:1]
        pending = []
        while path and path not in self._real:
            pending.append(path)
            parent = os.path.dirname(path)
            path = parent.rstrip("/") or parent[:1]
        real = self._real[path] if path else self.real(_working_folder())
        for path in reversed(pending):
            real = self._real[path] = self._step(real, os.path.basename(path), links)
        return real

    def split_existing(self, real: str) -> tuple[str, list[str]]:
        """The nearest path that exists, and the names below it that do not."""
        rest: list[str] = []
        while real != "/" and not os.path.lexists(real):
            real, name = os.path.split(real)
            rest.append(name)
        return real, rest[::-1]

    def is_one_file(self, folder: str, name: str, other: str) -> bool:
        """True if two names that are equal under `fold` lead to the same existing entry of the folder."""
        if not all(os.path.lexists(os.path.join(folder, each)) for each in {name, other}):
            return False
        return name == other or not {name, other} <= self._stored(folder, name)

    def _step(self, parent: str, name: str, links: int) -> str:
        if name == ".":
            return parent
        if name == "..":
            return os.path.dirname(parent)
        path = os.path.join(parent, name)
        try:
            if stat.S_ISLNK(os.lstat(path).st_mode) and links < MOST_LINKS:
                target = os.path.join(parent, os.readlink(path))
                self._real[path] = path  # Ends a loop of links.
                self._real[path] = self.real(target, links + 1)
                return self._real[path]
        except OSError:
            return path
        # A folder can be large, so it is listed only if it may ignore letter case or Unicode form.
        if any(os.path.lexists(os.path.join(parent, other)) for other in other_spellings(name)):
            stored = self._stored(parent, name)
            if stored and name not in stored:
                return os.path.join(parent, min(stored))
        return path

    def _stored(self, folder: str, name: str) -> set[str]:
        """Return the folder's entries that equal this name under `fold`."""
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            try:
                for entry in os.listdir(folder):
                    listing.setdefault(fold(entry), set()).add(entry)
            except OSError:
                pass
        return self._listings[folder].get(fold(name), set())

    def _first_mount(self, real: str) -> str:
        """The first path that was seen for this folder, if it has several."""
        try:
            status = os.stat(real)
        except OSError:
            return real
        first = self._first.setdefault((status.st_dev, status.st_ino), real)
        return real if first == real or self._are_apart(first, real) else first

    def _are_apart(self, one: str, other: str) -> bool:
        """True if the paths are certainly different folders.

        Within one mount a folder has one listed path, whatever its inode number.
        """
        mount = _mount_of(one)
        if mount is None or mount != _mount_of(other):
            return False
        common = os.path.commonpath([one, other])
        for path in one, other:
            while path != common:
                path, name = os.path.split(path)
                if name not in self._stored(path, name):  # An alias, such as a short name on FAT.
                    return False
        return True


def _working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return "/proc/self/cwd"  # It has been removed, so no relative path exists.


def _mount_of(folder: str) -> int | None:
    """Linux's number for the mount that holds the folder."""
    try:
        descriptor = os.open(folder, getattr(os, "O_PATH", os.O_RDONLY))
        try:
            with open(f"/proc/self/fdinfo/{descriptor}", "rb") as lines:
                return next((int(line.split()[1]) for line in lines if line.startswith(b"mnt_id:")), None)
        finally:
            os.close(descriptor)
    except OSError:
        return None
