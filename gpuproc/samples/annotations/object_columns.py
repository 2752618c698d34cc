"""A Parquet column of objects, such as Hugging Face's `objects`, as the JSON of one of its cells."""

from typing import Any

from gpuproc.samples.annotations.coco import Coco, Fields, compact
from gpuproc.samples.annotations.document import Picture
from gpuproc.samples.annotations.json_text import JsonText
from gpuproc.samples.annotations.placement import Grid
from gpuproc.samples.kinds import XYXY


class ObjectColumn(Coco):
    """The cell is a list of objects, or has a list for each of their fields. The fields are COCO's.

    `form` says whether a `bbox` ends with its size or with its second corner.
    """

    def __init__(self, data: bytes, path: str, grid: Grid, form: str) -> None:
        self._has_corners = form == XYXY
        super().__init__(data, path, grid)

    def written(self, picture: Picture) -> bytes:
        objects = [self._with_ends(each, 1) for each in self._moved_objects(picture)]
        if isinstance(cell := self._cell, dict):
            lists = {name: [each[name] for each in objects] for name in self._lists}
            return compact(cell | lists).encode()
        return compact(cell and objects).encode()

    def _parsed(self, data: bytes) -> Fields:
        text = JsonText(data, self.path)
        self._cell = objects = text.value()
        text.end()
        if isinstance(objects, dict) and "bbox" in objects:
            self._lists = {name: each for name, each in objects.items() if isinstance(each, list)}
            if any(len(each) != len(self._lists.get("bbox", ())) for each in self._lists.values()):
                raise self._fault(None, "each of its lists needs one item for each bbox")
            rows = zip(*self._lists.values(), strict=True)
            objects = [dict(zip(self._lists, row, strict=True)) for row in rows]
        objects = [] if objects is None else objects
        if not (isinstance(objects, list) and all(isinstance(o, dict) and "bbox" in o for o in objects)):
            raise self._fault(None, 'it is neither a list of objects with a "bbox", nor has a list "bbox"')
        numbers = [number for each in objects if _is_box(each["bbox"]) for number in each["bbox"]]
        if any(number % 1 for number in numbers) and max(numbers) <= 1:
            raise self._refusal(None, "its boxes go from 0 to 1, and are not in pixels: scale them first")
        for each in objects:
            if self._has_corners and _is_box(box := each["bbox"]) and (box[2] < box[0] or box[3] < box[1]):
                raise self._refusal(
                    None, f"{box} is not two corners: if it ends with a size, give boxes:xywh"
                )
        self._lines = [0] * len(objects)
        return {"annotations": [self._with_ends(each, -1) for each in objects]}

    def _with_ends(self, fields: Fields, sign: int) -> Fields:
        """The first corner is added to a size, or taken from a second corner."""
        if not (self._has_corners and _is_box(box := fields["bbox"])):
            return fields
        return fields | {"bbox": [*box[:2], *(round(box[at + 2] + sign * box[at], 9) for at in (0, 1))]}


def _is_box(box: Any) -> bool:
    return isinstance(box, list) and len(box) == 4 and set(map(type, box)) <= {int, float}
