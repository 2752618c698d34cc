"""`--classes folders`: each sample's class is the folder that it lies in, as in torchvision's ImageFolder."""

import contextlib
import os
from collections.abc import Mapping, Sequence

from gpuproc.core.errors import Cause, UsageError
from gpuproc.io.find.columns import split
from gpuproc.io.output.naming import Naming
from gpuproc.samples.kinds import COPY, Kind
from gpuproc.samples.table import Role, common_start

FIELD = ".cls"
FILE_NAME = "classes.txt"
NO_CLASS = Cause("it lies in no class's folder: move it into one, or leave it out with --include", "mismatch")


class Classes:
    """`names` are sorted, so that a class's number is its place among them.

    `folders` maps the inputs' folders to their relative paths. `root` is the one folder that the user named,
    if there is one. All its subfolders are then classes, so that the numbers do not depend on which files a
    run takes. `others` are the output and the sources of other members, which may lie in it.
    """

    def __init__(self, folders: Mapping[str, str], root: str | None, others: Sequence[str]) -> None:
        if root is not None:
            start = len(os.path.join(root, ""))
            self._names = {folder: folder[start:].partition("/")[0] for folder in folders}
        else:
            self._names = dict(zip(folders, _first_differences(_compared(folders)), strict=True))
        self.names = sorted({*self._names.values(), *(_subfolders(root, others) if root else ())} - {""})
        if not self.names:
            raise UsageError("--classes folders needs a subfolder for each class, and -r to look into them")
        for name in self.names:
            if name.splitlines() != [name]:
                raise UsageError(f"the class {name!r} cannot be one line of {FILE_NAME}: rename its folder")
        self._roles = {
            name: Role(Kind(COPY), content=b"%d" % number) for number, name in enumerate(self.names)
        }

    def file_for(self, naming: Naming) -> tuple[str, bytes]:
        """The path and the content of the list of classes. It lies beside the outputs."""
        folder = (
            os.path.dirname(naming.location) if naming.is_packed and naming.pack is None else naming.location
        )
        return os.path.join(folder, FILE_NAME), b"".join(os.fsencode(name) + b"\n" for name in self.names)

    def role_of(self, path: str) -> Role | None:
        """That of the member which holds this input's class."""
        return self._roles.get(self._names.get(split(path)[0], ""))


def _compared(folders: Mapping[str, str]) -> list[str]:
    """Inputs such as `train` and `extra` each hold the classes. Those such as `cat` and `dog` are classes."""
    roots = {folder.removesuffix(relative) for folder, relative in folders.items()}
    parents = {folder.removesuffix(relative) for folder, relative in folders.items() if relative}
    if len(roots) > 1 and roots == parents and len(set(folders.values()) - {""}) > 1:
        return list(folders.values())
    return [os.path.join(os.path.abspath(folder), "") for folder in folders] if any(folders) else [*folders]


def _first_differences(folders: list[str]) -> list[str]:
    """Each path's first part that not all of them share, or its last part if they are all the same."""
    parts = [folder.split("/")[:-1] for folder in folders]
    shared = common_start(parts)
    at = len(shared) - all(each == shared for each in parts)
    return ["".join(each[at : at + 1]) for each in parts]


def _subfolders(root: str, others: Sequence[str]) -> list[str]:
    with contextlib.suppress(OSError), os.scandir(root) as entries:
        ours = set(map(os.path.realpath, others))
        return [
            entry.name
            for entry in entries
            if entry.name[0] != "." and entry.is_dir() and os.path.realpath(entry.path) not in ours
        ]
    return []
