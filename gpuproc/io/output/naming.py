"""Name each output from -o, --format, --name and its input's relative path."""

import os
import re
import string
from collections.abc import Callable, Container, Sequence
from functools import cache, partial

from gpuproc.core.errors import UsageError
from gpuproc.io.archives.contents import PARQUET, is_archive_name
from gpuproc.io.find.columns import InputGroup, OutputGroup, split

# The type to write when an input's extension names none.
_DEFAULT_EXTENSION = ".png"


class Naming:
    """Names a run's outputs: one file, a folder that mirrors the inputs, or the members of archives.

    `extension` is the type asked for, if any, and `pack` the number of samples in a shard. `type_of` names
    the file type of a path or extension, or raises UsageError. An output keeps its input's extension, unless
    that is in `unwritten`, or it is in `lossy` and the values have to stay exact.

    `is_table` says that the archives are Parquet files. With `pack`, `location` is then their folder, and
    they are numbered after `table_name`.
    """

    def __init__(
        self,
        location: str,
        format: str | None,
        name: str | None,
        type_of: Callable[[str], str],
        pack: int | None,
        unwritten: Container[str],
        lossy: Container[str],
    ) -> None:
        if not location or "\0" in location:
            raise UsageError("-o needs the name of a folder or a file")
        if location == "-":
            raise UsageError("images are not written to standard output: give -o a folder or a file")
        own_extension = os.path.splitext(location)[1]
        self.location = location
        self._type_of, self._unwritten, self._lossy = type_of, unwritten, lossy
        self.is_known = cache(partial(_is_writable_type, type_of))
        self.is_file = self.is_known(own_extension) and not os.path.isdir(location)
        self.extension = None if format is None else "." + format.lower().removeprefix(".")
        self.name = name
        is_archive = own_extension.lower() in (".tar", PARQUET) and not os.path.isdir(location)
        self.pack, self.is_packed = pack, is_archive or pack is not None
        self.is_table, self.table_name = is_archive and own_extension.lower() == PARQUET, None
        if self.is_table and pack is not None:
            location, self.table_name = os.path.split(location)
            self.location = location = location or os.curdir
            is_archive = False
        if pack is not None and (is_archive or self.is_file):
            raise UsageError(
                f"--pack fills a folder with shards, and -o {location} names one file: give a folder"
            )
        if self.extension is not None:
            if not self.extension[1:].isalnum():
                raise UsageError(f"--format takes an extension, such as png; got {format}")
            type_of(self.extension)
        if name is not None:
            _check_name(name, self.is_known)
        if self.is_file:
            if self.extension is not None and type_of(self.extension) != type_of(location):
                raise UsageError(f"--format {format} contradicts -o {location}")
            if name is not None:
                raise UsageError(f"--name is for a folder of outputs, and -o {location} names one file")
            self.extension = own_extension.lower()
        elif not is_archive and os.path.lexists(location.rstrip(os.sep)) and not os.path.isdir(location):
            raise UsageError(f"-o {location} is neither a folder nor a type of file that can be written")

    @property
    def notice(self) -> str | None:
        if self.is_packed or not is_archive_name(self.location) or os.path.isdir(self.location):
            return None
        return f"-o {self.location} is taken as a folder: only NAME.tar and NAME.parquet are written"

    def outputs(
        self, groups: Sequence[InputGroup], usual_extension: str | None, is_lossless: bool = False
    ) -> list[OutputGroup]:
        """The outputs of lone files. With no extension asked for and no usual one, each keeps its input's."""
        self.check_count(sum(len(group.names) for group in groups))
        if self.is_file:
            folder, name = split(self.location)
            return [OutputGroup(group, folder, [name]) for group in groups]
        return self.outputs_in("", groups, self.extension or usual_extension, is_lossless)

    def outputs_in(
        self, subfolder: str, groups: Sequence[InputGroup], extension: str | None, is_lossless: bool
    ) -> list[OutputGroup]:
        root = "" if self.is_packed else os.path.join(self.location, subfolder, "")
        outputs = []
        for group in groups:
            names, distinct = self._names(group, extension, is_lossless)
            outputs.append(
                OutputGroup(group, root + group.relative_folder, names, distinct, group.entries is not None)
            )
        return outputs

    def check_count(self, inputs: int) -> None:
        if self.is_file and inputs > 1:
            raise UsageError(
                f"-o {self.location} names one file, but there are {inputs} inputs: give a folder"
            )
        if inputs == 1 and not (self.is_file or self.is_packed):
            self._refuse_unknown_type()

    def stem_for(self, stem: str, extension: str) -> str:
        return stem if self.name is None else self.name.format(stem=stem, ext=extension[1:])

    def kept(self, extension: str, is_lossless: bool = False) -> str:
        """The input's extension, if the output can have it."""
        is_unfit = extension.lower() in self._unwritten or (is_lossless and extension.lower() in self._lossy)
        return extension if self.is_known(extension) and not is_unfit else _DEFAULT_EXTENSION

    def _names(self, group: InputGroup, extension: str | None, is_lossless: bool) -> tuple[list[str], bool]:
        """The outputs' names, and whether they are known to be distinct."""
        names, own = group.relative_names, group.extension
        if own is not None:
            # One extension throughout, so only the stem varies.
            ending, cut = extension or self.kept(own, is_lossless), -len(own)
            lead, *tails = self.stem_for("\0", own).split("\0")
            if len(tails) == 1:
                tail = tails[0] + ending
                if lead or tail != own:
                    names = [f"{lead}{name[:cut]}{tail}" for name in names]
                return names, group.distinct
        renamed = [
            self.stem_for(stem, own) + (extension or self.kept(own, is_lossless))
            for stem, own in map(os.path.splitext, names)
        ]
        return (names, group.distinct) if renamed == names else (renamed, False)

    def _refuse_unknown_type(self) -> None:
        """With one input, `-o picture.xyz` is more likely a mistyped file name than a folder."""
        extension = os.path.splitext(self.location)[1]
        if re.fullmatch(r"\.[A-Za-z]{2}[A-Za-z0-9]{1,2}", extension) and not os.path.isdir(self.location):
            try:
                self._type_of(extension)
            except UsageError as error:
                raise UsageError(f"{error}; for a folder, give -o {self.location}/") from error


def _is_writable_type(type_of: Callable[[str], str], extension: str) -> bool:
    try:
        return bool(extension and type_of(extension))
    except UsageError:
        return False


def _check_name(template: str, is_writable: Callable[[str], bool]) -> None:
    if not template or re.search(r"[/\\\0]", template):
        raise UsageError("--name is a file's name without folders, such as '{stem}_half'")
    try:
        fields = [field for _, *field in string.Formatter().parse(template) if field[0] is not None]
    except ValueError as error:
        raise UsageError(f"--name {template}: {error}") from error
    if any(name not in ("stem", "ext") or spec or conversion for name, spec, conversion in fields):
        raise UsageError(f"--name {template}: only {{stem}} and {{ext}} can be filled in")
    if template.endswith(".{ext}") or is_writable(os.path.splitext(template)[1]):
        raise UsageError(f"--name {template}: leave the extension out; --format changes it")
