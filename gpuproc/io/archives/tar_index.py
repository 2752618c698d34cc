"""List a tar's files.

`tarfile` takes some 30 microseconds for each member, which is too slow for a GPU. So ordinary headers
are read unchecked, and then checked together with NumPy. Any other header is left to `tarfile`.

What follows a member depends only on the offset at which it ends. So stretches of the file can be scanned in
parallel, from guessed starts. A stretch is used only if the scan from the archive's start arrives exactly
there.
"""

import io
import os
import re
import tarfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np

from gpuproc.core.errors import Cause, InputError
from gpuproc.core.spec import Array
from gpuproc.io.archives.pax import MOST_EXTENSION_BYTES, pax_records
from gpuproc.io.archives.tar_endings import ends_file, ends_joined_tar
from gpuproc.io.archives.tar_links import follow_hard_links
from gpuproc.io.sources.entries import OFFSET, SIZE, Index, new_table

BLOCK = tarfile.BLOCKSIZE
LINK = "it is a symbolic link, and those in archives are not followed"

# Places in a header.
_NAME, _CHECKSUM, _PREFIX = slice(0, 100), slice(148, 156), slice(345, 500)
_SIZE_END, _TYPE, _MAGIC = 135, 156, 257
_FILE, _FOLDER, _PAX, _LONG_NAME = b"05xL"
# These hold no file: a global pax header, a volume's label, and a folder's list in an incremental tar.
_GLOBAL, _LABEL, _LISTED_FOLDER = b"gVD"
_MOST_HOPS = 2048
_SEARCH_BYTES = 1 << 20
# Most pax headers give only times.
_HAS_FILE_RECORD = re.compile(rb" (?:path=|size=|GNU\.sparse)").search


@dataclass
class Stretch:
    """Consecutive files of a tar. `links` has the targets of hard links, and `end` the next offset."""

    names: list[str] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    refusals: dict[int, str] = field(default_factory=dict)
    links: dict[int, str] = field(default_factory=dict)
    end: int = 0

    def extend(self, other: "Stretch") -> None:
        self.refusals |= {len(self.names) + row: why for row, why in other.refusals.items()}
        self.links |= {len(self.names) + row: target for row, target in other.links.items()}
        self.names += other.names
        self.offsets += other.offsets
        self.sizes += other.sizes


class Readable(Protocol):
    """The bytes of a tar. `read` is like `os.pread`. A stream's `size` shrinks when its end is met."""

    size: int

    def read(self, size: int, at: int, /) -> bytes: ...


class PlainFile:
    """A whole file, as a Readable. The caller owns the descriptor."""

    def __init__(self, descriptor: int, size: int) -> None:
        self.read: Callable[[int, int], bytes] = partial(os.pread, descriptor)
        self.size = size


def index_readable(tar: Readable) -> Index:
    """Raises InputError if it has no header."""
    return _Scan(tar).run({})


def index_tar(descriptor: int, size: int, known: Mapping[int, Stretch] = {}) -> Index:
    """List the tar. `known` has scanned stretches by their starts. Raise InputError if it has no header."""
    return _Scan(PlainFile(descriptor, size)).run(known)


def scan_stretch(descriptor: int, size: int, start: int, stop: int) -> Stretch:
    return _Scan(PlainFile(descriptor, size)).stretch(start, stop)


def stretch_starts(descriptor: int, size: int, apart: int) -> list[int]:
    """Guess member boundaries about `apart` bytes apart. A guess may lie inside a nested tar."""
    scan = _Scan(PlainFile(descriptor, size))
    return sorted({0, *map(scan.likely_start, range(_padded(apart), size, _padded(apart)))})


class _Scan:
    """One pass over a tar, and the members found so far."""

    def __init__(self, tar: Readable) -> None:
        self._tar = tar
        self._found = Stretch()
        self._losses: dict[int, str] = {}
        # Where the current tar starts, in a file of several that `cat` has joined.
        self._origin = 0

    def run(self, known: Mapping[int, Stretch]) -> Index:
        at: int | None = 0
        while at is not None and at + BLOCK <= self._tar.size:
            if (stretch := known.get(at)) and stretch.end > at:
                self._found.extend(stretch)
                at = stretch.end
                continue
            stop = min((start for start in known if start > at), default=self._tar.size)
            if (at := self._take_until(at, stop)) < stop and at + BLOCK <= self._tar.size:
                at = self._skip_gap(at)
        if at is not None:
            self._note_cut()
        table = new_table(len(self._found.names))
        table[:, OFFSET], table[:, SIZE] = self._found.offsets, self._found.sizes
        index = Index(self._found.names, table, self._found.refusals, self._losses)
        return follow_hard_links(index, self._found.links) if self._found.links else index

    def stretch(self, start: int, stop: int) -> Stretch:
        self._found.end = self._take_until(start, stop)
        return self._found

    def likely_start(self, near: int) -> int:
        """Return the end of a member near this offset, or 0.

        The start of a header cannot be used, since an extended header may precede it.
        """
        header, _ = self._next_header(near, near + 4 * _SEARCH_BYTES)
        return 0 if header is None else self._take_until(header, header + 1)

    def _take_until(self, at: int, stop: int) -> int:
        """Add the members that begin before `stop` or a gap, and return the offset after the last."""
        hops = 16
        while at < stop and at + BLOCK <= self._tar.size:
            before = len(self._found.names)
            if (end := self._take_ordinary(at, hops, stop)) == at and not (end := self._take_other(at)):
                break
            at = end
            # Reads past a header that fails its check are wasted, so their number grows only with success.
            hops = min(4 * (len(self._found.names) - before) + 4, _MOST_HOPS)
        return at

    def _take_ordinary(self, at: int, hops: int, stop: int) -> int:
        """Add files and folders for as long as they are ordinary, and return the offset after the last."""
        blocks, offsets, sizes, long_names = self._hop(at, hops, stop)
        if not blocks:
            return at
        headers = np.frombuffer(b"".join(blocks), np.uint8).reshape(-1, BLOCK)
        kinds = headers[:, _TYPE]
        is_valid = np.logical_and.accumulate(_are_valid(headers) & (np.array(sizes) >= 0))
        entries = np.flatnonzero(
            is_valid & ((kinds == _FILE) | (kinds == _FOLDER) | (kinds == _LISTED_FOLDER))
        )
        if not len(entries):
            return at
        names = np.ascontiguousarray(headers[:, _NAME]).view("S100")[:, 0].tolist()
        # GNU's format keeps times where POSIX's has the prefix, and a space after "ustar".
        for row in np.flatnonzero((headers[:, _PREFIX.start] != 0) & (headers[:, _MAGIC + 5] == 0)).tolist():
            names[row] = blocks[row][_PREFIX].partition(b"\0")[0] + b"/" + names[row]
        for row, name in long_names.items():
            names[row : row + 1] = [name]
        files = entries[kinds[entries] == _FILE].tolist()
        if len(files) < len(names):
            self._add(*([column[row] for row in files] for column in (names, offsets, sizes)))
        else:
            self._add(names, offsets, sizes)
        return offsets[entries[-1]] + _padded(sizes[entries[-1]])

    def _hop(
        self, at: int, hops: int, stop: int
    ) -> tuple[list[bytes], list[int], list[int], dict[int, bytes]]:
        """Read up to `hops` headers unchecked. Return them, the data's offsets and sizes, and long names."""
        blocks, offsets, sizes, long_names = [], [], [], dict[int, bytes]()
        read, window = self._tar.read, b""
        try:
            for row in range(hops):
                if window:
                    block, window = window, b""
                else:
                    block = read(512, at)
                size = int(block[124:135], 8)
                block[511]  # A block that is cut short raises.
                at += 512
                if (kind := block[156]) != _FILE:
                    if kind in (_PAX, _LONG_NAME) and 0 < size <= MOST_EXTENSION_BYTES:
                        # Many tars have a pax header for each file, whose own header comes with this read.
                        data = read((end := size + 511 & -512) + 512, at)
                        name, window = data[:size], data[end:]
                        if kind == _PAX:
                            name = _pax_name(name) if _HAS_FILE_RECORD(name) else b""
                        if name:
                            long_names[row + 1] = name
                        elif row in long_names:
                            break
                    elif kind != _LISTED_FOLDER and (kind != _FOLDER or size):
                        break
                blocks.append(block)
                offsets.append(at)
                sizes.append(size)
                at += size + 511 & -512
                if at >= stop:
                    break
        except InputError:
            raise
        except (ValueError, IndexError, OSError):
            pass
        return blocks, offsets, sizes, long_names

    def _add(self, names: list[bytes], offsets: list[int], sizes: list[int]) -> None:
        decoded = os.fsdecode(b"\0".join(names)).split("\0")
        if len(decoded) != len(names):  # A name ends at its first NUL.
            decoded = [os.fsdecode(name.partition(b"\0")[0]) for name in names]
        self._found.extend(Stretch(decoded, offsets, sizes))

    def _take_other(self, at: int) -> int:
        """Add one member with `tarfile`, and return the offset after it, or 0 if there is none here."""
        if end := self._skip_unrelated_header(at):
            return end
        with _LimitedReader(self._tar) as file:
            file.seek(at)
            try:
                archive = tarfile.TarFile(fileobj=file)
                member, end = archive.next(), archive.offset
            except InputError:
                raise
            except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError):
                return 0
        if member is None or member.size < 0 or end <= at:
            return 0
        if member.isdir() or member.type[0] in (_LABEL, _LISTED_FOLDER):
            return end
        if member.islnk():
            self._found.links[len(self._found.names)] = member.linkname
        elif refusal := _refusal_of(member):
            self._found.refusals[len(self._found.names)] = refusal
        name, header = os.fsencode(member.name), self._tar.read(BLOCK, member.offset_data - BLOCK)
        # `tarfile` takes the times in the header of an incremental GNU tar for a folder's name.
        if header.startswith(b"ustar ", _MAGIC) and (times := header[_PREFIX].partition(b"\0")[0]):
            name = name.removeprefix(times + b"/")
        size = min(member.size, 1 << 62) if member.isreg() and not member.issparse() else 0
        self._add([name], [member.offset_data], [size])
        return end

    def _skip_unrelated_header(self, at: int) -> int:
        """Return the offset after an extended header that describes no file, or 0 if there is none here."""
        if self._tar.read(1, at + _TYPE) not in (tarfile.XGLTYPE, tarfile.XHDTYPE):
            return 0
        kind, end = self._kind_and_end(at)
        # An incremental pax tar lists a folder's files in its extended header, which can be very large.
        is_list = kind == _PAX and end - at > MOST_EXTENSION_BYTES and self._kind_and_end(end)[0] == _FOLDER
        return end if kind == _GLOBAL or is_list else 0

    def _kind_and_end(self, at: int) -> tuple[int | None, int]:
        try:
            block = self._tar.read(BLOCK, min(at, self._tar.size))
            header = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
        except tarfile.TarError:
            return None, at
        return header.type[0], at + BLOCK + _padded(max(header.size, 0))

    def _skip_gap(self, start: int) -> int | None:
        """Return the offset of the next header, if any. A gap is reported as a loss unless it ends a tar."""
        end, is_blank = self._next_header(start, self._tar.size)
        if end is None and is_blank and ends_file(self._tar.size - self._origin, self._tar.size - start):
            return None
        if (
            end
            and is_blank
            and ends_joined_tar(self._tar.read, self._tar.size, end, end - self._origin, end - start)
        ):
            self._origin = end
            return end
        if end is None and not start:
            raise InputError(
                "this is not a tar archive, or its start is damaged or cut short", kind="damaged"
            )
        state = "blank" if is_blank else "damaged" if end else "damaged or cut short"
        self._note_loss(
            f"the archive is {state} from byte {start:,} to"
            f" {'its end' if end is None else f'{end:,}'}{self._after()}: any members there are lost"
        )
        return end

    def _next_header(self, start: int, stop: int) -> tuple[int | None, bool]:
        """Return the first valid header after `start`, and whether only zeros come before it."""
        is_blank = True
        for at in range(start, stop, _SEARCH_BYTES):
            data = np.frombuffer(self._tar.read(_SEARCH_BYTES, at), np.uint8)
            if not len(data):
                break
            blocks = data[: len(data) // BLOCK * BLOCK].reshape(-1, BLOCK)
            is_marked = (blocks[:, _MAGIC : _MAGIC + 5] == list(b"ustar")).all(axis=1)
            if is_blank and len(blocks):  # A joined tar can start with a label or an old header, unmarked.
                is_marked[blocks.any(axis=1).argmax()] = True
            marked = np.flatnonzero(is_marked)
            for row in marked[_are_valid(blocks[marked])].tolist():
                if at + row * BLOCK > start:
                    return at + row * BLOCK, is_blank and not blocks[:row].any()
            is_blank = is_blank and not data.any()
        return None, is_blank

    def _note_cut(self) -> None:
        last, where = len(self._found.names) - 1, self._after()
        if self._tar.size < BLOCK:
            raise InputError(
                f"it has only {self._tar.size} bytes, so it is cut short or is not a tar archive",
                kind="damaged",
            )
        if last >= 0 and (present := self._tar.size - self._found.offsets[last]) < self._found.sizes[last]:
            why = f"the archive ends after {present:,} of its {self._found.sizes[last]:,} bytes"
            self._found.refusals[last] = Cause(why, "damaged")
            where = f", inside {self._found.names[last]}"
        self._note_loss(
            f"the archive is cut short at byte {self._tar.size:,}{where}: any later members are lost"
        )

    def _note_loss(self, loss: str) -> None:
        earlier = self._losses.get(len(self._found.names))
        both = loss if earlier is None else earlier.partition("; ")[0] + "; " + loss
        self._losses[len(self._found.names)] = Cause(both, "damaged")

    def _after(self) -> str:
        return f", after {self._found.names[-1]}" if self._found.names else ""


class _LimitedReader(io.BytesIO):
    """Limits the size of a read, since `tarfile` would read an extended header of any claimed size.

    BytesIO only keeps the position.
    """

    def __init__(self, tar: Readable) -> None:
        self._tar = tar

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= MOST_EXTENSION_BYTES:
            raise ValueError("the header is too large")
        data = self._tar.read(size, self.tell())
        self.seek(self.tell() + len(data))
        return data


def _padded(size: int) -> int:
    return size + BLOCK - 1 & -BLOCK


def _are_valid(headers: Array) -> Array:
    """True for each header that has the right checksum, and a size of at most 11 digits."""
    checksum = headers[:, _CHECKSUM]
    stated = np.zeros(len(headers), np.int64)
    for digits in (checksum - ord("0")).T:
        stated = np.where(digits < 8, stated * 8 + digits, stated)
    # In halves, because 256 bytes add up within 16 bits, which is quicker.
    total = headers.reshape(-1, 2, BLOCK // 2).sum(axis=2, dtype=np.uint16).sum(axis=1, dtype=np.int64)
    actual = total - checksum.sum(axis=1, dtype=np.int64) + 8 * ord(" ")
    is_number = ((checksum - ord("0") < 8) | _is_padding(checksum)).all(axis=1)
    return is_number & (stated == actual) & _is_padding(headers[:, _SIZE_END])


def _is_padding(characters: Array) -> Array:
    return (characters == 0) | (characters == ord(" "))


def _pax_name(records: bytes) -> bytes:
    """The path that a pax header gives. Raises ValueError if it changes more than that."""
    if b" size=" in records or b"GNU.sparse" in records:
        raise ValueError("not an ordinary file")
    return dict(pax_records(records)).get(b"path", b"")


def _refusal_of(member: tarfile.TarInfo) -> str | None:
    if member.issym():
        return LINK
    if member.issparse():
        return "it is a sparse file, which cannot be read in place"
    return None if member.isreg() else "not a regular file"
