"""Record in an output archive how it was made.

The record is the comment of a pax global header at the archive's start. Readers of tars ignore it, so it
does not become a member of a sample.
"""

import contextlib
import json
import os
import re
import tarfile
from typing import NamedTuple

from gpuproc.core.errors import InputError
from gpuproc.io.archives.pax import pax_comment
from gpuproc.io.archives.tar_index import index_tar
from gpuproc.io.sources.source import open_regular
from gpuproc.resume.recipes import Recipe, as_json

_VERSION = 1
_SHARD_NAME = re.compile(r"shard-(\d{6,})\.tar")
# A digest of the inputs' sizes and dates, which saves reading them again. It is an extended attribute, so
# that the archive's bytes do not depend on dates.
_STAMPS = "user.gpuproc.stamps"


class Record(NamedTuple):
    """`listing` is a digest of the names of all the run's inputs, and `inputs` of the packed ones' bytes."""

    recipe: Recipe
    listing: str
    inputs: str

    def header(self) -> bytes:
        comment = as_json({"gpuproc": _VERSION, **self._asdict()})
        return tarfile.TarInfo.create_pax_global_header({"comment": comment})


def record_in(path: str) -> Record | None:
    """None for an archive of an earlier release or of another program, and for one that cannot be read."""
    with contextlib.suppress(InputError, ValueError, LookupError, TypeError), open_regular(path) as (file, _):
        stored = json.loads(pax_comment(file) or "")
        return Record(*(stored[name] for name in Record._fields))
    return None


def names_in(path: str) -> set[str]:
    """The members of a whole tar. Raises InputError for any other file."""
    try:
        with open_regular(path) as (descriptor, status), contextlib.suppress(InputError):
            index = index_tar(descriptor, status.st_size)
            if not index.losses:
                return set(index.names)
    except InputError as error:
        raise InputError(f"{path} exists, and cannot be read: {error}", kind="io") from None
    raise InputError(f"{path} exists, but is not a whole tar archive; remove it and run again", kind="exists")


def shards_in(folder: str) -> list[int]:
    """The numbers of the shards that exist, in order."""
    with contextlib.suppress(OSError):
        return sorted(int(match[1]) for match in map(_SHARD_NAME.fullmatch, os.listdir(folder)) if match)
    return []


def save_stamps(path: str, digest: str) -> None:
    with contextlib.suppress(OSError):
        os.setxattr(path, _STAMPS, digest.encode())


def saved_stamps(path: str) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        return os.getxattr(path, _STAMPS).decode()
    return None
