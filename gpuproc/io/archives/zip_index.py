"""List a zip's files."""

import contextlib
import stat
import zipfile
import zlib

from gpuproc.core.errors import Cause, InputError
from gpuproc.io.archives.tar_index import LINK
from gpuproc.io.sources.entries import DEFLATED, OFFSET, STORED, Index, new_table

_METHODS = {zipfile.ZIP_STORED: STORED, zipfile.ZIP_DEFLATED: DEFLATED}
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_MADE_ON_UNIX = 3
# The highest compression ratio that deflate can reach.
_MOST_RATIO = 1032


def index_zip(descriptor: int, size: int) -> Index:
    """Raises InputError if the list at the archive's end cannot be read."""
    try:
        with open(descriptor, "rb", closefd=False) as file, zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError):
        raise InputError(
            "the list of members that ends a zip is missing or damaged, as when a download is cut short:"
            " all members are lost",
            kind="damaged",
        ) from None
    names, rows, refusals = list[str](), [], {}
    for entry in entries:
        stored_name = entry.orig_filename.encode("utf-8" if entry.flag_bits & _UTF8_NAME else "cp437")
        if (name := _name_of(entry, stored_name)).endswith("/"):
            continue
        if refusal := _refusal_of(entry, size):
            refusals[len(names)] = refusal
            rows.append((0, 0, 0, 0, 0, 0))
        else:
            method, name_crc = _METHODS[entry.compress_type], zlib.crc32(stored_name)
            rows.append(
                (entry.header_offset, entry.file_size, method, entry.compress_size, entry.CRC, name_crc)
            )
        names.append(name)
    table = new_table(len(rows))
    if rows:
        table[:, OFFSET:] = rows
    return Index(names, table, refusals, {})


def _name_of(entry: zipfile.ZipInfo, stored_name: bytes) -> str:
    """Unix tools store UTF-8 without saying so, and some Windows tools store backslashes."""
    name = entry.filename
    if not name.isascii() and name == entry.orig_filename:
        with contextlib.suppress(UnicodeDecodeError):
            name = stored_name.decode()
    return name if entry.create_system == _MADE_ON_UNIX else name.replace("\\", "/")


def _refusal_of(entry: zipfile.ZipInfo, archive_size: int) -> str | None:
    if stat.S_ISLNK(entry.external_attr >> 16):
        return LINK
    if entry.flag_bits & _ENCRYPTED:
        return "it is encrypted: unpack the archive first"
    if entry.compress_type not in _METHODS:
        method = zipfile.compressor_names.get(entry.compress_type, f"method {entry.compress_type}")  # type: ignore[attr-defined]
        return f"it is compressed by {method}, and only deflate is read in place: unpack the archive first"
    ratio = _MOST_RATIO if entry.compress_type == zipfile.ZIP_DEFLATED else 1
    if not 0 <= entry.header_offset <= archive_size - entry.compress_size:
        return Cause("the archive is damaged: it places this member outside itself", "damaged")
    if entry.file_size > ratio * entry.compress_size:
        why = f"the archive is damaged: {entry.compress_size:,} bytes cannot hold {entry.file_size:,}"
        return Cause(why, "damaged")
    return None
