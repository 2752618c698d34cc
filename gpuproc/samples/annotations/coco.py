"""One picture's COCO annotations: a JSON file of its own, or its part of the file of a whole set."""

import contextlib
import json
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.samples.annotations import run_lengths
from gpuproc.samples.annotations.document import MAX_COORDINATE, Document, Picture
from gpuproc.samples.annotations.json_text import JsonText
from gpuproc.samples.annotations.placement import Grid
from gpuproc.samples.annotations.shapes import Moved, Shape

Fields = dict[str, Any]

# Shapes of COCO's panoptic, DensePose and whole-body sets. Keeping them would leave them in the old places.
_OTHER_SHAPES = frozenset({"segments_info", "dp_masks", "dp_x", "face_kpts", "foot_kpts", "lefthand_kpts"})
# Names that other sets give to further positions, as CrowdHuman's `vbox`. `orig_bbox` is meant to stay.
_POSITIONS = re.compile(
    r"(?!orig)(\w*(box(es)?|polygons?|landmarks?|_keypoints|_segmentation)|(\w+_)?points?(_coords)?)"
)
_SIDE = re.compile(r"[Ll]eft|[Rr]ight|LEFT|RIGHT|(?<![A-Za-z])(?:[lr](?![a-z])|[LR](?![A-Z](?![a-z])|[a-z]))")
_SIDES = ("left", "right"), ("Left", "Right"), ("LEFT", "RIGHT"), ("l", "r"), ("L", "R")
_OTHER_SIDE = dict(_SIDES) | {right: left for left, right in _SIDES}
_DIGITS = 2
# Detectron2's number for a corner and a size, in pixels.
_XYWH_MODE = 1
# What holds an object's class: in COCO, and in the Parquet columns of published sets.
CLASS_KEYS = "category_id", "category", "categories", "label", "labels", "class_id", "class"

compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Entry(NamedTuple):
    """An output in the COCO file of a set: a line for the image, and a line for each of its annotations.

    An image's line starts with its `id`. An annotation's starts with its `image_id` and then its `id`.
    """

    name: str
    image: str
    annotations: str


class Part(NamedTuple):
    """One picture's share of a set, as the set's own text. `lines` are those of the annotations."""

    image: str
    categories: list[str]
    annotations: Sequence[str]
    lines: Sequence[int]


class Coco(Document):
    """The file has the usual form with one image, or `image` in place of `images`, or only annotations."""

    def __init__(self, source: bytes | Part, path: str, grid: Grid) -> None:
        super().__init__(path, grid)
        self._lines: Sequence[int] = []
        self._is_list = False
        self._document = document = self._joined(source) if isinstance(source, Part) else self._parsed(source)
        self._objects: list[Fields] = document.get("annotations", [])
        if "annotations" not in document and "images" not in document:
            cure = ": say what its bbox is, with boxes:xywh or boxes:xyxy" if "bbox" in document else ""
            raise self._fault(1, f'it is not COCO JSON, since it has no list "annotations"{cure}')
        images = document.get("images", [document.get("image", document)])
        if isinstance(images, list) and len(images) > 1:
            raise self._refusal(None, f"it describes {len(images):,} images: give it as --with boxes={path}")
        is_listed = isinstance(images, list) and len(images) == 1 and isinstance(images[0], dict)
        self._image: Fields = images[0] if is_listed else document
        if self._image.get("width") and self._image.get("height"):
            try:
                stated = [float(self._image[name]) for name in ("width", "height")]
            except (TypeError, ValueError, OverflowError):
                raise self._fault(None, "its image's width and height are not numbers") from None
            self._check_size(*stated)
        self._set_shapes([self._shape(number) for number in range(len(self._objects))])

    def label(self, number: int) -> Any:
        fields = self._objects[number]
        if fields.get("iscrowd") in (1, "1"):
            return None
        key = next((fields[name] for name in CLASS_KEYS if name in fields), 0)
        return int(key) if isinstance(key, float) and key.is_integer() else key

    def written(self, picture: Picture) -> bytes:
        objects, document = self._moved_objects(picture), dict(self._document)
        if self._is_list:
            return compact(objects).encode()
        image = self._moved_image(picture)
        if self._image is self._document:
            document = image
        else:
            document |= {"images": [image]} if "images" in document else {"image": image}
        return compact(document | {"annotations": objects}).encode()

    def entry(self, picture: Picture) -> Entry:
        """For a part of a set. The name of `picture` is its path from the folder of pictures."""
        key, image = self._image["id"], self._moved_image(picture)
        image["file_name"] = picture.name
        lines = [
            compact({"image_id": key} | ({"id": fields["id"]} if "id" in fields else {}) | fields)
            for fields in (each | {"image_id": key} for each in self._moved_objects(picture))
        ]
        return Entry(picture.name, compact({"id": key} | image), ",\n".join(lines))

    def _parsed(self, data: bytes) -> Fields:
        text, document = JsonText(data, self.path), Fields()
        self._is_list = text.next_mark == "["
        for key in ["annotations"] if self._is_list else text.keys():
            if key == "annotations":
                items = list(text.items())
                document[key], self._lines = [item.value for item in items], [item.line for item in items]
            else:
                document[key] = text.value()
        text.end()
        return document

    def _joined(self, part: Part) -> Fields:
        self._lines, objects = part.lines, []
        for text, line in zip(part.annotations, part.lines, strict=True):
            try:
                objects.append(json.loads(text))
            except (ValueError, RecursionError) as error:
                why = getattr(error, "msg", "a number is too long, or lists are nested too deeply")
                raise self._fault(line + getattr(error, "lineno", 1) - 1, f"not valid JSON: {why}") from None
        categories = list(map(json.loads, part.categories))
        return {"images": [json.loads(part.image)], "annotations": objects, "categories": categories}

    def _moved_image(self, picture: Picture) -> Fields:
        new = {"file_name": picture.name, "width": picture.width, "height": picture.height}
        return self._image | {name: value for name, value in new.items() if name in self._image}

    def _moved_objects(self, picture: Picture) -> list[Fields]:
        return [self._moved(number, moved, picture) for number, moved in picture.objects]

    def _place(self, number: int) -> tuple[int | None, str]:
        """An annotation's line and its name, for messages. Many files are one long line."""
        fields = self._objects[number]
        key = fields.get("id") if isinstance(fields, dict) else None
        name = f"annotation number {number + 1}" if key is None else f"the annotation with the id {key!r:.40}"
        return self._lines[number], name

    def _shape(self, number: int) -> Shape:
        fields = self._objects[number]
        if isinstance(fields, dict) and (others := _OTHER_SHAPES.intersection(fields)):
            line, name = self._place(number)
            raise self._refusal(line, f"{name} has {min(others)}, which cannot be moved: remove that field")
        if _is_turned_box(fields):
            line, name = self._place(number)
            why = "is a box with a rotation, which cannot be moved: export it as a YOLO oriented box"
            raise self._refusal(line, f"{name} {why}")
        if isinstance(fields, dict) and fields.get("bbox_mode") not in (None, _XYWH_MODE):
            line, name = self._place(number)
            why = "has a bbox_mode that is not COCO's, and cannot be moved: give x, y, width and height"
            raise self._refusal(line, f"{name} {why}, and remove bbox_mode")
        try:
            return _shape_of(fields, *self._size)
        except ValueError as error:
            line, name = self._place(number)
            raise self._fault(line, f"{name}: {error}") from None

    def _moved(self, number: int, moved: Moved, picture: Picture) -> Fields:
        fields = dict(self._objects[number])
        for key, value in fields.items() if picture.is_moved else ():
            if value and isinstance(value, list | dict) and key != "bbox" and _POSITIONS.fullmatch(key):
                line, name = self._place(number)
                why = f"which cannot be moved: remove that field, or rename it orig_{key} to keep it as it is"
                raise self._refusal(line, f"{name} has {key}, {why}")
        if moved.box is not None and fields.get("bbox"):
            left, top, right, bottom = (round(float(edge), _DIGITS) + 0.0 for edge in moved.box)
            fields["bbox"] = [left, top, round(right - left, _DIGITS), round(bottom - top, _DIGITS)]
        if isinstance(old := fields.get("segmentation"), dict):
            counts = run_lengths.counts_of(moved.mask or run_lengths.EMPTY, picture.width, picture.height)
            stored = run_lengths.compressed(counts) if isinstance(old["counts"], str) else counts.tolist()
            fields["segmentation"] = old | {"size": [picture.height, picture.width], "counts": stored}
        elif old and old != [[]]:
            fields["segmentation"] = [(each.round(_DIGITS) + 0.0).ravel().tolist() for each in moved.polygons]
        if moved.box is not None and isinstance(area := fields.get("area"), int | float):
            # Beside a mere box, the area may be that of an outline which the file does not have.
            is_known = moved.polygons or moved.mask or not abs(area) < MAX_COORDINATE**2
            area = moved.area if is_known else area * abs(picture.scale) * moved.visible
            fields["area"] = round(area, _DIGITS)
        if (points := moved.keypoints) is not None:
            if picture.scale < 0 and points[:, 2].any():
                points = points[self._mirrored_order(number, len(points))]
            rows = points[:, :2].round(_DIGITS).tolist(), points[:, 2].tolist()
            fields["keypoints"] = [
                value
                for (x, y), flag in zip(*rows, strict=True)
                for value in ((x, y, int(flag) if flag.is_integer() else flag) if flag else (0, 0, 0))
            ]
            if "num_keypoints" in fields:
                fields["num_keypoints"] = int(np.count_nonzero(points[:, 2]))
        return fields

    def _mirrored_order(self, number: int, count: int) -> list[int]:
        """In a mirror, a left eye is a right eye. The names in the object's category give the pairs."""
        categories, key = self._document.get("categories"), self._objects[number].get("category_id", 0)
        for category in categories if isinstance(categories, list) else ():
            if isinstance(category, dict) and key_of(category.get("id")) == key_of(key):
                names = category.get("keypoints")
                names = list(map(str, names)) if isinstance(names, list) else []
                others = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in names]
                if len(set(names)) == count and others != names and sorted(others) == sorted(names):
                    return list(map(names.index, others))
        line, name = self._place(number)
        raise self._refusal(
            line,
            f"{name} has keypoints, and mirroring them needs their left and right pairs: give its category"
            ' "keypoints" with names such as left_eye and right_eye, or leave the flip out',
        )


def key_of(id: Any) -> str:
    """Some files give an id as 7 in one place, and as "7" or 7.0 in another."""
    return str(id).removesuffix(".0")


def _is_turned_box(fields: Any) -> bool:
    """CVAT writes an oriented box as the upright one, and its angle among the attributes."""
    attributes = fields.get("attributes") if isinstance(fields, dict) else None
    angle = attributes.get("rotation") if isinstance(attributes, dict) else None
    return isinstance(angle, int | float) and angle % 180 != 0 and not fields.get("segmentation")


def _shape_of(fields: Any, width: int, height: int) -> Shape:
    """Raises ValueError for a malformed annotation."""
    if not isinstance(fields, dict):
        raise ValueError("it is not an object")
    box, polygons, mask, keypoints = None, [], None, None
    if fields.get("bbox") not in (None, []):
        if len(numbers := _numbers(fields["bbox"], "bbox", 1).ravel().tolist()) != 4 or min(numbers[2:]) < 0:
            raise ValueError(f"bbox is x, y, width and height; got {fields['bbox']!r:.60}")
        x, y, w, h = numbers
        box = x, y, x + w, y + h
    if isinstance(outline := fields.get("segmentation") or [], dict):
        mask = _mask_of(outline, width, height)
    elif isinstance(outline, list):
        polygons = [_numbers(polygon, "a polygon", 2) for polygon in outline]
        # Exporters give a mere box a polygon with no extent, such as six zeros. It must not replace the box.
        if box and not any(len(set(each[::2])) > 1 and len(set(each[1::2])) > 1 for each in outline):
            polygons = []
    else:
        raise ValueError("segmentation is a list of polygons, or run lengths")
    if fields.get("keypoints"):
        keypoints = _numbers(fields["keypoints"], "keypoints", 3)
    return Shape(box, polygons, mask, keypoints)


def _numbers(values: Any, name: str, columns: int) -> Array:
    if isinstance(values, list) and set(map(type, values)) <= {int, float}:
        if len(values) % columns:
            raise ValueError(f"{name} needs {columns} numbers for each point; got {len(values)} numbers")
        with contextlib.suppress(OverflowError):
            if math.hypot(*values) < MAX_COORDINATE:  # False also for NaN.
                return np.array(values, np.float64).reshape(-1, columns)
    raise ValueError(f"{name} is a list of finite numbers; got {values!r:.60}")


def _mask_of(fields: Fields, width: int, height: int) -> run_lengths.Runs:
    if fields.get("size") != [height, width]:
        raise ValueError(f"its mask's size is {fields.get('size')!r:.40}, and not {[height, width]}")
    if isinstance(counts := fields.get("counts"), str):
        return run_lengths.Runs.of(run_lengths.decompressed(counts), width, height)
    if not (isinstance(counts, list) and all(type(each) is int and 0 <= each < 1 << 60 for each in counts)):
        raise ValueError("counts is a string, or a list of whole numbers from 0 up")
    return run_lengths.Runs.of(np.array(counts, np.int64), width, height)
