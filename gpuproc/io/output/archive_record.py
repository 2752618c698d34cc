"""What an output archive says about how it was made.

The record is the comment of a pax global header at the archive's start. Readers of tars pass over it, so it
is no member of any sample.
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
from gpuproc.io.output.recipes import Recipe, as_json

_VERSION = 1
_SHARD_NAME = re.compile(r"shard-(\d{6,})\.tar")
# It only saves reading the inputs again. It is kept outside the archive, whose bytes depend on no dates.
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
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        with open(path, "rb", opener=_without_waiting) as file:
            stored = json.loads(pax_comment(file.fileno()) or "")
        return Record(*(stored[name] for name in Record._fields))
    return None


def names_in(path: str) -> set[str]:
    """The members of a whole tar. Raises InputError for any other file."""
    try:
        with open(path, "rb", opener=_without_waiting) as file:
            index = index_tar(file.fileno(), os.fstat(file.fileno()).st_size)
        if not index.losses:
            return set(index.names)
    except OSError as error:
        raise InputError(f"{path} exists, and cannot be read: {error.strerror}", kind="io") from None
    except InputError:
        pass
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


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
