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
    if not isinstance(fields, dict):
        return data
    stated = fields.get("width"), fields.get("height")
    spelled = str if isinstance(stated[0], str) else int  # Converters from CSV write "60".
    if stated == tuple(map(spelled, made)) or all(stated != tuple(map(spelled, size)) for size in sizes):
        return data
    fields["width"], fields["height"] = map(spelled, made)
    return json.dumps(fields).encode()
