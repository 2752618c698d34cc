"""The files below a folder or in an archive, indexed by the part of their names that pairs them."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gpuproc.core.errors import InputError
from gpuproc.io.find.catalog import Catalog
from gpuproc.stereo.paired_names import Parts


@dataclass(slots=True)
class Folder:
    """`path` is empty or ends in a slash. `files` has paths by stem. A subfolder is None until listed."""

    path: str
    files: dict[str, list[str]] = field(default_factory=dict)
    subfolders: dict[str, "Folder | None"] = field(default_factory=dict)


class FolderIndex:
    """Each folder below `location` is listed once, when it is first needed.

    `stem_of` gives a file name's stem, or None to leave the file out. Messages name the option as `flag`.
    """

    def __init__(
        self, location: str, catalog: Catalog, stem_of: Callable[[str], str | None], flag: str
    ) -> None:
        self._location, self._catalog, self._stem_of, self._flag = location, catalog, stem_of, flag

    @cached_property
    def root(self) -> Folder:
        """An archive that holds one folder and nothing else to pair stands for that folder."""
        top = self.listed(os.path.join(self._location, ""))
        if self._catalog.archive(self._location) and len(top.subfolders) == 1 and not top.files:
            return self.listed(top.path + next(iter(top.subfolders)) + "/")
        return top

    @property
    def skips_top(self) -> bool:
        return self.root.path != os.path.join(self._location, "")

    def below(self, parts: Parts) -> Folder | None:
        """The folder at this path from the root, if there is one."""
        folder = self.root
        for name in parts:
            if name not in folder.subfolders:
                return None
            child = folder.subfolders[name] or self.listed(f"{folder.path}{name}/")
            folder.subfolders[name] = folder = child
        return folder

    def walk(self) -> Iterator[Folder]:
        """Every folder that is not hidden. Each comes once, even if a link leads back to it."""
        waiting: list[Parts] = [()]
        seen = set()
        while waiting:
            folder = self.below(parts := waiting.pop())
            if folder and (real := os.path.realpath(folder.path)) not in seen:
                seen.add(real)
                waiting += [(*parts, name) for name in folder.subfolders if not name.startswith(".")]
                yield folder

    def listed(self, path: str) -> Folder:
        """Any folder, listed anew. Raises InputError if it cannot be read."""
        try:
            files, subfolders = self._catalog.names_in(path)
        except OSError as error:
            message = f"cannot list the folder {path.rstrip('/') or '.'} for {self._flag}: {error.strerror}"
            raise InputError(message, kind="io") from None
        folder = Folder(path, {}, dict.fromkeys(subfolders))
        for name in files:
            if (stem := self._stem_of(name)) is not None:
                folder.files.setdefault(stem, []).append(path + name)
        return folder
