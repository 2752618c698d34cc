"""The index: a set's fingerprints in a file.

It has a header, a RECORD for each picture, their names with a NUL after each, and a CRC-32 of all that.
"""

import glob
import os
import struct
import zlib
from array import array
from collections.abc import Iterator

import numpy as np

from gpuproc.codecs.registry import READABLE_EXTENSIONS, starts_like_an_image
from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Bytes
from gpuproc.io.archives.contents import is_archive_name
from gpuproc.io.find.braces import with_braces_expanded
from gpuproc.io.find.columns import extension_of
from gpuproc.io.find.walking import WILDCARD
from gpuproc.ops.audit.fingerprints import Fingerprints, Pictures
from gpuproc.ops.audit.records import MAP, RECORD

VERSION = 1

_MAGIC = b"gpuproc index\n\0\0"
# The magic, the version, the number of pictures and the bytes of their names.
_HEADER, _CHECKSUM = struct.Struct("<16sQQQ"), struct.Struct("<I")
_RECORDS_A_PIECE = 1 << 14
_AGAIN = "make it again with audit --index"


def index_pieces(pictures: Pictures) -> Iterator[Bytes]:
    names = "\0".join([*pictures.names, ""]).encode(errors="surrogateescape")
    yield (header := _HEADER.pack(_MAGIC, VERSION, len(pictures), len(names)))
    checksum = zlib.crc32(header)
    for start in range(0, len(pictures), _RECORDS_A_PIECE):
        yield (piece := pictures.records(slice(start, start + _RECORDS_A_PIECE)).tobytes())
        checksum = zlib.crc32(piece, checksum)
    yield names + _CHECKSUM.pack(zlib.crc32(names, checksum))


def with_indexes_named(path: str) -> list[str]:
    """The files of a glob or a brace pattern, if the first is an index. Other patterns are left alone."""
    if os.path.lexists(path):
        return [path]
    matches = (
        match
        for name in with_braces_expanded([path])
        for match in (glob.iglob(name, recursive=True) if WILDCARD.search(name) else [name])
    )
    first = next(matches, "")
    is_index = os.path.isfile(first) and _start_of(first).startswith(_MAGIC)
    return sorted([first, *matches]) if is_index else [path]


def _start_of(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(32)
    except OSError as error:
        raise UsageError(f"--against {path}: {error.strerror}") from error


def is_meant_as_index(path: str) -> bool:
    """True for a file that is an index, or that is neither a picture nor an archive."""
    if not os.path.isfile(path):
        return False
    if (start := _start_of(path)).startswith(_MAGIC):
        return True
    return not (
        extension_of(path) in READABLE_EXTENSIONS or is_archive_name(path) or starts_like_an_image(start)
    )


def read_index(path: str) -> Fingerprints:
    """Its pictures are no inputs of this run, so their input numbers are -1."""
    try:
        return _read(path)
    except (OSError, ValueError) as error:
        raise UsageError(f"--against {path}: {getattr(error, 'strerror', error)}") from error


def _read(path: str) -> Fingerprints:
    found = Fingerprints()
    with open(path, "rb") as file:
        header, size = file.read(_HEADER.size), os.fstat(file.fileno()).st_size
        if not header or not _MAGIC.startswith(header[: len(_MAGIC)]):
            raise ValueError("it is not a picture, an archive, or an index that audit --index has made")
        _, version, count, name_bytes = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
        if version > VERSION:
            raise ValueError(
                f"the index has version {version}, and this gpuproc reads {VERSION}: upgrade gpuproc"
            )
        if size != (whole := _HEADER.size + count * RECORD.itemsize + name_bytes + _CHECKSUM.size):
            raise ValueError(f"the index is {'cut short' if size < whole else 'damaged'}: {_AGAIN}")
        found.records = bytearray(count * RECORD.itemsize)
        file.readinto(found.records)
        names, checksum = file.read(name_bytes), file.read()
    found.names, found.inputs = (
        names.decode(errors="surrogateescape").split("\0")[:-1],
        array("q", [-1]) * count,
    )
    records = np.frombuffer(found.records, RECORD)
    is_sound = (records["width"] > 0) & (records["height"] > 0) & (records["content"] <= MAP)
    expected = _CHECKSUM.pack(zlib.crc32(names, zlib.crc32(found.records, zlib.crc32(header))))
    if checksum != expected or len(found.names) != count or not is_sound.all():
        raise ValueError(f"the index is damaged: {_AGAIN}")
    return found
