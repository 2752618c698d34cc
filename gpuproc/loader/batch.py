"""A batch, and how it is made of the rows of its samples."""

import pickle
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.records import record
from gpuproc.core.spec import Array
from gpuproc.core.tensor_form import Mix, TensorForm, whites_of
from gpuproc.cuda.gpu import Gpu
from gpuproc.loader.describing import Extras
from gpuproc.loader.frameworks import Framework
from gpuproc.loader.grouping import Progress
from gpuproc.loader.image_buffer import spec_of, stacked, stacked_values
from gpuproc.loader.mixing import drawn_mix
from gpuproc.loader.passes import warn
from gpuproc.loader.sampler import Sampler, indices_of, random_state
from gpuproc.loader.transforms import Draws
from gpuproc.ops.step import Step
from gpuproc.samples.kinds import BOXES, DATA, DEPTH, DISPARITY, MASK, PICTURE

# The field of a batch for each kind of image that goes with the main one.
FIELDS = {PICTURE: "pictures", MASK: "masks", DEPTH: "depths", DISPARITY: "disparities", DATA: "data"}
_MAIN = "images"


class _Pair(NamedTuple):
    images: Any
    indices: Any


class Minibatch(_Pair):
    """It unpacks as `images, indices`. The other fields are attributes, and None if nobody asked for them.

    With Views, each field that depends on the view is a list that has an item for each.
    """

    epoch: int = 0
    labels: Any = None
    masks: Any = None
    depths: Any = None
    disparities: Any = None
    pictures: Any = None
    data: Any = None
    boxes: Any = None
    box_labels: Any = None
    members: dict[str, list[bytes]] | None = None
    _geometry: tuple[Draws, Framework, bool]

    @cached_property
    def transforms(self) -> Any:
        """Each sample's 3 x 3 matrix, from the coordinates of its file to those of the batch."""
        draws, framework, has_views = self._geometry
        matrices = list(map(framework.moved, draws.transforms()))
        return matrices if has_views else matrices[0]


class Contents(NamedTuple):
    """What each sample brings. Its outputs are numbered view by view, and within a view member by member.

    kinds: that of each member after the main one.
    copies: for each copied member its name in `Minibatch.members`, or None if it is only the label.
    labels: one for each index, unless the workers read them.
    """

    kinds: tuple[str, ...]
    copies: tuple[str | None, ...]
    views: int
    has_views: bool
    labels: Array | None
    reads_labels: bool

    @property
    def fields(self) -> list[str]:
        """For each output, the field of a batch that it goes to."""
        return [_MAIN, *(FIELDS[kind] for kind in self.kinds if kind in FIELDS)] * self.views


@record
class Collator:
    """Makes batches. `mixing` is the step for a whole batch, whose soft labels have `classes` columns."""

    contents: Contents
    form: TensorForm
    paths: Sequence[str]
    sampler: Sampler
    kind: str | None
    mixing: Step | None = None
    classes: int = 0

    def batch(
        self, rows: Array, progress: Progress, steps: Sequence[Step], gpu: Gpu | None, framework: Framework
    ) -> Minibatch:
        """`progress` counts this batch too, and `steps` are those that the samples went through."""
        contents, indices, mix = self.contents, indices_of(rows["key"]), None
        labels = rows["label"].copy() if contents.reads_labels else None
        labels = labels if contents.labels is None else contents.labels[indices]
        if self.mixing is not None:
            assert labels is not None
            self._check_classes(labels, indices)
            random = random_state(self.sampler.seed, progress.epoch, self.sampler.rank, progress.batches)
            mix = drawn_mix(self.mixing, random, *rows["spec"][0, 0, :2].tolist())
            labels = framework.soft_labels(labels, self.classes, mix.share if mix else 1.0)
        elif labels is not None:
            labels = framework.moved(labels)
        by_view = self._images(rows, mix, gpu, framework)
        others = {"epoch": progress.epoch, "labels": labels}
        if BOXES in contents.kinds or any(contents.copies):
            extras = _extras_of(rows)
            for index, each in zip(indices.tolist(), extras, strict=True):
                if each.warning:
                    warn(f"{self.paths[index]}: {each.warning}")
            by_view |= _boxes(extras, framework)
            copies = zip(contents.copies, zip(*(each.copies for each in extras), strict=True), strict=True)
            others["members"] = {name: list(own) for name, own in copies if name} or None
        fields = {name: own if contents.has_views else own[0] for name, own in by_view.items()}
        batch = Minibatch(fields.pop(_MAIN), framework.shared(indices))
        draws = Draws(
            steps, self.kind, self.sampler.seed, progress.epoch, rows["key"].copy(), rows["size"].copy()
        )
        vars(batch).update(fields | others, _geometry=(draws, framework, contents.has_views))
        return batch

    def first_unlike(self, rows: Array, first: Any, sizes_vary: bool) -> tuple[int, InputError] | None:
        """The first row that cannot be stacked with `first`, and why.

        Such a sample is never skipped: neither file is bad, and which of them comes first is chance.
        """
        if rows["spec"].tobytes() == first["spec"].tobytes() * len(rows):
            return None
        compared = np.array([_COMPARED.get(field, (0, 0, 0, 0)) for field in self.contents.fields], bool)
        compared[:, :2] &= not sizes_vary
        unlike = np.argwhere(((rows["spec"] != first["spec"]) & compared).any(axis=2))
        if not len(unlike):
            return None
        (at, output), paths = unlike[0].tolist(), self.paths
        path, model = paths[indices_of(rows["key"][at])], paths[indices_of(first["key"][0])]
        usual, own = spec_of(first, output), spec_of(rows[at:], output)
        field = self.contents.fields[output]
        subject, remedy = "it comes" if field == _MAIN else f"its {field} come", "give files that are"
        if field != FIELDS[DATA]:
            remedy = self.form.remedy(usual, own, sizes_vary) + self._before_mixing
        why = f"{path}: {subject} out as {own}, and {model} as {usual}. A batch needs them alike: {remedy}"
        return at, InputError(why, kind="mismatch")

    def check(self, rows: Array) -> None:
        """Raise InputError if the first row's pictures do not suit the batch's type and normalisation."""
        for output, field in enumerate(self.contents.fields):
            if field in (_MAIN, FIELDS[PICTURE]):
                spec = spec_of(rows, output)
                if why := self.form.objection(
                    spec, whites_of(spec.dtype, rows["levels"][0, output, 0]).item()
                ):
                    why += self._before_mixing if "end the steps" in why else ""
                    raise InputError(f"{self.paths[indices_of(rows['key'][0])]}: {why}", kind="mismatch")

    @property
    def _before_mixing(self) -> str:
        return "" if self.mixing is None else f", just before {type(self.mixing).__name__}"

    def _images(
        self, rows: Array, mix: Mix | None, gpu: Gpu | None, framework: Framework
    ) -> dict[str, list[Any]]:
        """For each field, its value in each view. That is a list if several members have its kind."""
        fields, views = self.contents.fields, self.contents.views
        arrays: dict[str, list[Any]] = {field: [] for field in fields}
        for output, field in enumerate(fields):
            if field in (_MAIN, FIELDS[PICTURE]):
                array = stacked(rows, output, self.form, mix, gpu)
            else:
                form = self.form.for_values(is_mask=field == FIELDS[MASK], has_channels=field == FIELDS[DATA])
                array = stacked_values(rows, output, form, gpu)
            arrays[field].append(framework.shared(array))
        for field, own in arrays.items():
            if (count := len(own) // views) > 1:
                arrays[field] = [own[at : at + count] for at in range(0, len(own), count)]
        return arrays

    def _check_classes(self, labels: Array, indices: Array) -> None:
        if len(outside := np.flatnonzero((labels < 0) | (labels >= self.classes))):
            raise InputError(
                f"{self.paths[indices[outside[0]]]}: its label is {labels[outside[0]]}, and MixUp and CutMix"
                f" need one from 0 to {self.classes - 1}: correct the label, or their num_classes",
                kind="mismatch",
            )


# Which of the width, the height, the channels and the type must be equal. A follower has its picture's size.
_COMPARED = {_MAIN: (1, 1, 1, 1), FIELDS[PICTURE]: (1, 1, 1, 1), FIELDS[DATA]: (0, 0, 1, 0)}


def _extras_of(rows: Array) -> list[Extras]:
    pickles = rows["extras"].tolist()
    opened = {key: pickle.loads(each) for key, each in {id(each): each for each in pickles}.items()}
    return [opened[id(each)][at] for each, at in zip(pickles, rows["extra"].tolist(), strict=True)]


def _boxes(extras: list[Extras], framework: Framework) -> dict[str, list[Any]]:
    views = [list(zip(*view, strict=True)) for view in zip(*(each.boxes for each in extras), strict=True)]
    fields = enumerate(("boxes", "box_labels") if views else ())
    return {name: [framework.split(list(view[at])) for view in views] for at, name in fields}
