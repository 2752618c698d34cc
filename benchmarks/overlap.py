"""Whether copies and kernels really run side by side, from CUDA events around each of them.

A lane's copies and kernels share one stream, so whatever overlaps belongs to different lanes.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import gpuproc
from benchmarks import corpus, tables
from gpuproc.core.spec import Array
from gpuproc.cuda import probe

_FILES = 2000
_TICK_SECONDS = 1e-6


@dataclass
class Row:
    codec: str
    files: int
    copy_ms: float
    kernel_ms: float
    both_ms: float
    several_kernels_ms: float


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        corpus.build(folder, {"png": _FILES}, distinct=8)
        inputs = sorted(Path(folder, "png").iterdir())
        output = Path(folder, "output")
        return [_measure(inputs, output, "gpu"), _measure(inputs[: _FILES // 2], output, "cpu")]


def _measure(inputs: list[Path], output: Path, codec: str) -> Row:
    import cupy

    def run(paths: list[Path]) -> None:
        options: dict[str, Any] = {"device": "cuda", "codec": codec, "existing": "overwrite"}
        for result in gpuproc.run(paths, gpuproc.PyrDown(), output, **options):
            if result.error:
                raise RuntimeError(result.error)

    run(inputs[:2])  # Loading a kernel would count as running it.
    gpu = probe.open_gpu(0)
    origin = gpu.record(gpu.current_stream(), timed=True)
    copies: list[tuple[Any, Any]] = []
    kernels: list[tuple[Any, Any]] = []

    def timed(call: Callable[..., None], spans: list[tuple[Any, Any]]) -> Callable[..., None]:
        def between_events(*arguments: Any) -> None:
            # Made beforehand and recorded with the GIL held, so that no wait for it falls between them.
            span = cupy.cuda.Event(), cupy.cuda.Event()
            gpu.record_again(span[0], arguments[-1])
            call(*arguments)
            gpu.record_again(span[1], arguments[-1])
            spans.append(span)

        return between_events

    watched = {"launch": kernels, "copy_pinned": copies}
    with mock.patch.multiple(
        gpu, **{name: timed(getattr(gpu, name), spans) for name, spans in watched.items()}
    ):
        run(inputs)
    last = gpu.record(gpu.current_stream(), timed=True)
    last.synchronize()

    def running(spans: list[tuple[Any, Any]]) -> Array:
        changes = np.zeros(int(gpu.seconds_between(origin, last) / _TICK_SECONDS) + 2, np.int32)
        for span in spans:
            for event, change in zip(span, (1, -1), strict=True):
                changes[int(gpu.seconds_between(origin, event) / _TICK_SECONDS)] += change
        return changes.cumsum()

    copying, computing = running(copies) > 0, running(kernels)
    ticks = copying, computing > 0, copying & (computing > 0), computing > 1
    return Row(codec, len(inputs), *(1e3 * _TICK_SECONDS * int(each.sum()) for each in ticks))


def table(rows: list[Row]) -> str:
    return tables.markdown_table(
        [
            "`--codec`",
            "files",
            "ms with a copy running",
            "with a kernel",
            "with both",
            "with several kernels",
        ],
        (
            [row.codec, f"{row.files:,}"]
            + [f"{ms:,.2f}" for ms in (row.copy_ms, row.kernel_ms, row.both_ms, row.several_kernels_ms)]
            for row in rows
        ),
    )


if __name__ == "__main__":
    print(table(measure()))
