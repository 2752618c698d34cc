"""The COCO file of a whole set, which is read once and split into a small document for each picture."""

import json
import os
import pickle
import re
from collections import defaultdict
from typing import Any

from gpuproc.core.errors import InputError, UsageError
from gpuproc.io.sources.source import Source
from gpuproc.samples.annotations.coco import Fields, Part, compact, key_of
from gpuproc.samples.annotations.json_text import Item, JsonText

MAX_BYTES = 4 << 30
# A message names so many of the images that match a picture.
_SHOWN = 3
# So many of the last parts of an image's path are compared.
_MOST_FOLDERS = 8
_IMAGE_ID, _CATEGORY_ID = (
    re.compile(rf'"{name}"\s*:\s*(\d+)\s*[,}}]') for name in ("image_id", "category_id")
)


class CocoSet:
    """Making one raises UsageError if the file cannot be read as a whole.

    The annotations stay text, and the workers parse them. `rest` has the fields beside `images` and
    `annotations`, and `places` has the position of each image by its id.
    """

    def __init__(self, source: Source) -> None:
        self.path, self.rest, self.places = source.path, Fields(), dict[str, int]()
        self._by_ending: dict[str, list[Item]] = defaultdict(list)
        self._objects: dict[str, list[tuple[str, int, Any]]] = defaultdict(list)
        self._repeated: set[str] = set()
        self._takers: dict[str, str] = {}
        try:
            self._read(JsonText(self._bytes_of(source), self.path))
        except InputError as error:
            raise UsageError(str(error)) from None
        categories = self.rest.get("categories")
        self._categories = {
            key_of(each.get("id")): compact(each)
            for each in (categories if isinstance(categories, list) else ())
            if isinstance(each, dict)
        }

    def part_for(self, path: str) -> bytes:
        """The pickled `Part` of the picture at `path`. It has only the categories that the picture uses.

        Raises InputError if the picture is not listed, and UsageError if another has taken its entry.
        """
        image = self._image_for(path)
        if (key := key_of(image.value["id"])) in self._repeated:
            raise InputError(
                f"{self.path}, line {image.line}: several images have its id, {key}", kind="damaged"
            )
        if (other := self._takers.setdefault(key, path)) != path:
            raise UsageError(
                f"{other} and {path} both match the image {_name_of(image.value)} of {self.path}: name only"
                " the folder that it describes"
            )
        texts, lines, classes = (
            zip(*objects, strict=True) if (objects := self._objects.get(key)) else [()] * 3
        )
        categories = filter(None, map(self._categories.get, dict.fromkeys(map(key_of, classes))))
        return pickle.dumps(Part(image.text, list(categories), texts, lines))

    def forget_objects(self) -> None:
        """Free the memory, once every sample has its part."""
        for table in self._by_ending, self._objects, self._takers:
            table.clear()

    def _bytes_of(self, source: Source) -> bytes:
        try:
            return source.read(MAX_BYTES)
        except InputError as error:
            if error.kind == "limit":
                raise InputError(f"{self.path} is over the limit of {MAX_BYTES:,} bytes: split it") from None
            raise error.about(self.path) from None

    def _read(self, text: JsonText) -> None:
        for name in text.keys():  # noqa: SIM118
            if name == "images":
                for item in text.items():
                    self._add_image(item)
            elif name == "annotations":
                for item in text.items(_skimmed):
                    self._require(item, "image_id", "an annotation")
                    fields = item.value
                    self._objects[key_of(fields["image_id"])].append((*item[:2], fields.get("category_id")))
            else:
                self.rest[name] = text.value()
        if not self.places:
            raise InputError(f'{self.path} lists no "images": give a COCO file that describes the pictures')

    def _add_image(self, item: Item) -> None:
        self._require(item, "id", "an image")
        if (key := key_of(item.value["id"])) in self.places:
            self._repeated.add(key)
        self.places.setdefault(key, len(self.places))
        parts = _name_of(item.value).split("/")
        for start in range(max(len(parts) - _MOST_FOLDERS, 0), len(parts)):
            self._by_ending["/".join(parts[start:])].append(item)

    def _require(self, item: Item, name: str, noun: str) -> None:
        """Without it there is no telling which sample should fail."""
        if not (isinstance(item.value, dict) and isinstance(item.value.get(name), int | float | str)):
            raise InputError(
                f"{self.path}, line {item.line}: {noun} has no {name}: {' '.join(item.text[:80].split())}"
            )

    def _image_for(self, path: str) -> Item:
        """The image with this file's name. Of several, it is the one whose folders match best."""
        ours = os.path.abspath(path).split("/")
        images = self._by_ending.get(ours[-1], [])
        if not images:
            raise InputError(f"no boxes: {self.path} has no image named {ours[-1]}", kind="mismatch")
        for start in range(len(ours) - 2, 0, -1):
            if len(images) == 1:
                break
            if (closer := self._by_ending.get("/".join(ours[start:]))) is None:
                # None goes on as this path does. An image whose name ends here is still a match.
                ending = "/".join(ours[start + 1 :])
                images = [each for each in images if _name_of(each.value) == ending] or images
                break
            images = closer
        if len(images) > 1:
            names = " and ".join(f"{_name_of(item.value)} (line {item.line})" for item in images[:_SHOWN])
            raise InputError(f"more than one image of {self.path} matches: {names}", kind="mismatch")
        return images[0]


def _skimmed(text: str) -> Fields | None:
    """The two ids of an annotation. Parsing its numbers too would keep the workers waiting much longer."""
    image, category = _IMAGE_ID.search(text), _CATEGORY_ID.search(text)
    return {"image_id": image[1], "category_id": category[1]} if image and category else None


def key_in(line: str) -> str:
    """That of an image's line in an `Entry`."""
    return key_of(json.loads(line)["id"])


def _name_of(image: Fields) -> str:
    name = image.get("file_name") or image.get("coco_url") or ""  # LVIS has only the second.
    return str(name).replace("\\", "/").removeprefix("./")
