"""gpuproc.filter beside CuPy and PyTorch, on a resident float32 image: python -m benchmarks.filters

Each is called as its users call it, so Python's share and the output's allocation are in the time.
"""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import gpuproc

SIDE = 4096
KERNEL_SIDES = (5, 15, 37)
# Errors are fractions of the terms' summed magnitudes. A peer need only be shown to do the same job.
OUR_TOLERANCE = 1e-6
PEER_TOLERANCE = 1e-3

_ROUNDS = 5
_ROUND_MS = 40
_MOST_CALLS_A_ROUND = 100


@dataclass(frozen=True)
class Row:
    kernel_side: int
    gpuproc_ms: float
    separable_ms: float
    cupyx_ms: float
    torch_ms: float | None
    error: float
    remark: str = ""


def measure() -> list[Row]:
    """One row a kernel size. Raises RuntimeError if any result is wrong."""
    import cupy

    random = np.random.default_rng(0)
    image = cupy.asarray(random.random((SIDE, SIDE), np.float32))
    # A column times a row serves the separable form too. No other contender looks for that.
    kernels = [np.outer(*random.normal(size=(2, side))).astype(np.float32) for side in KERNEL_SIDES]
    return [_measure_kernel(image, kernel) for kernel in kernels]


def table(rows: Sequence[Row]) -> str:
    lines = [
        f"Correlation of a resident {SIDE} x {SIDE} float32 image, in ms a call.",
        "",
        "| kernel | gpuproc | separable | cupyx correlate | PyTorch conv2d | gpuproc's error |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for row in rows:
        peers = [
            "skipped" if ms is None else f"{ms:.3f} ({ms / row.gpuproc_ms:.1f}x)"
            for ms in (row.cupyx_ms, row.torch_ms)
        ]
        ours = [f"{row.gpuproc_ms:.3f}", f"{row.separable_ms:.3f}"]
        cells = [f"{row.kernel_side} x {row.kernel_side}", *ours, *peers, f"{row.error:.1e}"]
        lines.append(f"| {' | '.join(cells)} |")
    for remark in dict.fromkeys(row.remark for row in rows if row.remark):
        lines += ["", remark]
    return "\n".join(lines)


def _measure_kernel(image: Any, kernel: np.ndarray) -> Row:
    import cupy
    from cupyx.scipy import ndimage

    taps = cupy.asarray(kernel)
    wide_image, wide_taps = image.astype(np.float64), taps.astype(np.float64)
    exact = ndimage.correlate(wide_image, wide_taps, mode="mirror")
    magnitudes = ndimage.correlate(abs(wide_image), abs(wide_taps), mode="mirror")

    def check_and_time(name: str, call: Callable[[], Any], tolerance: float) -> tuple[float, float]:
        error = float((abs(cupy.from_dlpack(call()) - exact) / magnitudes).max())
        if not error <= tolerance:
            raise RuntimeError(f"{name} is off by {error:.1e} with a kernel of side {len(kernel)}")
        return _milliseconds(call), error

    ours = partial(gpuproc.filter, image, kernel)
    gpuproc_ms, error = check_and_time("gpuproc", ours, OUR_TOLERANCE)
    separable_ms, _ = check_and_time("gpuproc, separable", partial(ours, separable=True), OUR_TOLERANCE)
    cupyx_call = partial(ndimage.correlate, image, taps, mode="mirror")
    cupyx_ms, _ = check_and_time("cupyx", cupyx_call, PEER_TOLERANCE)
    try:
        torch_call = _conv2d(image, taps)
    except (ImportError, OSError, RuntimeError) as failure:
        remark = "PyTorch was skipped: " + " ".join(str(failure).split())[:120]
        return Row(len(kernel), gpuproc_ms, separable_ms, cupyx_ms, None, error, remark)
    torch_ms, _ = check_and_time("PyTorch", torch_call, PEER_TOLERANCE)
    remark = "PyTorch runs with TF32 off, on an image that was padded before the clock started."
    return Row(len(kernel), gpuproc_ms, separable_ms, cupyx_ms, torch_ms, error, remark)


def _conv2d(image: Any, taps: Any) -> Callable[[], Any]:
    """A call that has worked once. Like CuPy's, it runs on the default stream."""
    import torch

    if not torch.cuda.is_available():
        raise RuntimeError("it cannot use the GPU")
    torch.backends.cudnn.allow_tf32 = False
    margins = (len(taps) // 2,) * 4
    padded = torch.nn.functional.pad(torch.from_dlpack(image)[None, None], margins, mode="reflect")
    weights = torch.from_dlpack(taps)[None, None]

    def call() -> Any:
        return torch.nn.functional.conv2d(padded, weights)[0, 0]

    call()
    return call


def _milliseconds(call: Callable[[], Any]) -> float:
    """The median of several rounds of calls made back to back, timed on the device."""
    import cupy

    def round_of(calls: int) -> float:
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        for _ in range(calls):
            call()
        end.record()
        end.synchronize()
        return cupy.cuda.get_elapsed_time(start, end) / calls

    calls = min(int(_ROUND_MS / round_of(1)) + 1, _MOST_CALLS_A_ROUND)
    return statistics.median(round_of(calls) for _ in range(_ROUNDS))


if __name__ == "__main__":
    print(table(measure()))
