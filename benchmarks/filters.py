"""gpuproc.filter beside CuPy and PyTorch, on a resident float32 image.

Each is called as its users call it, so Python's share and the output's allocation are in the time.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpuproc
from benchmarks import resident, tables
from benchmarks.tables import Row

SIDE = 4096
CASES = {f"filter-{side}": side for side in (5, 15, 37)}
# Errors are fractions of the terms' summed magnitudes. A peer need only be shown to do the same job.
OUR_TOLERANCE = 1e-6
PEER_TOLERANCE = 1e-3


def measure(name: str, scale: float, peers: bool) -> Row:
    """Raises RuntimeError if any result is wrong."""
    import cupy
    from cupyx.scipy import ndimage

    random, side = np.random.default_rng(0), resident.scaled_side(SIDE, scale)
    image = cupy.asarray(random.random((side, side), np.float32))
    # A column times a row serves the separable form too. No other contender looks for that.
    kernel = np.outer(*random.normal(size=(2, CASES[name]))).astype(np.float32)
    taps = cupy.asarray(kernel)
    wide_image, wide_taps = image.astype(np.float64), taps.astype(np.float64)
    exact = ndimage.correlate(wide_image, wide_taps, mode="mirror")
    magnitudes = ndimage.correlate(abs(wide_image), abs(wide_taps), mode="mirror")

    def check_and_time(who: str, call: Callable[[], Any], tolerance: float) -> tuple[float, float]:
        error = float((abs(cupy.from_dlpack(call()) - exact) / magnitudes).max())
        if not error <= tolerance:
            raise RuntimeError(f"{who} is off by {error:.1e} with a kernel of side {len(kernel)}")
        return 1e3 * resident.seconds_a_call(call), error

    ours = partial(gpuproc.filter, image, kernel)
    gpuproc_ms, error = check_and_time("gpuproc", ours, OUR_TOLERANCE)
    separable_ms, _ = check_and_time("gpuproc, separable", partial(ours, separable=True), OUR_TOLERANCE)
    row = {"side": side, "gpuproc_ms": gpuproc_ms, "separable_ms": separable_ms, "worst_error": error}
    if peers:
        cupyx_call = partial(ndimage.correlate, image, taps, mode="mirror")
        row["cupyx_ms"], _ = check_and_time("cupyx", cupyx_call, PEER_TOLERANCE)
        try:
            torch_call = _conv2d(image, taps)
        except (ImportError, OSError, RuntimeError) as failure:
            return row | {"skipped": [f"PyTorch was skipped: {tables.one_line(failure)}"]}
        row["torch_ms"], _ = check_and_time("PyTorch", torch_call, PEER_TOLERANCE)
    return row


def table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        peers = [
            f"{row[peer]:.3f} ({row[peer] / row['gpuproc_ms']:.1f}x)" if peer in row else tables.NOT_MEASURED
            for peer in ("cupyx_ms", "torch_ms")
        ]
        ours = [f"{row['gpuproc_ms']:.3f}", f"{row['separable_ms']:.3f}"]
        return ["{0} x {0}".format(CASES[row["label"]]), *ours, *peers, f"{row['worst_error']:.1e}"]

    header = ["kernel", "gpuproc", "separable", "cupyx correlate", "PyTorch conv2d", "gpuproc's error"]
    note = (
        f"Correlation of a resident {rows[0]['side']} x {rows[0]['side']} float32 image, in ms a call."
        " PyTorch runs with TF32 off, on an image that was padded before the clock started."
    )
    return "\n\n".join([tables.markdown_table(header, map(cells, rows)), note, *tables.skipped(rows)])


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
