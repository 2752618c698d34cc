"""A calibration file's values by name, whichever syntax they were written in."""

from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.stereo.calibration.numbers import read_numbers


class Fields:
    """Text by lower-case name. A nested value is `parent.child`.

    Values become numbers only when asked for, so a fault in a field that is not needed does no harm.
    `loose` is the text of the numbers that have no name.
    """

    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {}
        self.loose = ""

    def add(self, name: str, text: str) -> None:
        self._texts.setdefault(name.lower(), []).append(text)

    def add_missing(self, other: "Fields") -> None:
        self._texts = other._texts | self._texts

    def has(self, name: str) -> bool:
        name = name.lower()
        return name in self._texts or name + ".data" in self._texts

    def word(self, name: str) -> str | None:
        """A value that is a name, in lower case."""
        texts = self._texts.get(name.lower())
        return texts[0].strip().strip("\"'").lower() if texts else None

    def vector(self, name: str, count: int | None = None) -> list[float]:
        """A list, or a matrix of any shape."""
        return self.numbers(f"{name}.data" if self.has(f"{name}.data") else name, count)

    def numbers(self, name: str, count: int | None) -> list[float]:
        texts = self._texts.get(name.lower())
        if texts is None:
            raise InputError(f"{name} is missing")
        numbers = read_numbers(texts[0], name, count)
        if any(read_numbers(text, name, count) != numbers for text in texts[1:]):
            raise InputError(f"{name} is given {len(texts)} times, with different values")
        if count is not None and len(numbers) != count:
            hint = " (write decimals with a point, and no thousands separator)" if "," in texts[0] else ""
            raise InputError(f"{name} holds {len(numbers)} numbers, not {count}{hint}")
        return numbers

    def number(self, name: str) -> float:
        return self.numbers(name, 1)[0]

    def matrix(self, name: str, rows: int, columns: int) -> list[float]:
        """Plain numbers, or the `rows`, `cols` and `data` that OpenCV and ROS write."""
        if not self.has(f"{name}.data"):
            return self.numbers(name, rows * columns)
        if self.has(f"{name}.rows") and self.has(f"{name}.cols"):
            stated = self.number(f"{name}.rows"), self.number(f"{name}.cols")
            if stated != (rows, columns):
                raise InputError(f"{name} is {stated[0]:g} x {stated[1]:g}, not {rows} x {columns}")
        return self.numbers(f"{name}.data", rows * columns)

    def size(self, *names: str) -> tuple[int, int] | None:
        """The image size from one field of two numbers or two fields of one; None if not stated."""
        if not any(map(self.has, names)):
            return None
        if len(names) == 1:
            width, height = self.vector(names[0], 2)
        else:
            width, height = map(self.number, names)
        if not all(side.is_integer() and 1 <= side <= MAX_SIDE for side in (width, height)):
            raise InputError(f"{width:g} x {height:g} ({', '.join(names)}) is not an image size")
        return int(width), int(height)
