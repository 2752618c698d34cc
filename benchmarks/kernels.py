"""The kernels beside a device copy, NPP, CuPy and PyTorch: python -m benchmarks.kernels [--no-peers]

Rates are GB/s of pixels read plus written, on resident random images. Python's share is not in the time.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any

import click
import cv2
import numpy as np

from benchmarks import resident
from benchmarks.kernel_peers import (
    Work,
    cupy_minmax,
    cupy_pyrdown,
    npp_minmax,
    npp_pyrdown,
    torch_minmax,
    torch_pyrdown,
)
from gpuproc import ColorDisp, DeviceImage, FatalError, MinMax, PyrDown, Reproject
from gpuproc.core.spec import Spec
from gpuproc.cuda import probe
from gpuproc.cuda.lane import Lane
from gpuproc.ops.base import Call, Operation, Outcome

SIDE = 16384
BATCH = 256
PEERS = ("NPP", "CuPy", "PyTorch")

_CHECKED_ROWS = 20
_Q = np.array([[1, 0, 0, -8000], [0, 1, 0, -8100], [0, 0, 0, 9000], [0, 0, 5, 2]], np.float64)

Check = Callable[[Lane, Operation, DeviceImage, Outcome[DeviceImage]], None]


@dataclass(frozen=True)
class Case:
    name: str
    op: Operation
    spec: Spec
    check: Check
    peers: Mapping[str, Callable[[DeviceImage], Work]] = field(default_factory=dict)
    images: int = 1


@dataclass
class Row:
    """`rate` is None, and `failure` says why, if the kernel did not run or its result was wrong."""

    name: str
    copy_rate: float
    rate: float | None = None
    failure: str | None = None
    peer_rates: dict[str, float] = field(default_factory=dict)
    skipped_peers: dict[str, str] = field(default_factory=dict)


def measure(peers: Sequence[str] = PEERS) -> list[Row]:
    gpu = probe.open_gpu(0)
    lane = Lane(gpu, gpu.current_stream())
    clock = resident.Clock(lane)
    rows = []
    for case in cases():
        rows.append(measure_case(case, lane, clock, peers))
        gpu.release_pooled(lane.stream)
        print(_line(rows[-1]), file=sys.stderr, flush=True)
    return rows


def table(rows: Sequence[Row]) -> str:
    lines = [
        f"GB/s read plus written, on one resident {SIDE} x {SIDE} image unless a batch is named."
        f" A device copy reaches {rows[0].copy_rate:,.0f}.",
        "",
        f"| kernel | gpuproc | of the copy | {' | '.join(PEERS)} |",
        "|---|--:|--:|" + "--:|" * len(PEERS),
        *map(_line, rows),
    ]
    remarks = [f"{row.name} failed: {row.failure}" for row in rows if row.failure]
    remarks += [f"{peer} was skipped: {why}" for row in rows for peer, why in row.skipped_peers.items()]
    return "\n\n".join(["\n".join(lines), *dict.fromkeys(remarks)])


def _line(row: Row) -> str:
    ours = ["failed", ""] if row.rate is None else [f"{row.rate:,.0f}", f"{row.rate / row.copy_rate:.0%}"]
    peers = dict.fromkeys(row.skipped_peers, "skipped")
    peers |= {peer: f"{rate:,.0f}" for peer, rate in row.peer_rates.items()}
    return f"| {' | '.join([row.name, *ours, *(peers.get(peer, '') for peer in PEERS)])} |"


def cases() -> list[Case]:
    def square(dtype: str, channels: int = 1) -> Spec:
        return Spec(SIDE, SIDE, channels, np.dtype(dtype))

    def frame(dtype: str, channels: int = 1) -> Spec:
        return Spec(1920, 1080, channels, np.dtype(dtype))

    def pyrdown(name: str, spec: Spec, **peers: Any) -> Case:
        return Case(f"pyrdown {name}", PyrDown(), spec, _check_pyrdown, {"NPP": npp_pyrdown, **peers})

    def minmax(name: str, spec: Spec, **peers: Any) -> Case:
        return Case(f"minmax {name}", MinMax(), spec, _check_minmax, {"NPP": npp_minmax, **peers})

    colordisp = ColorDisp(ndisp=256, layout="bgra")
    batch = f"{BATCH} 1080p images"
    return [
        pyrdown("u8 x 1", square("u1"), CuPy=cupy_pyrdown),
        pyrdown("u8 x 3", square("u1", 3)),
        pyrdown("u16 x 1", square("u2"), CuPy=cupy_pyrdown),
        pyrdown("f32 x 1", square("f4"), CuPy=cupy_pyrdown, PyTorch=torch_pyrdown),
        pyrdown("f32 x 3", square("f4", 3)),
        minmax("u8", square("u1"), CuPy=cupy_minmax, PyTorch=torch_minmax),
        minmax("u16", square("u2"), CuPy=cupy_minmax),
        minmax("f32", square("f4"), CuPy=cupy_minmax, PyTorch=torch_minmax),
        Case("reproject f32", Reproject(_Q, form="dense"), square("f4"), _check_reproject),
        Case("colordisp f32 to BGRA", colordisp, square("f4"), _check_against_cpu),
        Case("colordisp u8 to BGRA", colordisp, square("u1"), _check_against_cpu),
        Case(f"pyrdown u8 x 3, {batch}", PyrDown(), frame("u1", 3), _check_pyrdown, images=BATCH),
        Case(f"minmax u16, {batch}", MinMax(), frame("u2"), _check_minmax, images=BATCH),
    ]


def measure_case(case: Case, lane: Lane, clock: resident.Clock, peers: Sequence[str]) -> Row:
    """Whatever goes wrong is told in this row, and the others are still measured."""
    row = Row(case.name, clock.copy_rate)
    try:
        images = resident.random_images(lane, case.spec, case.images)
        for value, (x, y) in _planted(case.spec).items():
            resident.set_pixel(lane, images[-1], x, y, value)
        calls = [Call(case.op, image) for image in images]
        nbytes = case.images * sum(spec.nbytes for spec in (case.spec, *case.op.outputs(case.spec)))
        case.check(lane, case.op, images[-1], case.op.cuda(lane, calls)[-1])
        row.rate = clock.rate(nbytes, lambda: case.op.cuda(lane, calls))
    except Exception as error:
        row.failure = _one_line(error)
        return row
    for peer, prepare in case.peers.items():
        if peer in peers:
            try:
                row.peer_rates[peer] = clock.rate(nbytes, prepare(images[0]))
            except Exception as error:
                row.skipped_peers[peer] = _one_line(error)
    return row


def _one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def _planted(spec: Spec) -> dict[int, tuple[int, int]]:
    """A least and a greatest value, and their places."""
    return {
        resident.LEAST_RANDOM - 1: (spec.width - 2, spec.height - 1),
        resident.GREATEST_RANDOM + 1: (spec.width // 3, spec.height // 2),
    }


def _bands(image: DeviceImage) -> list[range]:
    """The rows that are checked: at the top, in the middle and at the bottom."""
    starts = (0, image.height // 2, image.height - _CHECKED_ROWS)
    return [range(start, start + _CHECKED_ROWS) for start in starts]


def _check_pyrdown(lane: Lane, op: Operation, image: DeviceImage, outcome: Outcome[DeviceImage]) -> None:
    for rows in _bands(outcome.images[0]):
        read = range(max(2 * rows.start - 2, 0), min(2 * rows.stop + 1, image.height))
        expected = cv2.pyrDown(resident.download_rows(lane, image, read))[rows.start - read.start // 2 :]
        made = resident.download_rows(lane, outcome.images[0], rows)
        np.testing.assert_allclose(made, expected[: len(rows)], rtol=1e-6)


def _check_minmax(lane: Lane, op: Operation, image: DeviceImage, outcome: Outcome[DeviceImage]) -> None:
    planted = _planted(image.spec)
    np.testing.assert_equal(
        astuple(outcome.facts().value[0]), (*planted, *planted.values(), image.spec.pixels)
    )


def _check_reproject(lane: Lane, op: Operation, image: DeviceImage, outcome: Outcome[DeviceImage]) -> None:
    for rows in _bands(image):
        x, y = np.meshgrid(range(image.width), rows)
        points = np.dstack([x, y, resident.download_rows(lane, image, rows), np.ones_like(x)]) @ _Q.T
        expected = points[..., :3] / points[..., 3:]
        errors = np.linalg.norm(resident.download_rows(lane, outcome.images[0], rows) - expected, axis=2)
        np.testing.assert_array_less(errors, 1e-6 * np.linalg.norm(expected, axis=2))


def _check_against_cpu(lane: Lane, op: Operation, image: DeviceImage, outcome: Outcome[DeviceImage]) -> None:
    for rows in _bands(image):
        (expected,) = op.cpu(resident.download_rows(lane, image, rows)).images
        np.testing.assert_array_equal(resident.download_rows(lane, outcome.images[0], rows), expected)


@click.command(help=__doc__)
@click.option("--no-peers", is_flag=True, help="Time only gpuproc and the copy.")
def main(no_peers: bool) -> None:
    try:
        rows = measure(() if no_peers else PEERS)
    except FatalError as error:
        raise click.ClickException(str(error)) from None
    print(table(rows))
    sys.exit(any(row.failure for row in rows))


if __name__ == "__main__":
    main()
