"""Users' text files, in whichever Unicode encoding they were saved."""

import json
import os
import re

_CODE_FENCE = re.compile(r"^```\w*+[ \t]*+(?=\r|$)", re.MULTILINE)


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, and remove a byte-order mark and Markdown code fences."""
    return _CODE_FENCE.sub("", data.decode(json.detect_encoding(data), errors="replace"))


def decode_names(data: bytes) -> str:
    """File names, as `os.fsdecode` gives them. They may be raw bytes, with NULs between them."""
    encoding = json.detect_encoding(data)
    if encoding in ("utf-16", "utf-32"):  # From a byte-order mark, and not a guess from the NULs.
        data = data.decode(encoding, "replace").encode()
    elif encoding == "utf-8-sig":
        data = data[3:]
    return os.fsdecode(data)
