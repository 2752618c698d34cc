"""`--classes folders`: each sample's class is the folder that it lies in, as in torchvision's ImageFolder."""

import contextlib
import os
from collections.abc import Sequence

from gpuproc.core.errors import Cause, UsageError
from gpuproc.io.output.naming import Naming
from gpuproc.samples.kinds import COPY, Kind
from gpuproc.samples.table import Role, common_start

FIELD = ".cls"
FILE_NAME = "classes.txt"
NO_CLASS = Cause("it lies in no class's folder: move it into one, or leave it out with --include", "mismatch")


class Classes:
    """`names` are sorted, so that a class's number is its place among them.

    `folders` are those of the inputs. `root` is the one folder that the user named, if there is one. All its
    subfolders are then classes, so that the numbers do not depend on which files a run takes.
    `others` are the output and the sources of other members, which may lie in it.
    """

    def __init__(self, folders: Sequence[str], root: str | None, others: Sequence[str]) -> None:
        if root is not None:
            self._start = len(os.path.join(root, ""))
            names = _subfolders(root, others)
        else:
            parts = [folder.split("/")[:-1] for folder in folders]
            shared = common_start(parts)
            is_one_class = all(each == shared for each in parts)
            self._start = sum(len(part) + 1 for part in shared[: len(shared) - is_one_class])
            names = []
        self.names = sorted({*names, *filter(None, map(self._name_of, folders))})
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
        return self._roles.get(self._name_of(path))

    def _name_of(self, path: str) -> str:
        name, slash, _ = path[self._start :].partition("/")
        return name if slash else ""


def _subfolders(root: str, others: Sequence[str]) -> list[str]:
    with contextlib.suppress(OSError), os.scandir(root) as entries:
        ours = set(map(os.path.realpath, others))
        return [
            entry.name
            for entry in entries
            if entry.name[0] != "." and entry.is_dir() and os.path.realpath(entry.path) not in ours
        ]
    return []
