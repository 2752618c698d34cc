"""Decide from a Parquet file's schema which fields a row has: images, a class, a text and the rest."""

import contextlib
import json
import re
from collections.abc import Callable, Container
from typing import Any, NamedTuple

from gpuproc.io.sources.cells import import_pyarrow

pa = import_pyarrow()

CLASS_FIELD, TEXT_FIELD, JSON_FIELD = ".cls", ".txt", ".json"
# A JSON field's own `width` and `height` follow the picture.
SIZE_COLUMNS = "width", "height"

_CLASS_COLUMNS, _TEXT_COLUMNS = ("label", "labels", "cls"), ("text", "caption", "txt")
_USUAL_IMAGE_COLUMNS = "image", "img", "jpg", "jpeg", "png", "webp"
# The words in the name of a column that holds positions or sizes in pixels.
_PLACES = re.compile(
    r"(^|_)(b?box(es|s)?|rects?|polygons?|segmentations?|rle|(key_?)?points?|landmarks?|coords?|coordinates"
    r"|[xy]_?(min|max|[0-2])|area|width|height|(image|img)_(size|shape|w|h)|resolution)($|_)"
)
_SHORT_PLACES = {"x", "y"}, {"w", "h"}
# A column that holds the text of a file is named after its field, as `meta_json` is for `.meta.json`.
_TEXT_FILE = re.compile(r"([a-z][a-z0-9_]{0,50}_)?(json|txt|xml|yml)")
_FORMER = re.compile(r"(^|_)orig(inal)?_")


class Field(NamedTuple):
    """One member that each row has, unless its cell is null.

    ending: what follows the row's key in the member's name. An image's extension comes after it.
    form: as in Chunk.
    is_tied: it holds positions, sizes or further images, which a step that moves pixels would make false.
    """

    columns: tuple[str, ...]
    ending: str
    form: str
    is_image: bool = False
    is_tied: bool = False


def features_of(schema: Any) -> dict[str, Any]:
    """What Hugging Face's `datasets` has recorded about each column."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: each for name, each in features.items() if isinstance(each, dict | list)}
    return {}


def class_names(schema: Any, column: str) -> list[str]:
    """Empty unless the column is a ClassLabel."""
    feature = features_of(schema).get(column)
    names = feature.get("names") if isinstance(feature, dict) else None
    return list(map(str, names)) if isinstance(names, list) else []


def nested_class_names(feature: Any, keys: Container[str], is_within: bool = False) -> list[str]:
    """Those of the ClassLabel that has one of these keys inside a feature. Lists wrap it in several ways."""
    if isinstance(feature, dict) and is_within and isinstance(names := feature.get("names"), list):
        return list(map(str, names))
    parts = (
        feature.items()
        if isinstance(feature, dict)
        else enumerate(feature if isinstance(feature, list) else ())
    )
    return next(
        filter(None, (nested_class_names(part, keys, is_within or key in keys) for key, part in parts)), []
    )


def holds_bytes(kind: Any) -> bool:
    """True for plain binary, and for a struct of `bytes` and `path`."""
    if pa.types.is_struct(kind):
        names = {each.name for each in kind}
        return "bytes" in names and names <= {"bytes", "path"} and holds_bytes(kind.field("bytes").type)
    if pa.types.is_dictionary(kind):
        return holds_bytes(kind.value_type)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def fields_of(schema: Any, starts_with_image: Callable[[str], bool], is_ours: bool) -> list[Field]:
    """`starts_with_image` looks at a column's first cells. It is asked only if the schema does not tell.

    `is_ours` says that gpuproc wrote the file. Its columns of boxes then follow the pixels unasked.
    """
    features = features_of(schema)
    types = {name: feature.get("_type") for name, feature in features.items() if isinstance(feature, dict)}
    binary = [each.name for each in schema if holds_bytes(each.type)]
    images = [name for name in binary if types.get(name) == "Image" or starts_with_image(name)]
    usual = [name for name in images if name.lower() in _USUAL_IMAGE_COLUMNS or len(images) == 1]
    integers = [each.name for each in schema if pa.types.is_integer(each.type)]
    classes = [name for name in _CLASS_COLUMNS if name in integers]
    classes += [name for name in integers if types.get(name) == "ClassLabel"]
    strings = [each.name for each in schema if each.type in (pa.string(), pa.large_string())]
    texts = [name for name in _TEXT_COLUMNS if name in strings]
    fields, rest, words = [], [], set[str]()
    for column in schema:
        name, word = column.name, _word_for(column.name, words)
        if name in images:
            fields.append(Field((name,), "" if name in usual[:1] else word, "bytes", is_image=True))
        elif name in binary:
            fields.append(Field((name,), f"{word}.bin", "bytes"))
        elif name in classes[:1] + texts[:1]:
            fields.append(Field((name,), CLASS_FIELD if name in classes else TEXT_FIELD, "text"))
        elif name in strings and (file := _TEXT_FILE.fullmatch(name)) and name != "txt":
            ending = f"{word[: len(file[1] or '')]}.{file[2]}"
            is_tied = _is_tied(column, schema) and not (is_ours and file[1] == "boxes_")
            fields.append(Field((name,), ending, "text", is_tied=is_tied))
        elif _is_tied(column, schema) or '"Image"' in json.dumps(features.get(name)):
            fields.append(Field((name,), word + JSON_FIELD, "json", is_tied=True))
        else:
            rest.append(name)
    if rest:
        fields.append(Field(tuple(rest), ".columns" * ("json" in strings) + JSON_FIELD, "object"))
    return fields


def _word_for(column: str, taken: set[str]) -> str:
    """A column's name may hold anything, and this becomes part of a file's name."""
    word = re.sub(r"[^a-z0-9_-]", "_", column.lower())[:64]
    word = word if word[:1].isalpha() else f"column_{word}"
    while word in taken or word == "columns":
        word += "_"
    taken.add(word)
    return f".{word}"


def _is_tied(column: Any, schema: Any) -> bool:
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if column.name in SIZE_COLUMNS and is_number and set(SIZE_COLUMNS) <= set(schema.names):
        return False
    return _names_places(column, set(schema.names))


def _names_places(field: Any, beside: set[str]) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", field.name).lower()
    if _FORMER.search(name):
        return False
    if _PLACES.search(name) or any(name in pair and pair <= beside for pair in _SHORT_PLACES):
        return True
    inner = [field.type.field(at) for at in range(field.type.num_fields)]
    names = {each.name for each in inner}
    return names == {"bytes", "path"} or any(_names_places(each, names) for each in inner)
