"""A JSON member that states its picture's size, as those of img2dataset do."""

import json

Size = tuple[int, ...]


def with_size(data: bytes, sizes: tuple[Size, ...], made: Size) -> bytes:
    """The same bytes, unless `width` and `height` are one of the picture's former `sizes`."""
    if b'"width"' not in data and b'"\0w\0i' not in data:
        return data
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        return data
    if not isinstance(fields, dict) or (stated := (fields.get("width"), fields.get("height"))) == made:
        return data
    if stated not in sizes:
        return data
    fields["width"], fields["height"] = made
    return json.dumps(fields).encode()
