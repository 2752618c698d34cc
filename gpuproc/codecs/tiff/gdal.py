"""The XML in which GDAL keeps each band's scale, offset, unit and name, and a file's text."""

import math
import re
from typing import Any

from gpuproc.core.tags import Band

Text = tuple[tuple[str, str], ...]
_ROLES = {"scale": "scale", "offset": "offset", "unittype": "unit", "description": "name"}
# These items describe the input's storage or values, and would be wrong for an output.
_NOT_TEXT = re.compile(r"(?i)STATISTICS_|NODATA_VALUES$|AREA_OR_POINT$|OVR_RESAMPLING_ALG$|TIFFTAG_")
_NOT_IN_XML = "[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"
_ESCAPES = (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ('"', "&quot;"))


def parse(xml: str, channels: int) -> tuple[tuple[Band, ...] | None, Text]:
    """Return the bands and the text items. Raise ValueError or SyntaxError if the XML is damaged."""
    from html import unescape
    from xml.etree import ElementTree

    if "<!DOCTYPE" in xml:
        raise ValueError("its entities could grow without bound")
    bands: dict[int, dict[str, Any]] = {}
    text = []
    for item in ElementTree.fromstring(re.sub(_NOT_IN_XML, "", xml.strip())).iterfind("Item"):
        # GDAL escapes a value once more than XML asks for.
        name, sample, value = item.get("name", ""), item.get("sample"), unescape(item.text or "")
        if sample is None:
            if name and not item.get("domain") and not _NOT_TEXT.match(name):
                text.append((name, value))
        elif field := _ROLES.get(item.get("role", "").lower()):
            bands.setdefault(int(sample), {})[field] = (
                _number(value) if field in ("scale", "offset") else value
            )
    found = tuple(Band(**bands.get(sample, {})) for sample in range(channels))
    return found if set(found) != {Band()} else None, tuple(text)


def xml_of(bands: tuple[Band, ...], text: Text) -> bytes | None:
    items = [(f'name="{_escaped(key)}"', value) for key, value in text if not _NOT_TEXT.match(key)]
    for sample, band in enumerate(bands):
        for role, field in _ROLES.items():
            if (value := getattr(band, field)) != getattr(Band(), field):
                items.append((f'name="{role.upper()}" sample="{sample}" role="{role}"', str(value)))
    lines = "".join(
        f"  <Item {attributes}>{_escaped(_escaped(value))}</Item>\n" for attributes, value in items
    )
    return f"<GDALMetadata>\n{lines}</GDALMetadata>\n".encode() if items else None


def _number(text: str) -> float:
    # One NaN for all, so that tags with it are equal.
    return math.nan if math.isnan(value := float(text)) else value


def _escaped(text: str) -> str:
    for letter, entity in _ESCAPES:
        text = text.replace(letter, entity)
    return re.sub(_NOT_IN_XML, "", text)
