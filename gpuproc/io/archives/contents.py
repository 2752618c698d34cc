"""Archives as inputs: each is replaced by groups of its members, as a folder is by its files."""

import os
import re
import shlex
import stat
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import groupby

import numpy as np

from gpuproc.core.errors import Cause, InputError
from gpuproc.core.limits import MAX_CARRIED_BYTES, MAX_MEMBER_NAME
from gpuproc.core.spec import Array
from gpuproc.io.archives.early_index import early_index_of
from gpuproc.io.find.columns import Group, sample_of, split
from gpuproc.io.find.listing import common_extension
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.find.spelling import folds_apart
from gpuproc.io.sources.entries import IS_CARRIED, ORIGIN, SIZE, Archive, Entries, Index, new_table

ENDINGS = (".tar", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")
_COMPRESSORS = {b"\x1f\x8b": "gzip", b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
# Among names joined by NULs, these show a name that is not plain.
_ODD_MARKS = "\0/", "\0.", "/.", "//", "/\0", "\0\0", ":/"

Wanted = Callable[[str], bool] | None


def is_archive_name(name: str) -> bool:
    return name.lower().endswith(ENDINGS)


class Archives:
    """The archives of one plan. A group's `rows` are its members' numbers here, counted from 1.

    Where the plan `carries`, the members that are not images are listed in the `carried_` columns.
    `is_image` tells from a file's first bytes that it only has an archive's name.
    """

    def __init__(
        self,
        extensions: Container[str],
        is_image: Callable[[bytes], bool],
        carries: bool,
        passed_over: PassedOver,
    ) -> None:
        self.paths: list[str] = []
        self.carried_rows: list[int] = []
        self.carried_paths: list[str] = []
        self.carried_names: list[str] = []
        self._extensions, self._is_image = extensions, is_image
        self._carries, self._passed_over = carries, passed_over
        self._tables, self._rows = [new_table(1)], 1
        self._origins: dict[int, Archive | str] = {}

    def opened(self, groups: list[Group], wanted: Wanted) -> list[Group]:
        """The groups, with each archive's members in its place. `wanted` is --include for a member."""
        return [each for group in groups for each in self._opened(group, wanted)]

    def members(self, rows: Array) -> Entries | None:
        return Entries(np.concatenate(self._tables)[rows], self._origins) if self.paths else None

    def _opened(self, group: Group, wanted: Wanted) -> Iterator[Group]:
        start = 0
        if group.extension is None and re.search(r"\.(?i:t[abgx]|zip)", "\0".join(group.names)):
            for at, name in enumerate(group.names):
                if is_archive_name(name) and (found := self._open(group.folder + name)) is not None:
                    if start < at:
                        yield group.keeping(range(start, at))
                    yield from self._groups(*found, wanted)
                    start = at + 1
        if start < len(group.names):
            yield group.keeping(range(start, len(group.names)))

    def _open(self, path: str) -> tuple[Archive, Index] | None:
        """None if it is to be taken as any other file, which includes failing as one."""
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return None
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                return None
            archive = Archive(path, status.st_size, status.st_mtime_ns)
            start = os.pread(descriptor, 512, 0)
            try:
                return archive, early_index_of(archive) or _index(archive, descriptor, start)
            except InputError as error:
                return None if self._is_image(start[:32]) else (archive, _lost(Cause.of(error)))
        except OSError as error:
            return Archive(path, 0, 0), _lost(Cause(f"cannot list its members: {error.strerror}", "io"))
        finally:
            os.close(descriptor)

    def _groups(self, archive: Archive, index: Index, wanted: Wanted) -> list[Group]:
        self.paths.append(archive.path)
        contents = _Contents(index, self._extensions)
        names, refusals, first = contents.names, index.refusals, self._rows
        taken, carried, others = contents.choose(wanted, self._carries)
        self._passed_over.add(archive, [_shown(names[at]) for at in others])
        table = np.concatenate([index.table, new_table(len(index.losses))])
        table[:, ORIGIN] = self._new_origin(archive)
        table[carried, IS_CARRIED] = 1
        self._tables.append(table)
        self._rows += len(table)
        root = archive.path + "/"
        self.carried_rows += [first + at for at in carried]
        self.carried_names += [names[at] for at in carried]
        self.carried_paths += [root + names[at] for at in carried]

        def refused(row: int, path: str, relative: str, why: str) -> Group:
            table[row, ORIGIN] = self._new_origin(why)
            return Group("", [path], "", [relative], frozenset(), rows=[first + row], is_refused=True)

        # A relative path from the root belongs to no sample, so that no good member is left out with it.
        placed = [
            (at - 0.5, refused(row, archive.path, "/" + os.path.basename(archive.path), why))
            for row, (at, why) in enumerate(index.losses.items(), len(names))
        ]
        for at in sorted(refusals.keys() & taken) if refusals else ():
            relative = "/" * (at in contents.misnamed) + names[at]
            placed.append((at, refused(at, root + names[at], relative, refusals[at])))
        good = [at for at in taken if at not in refusals] if refusals else taken
        breaks = sorted(at for at, _ in placed)
        for run in np.split(good, np.searchsorted(good, breaks)) if breaks else [good]:
            rows = run.tolist() if isinstance(run, np.ndarray) else run
            placed += contents.by_folder(rows, root, first)
        return [group for _, group in sorted(placed, key=lambda each: each[0])]

    def _new_origin(self, origin: Archive | str) -> int:
        self._origins[len(self._origins) + 1] = origin
        return len(self._origins)


class _Contents:
    """One archive's names, made plain. It adds to the index's refusals; `misnamed` are those for a name."""

    def __init__(self, index: Index, extensions: Container[str]) -> None:
        self._index, self._extensions = index, extensions
        self.names, self.misnamed, self._hidden = index.names, set[int](), set[int]()
        text = "\0".join(["", *self.names, ""])
        if "\0./" in text:
            text = text.replace("\0./", "\0")
            self.names = text.split("\0")[1:-1]
        self._is_flat = "/" not in text
        marks = [mark for mark in _ODD_MARKS if not (self._is_flat and "/" in mark)]
        if any(mark in text for mark in marks) or max(map(len, self.names), default=0) > MAX_MEMBER_NAME:
            self.names = [self._vetted(at, name) for at, name in enumerate(self.names)]
            text = "\0".join(["", *self.names, ""])
        if len(set(self.names)) < len(self.names):
            last = {name: at for at, name in enumerate(self.names)}
            for at, name in enumerate(self.names):
                if last[name] != at and at not in self._hidden:
                    self._refuse_name(at, "a later member has the same name, and replaces it")
        self._extension, self._distinct = common_extension(self.names, text), folds_apart(text)

    def choose(self, wanted: Wanted, carries: bool) -> tuple[Sequence[int], list[int], list[int]]:
        """The positions of the inputs (refused ones too), the members to carry, and those passed over."""
        names, refusals = self.names, self._index.refusals
        taken: Sequence[int] = range(len(names))
        others = sorted(self._hidden)
        if self._hidden or (self._extension or "").lower() not in self._extensions:
            taken, rest = [], list[int]()
            for at, name in enumerate(names):
                if at not in self._hidden:
                    is_input = name[name.rfind(".") :].lower() in self._extensions or at in refusals
                    (taken if is_input else rest).append(at)
        else:
            rest = []
        if wanted is not None:
            chosen = [at for at in taken if wanted(names[at])]
            samples = {sample_of(names[at]) for at in chosen} if carries else set()
            extra = {at for at in (*rest, *refusals) if sample_of(names[at]) in samples or wanted(names[at])}
            taken = sorted({*chosen, *extra.intersection(refusals)})
            others += [at for at in rest if at not in extra]
            rest = [at for at in rest if at in extra]
        if not carries:
            return taken, [], others + rest
        self._refuse_beside_losses()
        for at in np.flatnonzero(self._index.table[rest, SIZE] > MAX_CARRIED_BYTES).tolist():
            size = self._index.table[rest[at], SIZE]
            why = f"it has {size:,} bytes, and at most {MAX_CARRIED_BYTES:,} are carried over"
            refusals[rest[at]] = Cause(why, "limit")
        if refusals:
            taken = sorted([*taken, *(at for at in rest if at in refusals)])
            rest = [at for at in rest if at not in refusals]
        return taken, rest, others

    def by_folder(self, positions: Sequence[int], root: str, first: int) -> Iterator[tuple[float, Group]]:
        """A group for each run of members in one folder, with the position of its first."""
        names = self.names if len(positions) == len(self.names) else [self.names[at] for at in positions]
        extension = self._extension or common_extension(names, "\0".join(names) + "\0")
        rows, start = np.array(positions, np.int64) + first, 0
        for folder, run in [("", names)] if self._is_flat else groupby(names, _folder_of):
            cut = len(folder)
            if own := [name[cut:] for name in run] if cut else list(run):
                facts = frozenset[str](), extension, self._distinct, rows[start : start + len(own)]
                yield positions[start], Group(root + folder, own, folder, own, *facts)
                start += len(own)

    def _vetted(self, at: int, name: str) -> str:
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if len(name) > MAX_MEMBER_NAME:
            self._refuse_name(at, Cause(f"its name is over {MAX_MEMBER_NAME:,} characters long", "limit"))
            return name[:100] + "..."
        if re.match("([A-Za-z]:)?/", name):
            self._refuse_name(at, "its name is absolute, and so leads outside the archive")
        elif ".." in parts:
            self._refuse_name(at, "its name holds .., which can lead outside the archive")
        elif not parts or name[-1] == "/":
            self._refuse_name(at, "it is a file without a file's name")
        else:
            if any(part[0] == "." for part in parts):
                self._hidden.add(at)
                self._index.refusals.pop(at, None)
            return "/".join(parts)
        return name

    def _refuse_name(self, at: int, why: str) -> None:
        if at not in self.misnamed:
            self.misnamed.add(at)
            self._index.refusals[at] = why

    def _refuse_beside_losses(self) -> None:
        """A sample next to damage, with fewer members than is usual here, must not pass for whole."""
        if not (self._index.losses and self.names):
            return
        sizes = Counter(map(sample_of, self.names))
        usual = Counter(sizes.values()).most_common(1)[0][0]
        for at in {at for loss in self._index.losses for at in (loss - 1, loss)} - self._hidden:
            if 0 <= at < len(self.names) and sizes[sample_of(self.names[at])] < usual:
                self._index.refusals.setdefault(
                    at, Cause("the rest of its sample is lost with the archive's damage", "damaged")
                )


def _index(archive: Archive, descriptor: int, start: bytes) -> Index:
    """Each kind's library is imported only when needed."""
    if start[257:262] != b"ustar":
        for mark, program in _COMPRESSORS.items():
            if start.startswith(mark):
                raise InputError(_why_compressed(archive.path, program))
        if start.startswith(b"PK") or archive.path.lower().endswith(".zip"):
            from gpuproc.io.archives.zip_index import index_zip

            return index_zip(descriptor, archive.size)
    from gpuproc.io.archives.tar_index import index_tar

    return index_tar(descriptor, archive.size)


def _why_compressed(path: str, program: str) -> str:
    stem = path[: -len(next(ending for ending in ENDINGS if path.lower().endswith(ending)))]
    plain = stem + ".tar"
    while os.path.lexists(plain):
        plain = plain.removesuffix(".tar") + "-plain.tar"
    return (
        "a compressed tar cannot be read in place; name the tar that this makes:"
        f" {program} -dc < {shlex.quote(path)} > {shlex.quote(plain)}"
    )


def _lost(why: str) -> Index:
    return Index([], new_table(0), {}, {0: why})


def _folder_of(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _shown(name: str) -> str:
    """The name by which a member is counted. One in a hidden folder is hidden."""
    return "." if name[0] == "." or "/." in name else split(name)[1]
