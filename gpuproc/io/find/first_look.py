"""A first look at a command's inputs, before NumPy is imported: is the run large enough to start CUDA now?

Started now, CUDA is ready sooner. It decides nothing: engine/device_choice.py chooses the device.
"""

import contextlib
import glob
import math
import os
import struct
import time
from collections.abc import Iterable, Iterator

from gpuproc.core.errors import UsageError
from gpuproc.core.forking import in_child
from gpuproc.core.machine import may_fork, usable_cores
from gpuproc.io.sources.files import open_regular

# How much longer a run on the GPU takes to start and to end than one on the CPU, if CUDA is started at once.
# It is about 0.2 s, but the work too takes about 1.5 times our estimate when every core is busy.
CUDA_SECONDS = 0.155
# What a file takes on one core.
SECONDS_PER_FILE = 300e-6
_SECONDS_PER_COMPRESSED_BYTE, _SECONDS_PER_WRITTEN_PIXEL = 20e-9, 10e-9
# Most of the work on a raw file that is only measured is to read it, which a GPU does not save.
_SECONDS_PER_RAW_BYTE, _SECONDS_PER_MEASURED_RAW_BYTE = 1e-9, 0.4e-9
_RAW_ENDINGS = ".pfm", ".npy", ".pgm", ".ppm", ".pnm", ".bmp"
# Past either of these a run is long, and is looked at no further.
_LONG_SECONDS, _MOST_FILES = 0.6, 4096
# Sizes vary widely, so they are read for as long as this.
_SIZING_SECONDS, _LEAST_SIZED = 0.003, 32
_OPENED_FILES, _OPENING_SECONDS = 3, 0.05
_MAX_LIST_BYTES = 1 << 18


def seconds_to_gain(inputs: Iterable[str], recursive: bool, writes: bool = True) -> float:
    """What a GPU that has started would save. It is infinite for a long run."""
    cores, paths = usable_cores(), list[str]()
    raw_rate = _SECONDS_PER_RAW_BYTE if writes else _SECONDS_PER_MEASURED_RAW_BYTE

    def gain(seconds: float) -> float:
        # One large file takes the GPU longer than it takes a core, so it needs more of them to win.
        each = SECONDS_PER_FILE + seconds
        return len(paths) * each / cores - min(2 * each, CUDA_SECONDS)

    sized = mean = deadline = 0.0
    for path in input_files(inputs, recursive):
        paths.append(path)
        deadline = deadline or time.monotonic() + _SIZING_SECONDS  # A glob takes time to give its first file.
        if len(paths) <= _LEAST_SIZED or time.monotonic() < deadline:
            rate = raw_rate if path.lower().endswith(_RAW_ENDINGS) else _SECONDS_PER_COMPRESSED_BYTE
            with contextlib.suppress(OSError, ValueError):
                sized += rate * os.path.getsize(path)
            mean = sized / len(paths)
        if gain(mean) > (_LONG_SECONDS if len(paths) <= _MOST_FILES else CUDA_SECONDS):
            return math.inf
    if writes and len(paths) > cores and gain(mean) <= CUDA_SECONDS:
        mean = max(mean, _SECONDS_PER_WRITTEN_PIXEL * _png_pixels(paths))
    saved = gain(mean)
    return saved if saved <= _LONG_SECONDS else math.inf


def _png_pixels(paths: list[str]) -> int:
    """The fewest pixels among some of these files, if they are PNG. A mask's bytes say nothing of them."""
    chosen = paths[:: math.ceil(len(paths) / _OPENED_FILES)]
    if not (all(path.lower().endswith(".png") for path in chosen) and may_fork()):
        return 0
    # In a child, because a read may stall, and a thread would keep the workers from being forked.
    return in_child(lambda: min(map(_stated_pixels, chosen)), _OPENING_SECONDS)() or 0


def _stated_pixels(path: str) -> int:
    """Not by the PNG codec, which would import NumPy."""
    with open_regular(path) as (descriptor, _):
        name, width, height = struct.unpack(">12x4sII", os.read(descriptor, 24))
    return width * height if name == b"IHDR" else 0


def seconds_to_gain_on_list(path: str, nul_separated: bool, recursive: bool, writes: bool) -> float:
    """For --files-from. A list that can be read only once, such as a pipe, is taken to be long."""
    from gpuproc.io.find.lists import parse_list

    with contextlib.suppress(OSError, UsageError):  # Reported when the run reads it.
        if (
            path == "-"
            or path.startswith("/dev/")
            or not os.path.isfile(path)
            or os.path.getsize(path) > _MAX_LIST_BYTES
        ):
            return math.inf
        with open(path, "rb") as file:
            return seconds_to_gain(parse_list(file.read(), nul_separated), recursive, writes)
    return 0


def _expanded(inputs: Iterable[str]) -> Iterator[str]:
    for each in inputs:
        if "{" in each:
            from gpuproc.io.find.braces import with_braces_expanded

            with contextlib.suppress(UsageError):  # The plan will report it.
                yield from with_braces_expanded([each])
        else:
            yield each


def input_files(inputs: Iterable[str], recursive: bool) -> Iterator[str]:
    """Yield the files of all types that the inputs name, without the planner's checks."""
    folders = []
    for path in _expanded(inputs):
        if os.path.isdir(path):
            folders.append(path)
        else:
            yield from [path] if os.path.exists(path) else glob.iglob(path, recursive=True)
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path
                elif recursive:
                    folders.append(entry.path)
