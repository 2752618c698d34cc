"""Small annotated sets. pycocotools makes and reads the COCO ones."""

import contextlib
import io
import json
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from tests.samples.data_sets import photo, write

# A picture of 200 x 100 is halved, and gets a border of 25 pixels above and below.
PAD = "--size 100x100 --fit pad"
WIDE = photo(0, (100, 200, 3))


def coco(images, annotations, **rest):
    """`images` are (name, width, height), with ids from 1. An annotation is the first image's by default."""
    return {
        "images": [
            {"id": key, "file_name": name, "width": width, "height": height}
            for key, (name, width, height) in enumerate(images, 1)
        ],
        "annotations": [
            {"id": key, "image_id": 1, "category_id": 1} | each for key, each in enumerate(annotations, 101)
        ],
        "categories": [{"id": 1, "name": "thing"}],
    } | rest


def write_wide(*annotations, **rest):
    """The set of one picture, `photos/a.png`, and its file `set.json`."""
    document = coco([("a.png", 200, 100)], annotations, **rest)
    write(".", {"photos/a.png": WIDE, "set.json": json.dumps(document, indent=1)})


def loaded(path):
    with contextlib.redirect_stdout(io.StringIO()):
        return COCO(str(path))


def objects_in(path):
    return json.loads(Path(path).read_text())["annotations"]


def drawn(segmentation, width, height):
    if isinstance(segmentation, list):
        segmentation = coco_mask.merge(coco_mask.frPyObjects(segmentation, height, width))
    elif isinstance(segmentation["counts"], list):
        segmentation = coco_mask.frPyObjects(segmentation, height, width)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return coco_mask.decode(segmentation).astype(bool)


def run_lengths(pixels, is_compressed=True):
    if is_compressed:
        fields = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
        return fields | {"counts": fields["counts"].decode()}
    changes = np.flatnonzero(np.diff(pixels.T.ravel().astype(int), prepend=0))
    return {"size": list(pixels.shape), "counts": np.diff([0, *changes, pixels.size]).tolist()}


def voc(*objects, size=(200, 100), name="a.png"):
    """An object is its name, its box, and any more XML."""
    lines = ["<annotation>", f"<filename>{name}</filename>"]
    lines.append("<size><width>{}</width><height>{}</height><depth>3</depth></size>".format(*size))
    for label, box, *more in objects:
        lines.append(f"<object><name>{label}</name>{bndbox(*box)}{''.join(more)}</object>")
    return "\n".join([*lines, "</annotation>"])


def bndbox(*box):
    return "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format(*box)


def voc_boxes(data):
    boxes = ElementTree.fromstring(data).iter("bndbox")
    return [[int(box.findtext(edge)) for edge in ("xmin", "ymin", "xmax", "ymax")] for box in boxes]


def rows(data):
    return [list(map(float, line.split())) for line in data.splitlines()]
