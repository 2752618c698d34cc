"""Record in an output archive how it was made.

The record is the comment of a pax global header at the archive's start. Readers of tars ignore it, so it
does not become a member of a sample. A Parquet file has it in its footer.
"""

import base64
import contextlib
import json
import os
import tarfile
import zlib
from typing import NamedTuple

from gpuproc.core.errors import InputError
from gpuproc.io.archives.contents import PARQUET
from gpuproc.io.archives.pax import pax_comment
from gpuproc.io.archives.tar_index import index_tar
from gpuproc.io.sources.entries import Archive
from gpuproc.io.sources.files import open_regular
from gpuproc.resume.recipes import Recipe, as_json

_VERSION = 1
_RECORD_KEY, _NAMES_KEY = b"gpuproc", b"gpuproc.names"
# A digest of the inputs' sizes and dates, which saves reading them again. It is an extended attribute, so
# that the archive's bytes do not depend on dates.
_STAMPS = "user.gpuproc.stamps"


class Record(NamedTuple):
    """`listing` is a digest of the names of all the run's inputs, and `inputs` of the packed ones' bytes.

    `is_complete` is for runs in which a sample may have no output. It is 1 if every sample that could be
    planned has succeeded. `inputs` then covers them all. It is a digit, so that a header keeps its length.
    """

    recipe: Recipe
    listing: str
    inputs: str
    is_complete: int | None = None

    def text(self) -> str:
        fields = {name: value for name, value in self._asdict().items() if value is not None}
        return as_json({"gpuproc": _VERSION, **fields})

    def header(self) -> bytes:
        return tarfile.TarInfo.create_pax_global_header({"comment": self.text()})


def record_in(path: str) -> Record | None:
    """None for an archive of an earlier release or of another program, and for one that cannot be read."""
    with contextlib.suppress(InputError, ValueError, LookupError, TypeError), open_regular(path) as (file, _):
        is_table = path.lower().endswith(PARQUET)
        stored = json.loads(_metadata_in(path)[_RECORD_KEY] if is_table else pax_comment(file) or "")
        return Record(stored["recipe"], stored["listing"], stored["inputs"], stored.get("is_complete"))
    return None


def names_in(path: str) -> set[str]:
    """The members of a whole tar, or of a Parquet file of ours. Raises InputError for any other file."""
    if path.lower().endswith(PARQUET):
        return _names_in_table(path)
    try:
        with open_regular(path) as (descriptor, status), contextlib.suppress(InputError):
            index = index_tar(descriptor, status.st_size)
            if not index.losses:
                return set(index.names)
    except InputError as error:
        raise InputError(f"{path} exists, and cannot be read: {error}", kind="io") from None
    raise InputError(f"{path} exists, but is not a whole tar archive; remove it and run again", kind="exists")


def table_metadata(record: Record, names: list[str]) -> dict[str, str]:
    """What a Parquet file says of its making. `names` are those that its cells would have in a tar."""
    packed = base64.b64encode(zlib.compress(os.fsencode("\0".join(names)))).decode()
    return {_RECORD_KEY.decode(): record.text(), _NAMES_KEY.decode(): packed}


def _metadata_in(path: str) -> dict[bytes, bytes]:
    """Raises InputError."""
    from gpuproc.io.sources.cells import parquet_file

    with (
        open_regular(path) as (_, status),
        parquet_file(Archive(path, status.st_size, status.st_mtime_ns)) as file,
    ):
        return file.metadata.metadata or {}


def _names_in_table(path: str) -> set[str]:
    with contextlib.suppress(ValueError, LookupError, zlib.error):
        names = zlib.decompress(base64.b64decode(_metadata_in(path)[_NAMES_KEY]))
        return set(os.fsdecode(names).split("\0")) - {""}
    why = f"{path} exists, but is not a whole Parquet file that gpuproc wrote; remove it and run again"
    raise InputError(why, kind="exists")


def save_stamps(path: str, digest: str) -> None:
    with contextlib.suppress(OSError):
        os.setxattr(path, _STAMPS, digest.encode())


def saved_stamps(path: str) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        return os.getxattr(path, _STAMPS).decode()
    return None
