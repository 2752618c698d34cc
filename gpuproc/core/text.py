"""Users' text files, in whichever Unicode encoding they were saved."""

import json


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, less any byte-order mark. Bytes that fit none become U+FFFD."""
    return data.decode(json.detect_encoding(data), errors="replace")
