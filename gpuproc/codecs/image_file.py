"""An input file: its header now, and its bytes later, provided that it is still the same file."""

import os
import stat
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from gpuproc.codecs import windows
from gpuproc.codecs.base import Header, Pieces, ReadOptions
from gpuproc.codecs.reading import FileView, changed
from gpuproc.codecs.registry import decode, decode_unchanged, read_header, read_header_of
from gpuproc.core.errors import InputError
from gpuproc.core.records import record
from gpuproc.core.spec import Array, Bytes
from gpuproc.io.sources.entries import BARE, CELL, DEFLATED, Entry
from gpuproc.io.sources.entry_file import EntryFile, located
from gpuproc.io.sources.files import READ_FLAGS, has_changed
from gpuproc.io.sources.prefetch import prefetched

# Up to this size, reading a file whole with its header costs less than opening it again.
_SMALL_BYTES = 256 << 10
# A deflated member may grow by this, and by so many times its pixels' bytes. No real image needs more.
_INFLATION_BYTES, _INFLATION_FACTOR = 64 << 20, 16

# Each frame of a file is opened by itself. So that this takes linear time, a process remembers where the
# frames of recent files lie. A zip's member cannot be read in parts, so the last is kept, up to this size.
_KEPT_MEMBER_BYTES = 256 << 20
_MOST_INDEXED_FRAMES = 1 << 20
# Remembering a file takes about as much memory as this many frames do.
_FILE_AS_FRAMES = 32


class _FrameIndexes:
    def __init__(self) -> None:
        self._known: dict[tuple[Any, ...], Any] = {}
        self._frames = 0

    def recall(self, origin: os.stat_result | Entry, options: ReadOptions) -> ReadOptions:
        index = self._known.get((self.key(origin), options.frame is None))
        return options if index is None else replace(options, frame_index=index)

    def remember(self, origin: os.stat_result | Entry, header: Header, options: ReadOptions) -> None:
        header = header.whole or header
        is_reopened = header.frames > 1 or header.pieces is not None
        if is_reopened and header.frame_index is not None and options.frame_index is None:
            if self._frames > _MOST_INDEXED_FRAMES:
                self._known, self._frames = {}, 0
            self._known[self.key(origin), options.frame is None] = header.frame_index
            self._frames += header.frames + _FILE_AS_FRAMES

    @staticmethod
    def key(origin: os.stat_result | Entry) -> tuple[Any, ...]:
        if isinstance(origin, Entry):
            return origin._replace(data=None)
        return origin.st_dev, origin.st_ino, origin.st_size, origin.st_mtime_ns, origin.st_ctime_ns


_INDEXES = _FrameIndexes()


@record
class ImageFile:
    path: str
    size: int
    header: Header
    _origin: os.stat_result | Entry
    _data: bytes | None
    _options: ReadOptions
    _decoded_warnings: tuple[str, ...] = ()
    _copy: Sequence[Bytes] | None = None

    @property
    def options(self) -> ReadOptions:
        return self._options

    @classmethod
    def open(cls, path: str, options: ReadOptions, member: Entry | None = None) -> "ImageFile":
        source = cls._open_file(path, options) if member is None else cls._open_member(path, options, member)
        if options.frame is not None or options.window:
            _INDEXES.remember(source._origin, source.header, source._options)
        return source

    @classmethod
    def _open_file(cls, path: str, options: ReadOptions) -> "ImageFile":
        if options.frame is None and not options.window and (fetched := prefetched(path)):
            status, data = fetched
            return cls(path, len(data), read_header_of(data, options), status, data, options)
        try:
            # Not `open_regular`: its context would add a tenth to the time of opening a small image.
            file = os.open(path, READ_FLAGS)
            try:
                status = os.fstat(file)
                if not stat.S_ISREG(status.st_mode):
                    raise InputError(
                        "it is a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file", kind="io"
                    )
                size = status.st_size
                if options.frame is not None or options.window:
                    options = _INDEXES.recall(status, options)
                if size > _SMALL_BYTES or options.frame_index is not None:
                    header = read_header(lambda offset, some: os.pread(file, some, offset), size, options)
                    return cls(path, size, header, status, None, options)
                data = os.read(file, size)
                while len(data) < size and (more := os.read(file, size - len(data))):
                    data += more
                if len(data) < size or has_changed(file, status):
                    raise changed()
            finally:
                os.close(file)
        except OSError as error:
            raise InputError(error.strerror or str(error), kind="io") from None
        return cls(path, size, read_header_of(data, options), status, data, options)

    @classmethod
    def _open_member(cls, path: str, options: ReadOptions, member: Entry) -> "ImageFile":
        member = located(member)
        if options.window and member.method != BARE:
            # Such a member cannot be read in parts, so the limits hold for the whole image.
            whole = cls._open_member(path, replace(options, window=None), member)
            header = windows.sliced_header(whole.header, options.window)
            options = replace(whole._options, window=options.window)
            return cls(path, member.size, header, member, whole._data, options)
        if options.frame is not None or options.window:
            options = _INDEXES.recall(member, options)
        with EntryFile(member) as file:
            if member.data is not None:
                data: bytes | None = member.data
            elif options.frame_index is None:
                data = file.read_all() if member.size <= _SMALL_BYTES else None
            else:
                is_kept = member.method != BARE and member.size <= _KEPT_MEMBER_BYTES
                data = _kept_member(member) if is_kept else None
            if data is None:
                header = read_header(file.read, member.size, options)
            else:
                header = read_header_of(data, options)
        most = member.packed_size + _INFLATION_BYTES + _INFLATION_FACTOR * header.spec.nbytes
        if member.method == DEFLATED and member.size > most:
            raise InputError(
                f"it inflates to {member.size:,} bytes, far more than {header.spec} can take", kind="limit"
            )
        return cls(path, member.size, header, member, data, options)

    @property
    def host_bytes(self) -> int:
        """About the most memory that `decode` takes."""
        stored = self.header.whole or self.header
        pixels = stored.spec.nbytes
        if stored.pieces:
            return stored.pieces.host_bytes + 3 * pixels
        return 2 * (min(self.size, 2 * pixels) if self._is_read_in_parts else self.size) + 3 * pixels

    @property
    def tile_advice(self) -> str:
        """The end of a message that refuses this file for its size. It is empty if `tile` would not help."""
        if isinstance(self._origin, Entry) and self._origin.method != BARE:
            return ""
        return windows.tile_advice(self.header.format, self._read, self.size, self._options)

    @property
    def _is_read_in_parts(self) -> bool:
        is_zipped = isinstance(self._origin, Entry) and self._origin.method != BARE
        return (self.header.whole or self.header).frame_index is not None and not is_zipped

    @property
    def warnings(self) -> tuple[str, ...]:
        """The header's, and after `decode` the decoder's too. A flawed file is always decoded on the host."""
        return self._decoded_warnings or self.header.warnings

    @property
    def version(self) -> tuple[Any, ...]:
        """Differs between two openings if the file has changed."""
        return _FrameIndexes.key(self._origin)

    def copy(self) -> Sequence[Bytes] | None:
        """The file with its coded pixels as they are, or None if it has to be encoded again."""
        if self._copy is None and not self.warnings and self.header.frames == 1 and not self._options.window:
            data = self._data or self._read(0, self.size)
            self._copy = self.header.format.copied(data, self.header, self._options)
        return self._copy

    def read_into(self, target: memoryview, offset: int = 0) -> None:
        size = len(target)
        if self._data is not None:
            target[:] = self._data if size == self.size else memoryview(self._data)[offset : offset + size]
            return
        if isinstance(self._origin, Entry):
            with EntryFile(self._origin) as member:
                member.read_into(target, offset)
            return
        try:
            file, done = os.open(self.path, READ_FLAGS), 0
            try:
                while done < size and (count := os.preadv(file, [target[done:]], offset + done)):
                    done += count
                if done < size or has_changed(file, self._origin):
                    raise changed()
            finally:
                os.close(file)
        except OSError as error:
            raise InputError(error.strerror or str(error), kind="io") from None

    def _read(self, offset: int, size: int) -> bytes:
        part = bytearray(max(min(size, self.size - offset), 0))
        if part:
            self.read_into(memoryview(part), offset)
        return bytes(part)

    def decode(self) -> Array:
        if self._data is not None or self._is_read_in_parts:
            same: Any = self._data or FileView(self._read, self.size)
            image, self._decoded_warnings = decode_unchanged(same, self.header, self._options)
            return image
        data = np.empty(self.size, np.uint8).data
        self.read_into(data)
        image, self._decoded_warnings = decode(data, self.header, self._options)
        return image


def pieces_of(path: str, options: ReadOptions, member: Entry | None = None) -> Pieces | None:
    """Return the whole image's spec and the size of the parts in which it can be read, from its header.

    The limit on pixels holds only for one part. None means that the file has to be read whole, or is
    refused for its size. Raise InputError if the file is bad.
    """
    if member is not None and member.method not in (BARE, CELL):
        return None
    try:
        header = ImageFile.open(path, windows.probing(options), member).header
    except InputError as error:
        if error.kind == "limit":
            return None
        raise
    pieces = (header.whole or header).pieces
    return pieces and pieces._replace(spec=replace(pieces.spec, channels=header.spec.channels))


@lru_cache(maxsize=1)
def _kept_member(member: Entry) -> bytes:
    with EntryFile(member) as file:
        return file.read_all()
