"""Decode a folder of JPEGs to a device, and print JSON figures: gpuproc|torchvision FOLDER DEVICE"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_BATCH, _PEER_THREADS = 256, 4
_SAMPLE = 64


def time_gpuproc(folder: str, paths: list[str], device: str) -> dict[str, Any]:
    """The steady time is counted from the first image, and stretched to cover that one too."""
    import gpuproc
    from benchmarks import checks

    for _ in gpuproc.load(paths[:_BATCH], device=device):
        pass
    # Odd, so that the sample has every place in a batch and both kinds of subsampling.
    stride, order, sample = len(paths) // _SAMPLE | 1, [], {}
    called = first = last = time.perf_counter()
    for index, (path, image) in enumerate(gpuproc.load(folder, device=device)):
        order.append(path)
        if index == 0:
            first = time.perf_counter()
        if index % stride == 0 or index == len(paths) - 1:
            # The download also waits for the device, so the last image is there when the clock stops.
            sample[path] = image if device == "cpu" else image.to_host()
            last = time.perf_counter()
    whole = time.perf_counter() - called

    verdict = checks.Verdict(["the images are not the files in order"] * (order != paths))
    for path, image in sample.items():
        try:
            checks.compare(image, gpuproc.imread(path), ".jpg", verdict)
        except ValueError as error:
            verdict.problems.append(f"{path}: {error}")
    steady = (last - first) * len(paths) / max(1, len(paths) - 1)
    return {"seconds": steady, "whole_seconds": whole, **verdict.figures()}


def time_torchvision(folder: str, paths: list[str], device: str) -> dict[str, Any]:
    import torch
    from torchvision.io import decode_jpeg, read_file

    def decode(batches: list[list[str]]) -> None:
        for batch in batches:
            decode_jpeg([read_file(path) for path in batch], device=device)
        if device != "cpu":
            torch.cuda.synchronize()

    batches = [paths[first : first + _BATCH] for first in range(0, len(paths), _BATCH)]
    decode(batches[:1])
    started = time.perf_counter()
    with ThreadPoolExecutor(_PEER_THREADS) as pool:
        list(pool.map(decode, [batches[first::_PEER_THREADS] for first in range(_PEER_THREADS)]))
    return {"seconds": time.perf_counter() - started}


def main(loader: str, folder: str, device: str) -> None:
    paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    measure = {"gpuproc": time_gpuproc, "torchvision": time_torchvision}[loader]
    print(json.dumps({"files": len(paths), **measure(folder, paths, device)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
