"""A first look at a command's inputs, before NumPy is imported: is the run large enough to start CUDA now?

Started now, CUDA is ready sooner. It decides nothing: engine/device_choice.py chooses the device.
"""

import contextlib
import glob
import math
import os
import time
from collections.abc import Iterable, Iterator

from gpuproc.core.errors import UsageError
from gpuproc.core.machine import usable_cores

# How much longer a run on the GPU takes to start and to end than one on the CPU, if CUDA is started at once.
# It is about 0.2 s, but the work too takes 1.5 to 2 times our estimate when every core is busy.
CUDA_SECONDS = 0.125
# What a file takes on one core.
SECONDS_PER_FILE = 300e-6
_SECONDS_PER_COMPRESSED_BYTE, _SECONDS_PER_RAW_BYTE = 20e-9, 1e-9
_RAW_ENDINGS = ".pfm", ".npy", ".pgm", ".ppm", ".pnm", ".bmp"
# Past either of these a run is long, and is looked at no further.
_LONG_SECONDS, _MOST_FILES = 0.6, 4096
# Sizes vary widely, so they are read for as long as this. No file is opened, because a read may stall.
_SIZING_SECONDS, _LEAST_SIZED = 0.003, 32
_MAX_LIST_BYTES = 1 << 18


def seconds_to_gain(inputs: Iterable[str], recursive: bool) -> float:
    """What a GPU that has started would save. It is infinite for a long run."""
    cores, sized, seconds_per_file, gain = usable_cores(), 0.0, 0.0, 0.0
    deadline = math.inf
    for count, path in enumerate(input_files(inputs, recursive), 1):
        deadline = min(deadline, (now := time.monotonic()) + _SIZING_SECONDS)
        if count <= _LEAST_SIZED or now < deadline:
            rate = (
                _SECONDS_PER_RAW_BYTE if path.lower().endswith(_RAW_ENDINGS) else _SECONDS_PER_COMPRESSED_BYTE
            )
            with contextlib.suppress(OSError, ValueError):
                sized += rate * os.path.getsize(path)
            seconds_per_file = SECONDS_PER_FILE + sized / count
        # One large file takes the GPU longer than it takes a core, so it needs more of them to win.
        gain = count * seconds_per_file / cores - min(2 * seconds_per_file, CUDA_SECONDS)
        if gain > _LONG_SECONDS or (count > _MOST_FILES and gain > CUDA_SECONDS):
            return math.inf
    return gain


def seconds_to_gain_on_list(path: str, nul_separated: bool, recursive: bool) -> float:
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
            return seconds_to_gain(parse_list(file.read(), nul_separated), recursive)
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
