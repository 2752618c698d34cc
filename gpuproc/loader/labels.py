"""A loader's labels: from folders, a Parquet column or a sequence as one array, or from a field."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpuproc.core.errors import Cause, InputError, UsageError
from gpuproc.core.spec import Array
from gpuproc.io.find.columns import split
from gpuproc.io.sources.entries import Archive, Chunk
from gpuproc.io.sources.source import Source
from gpuproc.loader.describing import read_label
from gpuproc.loader.numbering import Numbered, main_paths, main_relatives
from gpuproc.samples.classes import FIELD, FILE_NAME, NO_CLASS, Classes
from gpuproc.samples.table import MAIN, Member, Samples

FOLDERS, BALANCED = "folders", "balanced"
_MOST_LISTING_BYTES = 64 << 20


class Labels(NamedTuple):
    """`values` has a label for each index. It is None if there are none, or the workers read them.

    `missing` has the cause for each sample, by its number, that has no label.
    """

    values: Array | None = None
    classes: list[str] | None = None
    missing: dict[int, Cause] | None = None


def is_field(labels: Any) -> bool:
    return isinstance(labels, str) and labels.startswith(".")


def labels_for(
    given: Any, found: Numbered, others: Sequence[str], classes: list[str] | None, needs_values: bool
) -> Labels:
    """`others` are the sources of members, and `classes` the names that the user has given.

    The workers read the labels of a field, unless `needs_values` or they have to be numbered anew.
    """
    if given is None:
        return Labels(classes=classes)
    if not isinstance(given, str):
        return Labels(_of_sequence(given, found.paths), classes)
    if given.lower() == FIELD and (column := _class_column(found.samples)):
        labels = _of_column(found.samples, column)
    elif is_field(given):
        names = _listed_classes(found.samples, given.lower())
        if not (needs_values or are_numbered_otherwise(names, classes)):
            return Labels(classes=classes or names)
        labels = _of_field(found.samples, given.lower(), names)
    else:
        labels = _of_folders(found, others) if given == FOLDERS else _of_column(found.samples, given)
    if classes and (given == FOLDERS or are_numbered_otherwise(labels.classes, classes)):
        labels = _renumbered(labels, classes)
    values, names, missing = labels
    if values is not None and found.places is not None:
        by_sample, values = values, np.zeros((len(found.paths), *values.shape[1:]), values.dtype)
        values[found.places] = by_sample
    return Labels(values, classes or names, missing)


def with_refusals(samples: Samples, causes: dict[int, Cause]) -> Samples:
    """These samples then fail in their turn, like any other bad sample."""
    roles = list(samples.roles or [MAIN] * len(samples.paths))
    for number, cause in causes.items():
        row = number if samples.starts is None else samples.starts[number]
        roles[row] = roles[row]._replace(refusal=roles[row].refusal or cause)
    return replace(samples, roles=roles)


def checked_classes(given: Any) -> list[str] | None:
    if given is None:
        return None
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str | set) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"classes is a list of names, in the order of their numbers; got {given!r:.80}")
    return list(map(str, names))


def probabilities(weights: Any, labels: Labels, found: Numbered) -> Array:
    """Each sample's chance in one draw. `weights` has one for each index, or is "balanced"."""
    own = slice(None) if found.places is None else found.places
    if isinstance(weights, str):
        values = labels.values
        if weights != BALANCED:
            raise UsageError(f'weights is "balanced", or a number for each of the paths; got {weights!r}')
        if values is None or values.ndim != 1 or values.dtype.kind != "i":
            raise UsageError(
                'weights="balanced" needs a class for each image: give labels, such as "folders"'
            )
        is_labelled = np.ones(len(found.samples), bool)
        is_labelled[list(labels.missing or ())] = False
        classes = np.unique(values[own], return_inverse=True)[1]
        counts = np.bincount(classes, is_labelled)
        # A sample with no label gets the mean weight, so that it is reported like any other bad sample.
        mean = (np.count_nonzero(counts) or 1) / (is_labelled.sum() or 1)
        numbers = np.where(is_labelled, 1 / counts.clip(1)[classes], mean)
    else:
        numbers = _numbers("weight", weights, found.paths).astype(np.float64)
        if numbers.ndim != 1:
            raise UsageError(f"weights has one number for each of the paths; its shape is {numbers.shape}")
        if (numbers < 0).any():
            at = int(np.argmax(numbers < 0))
            raise UsageError(f"the weight of {found.paths[at]} is {numbers[at]:g}, and none may be below 0")
        numbers = numbers[own]
    if not numbers.any():
        raise UsageError("all the weights are 0, so there is nothing to draw")
    numbers = numbers / numbers.max()
    return numbers / numbers.sum()


def _of_sequence(given: Any, paths: Sequence[str]) -> Array:
    values = _numbers("label", given, paths)
    return values.astype(np.float32 if values.dtype.kind == "f" else np.int64)


def _numbers(noun: str, given: Any, paths: Sequence[str]) -> Array:
    """One finite number, or one row of them, for each path."""
    if not hasattr(given, "__len__") or isinstance(given, dict | set | bytes):
        raise UsageError(f"{noun}s is a list with a {noun} for each of the paths; got {given!r:.80}")
    if len(given) != len(paths):
        raise UsageError(
            f"there are {len(given):,} {noun}s and {len(paths):,} paths: give one for each path that the same"
            " loader has in its `paths`"
        )
    if (values := _finite(given)) is not None:
        return values
    for path, value in zip(paths, given, strict=True):
        if _finite(value) is None:
            raise UsageError(f"the {noun} of {path} is {value!r:.40}, which is not a number")
    raise UsageError(f"the {noun}s must be numbers, or rows of one length, that NumPy can make an array of")


def _finite(given: Any) -> Array | None:
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        values = np.asarray(given)
        values = np.array(values.tolist()) if values.dtype == object else values
        if values.dtype.kind in "biuf" and np.isfinite(values).all():
            return values
    return None


def are_numbered_otherwise(stored: list[str] | None, given: list[str] | None) -> bool:
    """If the two have no name in common, the user has only given the stored numbers other names."""
    return bool(stored and given and given[: len(stored)] != stored and set(stored) & set(given))


def places_among(classes: list[str], stored: list[str]) -> dict[int, int | str]:
    """For each stored number, the place of its name in `classes`, or the name if it is not there.

    A name may come twice, as in ImageNet, or as a filler for the ids that COCO does not use.
    """
    places = {name: number for number, name in enumerate(classes)}
    return {
        number: number if classes[number : number + 1] == [name] else places.get(name, name)
        for number, name in enumerate(stored)
    }


def _renumbered(labels: Labels, classes: list[str]) -> Labels:
    """Each label becomes the place of its name in `classes`."""
    assert labels.values is not None and labels.classes is not None
    old, names = labels.values.tolist(), places_among(classes, labels.classes)
    numbers = {number: place for number, place in names.items() if isinstance(place, int)}
    values = np.array([numbers.get(each, -1) for each in old], np.int64)
    missing = {
        at: Cause(f"its class, {names.get(old[at], old[at])}, is not among the classes", "mismatch")
        for at in np.flatnonzero(values < 0).tolist()
    }
    return Labels(values, classes, missing | (labels.missing or {}))


def _of_field(samples: Samples, field: str, classes: list[str] | None) -> Labels:
    values, missing = np.zeros(len(samples), np.int64), {}
    for number, sample in enumerate(samples):
        refusal = next((each.role.refusal for each in sample if each.role.refusal), None)
        member = next((each for each in sample[1:] if each.path.lower().endswith(field)), None)
        if refusal or member is None:
            missing[number] = refusal or Cause(f"it has no {field}", "mismatch")
            continue
        try:
            values[number] = read_label(member)
        except InputError as error:
            missing[number] = Cause(str(error), "mismatch")
    return Labels(values, classes, missing)


def _of_folders(found: Numbered, others: Sequence[str]) -> Labels:
    # Not `split`: a call for each path adds a third to the time of all this.
    folders = [path[: path.rfind("/") + 1] for path in main_paths(found.samples)]
    examples, given = dict(zip(folders, main_relatives(found.samples), strict=True)), found.given
    distinct = {folder: split(path)[0] for folder, path in examples.items()}
    try:
        classes = Classes(distinct, given[0] if len(given) == 1 and os.path.isdir(given[0]) else None, others)
    except UsageError as error:
        if "--classes folders" not in str(error):
            raise
        raise UsageError('labels="folders" needs a subfolder for each class, and there is none') from None
    if classes.names[0].lower().endswith(".parquet"):
        raise UsageError('these Parquet files have no folders: give their column, as in labels="label"')
    numbers = {folder: int(role.content or 0) for folder in distinct if (role := classes.role_of(folder))}
    values = np.array([numbers.get(folder, -1) for folder in folders], np.int64)
    return Labels(values, classes.names, dict.fromkeys(np.flatnonzero(values < 0).tolist(), NO_CLASS))


def _of_column(samples: Samples, name: str) -> Labels:
    if not _first_table(samples):
        raise UsageError(
            f'labels is "folders", a field such as ".cls", a column of Parquet files, or a list; got {name!r}'
        )
    from gpuproc.samples.rows import column_of

    values, classes = column_of(samples, name)
    if values.dtype.kind not in "biuf":
        is_number = [isinstance(value, Real) for value in values]
        at = is_number.index(False) if False in is_number else 0
        raise UsageError(f"the label of {samples[at][0].path} is {values[at]!r:.40}, which is not a number")
    # Hugging Face's test splits have the class -1.
    is_missing = ~np.isfinite(values) | (values < 0 if classes else False)
    cause = Cause(f"it has no label in the column {name}", "mismatch")
    missing = dict.fromkeys(np.flatnonzero(is_missing).tolist(), cause)
    values = np.where(is_missing, 0, values)
    # Whole numbers with nulls among them come as floats.
    is_real = values.dtype.kind == "f" and not _holds_integers(samples, name)
    return Labels(values.astype(np.float32 if is_real else np.int64), classes, missing)


def _holds_integers(samples: Samples, name: str) -> bool:
    return str(_schema(samples).field(name).type).startswith(("int", "uint"))


def _class_column(samples: Samples) -> str | None:
    """The Parquet column that is the field `.cls`, if its classes have names."""
    if not _first_table(samples):
        return None
    from gpuproc.io.archives.parquet_fields import class_names
    from gpuproc.samples.rows import table_rows

    if ((table_rows(samples)[1] < 0) & ~samples.refused()).any():
        return None
    schema = _schema(samples)
    return next((column for column in _columns_of_field(schema, FIELD) if class_names(schema, column)), None)


def _columns_of_field(schema: Any, field: str | None) -> Iterator[str]:
    from gpuproc.io.archives.parquet_fields import fields_of

    fields = fields_of(schema, lambda _: False, is_ours=False)
    return (each.columns[0] for each in fields if each.ending == field)


def classes_of_objects(samples: Samples, field: str | None) -> list[str]:
    """The names that a Parquet column of objects has for their classes."""
    if not _first_table(samples):
        return []
    from gpuproc.io.archives.parquet_fields import features_of, nested_class_names
    from gpuproc.samples.annotations.coco import CLASS_KEYS

    schema = _schema(samples)
    column = next(_columns_of_field(schema, field), "")
    return nested_class_names(features_of(schema).get(column), CLASS_KEYS)


def _listed_classes(samples: Samples, field: str) -> list[str] | None:
    """The names that `--classes` wrote beside the samples."""
    if field != FIELD or _first_table(samples):
        return None
    roots = map(str.removesuffix, main_paths(samples), main_relatives(samples))
    examples, lists = {root: at for at, root in enumerate(roots)}, dict[tuple[str, ...], str]()
    for path in dict.fromkeys(_listing_beside(samples[at][0]) for at in examples.values()):
        with contextlib.suppress(InputError):
            text = os.fsdecode(Source(path).read(_MOST_LISTING_BYTES))
            lists.setdefault(tuple(text.removeprefix("\ufeff").rstrip().splitlines()), path)
    if len(lists) > 1:
        raise UsageError(
            f"{' and '.join([*lists.values()][:2])} differ, so one number would stand for two classes: pack"
            " the folders of these sets in one run"
        )
    return list(next(iter(lists), ())) or None


def _listing_beside(member: Member) -> str:
    if isinstance(origin := member.entry and member.entry.origin, Archive):
        return os.path.join(os.path.dirname(origin.path), FILE_NAME)
    return os.path.join(member.path.removesuffix(member.relative), FILE_NAME)


def _first_table(samples: Samples) -> Archive | None:
    origins = samples.entries.origins.values() if samples.entries else ()
    return next(
        (each for each in origins if isinstance(each, Archive) and isinstance(each.part, Chunk)), None
    )


def _schema(samples: Samples) -> Any:
    from gpuproc.io.sources.cells import parquet_file

    table = _first_table(samples)
    assert table is not None
    with parquet_file(table) as file:
        return file.schema_arrow
