"""Naming outputs: what -o, --format and --name make of an input's relative path."""

import os
import re
import string
from collections.abc import Sequence
from functools import cache

from gpuproc.codecs import format_for
from gpuproc.core.errors import UsageError
from gpuproc.io.inputs import Found
from gpuproc.io.jobs import Job

# For an input whose own name does not say what it is.
_LAST_RESORT = ".png"


class Destination:
    """One file, or a folder that mirrors the inputs. `extension` is the type asked for, if any."""

    def __init__(self, location: str, format: str | None = None, name: str | None = None) -> None:
        if not location or "\0" in location:
            raise UsageError("-o needs the name of a folder or a file")
        if location == "-":
            raise UsageError("images are not written to standard output: give -o a folder or a file")
        own_extension = os.path.splitext(location)[1]
        self.location = location
        self.is_file = _is_writable_type(own_extension) and not os.path.isdir(location)
        self.extension = None if format is None else "." + format.lower().removeprefix(".")
        self._name = name
        if self.extension is not None:
            if not self.extension[1:].isalnum():
                raise UsageError(f"--format takes an extension, such as png; got {format}")
            format_for(self.extension)
        if name is not None:
            _check_name(name)
        if self.is_file:
            if self.extension is not None and format_for(self.extension).name != format_for(location).name:
                raise UsageError(f"--format {format} contradicts -o {location}")
            if name is not None:
                raise UsageError(f"--name is for a folder of outputs, and -o {location} names one file")
            self.extension = own_extension.lower()
        elif os.path.lexists(location.rstrip(os.sep)) and not os.path.isdir(location):
            raise UsageError(f"-o {location} is neither a folder nor a type of file that can be written")

    def jobs(self, inputs: Sequence[Found], usual_extension: str | None) -> list[Job]:
        """With no extension asked for and no usual one, each output keeps its input's."""
        if self.is_file:
            if len(inputs) > 1:
                raise UsageError(
                    f"-o {self.location} names one file, but there are {len(inputs)} inputs: give a folder"
                )
            return [Job(*inputs[0], self.location)]
        if len(inputs) == 1:
            self._refuse_unknown_type()
        root = os.path.join(self.location, "")
        extension = self.extension or usual_extension
        jobs = []
        for path, relative in inputs:
            stem, own = _split_extension(relative)
            if self._name is not None:
                folder, separator, stem = stem.rpartition(os.sep)
                stem = folder + separator + self._name.format(stem=stem, ext=own[1:])
            ending = extension or (own if _is_writable_type(own) else _LAST_RESORT)
            jobs.append(Job(path, relative, root + stem + ending))
        return jobs

    def _refuse_unknown_type(self) -> None:
        """`-o picture.xyz` for one input was hardly meant to make a folder."""
        extension = os.path.splitext(self.location)[1]
        if re.fullmatch(r"\.[A-Za-z]{2}[A-Za-z0-9]{1,2}", extension) and not os.path.isdir(self.location):
            try:
                format_for(extension)
            except UsageError as error:
                raise UsageError(f"{error}; for a folder, give -o {self.location}/") from error


def _split_extension(relative: str) -> tuple[str, str]:
    """As `os.path.splitext`, with a short cut for the usual name."""
    stem, dot, ending = relative.rpartition(".")
    if stem[-1:].isalnum() and ending.isalnum():
        return stem, dot + ending
    return os.path.splitext(relative)


@cache
def _is_writable_type(extension: str) -> bool:
    try:
        return bool(extension and format_for(extension))
    except UsageError:
        return False


def _check_name(template: str) -> None:
    if not template or re.search(r"[/\\\0]", template):
        raise UsageError("--name is a file's name without folders, such as '{stem}_half'")
    try:
        fields = [field for _, *field in string.Formatter().parse(template) if field[0] is not None]
    except ValueError as error:
        raise UsageError(f"--name {template}: {error}") from error
    if any(name not in ("stem", "ext") or spec or conversion for name, spec, conversion in fields):
        raise UsageError(f"--name {template}: only {{stem}} and {{ext}} can be filled in")
    if template.endswith(".{ext}") or _is_writable_type(os.path.splitext(template)[1]):
        raise UsageError(f"--name {template}: leave the extension out; --format changes it")
