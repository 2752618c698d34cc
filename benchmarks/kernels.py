"""The public functions on resident CuPy arrays, beside a device copy, NPP, CuPy and PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import Image

import gpuproc
from benchmarks import resident, tables
from benchmarks.kernel_peers import (
    Work,
    cupy_crop,
    cupy_minmax,
    cupy_pyrdown,
    npp_minmax,
    npp_pyrdown,
    npp_resize,
    npp_stats,
    torch_crop,
    torch_minmax,
    torch_pyrdown,
    torch_resize,
    torch_stats,
)
from benchmarks.resident import download_rows
from benchmarks.tables import NOT_MEASURED, Row

SIDE = 16384
PEERS = ("NPP", "CuPy", "PyTorch")

_CHECKED_ROWS = 20
_CHECKED_COLUMNS_APART = 37
_ROWS_SUMMED_AT_ONCE = 64
# Odd, so that no row of the window is aligned.
_MARGIN = 7
_Q = np.array([[1, 0, 0, -8000], [0, 1, 0, -8100], [0, 0, 0, 9000], [0, 0, 5, 2]], np.float64)


@dataclass(frozen=True)
class Case:
    """`check` takes the image and the result, and raises if it is wrong. `target` is a share of a copy."""

    call: Callable[[Any], Any]
    check: Callable[[Any, Any], None]
    dtype: str
    channels: tuple[int, ...] = ()
    peers: Mapping[str, Callable[[Any], Work]] = field(default_factory=dict)
    hole: float | None = None
    target: float = 0.8
    reads_all: bool = True


def measure(name: str, scale: float, peers: bool) -> Row:
    case, side = CASES[name], resident.scaled_side(SIDE, scale)
    image = resident.random_image((side, side, *case.channels), case.dtype, case.hole)
    for value, (x, y) in _planted(image).items():
        image[y, x] = value
    seconds = resident.seconds_a_call(lambda: case.call(image))
    # Checked after the timing, when whatever a call keeps for the next one is in use.
    result = case.call(image)
    case.check(image, result)
    gigabytes = ((image if case.reads_all else result).nbytes + getattr(result, "nbytes", 0)) / 1e9
    row: Row = {"side": side, "rate": gigabytes / seconds, "copy_rate": resident.copy_rate(), "skipped": []}
    for peer, prepare in case.peers.items() if peers else ():
        try:
            row[peer] = gigabytes / resident.seconds_a_call(prepare(image))
        except Exception as error:
            row["skipped"].append(f"{peer} was skipped: {tables.one_line(error)}")
    return row


def table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        share, target = row["rate"] / row["copy_rate"], CASES[row["label"]].target
        ours = [f"{row['rate']:,.0f}", f"{share:.0%}", tables.against(f"{target:.0%}", share >= target)]
        return [
            row["label"],
            *ours,
            *(f"{row[peer]:,.0f}" if peer in row else NOT_MEASURED for peer in PEERS),
        ]

    header = ["kernel", "gpuproc", "of the copy", "target", *PEERS]
    note = (
        f"GB/s read plus written, over {resident.CALLS_IN_A_ROW} calls in a row of the public function on a"
        f" resident {rows[0]['side']} x {rows[0]['side']} image."
        f" A device copy reaches {rows[0]['copy_rate']:,.0f}."
    )
    return "\n\n".join([tables.markdown_table(header, map(cells, rows)), note, *tables.skipped(rows)])


def _planted(image: Any) -> dict[int, tuple[int, int]]:
    """A least and a greatest value, and their places."""
    height, width = image.shape[:2]
    return {
        resident.LEAST_RANDOM - 1: (width - 2, height - 1),
        resident.GREATEST_RANDOM + 1: (width // 3, height // 2),
    }


def _bands(image: Any) -> list[range]:
    """The rows that are checked: at the top, in the middle and at the bottom."""
    starts = (0, (len(image) - _CHECKED_ROWS) // 2, len(image) - _CHECKED_ROWS)
    return [range(start, start + _CHECKED_ROWS) for start in starts]


def _check_halved(halve_on_host: Callable[[Any], Any], image: Any, half: Any) -> None:
    np.testing.assert_equal(len(half), len(image) // 2)
    for rows in _bands(half):
        read = range(max(2 * rows.start - 2, 0), min(2 * rows.stop + 1, len(image)))
        expected = halve_on_host(download_rows(image, read))[rows.start - read.start // 2 :]
        np.testing.assert_allclose(download_rows(half, rows), expected[: len(rows)], rtol=1e-6)


def _scaled(image: Any, factor: float) -> tuple[int, int]:
    return round(image.shape[1] * factor), round(len(image) * factor)


def _check_resized(factor: float, filter: str, image: Any, made: Any) -> None:
    """Against Pillow, which goes down a sample of columns that are black away from the band."""
    (width, height), resample = _scaled(image, factor), Image.Resampling[filter.upper()]
    np.testing.assert_equal(made.shape, (height, width, 3))
    columns = [*range(0, width, _CHECKED_COLUMNS_APART), width - 1]
    for rows in _bands(made):
        read = range(max(int((rows.start - 4) / factor), 0), min(int((rows.stop + 4) / factor), len(image)))
        across = Image.fromarray(download_rows(image, read)).resize((width, len(read)), resample)
        tall = np.zeros((len(image), len(columns), 3), np.uint8)
        tall[read] = np.asarray(across)[:, columns]
        expected = np.asarray(Image.fromarray(tall).resize((len(columns), height), resample))
        np.testing.assert_array_equal(download_rows(made, rows)[:, columns], expected[rows])


def _check_cropped(image: Any, made: Any) -> None:
    np.testing.assert_equal(len(made), len(image) - 2 * _MARGIN)
    for rows in _bands(made):
        expected = download_rows(image, range(rows.start + _MARGIN, rows.stop + _MARGIN))
        np.testing.assert_array_equal(download_rows(made, rows), expected[:, _MARGIN:-_MARGIN])


def _check_minmax(image: Any, found: Any) -> None:
    planted = _planted(image)
    np.testing.assert_equal(
        (found.min, found.max, found.min_loc, found.max_loc, found.count),
        (*planted, *planted.values(), image.size),
    )


def _check_stats(image: Any, found: Any) -> None:
    height, width = image.shape[:2]
    sums = []
    for top in range(0, height, _ROWS_SUMMED_AT_ONCE):
        band = download_rows(image, range(top, min(top + _ROWS_SUMMED_AT_ONCE, height)))
        planes = band.reshape(len(band) * width, -1).T.astype(np.float64, order="C")
        sums.append([planes.sum(axis=1), np.einsum("ij,ij->i", planes, planes)])
    mean, mean_square = np.sum(sums, axis=0) / (height * width)
    for figure, expected in zip(
        (found.min, found.max, found.count), (*_planted(image), height * width), strict=True
    ):
        np.testing.assert_array_equal(figure, expected)
    np.testing.assert_allclose(np.ravel(found.mean), mean, rtol=1e-6)
    np.testing.assert_allclose(np.ravel(found.std), np.sqrt(mean_square - mean**2), rtol=1e-6)


def _check_reproject(image: Any, made: Any) -> None:
    for rows in _bands(image):
        x, y = np.meshgrid(range(image.shape[1]), rows)
        points = np.dstack([x, y, download_rows(image, rows), np.ones_like(x)]) @ _Q.T
        expected = points[..., :3] / points[..., 3:]
        errors = np.linalg.norm(download_rows(made, rows) - expected, axis=2)
        np.testing.assert_array_less(errors, 1e-6 * np.linalg.norm(expected, axis=2))


def _colour(image: Any, device: str | None = None) -> Any:
    return gpuproc.colordisp(image, ndisp=256, layout="bgra", device=device)


def _check_colours(image: Any, made: Any) -> None:
    for rows in _bands(image):
        np.testing.assert_array_equal(download_rows(made, rows), _colour(download_rows(image, rows), "cpu"))


def _pyrdown(dtype: str, *channels: int, **peers: Any) -> Case:
    check = partial(_check_halved, cv2.pyrDown)
    return Case(lambda image: gpuproc.pyrdown(image), check, dtype, channels, {"NPP": npp_pyrdown, **peers})


def _pyrdown_disparity(dtype: str, encoding: str, hole: float) -> Case:
    def halve(image: Any, device: str | None = None) -> Any:
        return gpuproc.pyrdown(image, encoding=encoding, device=device)

    return Case(halve, partial(_check_halved, partial(halve, device="cpu")), dtype, hole=hole, target=0.5)


def _resize(filter: str, factor: float) -> Case:
    return Case(
        lambda image: gpuproc.resize(image, factor=factor, filter=filter),
        partial(_check_resized, factor, filter),
        "u1",
        (3,),
        {
            "NPP": lambda image: npp_resize(_scaled(image, factor), image),
            "PyTorch": lambda image: torch_resize(_scaled(image, factor), filter, image),
        },
        target=0.5,
    )


def _crop(dtype: str, *channels: int) -> Case:
    def cut(image: Any) -> Any:
        return gpuproc.crop(image, (image.shape[1] - 2 * _MARGIN, len(image) - 2 * _MARGIN))

    window = (slice(_MARGIN, -_MARGIN),) * 2
    peers = {"CuPy": partial(cupy_crop, window), "PyTorch": partial(torch_crop, window)}
    return Case(cut, _check_cropped, dtype, channels, peers, target=0.7, reads_all=False)


def _minmax(dtype: str, **peers: Any) -> Case:
    everyone = {"NPP": npp_minmax, "CuPy": cupy_minmax, **peers}
    return Case(lambda image: gpuproc.minmax(image), _check_minmax, dtype, peers=everyone)


def _stats(dtype: str, *channels: int, **peers: Any) -> Case:
    return Case(lambda image: gpuproc.stats(image), _check_stats, dtype, channels, peers, target=0.7)


CASES = {
    "pyrdown-u8": _pyrdown("u1", CuPy=cupy_pyrdown),
    "pyrdown-u8x3": _pyrdown("u1", 3),
    "pyrdown-u16": _pyrdown("u2", CuPy=cupy_pyrdown),
    "pyrdown-f32": _pyrdown("f4", CuPy=cupy_pyrdown, PyTorch=torch_pyrdown),
    "pyrdown-f32x3": _pyrdown("f4", 3),
    "pyrdown-disparity-u16": _pyrdown_disparity("u2", "kitti", 0),
    "pyrdown-disparity-f32": _pyrdown_disparity("f4", "raw", np.inf),
    **{
        f"resize-{filter}-{factor}": _resize(filter, factor)
        for filter in ("bilinear", "bicubic")
        for factor in (0.5, 0.3)
    },
    "crop-u8x3": _crop("u1", 3),
    "crop-f32": _crop("f4"),
    "minmax-u8": _minmax("u1", PyTorch=torch_minmax),
    "minmax-u16": _minmax("u2"),
    "minmax-f32": _minmax("f4", PyTorch=torch_minmax),
    "stats-u8": _stats("u1", NPP=npp_stats),
    "stats-u8x3": _stats("u1", 3),
    "stats-u16": _stats("u2", NPP=npp_stats),
    "stats-f32": _stats("f4", NPP=npp_stats, PyTorch=torch_stats),
    "reproject-f32": Case(lambda image: gpuproc.reproject(image, _Q), _check_reproject, "f4"),
    "colordisp-f32": Case(_colour, _check_colours, "f4"),
    "colordisp-u8": Case(_colour, _check_colours, "u1"),
}
