"""The COCO file that is written for a whole set.

It has a line for each image and for each annotation. So a later run, or another shard, can add its own
images without parsing those that are there.
"""

import contextlib
import fcntl
import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gpuproc.core.errors import FatalError, InputError, UsageError
from gpuproc.io.output.writing import write_files
from gpuproc.samples.annotations.coco import Entry, compact
from gpuproc.samples.annotations.coco_set import CocoSet, key_in

_ID = r'"(?:[^"\\\n]|\\.)*"|[^,}\n]*'
_IMAGE_START = re.compile(rf'\{{"id":({_ID})')
_ANNOTATION_START = re.compile(rf'^\{{"image_id":({_ID})(?:,"id":(?:{_ID}))?', re.MULTILINE)
_BETWEEN, _END = '],"annotations":[\n', "]}\n"
_PIECE_ENTRIES = 1024


class CocoOutput:
    """`pictures` is the folder that the images' names start from.

    With `renumbers`, a picture may have several outputs, so all ids are given anew in the order of the names.
    """

    def __init__(self, source: CocoSet, path: str, pictures: str, renumbers: bool) -> None:
        self.source, self.path, self._pictures, self._renumbers = source, path, pictures, renumbers
        self._start = compact(source.rest | {"images": []}).removesuffix("]}") + "\n"

    def check(self) -> None:
        """Raise UsageError if there is a file that cannot be added to."""
        if os.path.lexists(self.path) and self._listed() is None:
            raise UsageError(
                f"{self.path} exists, and was not made of {self.source.path} or has been changed: give"
                " --overwrite to replace it, or give another -o"
            )

    def update(self, made: Iterable[Entry], found: Iterable[Entry], trusts_found: bool) -> None:
        """Write the file with the images that it had, and these. Raises FatalError.

        `made` are this run's outputs. `found` describe outputs that it skipped, which may not all exist.
        Unless it `trusts_found`, what the file already says about such an output is kept.
        """
        with _locked(self.path):
            listed = self._listed()
            earlier = [*(listed or ()), *found] if trusts_found else [*found, *(listed or ())]
            entries = {each.name: each for each in earlier}
            new = {each.name: each for each in made}
            kept = [
                each
                for name, each in entries.items()
                if name not in new and os.path.isfile(os.path.join(self._pictures, name))
            ]
            ordered = self._in_order([*kept, *new.values()])
            if ordered != listed and (ordered or os.path.lexists(self.path)):
                try:
                    write_files([(self.path, self._pieces(ordered))], "overwrite")
                except InputError as error:
                    raise FatalError(str(error)) from None

    def _in_order(self, entries: list[Entry]) -> list[Entry]:
        if self._renumbers:
            numbers = itertools.count(1)
            return [_renumbered(each, key, numbers) for key, each in enumerate(sorted(entries), 1)]
        # If --overwrite has made a picture again under another name, the later one has the id.
        by_id, places = {key_in(each.image): each for each in entries}, self.source.places
        return [by_id[key] for key in sorted(by_id, key=lambda key: (places.get(key, len(places)), key))]

    def _pieces(self, entries: list[Entry]) -> Iterator[bytes]:
        yield self._start.encode()
        yield from _as_list([each.image for each in entries])
        yield _BETWEEN.encode()
        yield from _as_list([each.annotations for each in entries if each.annotations])
        yield _END.encode()

    def _listed(self) -> list[Entry] | None:
        """What the file holds. None if there is none, or if it is not one that this source would give."""
        images, objects = list[str](), defaultdict[str, list[str]](list)
        if not os.path.isfile(self.path):
            return None
        with contextlib.suppress(OSError, ValueError, LookupError), open(self.path, encoding="ascii") as file:
            if file.readline(len(self._start)) != self._start:
                return None
            images += (line.rstrip(",\n") for line in itertools.takewhile(_BETWEEN.__ne__, file))
            for line in file:
                if line == _END:
                    return [
                        Entry(json.loads(each)["file_name"], each, ",\n".join(objects.pop(_id_in(each), ())))
                        for each in images
                    ]
                objects[_id_in(line, _ANNOTATION_START)].append(line.rstrip(",\n"))
        return None


def _id_in(line: str, start: re.Pattern[str] = _IMAGE_START) -> str:
    if (match := start.match(line)) is None:
        raise ValueError(line)
    return match[1]


def _renumbered(entry: Entry, key: int, numbers: Iterator[int]) -> Entry:
    image = _IMAGE_START.sub(f'{{"id":{key}', entry.image, count=1)
    objects = _ANNOTATION_START.sub(lambda _: f'{{"image_id":{key},"id":{next(numbers)}', entry.annotations)
    return Entry(entry.name, image, objects)


def _as_list(lines: list[str]) -> Iterator[bytes]:
    for start in range(0, len(lines), _PIECE_ENTRIES):
        end = start + _PIECE_ENTRIES
        yield (",\n".join(lines[start:end]) + (",\n" if end < len(lines) else "\n")).encode()


@contextlib.contextmanager
def _locked(path: str) -> Iterator[None]:
    """Runs that end together take turns. The lock is a hidden file, which its holder removes."""
    folder, name = os.path.split(path)
    lock = os.path.join(folder, f".{name}.lock")
    try:
        os.makedirs(folder, exist_ok=True)
        while True:
            with open(lock, "ab") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                # The run before this one may have removed the file while this one waited for it.
                if _is_at(file.fileno(), lock):
                    try:
                        yield
                    finally:
                        os.unlink(lock)
                    return
    except OSError as error:
        raise FatalError(f"cannot write {path}: {error.strerror or error}") from error


def _is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False
