"""Bytes to fields: plain text, JSON, YAML, XML, NPY and Sintel's binary, told apart by content.

The files are untrusted. Nothing in them is run, expanded or fetched, and nesting is limited.
"""

import io
import json
import math
import re
import struct
import warnings
from typing import Any

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.text import decode_text
from gpuproc.stereo.calibration.fields import Fields
from gpuproc.stereo.calibration.numbers import mostly_numbers

SINTEL_MATRIX = "Sintel's camera matrix"
MAX_DEPTH = 32
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
_LONGEST_NAME = 64
# A tag, the 3 x 3 camera matrix, and a 3 x 4 pose that is not needed.
_SINTEL_CAMERA = struct.Struct("<4x9d96x")

# Each of these searches a text that was given a leading newline, which is much faster than `^`.
_MARKUP_START = re.compile(r'\n *(?:<[?!A-Za-z]|\{(?=\s*["}/#]))')
_YAML_SIGN = re.compile(r"\n(?:%YAML|---\n| *- | *(?i:data) *:| +\w+: *[\[{]|\w+: *\n +\w+:)")
_YAML_START = re.compile(r"\n(?:---\n|[\w\"'][^\n:]*:)")
_YAML_DIRECTIVE = re.compile(r"\n%YAML[^\n]*")
# OpenCV's reader needs no space after a key's colon, and takes further colons in a line of text.
_TIGHT_KEY = re.compile(r"((?:\n|[{,]\s*+)(?:- )? *+[A-Za-z_][\w.\- ]{0,99}+:)(?=\S)")
_COLONS_IN_TEXT = re.compile(r"(\n *+[A-Za-z_][\w.\- ]*+: ++[A-Za-z][^\n:#]*+):[^\n\[\]{}]*+(?=\n|\Z)")
_JSON_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|(?://|#)[^\n]*|/\*(?s:.*?)(?:\*/|\Z)')
_JSON_LAST_COMMA = re.compile(r",(?=\s*+[\]}])")
# A spreadsheet's "#DIV/0!" is a cell with an error, not a comment.
_TEXT_COMMENT = re.compile(r"(?:#(?!(?:DIV/0|REF|VALUE|NUM|NULL)!|NAME\?|N/A)|%|//)[^\n]*")
_NAMED_LINE = re.compile(r"\"?([A-Za-z_][\w.]*+)\"? *+(?:[:=]|[,;]|$|(?<= )(?=[-+.\[0-9]))")
_SECTION = re.compile(r"\[ *+([A-Za-z_]\w*+) *+\]")
_NUMBER_START = re.compile(r"[-+\N{MINUS SIGN}.,;|\[\](){}\"' ]*+(?:[0-9]|$)")


class _Mapping(list[tuple[Any, Any]]):
    """Pairs rather than a dict, so that a name given twice is noticed."""


def read_fields(data: bytes) -> Fields:
    if data.startswith(b"\x93NUMPY"):
        return _fields_of(_read_npy(data))
    if data.startswith(b"PIEH"):
        return _read_sintel(data)
    text = decode_text(data)
    if "\0" in text:
        raise InputError("is a binary file; a calibration is text, YAML, XML, JSON or NPY")
    mixes_indents = "\n\t" in text and "\n " in text
    text = "\n" + "\n".join(text.splitlines()).replace("\t", "    ").replace("\xa0", " ")
    if markup := _MARKUP_START.search(text):
        lines_before = text.count("\n", 0, markup.start())
        body = text[markup.start() :].lstrip()
        return _fields_of((_read_json if body[0] == "{" else _read_xml)(body, lines_before))
    if _YAML_SIGN.search(text):
        return _fields_of(_read_yaml(text, mixes_indents))
    return _read_lines(text)


def _read_lines(text: str) -> Fields:
    """`name: numbers` or `name=numbers`, which may go on over the next lines, and lines of bare numbers.

    A name below `[section]` is also known as `section.name`.
    """
    if "#" in text or "%" in text or "//" in text:
        text = _TEXT_COMMENT.sub("", text)
    named: list[tuple[str, list[str]]] = []
    loose: list[str] = []
    open_value: list[str] = []
    section = None
    for line in map(str.strip, text.split("\n")):
        if not line:
            continue
        if heading := _SECTION.fullmatch(line):
            section = heading[1][:_LONGEST_NAME]
        goes_on = bool(loose or open_value) and _NUMBER_START.match(line) is not None
        # A row whose first cell is mistyped is kept, so that the message can name the cell.
        if goes_on or (":" not in line and "=" not in line and mostly_numbers(line)):
            loose.append(line)
        if match := _NAMED_LINE.match(line):
            open_value = [line[match.end() :]]
            named.append((match[1], open_value))
            if section:
                named.append((f"{section}.{match[1]}", open_value))
        elif goes_on and open_value:
            open_value.append(line)
        else:
            open_value = []
    fields = Fields()
    for name, lines in named:
        fields.add(name, "\n".join(lines))
    fields.loose = "\n".join(loose)
    return fields


def _fields_of(tree: Any) -> Fields:
    """The top two levels of a document, which is where every known kind keeps its values."""
    fields = Fields()
    if not isinstance(tree, _Mapping):
        fields.loose = _text_of(tree)
        return fields
    for name, value in tree:
        name = _text_of(name)[:_LONGEST_NAME]
        if isinstance(value, _Mapping):
            for child, inner in value:
                fields.add(f"{name}.{_text_of(child)}", _text_of(inner))
        else:
            fields.add(name, _text_of(value))
    return fields


def _text_of(value: Any, depth: int = 0) -> str:
    if isinstance(value, str):
        return value or "empty"
    if isinstance(value, _Mapping):
        return "mapping"
    if not isinstance(value, list):
        return json.dumps(value)
    if depth > MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    return " ".join([_text_of(item, depth + 1) for item in value])


_JSON = json.JSONDecoder(object_pairs_hook=_Mapping, parse_float=str, parse_int=str)


def _read_json(text: str, lines_before: int) -> Any:
    if "/" in text or "#" in text:  # OpenCV writes comments
        text = _JSON_COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    try:
        return _JSON.decode(_JSON_LAST_COMMA.sub("", text))
    except json.JSONDecodeError as error:
        raise InputError(f"is not valid JSON: line {error.lineno + lines_before}: {error.msg}") from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None


def _read_yaml(text: str, mixes_indents: bool) -> Any:
    """Parse YAML from the parser's events, so that tags construct nothing. Several documents are merged."""
    import yaml

    text = _YAML_DIRECTIVE.sub("\n", text)  # OpenCV's `%YAML:1.0` is not YAML
    if start := _YAML_START.search(text):  # Blank out a title, keeping the lines' numbers.
        title = text[: start.start()]
        if not _YAML_SIGN.search(title):
            text = "\n" * title.count("\n") + text[start.start() :]
    text = _COLONS_IN_TEXT.sub(r"\1 ...", _TIGHT_KEY.sub(r"\1 ", text))
    stack: list[list[Any]] = [[]]
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if isinstance(event, yaml.AliasEvent):
                raise InputError("uses a YAML alias, which is not expanded: write the values out")
            if isinstance(event, yaml.ScalarEvent):
                stack[-1].append(event.value)
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append([])
                if len(stack) > MAX_DEPTH:
                    raise InputError(_TOO_DEEP)
            elif isinstance(event, yaml.CollectionEndEvent):
                items = stack.pop()
                if isinstance(event, yaml.MappingEndEvent):
                    items = _Mapping(zip(items[::2], items[1::2], strict=True))
                stack[-1].append(items)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line}: " if error.problem_mark else ""
        hint = " (some lines are indented with tabs, and others with spaces)" if mixes_indents else ""
        raise InputError(f"is not valid YAML: {line}{error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError("is not valid YAML: it holds a character that YAML forbids") from None
    mappings = [document for document in stack[0] if isinstance(document, _Mapping)]
    return _Mapping(pair for mapping in mappings for pair in mapping) if mappings else stack[0]


def _read_xml(text: str, lines_before: int) -> Any:
    from xml.parsers import expat

    stack: list[tuple[_Mapping, list[str]]] = [(_Mapping(), [])]

    def start(name: str, attributes: object) -> None:
        stack.append((_Mapping(), []))
        if len(stack) > MAX_DEPTH:
            raise InputError(_TOO_DEEP)

    def end(name: str) -> None:
        children, pieces = stack.pop()
        stack[-1][0].append((name, children or "".join(pieces)))

    def refuse_doctype(*declaration: object) -> None:
        raise InputError("has an XML DOCTYPE, whose entities are not expanded: remove it")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.CharacterDataHandler = lambda piece: stack[-1][1].append(piece)
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        raise InputError(f"is not valid XML: line {error.lineno + lines_before}: {cause}") from None
    return stack[0][0][0][1]


def _read_sintel(data: bytes) -> Fields:
    if len(data) != _SINTEL_CAMERA.size:
        raise InputError(f"has Sintel's tag, but not the {_SINTEL_CAMERA.size} bytes of its .cam files")
    fields = Fields()
    fields.add(SINTEL_MATRIX, _text_of(list(_SINTEL_CAMERA.unpack(data))))
    return fields


def _read_npy(data: bytes) -> list[float]:
    stream = io.BytesIO(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            first_version = np.lib.format.read_magic(stream) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
            )
            shape, fortran_order, dtype = read(stream)
    except Exception:  # NumPy lets the errors of Python's tokenizer and parser through.
        raise InputError("is an NPY file with a damaged header") from None
    count = math.prod(shape)
    if dtype.kind not in "fiu" or count not in (9, 16, 24) or min(shape) < 1 or len(shape) > 3:
        raise InputError(
            "is an NPY file, but not of 16 numbers (Q) or 24 (two projection matrices), or for depths 9"
        )
    if len(data) - stream.tell() < count * dtype.itemsize:
        raise InputError("is a truncated NPY file")
    array = np.frombuffer(data, dtype, count, stream.tell())
    ordered = array.reshape([int(side) for side in shape], order="F" if fortran_order else "C")
    return [float(number) for number in ordered.flat]
