"""The tile step. Each tile is a crop, so it has no kernels of its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.names import NUMBER
from gpuproc.core.spec import Rectangle, Spec
from gpuproc.ops.crop.step import Crop
from gpuproc.ops.geometry.resampling import Resampling
from gpuproc.ops.interface.shared_options import checked_fill, checked_pair
from gpuproc.ops.step import Part, Step, Tiling
from gpuproc.ops.tile.options import TileOptions
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.images import ImageInfo

# Of an image that is read whole, and of one that is read by windows.
MAX_TILES, MAX_TILES_BY_WINDOWS = 1 << 16, 1 << 22
_MOST_TILES_OF_A_WINDOW = 1 << 10


@dataclass(frozen=True)
class Tile(TileOptions, Resampling, Tiling):
    """Cut an image into tiles of `size`, which is (width, height), row by row."""

    _folder = Crop._folder

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", checked_pair("size", self.size))
        object.__setattr__(self, "fill", checked_fill(self.fill))
        super().__post_init__()
        if self.overlap >= min(self.size):
            raise UsageError(
                f"--overlap must be less than a tile's sides, or the tiles would never advance; got"
                f" {self.overlap} for {self.size[0]} x {self.size[1]}"
            )
        self._crop  # noqa: B018  It checks the other options.
        self._open_calibration(self.calib, self.cameras, self.doffs)

    @cached_property
    def _crop(self) -> Crop:
        crop = Crop(self.size, (0, 0), self.fill, self.labels, encoding=self.encoding)
        return crop._with(_has_fill=True)

    @property
    def skips_empty(self) -> bool:
        return self.skip_empty

    def bind(self, image: ImageInfo, *members: Any) -> Step:
        return self._crop.bind(image)

    def corners(self, source: Spec, limit: int = MAX_TILES) -> tuple[list[int], list[int]]:
        """The tiles' left columns, and their top rows. Raises InputError for too many tiles."""
        columns, rows = map(self._starts, (source.width, source.height), self.size)
        if (count := len(columns) * len(rows)) > limit:
            raise InputError(
                f"it would give {count:,} tiles, over the limit of {limit:,}: give a larger --size or a"
                " smaller --overlap",
                kind="limit",
            )
        return columns, rows

    def _starts(self, length: int, side: int) -> list[int]:
        if length <= side:
            return [0]
        stride, last = side - self.overlap, length - side
        if self.edge == "drop":
            return list(range(0, last + 1, stride))
        starts = list(range(0, last + stride, stride))
        return starts if self.edge == "pad" else [*starts[:-1], last]

    def suffixes(self, source: Spec | None) -> tuple[str, ...]:
        if source is None:
            return (_suffix(NUMBER, NUMBER),)
        columns, rows = self.corners(source)
        return tuple(_suffix(x, y) for y in rows for x in columns)

    def geometry(self, source: Spec) -> list[Geometry]:
        columns, rows = self.corners(source)
        return [Geometry(x0=x, y0=y) for y in rows for x in columns]

    def outputs(self, source: Spec, *members: Spec) -> list[Spec]:
        return [Spec(*self.size, source.channels, source.dtype)] * len(self.geometry(source))

    def check_limit(self, max_pixels: int, source: Spec | None = None) -> None:
        self._crop.check_limit(max_pixels, source)

    def parts(self, source: Spec, window: Rectangle | None = None) -> list[Part]:
        columns, rows = self.corners(source, MAX_TILES_BY_WINDOWS if window else MAX_TILES)
        left, top, width, height = window or (0, 0, source.width, source.height)
        across = _inside(columns, self.size[0], source.width, left, width)
        down = _inside(rows, self.size[1], source.height, top, height)
        return [
            Part(_suffix(x, y), self._crop._with(at=(x - left, y - top)), (inner_width, inner_height))
            for y, inner_height in down
            for x, inner_width in across
        ]

    def windows(
        self, source: Spec, piece: tuple[int, int], most_pixels: int, most_wide: int
    ) -> list[Rectangle]:
        columns, rows = self.corners(source, MAX_TILES_BY_WINDOWS)
        width, height = self.size
        # A strip is decoded whole, so a window takes as much of its width as it may.
        is_stripped = piece[0] >= source.width
        wide = most_wide // height if is_stripped else min(int(most_pixels**0.5), most_pixels // height)
        across = self._runs(columns, width, source.width, wide, _MOST_TILES_OF_A_WINDOW)
        most_rows = _MOST_TILES_OF_A_WINDOW * len(across) // len(columns)
        down = self._runs(rows, height, source.height, most_pixels // across[0][1], most_rows)
        return [Rectangle(x, y, wide, tall) for y, tall in down for x, wide in across]

    def _runs(self, starts: list[int], side: int, length: int, span: int, most: int) -> list[tuple[int, int]]:
        """The start and the length of each run of neighbours that fits in `span`. A run has at least one."""
        count = len(starts) if length <= span else (span - side) // (side - self.overlap) + 1
        count = max(min(count, most), 1)
        runs = (starts[at : at + count] for at in range(0, len(starts), count))
        return [(run[0], min(run[-1] + side, length) - run[0]) for run in runs]


def _suffix(x: int | str, y: int | str) -> str:
    return f"_{x}_{y}"


def _inside(starts: list[int], side: int, length: int, first: int, span: int) -> list[tuple[int, int]]:
    """The tiles within `span` pixels from `first`, and how many of each one's pixels lie in the image."""
    tiles = ((start, min(side, length - start)) for start in starts if start >= first)
    return [(start, inner) for start, inner in tiles if start + inner <= first + span]
