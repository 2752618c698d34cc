"""Telling an annotation from a caption or another description, for files that the user has not named."""

import json
import re
from typing import Any

from gpuproc.core.text import decode_text
from gpuproc.samples.annotations import COCO, VOC, YOLO

# A class and at least three more words.
_ROW = re.compile(r"^[ \t]*\d+(?:\.0*(?:e\+0+)?)?((?:[ \t,]+\S+){3,})", re.MULTILINE)
_FRACTION = re.compile(r"0?[.,]\d*[1-9]\d*|\d(?:\.\d*)?[eE]-\d+")
_WHOLE = re.compile(r"[012](?:[.,]0*(?:[eE]\+0+)?)?")
_VOC = re.compile(r"<annotation[\s>]")
_VOC_CONTENT = re.compile(r"<(?:bndbox|size)[\s>]")
_COCO_WORD = re.compile(r'"(?:annotations|bbox|segmentation|keypoints)"')
_SHAPES = {"bbox", "segmentation", "keypoints", "segments_info"}
_OTHER_FORMATS = {
    COCO: {
        "LabelMe's shapes": r'"shapes"\s*:\s*\[\s*\{',
        "polygons": r'"polygon"\s*:\s*\[\s*\[',
        "a column of boxes": r'"bbox"\s*:\s*\[\s*\[',
    },
    YOLO: {
        "DOTA's boxes": r"(?m)^(?:-?[\d.]+ +){8}[A-Za-z]",
        "KITTI's boxes": r"(?m)^[A-Za-z]\w*(?: -?[\d.]+){14}",
    },
    VOC: {"a position on a map": "<GeoTransform>"},
}


def is_annotation(data: bytes, extension: str) -> bool:
    """True also for one with a fault in it, which must fail its sample and not be copied unchanged."""
    text = decode_text(data)
    if extension == YOLO:
        return any(_are_coordinates(row[1].replace(", ", " ").split()) for row in _ROW.finditer(text))
    if extension == VOC:
        return bool(_VOC.search(text) and _VOC_CONTENT.search(text))
    if not _COCO_WORD.search(text):
        return False
    try:
        return _is_coco(json.loads(text))
    except (ValueError, RecursionError):
        return '"annotations"' in text and '"bbox"' in text


def other_format(data: bytes, extension: str) -> str | None:
    """What the file holds, if it is an annotation in a well-known format that cannot be moved."""
    text, formats = decode_text(data), _OTHER_FORMATS.get(extension, {})
    return next((name for name, pattern in formats.items() if re.search(pattern, text)), None)


def _are_coordinates(words: list[str]) -> bool:
    """Most of the words are numbers from 0 to 1, or keypoints' flags. Some are not whole numbers."""
    fractions = sum(bool(_FRACTION.fullmatch(word)) for word in words)
    wholes = sum(bool(_WHOLE.fullmatch(word)) for word in words)
    return fractions > 0 and fractions + wholes >= max(3, 0.75 * len(words))


def _is_coco(document: Any) -> bool:
    if isinstance(document, list):
        # Other programs' lists have a `bbox` too, often as two corners.
        return any(_has_shape(each) and "category_id" in each for each in document)
    if not isinstance(document, dict) or not isinstance(objects := document.get("annotations"), list):
        return False
    has_image = isinstance(document.get("images"), list) or isinstance(document.get("image"), dict)
    return has_image or any(map(_has_shape, objects))


def _has_shape(fields: Any) -> bool:
    return isinstance(fields, dict) and not _SHAPES.isdisjoint(fields)
