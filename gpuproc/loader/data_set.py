"""A loader's samples, with their members and labels."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.tensor_form import TensorForm
from gpuproc.engine.plan.planning import Paths, Selection, plan
from gpuproc.loader.batch import FIELDS, Contents
from gpuproc.loader.describing import SampleDescriber
from gpuproc.loader.labels import (
    FOLDERS,
    are_numbered_otherwise,
    checked_classes,
    classes_of_objects,
    is_field,
    labels_for,
    places_among,
    with_refusals,
)
from gpuproc.loader.locality import Storage, Stretches
from gpuproc.loader.mixing import MixUp, flattened, mixings_in
from gpuproc.loader.numbering import numbered
from gpuproc.loader.steps import has_views
from gpuproc.ops.augment.flip import RandomFlip
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.step import Step
from gpuproc.samples.kinds import BOXES, CALIBRATION, COPY, DISPARITY, PICTURE
from gpuproc.samples.requests import Members, member_requests

# A list of COCO's names is not made for ids beyond this.
_MOST_CATEGORY_ID = 1 << 20


class DataSet:
    """Making one finds the samples, and raises UsageError if they cannot be had as asked.

    `samples` are those of `found`, where one with no label is marked to fail. `options` has what a loader's
    state has to remember of the labels and the members.
    """

    def __init__(
        self,
        paths: Paths,
        chain: Chain,
        selection: Selection,
        members: Members | None,
        labels: Any,
        classes: Any,
        weights: Any,
    ) -> None:
        self._chain, self._requests = chain, member_requests(members)
        copies: list[str | None] = [
            each.pairing.location for each in self._requests if each.kind.name == COPY
        ]
        self._label = self._field_of_label(labels) if is_field(labels) else None
        kinds = tuple(each.kind.name for each in self._requests)
        copies += [None] * (kinds.count(COPY) - len(copies))
        if CALIBRATION in kinds:
            raise UsageError('a batch has no calibration: give it as "copy", and move it by batch.transforms')
        if kinds.count(BOXES) > 1:
            raise UsageError("a batch has one list of boxes: give one source of them")
        if PICTURE in kinds and DISPARITY in kinds and RandomFlip in map(type, flattened(chain.steps)):
            raise UsageError(
                "RandomFlip would make the left view of a stereo pair its right view, and the disparities"
                " would no longer lead from one to the other: leave it out, or use RandomVerticalFlip"
            )
        by_folders = isinstance(labels, str) and labels == FOLDERS
        selection = replace(selection, members=self._requests, recursive=selection.recursive or by_folders)
        self.found = numbered(paths, lambda inputs: plan(inputs, chain, None, selection).samples)
        sources, classes = [each.pairing.location for each in self._requests], checked_classes(classes)
        self.labels = labels_for(labels, self.found, sources, classes, isinstance(weights, str))
        missing = self.labels.missing
        self.samples = with_refusals(self.found.samples, missing) if missing else self.found.samples
        self._box_classes: dict[Any, Any] = {}
        if BOXES in kinds:
            self._name_boxes(kinds.index(BOXES), classes, labels is None)
        views = len(chain.suffixes), has_views(chain.steps)
        self.contents = Contents(kinds, tuple(copies), *views, self.labels.values, self._label is not None)
        self.options = {
            "labels": labels if self.labels.values is None else self.labels.values,
            "members": [f"{each.text}={_name_of(each.pairing.location)}" for each in self._requests] or None,
            "classes": classes and np.array(classes),
        }

    def describer(self, storage: Storage | None, min_visible: float) -> SampleDescriber:
        reads_ahead, kinds = isinstance(storage, Stretches), self.contents.kinds
        return SampleDescriber(
            kinds, self._label, reads_ahead, self._chain.scales, min_visible, self._box_classes
        )

    def classes_to_mix(self, step: Step, form: TensorForm) -> int:
        """The number of columns of the soft labels. Raises UsageError if these samples cannot be mixed."""
        contents, values, mixings = self.contents, self.labels.values, mixings_in([step])
        if contents.has_views or any(kind in (*FIELDS, BOXES) for kind in contents.kinds):
            raise UsageError(
                "MixUp and CutMix mix one image and its label: they take no Views, masks or boxes"
            )
        if not contents.reads_labels and (values is None or values.ndim != 1 or values.dtype.kind != "i"):
            raise UsageError('MixUp and CutMix need a class for each image: give labels, such as "folders"')
        if form.dtype.kind != "f" and any(isinstance(each, MixUp) for each in mixings):
            raise UsageError('uint8 cannot hold the blends of MixUp: give dtype="float32" or "float16"')
        stated = {int(each.num_classes) for each in mixings if each.num_classes}
        if len(stated) > 1:
            raise UsageError(f"MixUp and CutMix must have one num_classes; got {sorted(stated)}")
        if not (stated or self.labels.classes):
            raise UsageError(
                "the labels do not say how many classes there are: give num_classes to MixUp or CutMix"
            )
        return stated.pop() if stated else len(self.labels.classes or ())

    def _field_of_label(self, field: str) -> int:
        """Its position among the members. It is added to them, unless it is copied anyway."""
        for at, each in enumerate(self._requests):
            if each.kind.name == COPY and each.pairing.field == field.lower():
                return at
        (request,) = member_requests({COPY: field})
        if not request.pairing.field:
            raise UsageError(
                f'labels is "folders", a field such as ".cls", a column or a list; got {field!r}'
            )
        self._requests.append(request)
        return len(self._requests) - 1

    def _name_boxes(self, at: int, classes: list[str] | None, are_the_labels: bool) -> None:
        """VOC has names that need numbers. COCO and Parquet have both, and `classes` may number them anew."""
        from gpuproc.samples.annotations.reading import voc_classes

        if coco := self._requests[at].coco:
            stored = _coco_classes(coco.rest.get("categories"))
        else:
            stored = classes_of_objects(self.samples, self._requests[at].pairing.field)
        if classes:
            self._box_classes = {name: number for number, name in enumerate(classes)}
            if are_numbered_otherwise(stored, classes):
                self._box_classes |= places_among(classes, stored)
        elif not coco:
            boxes = (
                each for each in self.samples.members() if each.role.kind and each.role.kind.name == BOXES
            )
            self._box_classes = voc_classes(boxes)
        if are_the_labels:
            self.labels = self.labels._replace(classes=classes or list(self._box_classes) or stored or None)


def _coco_classes(categories: Any) -> list[str]:
    """Each name at the place of its id. An id that no category has gets an empty name."""
    from gpuproc.samples.annotations.coco import key_of

    listed = [each for each in categories if isinstance(each, dict)] if isinstance(categories, list) else []
    by_key = {key_of(each.get("id")): str(each.get("name", "")) for each in listed}
    names = {int(key): name for key, name in by_key.items() if key.isdecimal() and len(key) < 20}
    if not names or max(names) > _MOST_CATEGORY_ID:
        return []
    return [names.get(number, "") for number in range(max(names) + 1)]


def _name_of(location: str) -> str:
    """No whole path is kept, since a data set may be moved between two runs."""
    return os.path.basename(os.path.normpath(location))
