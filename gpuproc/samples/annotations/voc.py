"""Pascal VOC XML. A box's pixels are counted from 1, and both of its ends are included."""

import copy
import math
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, tostring
from xml.parsers import expat

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.samples.annotations.document import MAX_COORDINATE, Document, Picture, fault
from gpuproc.samples.annotations.placement import Grid
from gpuproc.samples.annotations.shapes import Moved, Shape

_EDGES = "xmin", "ymin", "xmax", "ymax"
# Shapes that some editors add, each in a way of its own.
_OTHER_SHAPES = "polygon", "robndbox", "keypoints"
_MOST_DEPTH = 64


class Voc(Document):
    """Its shapes are the objects and their parts, such as a person's head."""

    def __init__(self, data: bytes, path: str, grid: Grid) -> None:
        super().__init__(path, grid)
        root, self._lines = _parsed(data, path)
        self._root = root
        if root.tag != "annotation":
            raise self._fault(self._lines[root], f"VOC XML starts with <annotation>; got <{root.tag}>")
        if (size := root.find("size")) is not None:
            stated = [self._number(size, name, default=0) for name in ("width", "height")]
            if all(stated):  # Some editors write 0.
                self._check_size(*stated)
        # An object's number is that of its own shape. Its parts have the numbers after it.
        self._elements = [each for whole in root.findall("object") for each in _with_parts(whole)]
        self._places = {child: place for place, child in enumerate(root)}
        self._others = [child for child in root if child.tag != "object"]
        self._set_shapes(list(map(self._shape, self._elements)))

    def label(self, number: int) -> str | None:
        element = self._elements[number]
        return _name_of(element) if element.tag == "object" else None

    def written(self, picture: Picture) -> bytes:
        left = {self._elements[number]: moved for number, moved in picture.objects}
        root = Element(self._root.tag, self._root.attrib)
        root.text = self._root.text
        objects = [element for element in left if element.tag == "object"]
        for child in sorted(self._others + objects, key=self._places.__getitem__):
            root.append(self._moved(child, left, picture) if child in left else copy.deepcopy(child))
        if len(root):
            root[-1].tail = self._root[-1].tail
        texts = {"filename": picture.name, "size/width": picture.width, "size/height": picture.height}
        for name, text in texts.items():
            if (element := root.find(name)) is not None:
                element.text = str(text)
        return tostring(root, "utf-8") + b"\n"

    def _shape(self, element: Element) -> Shape:
        for name in _OTHER_SHAPES:
            if (other := element.find(name)) is not None:
                raise self._refusal(
                    self._lines[other], f"<{name}> is not part of VOC, and cannot be moved: use COCO or YOLO"
                )
        if len(boxes := element.findall("bndbox")) != 1:
            raise self._fault(self._lines[element], f"<{element.tag}> needs one <bndbox>; got {len(boxes)}")
        for attribute in element.findall("attributes/attribute[name='rotation']"):  # CVAT writes these.
            if self._number(attribute, "value", default=0) % 180:
                why = "a box with a rotation cannot be moved: export it as a YOLO oriented box"
                raise self._refusal(self._lines[attribute], why)
        left, top, right, bottom = (self._number(boxes[0], name) for name in _EDGES)
        if left > right or top > bottom:
            raise self._fault(self._lines[boxes[0]], "xmin is over xmax, or ymin is over ymax")
        keypoints = None
        if (point := element.find("point")) is not None:  # VOC's actions mark one pixel of the person.
            keypoints = np.array([[self._number(point, "x") - 0.5, self._number(point, "y") - 0.5, 1]])
        return Shape((left - 1, top - 1, right, bottom), keypoints=keypoints)

    def _number(self, parent: Element, name: str, default: float | None = None) -> float:
        element = parent.find(name)
        text = "" if element is None else (element.text or "").strip()
        if not text and default is not None:
            return default
        if element is None:
            raise self._fault(self._lines[parent], f"<{parent.tag}> has no <{name}>")
        try:
            if abs(number := float(text)) < MAX_COORDINATE:
                return number
        except ValueError:
            pass
        raise self._fault(self._lines[element], f"<{name}> is a number of pixels; got {text[:40]!r}")

    def _moved(self, element: Element, left: dict[Element, Moved], picture: Picture) -> Element:
        made, moved = Element(element.tag, element.attrib), left[element]
        made.text, made.tail = element.text, element.tail
        for child in element:
            if child.tag != "part":
                made.append(copy.deepcopy(child))
            elif child in left:
                made.append(self._moved(child, left, picture))
        assert moved.box is not None
        _set_box([made.findall(f"bndbox/{name}")[0] for name in _EDGES], moved.box, picture)
        if moved.keypoints is not None:
            point, (x, y, is_inside) = made.findall("point")[0], moved.keypoints[0]
            point.findall("x")[0].text = str(min(math.floor(x) + 1, picture.width))
            point.findall("y")[0].text = str(min(math.floor(y) + 1, picture.height))
            if not is_inside:
                made.remove(point)
        if moved.visible < 1 and element.tag == "object":
            (made.findall("truncated") or [SubElement(made, "truncated")])[0].text = "1"
        return made


def object_names(data: bytes, path: str) -> set[str]:
    return set(map(_name_of, _parsed(data, path)[0].findall("object")))


def _name_of(element: Element) -> str:
    return (element.findtext("name") or "").strip()


def _parsed(data: bytes, path: str) -> tuple[Element, dict[Element, int]]:
    """The root, and the line of each element."""
    lines: dict[Element, int] = {}
    builder, parser, depth = TreeBuilder(insert_comments=True, insert_pis=True), expat.ParserCreate(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > _MOST_DEPTH:
            raise fault(path, parser.CurrentLineNumber, f"elements are nested over {_MOST_DEPTH} deep")
        lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_entity(name: str, *_: Any) -> NoReturn:
        why = f"it has the entity {name[:40]}, and entities are not expanded: write its text out"
        raise fault(path, parser.CurrentLineNumber, why)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.CommentHandler = builder.data, builder.comment
    parser.ProcessingInstructionHandler = builder.pi
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise fault(path, error.lineno, f"not valid XML: {expat.ErrorString(error.code)}") from None
    except InputError:
        raise
    except (ValueError, LookupError):
        raise fault(path, 1, "its encoding cannot be read: save it as UTF-8") from None
    return builder.close(), lines


def _with_parts(element: Element) -> list[Element]:
    return [element, *(each for part in element.findall("part") for each in _with_parts(part))]


def _set_box(edges: list[Element], box: tuple[float, ...], picture: Picture) -> None:
    """Whole numbers stay whole, since most readers take nothing else. A box keeps at least one pixel."""
    digits = 2 if any("." in (edge.text or "") for edge in edges) else 0
    for axis, side in enumerate((picture.width, picture.height)):
        start, end = (math.floor(edge * 10**digits + 0.5) / 10**digits for edge in box[axis::2])
        first = min(start + 1, side)
        edges[axis].text, edges[axis + 2].text = f"{first:.{digits}f}", f"{max(end, first):.{digits}f}"
