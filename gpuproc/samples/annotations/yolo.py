"""YOLO text: a row for each object, with its class and then coordinates that go from 0 to 1."""

from typing import NamedTuple

import numpy as np

from gpuproc.core.spec import Array
from gpuproc.core.text import decode_text
from gpuproc.samples.annotations.document import MAX_COORDINATE, Document, Picture
from gpuproc.samples.annotations.placement import Grid
from gpuproc.samples.annotations.polygons import as_quadrilateral
from gpuproc.samples.annotations.shapes import Moved, Shape
from gpuproc.samples.kinds import KEYPOINTS, ORIENTED, POLYGONS

_BOX, _FLAGGED_KEYPOINTS = "box", "flagged keypoints"
# A shape may reach a little past the picture. Numbers beyond these are pixels, or no coordinates at all.
_LEAST, _MOST = -1.0, 2.0


class _Row(NamedTuple):
    line: int
    words: list[str]
    values: list[float]


class Yolo(Document):
    """`form` says what the long rows hold. Without it, the rows themselves have to show that."""

    def __init__(self, data: bytes, path: str, grid: Grid, form: str | None = None) -> None:
        super().__init__(path, grid)
        lines = enumerate(decode_text(data).splitlines(), 1)
        self._rows = [self._row(line, text.split()) for line, text in lines if text.strip()]
        if not self._rows:
            self.warning = None
        long = [row for row in self._rows if len(row.values) > 5]
        if long and form in (None, KEYPOINTS) and _have_flags(long, is_stated=form is not None):
            form = _FLAGGED_KEYPOINTS
        self._form = form or self._form_of(long)
        self._set_shapes(list(map(self._shape, self._rows)))

    def label(self, number: int) -> int:
        return int(float(self._rows[number].words[0]))

    def written(self, picture: Picture) -> bytes:
        size = np.array([picture.width, picture.height])
        lines = (self._line(self._rows[at], moved, size, picture.scale < 0) for at, moved in picture.objects)
        return "".join(lines).encode()

    def _row(self, line: int, words: list[str]) -> _Row:
        numbers = []
        for word in words:
            try:
                numbers.append(float(word))
            except ValueError:
                raise self._fault(line, f"{word[:40]!r} is not a number") from None
            if not abs(numbers[-1]) < MAX_COORDINATE:
                raise self._fault(line, f"{word[:40]!r} is not a class or a coordinate")
        if not numbers[0].is_integer():
            raise self._fault(line, f"a row starts with its class, a whole number; got {words[0]}")
        if len(numbers) < 5:
            raise self._fault(line, f"a class is followed by at least 4 numbers; got {len(numbers) - 1}")
        return _Row(line, words, numbers[1:])

    def _form_of(self, rows: list[_Row]) -> str:
        lengths = {len(row.values) for row in self._rows}
        if lengths == {8} and 2 * sum(map(_is_parallelogram, rows)) >= len(rows):
            return ORIENTED
        if rows and len(lengths) == 1 and all(map(_may_be_keypoints, rows)):
            raise self._refusal(
                rows[0].line,
                "its rows could be polygons, or boxes with keypoints: say which, with --with"
                f" boxes:{POLYGONS}=SOURCE or --with boxes:{KEYPOINTS}=SOURCE",
            )
        return POLYGONS

    def _shape(self, row: _Row) -> Shape:
        values, (width, height) = row.values, self._size
        form = _BOX if len(values) <= 5 else self._form
        if form != _BOX and form != _FLAGGED_KEYPOINTS and len(values) % 2:
            raise self._fault(row.line, f"it has {len(values)} coordinates, and each point needs two")
        if form == ORIENTED and len(values) != 8:
            raise self._fault(row.line, f"an oriented box has 8 coordinates; got {len(values)}")
        coordinates = values if form in (POLYGONS, ORIENTED) else values[:4]
        if min(coordinates) < _LEAST or max(coordinates) > _MOST:
            raise self._fault(row.line, f"coordinates go from 0 to 1; got {max(coordinates, key=abs):g}")
        if form in (POLYGONS, ORIENTED):
            return Shape(polygons=[np.reshape(values, (-1, 2)) * self._size])
        x, y, w, h = coordinates
        if min(w, h) < 0:
            raise self._fault(row.line, f"a box's size cannot be negative; got {min(w, h):g}")
        box = (x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height
        if form == _BOX:
            return Shape(box)
        points = np.reshape(values[4:], (-1, 2 if form == KEYPOINTS else 3))
        flags = (points > 0).any(1) if form == KEYPOINTS else points[:, 2]
        return Shape(box, keypoints=np.column_stack([points[:, :2] * self._size, flags]))

    def _line(self, row: _Row, moved: Moved, size: Array, is_mirrored: bool) -> str:
        assert moved.box is not None
        if moved.polygons:
            polygon = as_quadrilateral(moved.polygons[0]) if self._form == ORIENTED else moved.polygons[0]
            return " ".join([row.words[0], *_words((polygon / size).ravel().tolist())]) + "\n"
        (left, top, right, bottom), (width, height) = moved.box, size.tolist()
        centre = [(left + right) / 2 / width, (top + bottom) / 2 / height]
        words = [row.words[0], *_words([*centre, (right - left) / width, (bottom - top) / height])]
        if moved.keypoints is None:
            return " ".join(words + row.words[5:]) + "\n"  # A fifth number is a confidence or a track's id.
        if is_mirrored and moved.keypoints[:, 2].any():
            raise self._refusal(
                row.line,
                "mirroring would swap left and right keypoints, and YOLO text does not say which they are:"
                " leave the flip out, or give COCO annotations with the keypoints' names",
            )
        points = (moved.keypoints / [*size, 1])[:, : 2 if self._form == KEYPOINTS else 3]
        return " ".join(words + _words(points.ravel().tolist())) + "\n"


def _words(numbers: list[float]) -> list[str]:
    return [f"{abs(number):.6f}".rstrip("0").rstrip(".") for number in numbers]


def _have_flags(rows: list[_Row], is_stated: bool) -> bool:
    """Whether each row is a box and then, for each keypoint, x, y and a flag of 0, 1 or 2."""
    length = len(rows[0].values)
    if length % 3 != 1 or any(len(row.values) != length for row in rows):
        return False
    flags = {flag for row in rows for flag in row.values[6::3]}
    if not flags <= {0, 1, 2}:
        return False
    # A polygon has an even count, and some of its points may lie on the picture's edge, at 0 or at 1.
    return is_stated or length % 2 == 1 or 2 in flags or all(map(_has_flagged_points_in_box, rows))


def _has_flagged_points_in_box(row: _Row) -> bool:
    points = np.reshape(row.values[4:], (-1, 3))
    is_labelled = points[:, 2] != 0
    return not points[~is_labelled].any() and _are_in_box(points[is_labelled, :2], row)


def _may_be_keypoints(row: _Row) -> bool:
    """Whether the first four numbers make a box that the points after them fill, as keypoints would."""
    if len(row.values) % 2:
        return False
    points = np.reshape(row.values[4:], (-1, 2))
    points, centre, size = points[points.any(1)], row.values[:2], np.array(row.values[2:4])
    if len(points) < 2 or not _are_in_box(points, row):
        return False
    low, high = points.min(0), points.max(0)
    return bool(((low < centre) & (high > centre) & (high - low > size / 3)).all())


def _are_in_box(points: Array, row: _Row) -> bool:
    centre, size = np.reshape(row.values[:4], (2, 2))
    return bool((abs(points - centre) <= 0.6 * size).all() and (abs(centre - 0.5) + size / 2 <= 0.51).all())


def _is_parallelogram(row: _Row) -> bool:
    """Nearly so: oriented boxes are often drawn by hand, corner by corner."""
    a, b, c, d = np.reshape(row.values, (4, 2))
    return bool(np.hypot(*(a + c - b - d)) <= 0.1 * (np.hypot(*(a - c)) + np.hypot(*(b - d))))
