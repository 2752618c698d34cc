"""Make normalised batches of JPEGs, and print JSON figures: gpuproc|peers FOLDER FILES DEVICE CORES"""

import json
import os
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

import gpuproc

_BATCH, _SHORTER, _SIDE, _PEER_THREADS = 256, 256, 224, 4
_MEAN, _STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# Odd, so that the sample has both kinds of subsampling.
_STRIDE = 15


def _ours(paths: list[str], device: str, **options: Any) -> Any:
    steps = gpuproc.Resize(shorter=_SHORTER, filter="bilinear"), gpuproc.Crop((_SIDE, _SIDE))
    return gpuproc.batches(paths, steps, _BATCH, _MEAN, _STD, device=device, **options)


def _by_pillow(path: str) -> np.ndarray:
    image = Image.open(path)
    width, height = (side * _SHORTER // min(image.size) for side in image.size)
    left, top = round((width - _SIDE) / 2), round((height - _SIDE) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    levels = np.asarray(image, "f4")[top : top + _SIDE, left : left + _SIDE] / np.float32(255)
    return ((levels - np.array(_MEAN, "f4")) / np.array(_STD, "f4")).transpose(2, 0, 1)


def time_gpuproc(paths: list[str], device: str, cores: int) -> dict[str, Any]:
    """Two shuffled epochs, each timed whole. The first also finds the files and starts the workers."""
    list(_ours(paths[:_BATCH], device))
    times, started = [], time.perf_counter()
    with _ours(paths, device, shuffle=True) as loader:
        for _ in range(2):
            order, held = [], []
            for number, batch in enumerate(loader):
                order.append(batch.indices)
                if number in (0, len(loader) // 2, len(loader) - 1):
                    held.append(batch)
            if device != "cpu":
                import cupy

                cupy.cuda.runtime.deviceSynchronize()
            times.append(time.perf_counter() - started)
            started = time.perf_counter()

    is_whole = sorted(np.concatenate(order).tolist()) == list(range(len(paths)))
    problems = ["the epoch does not have each file once"] * (not is_whole)
    for batch in held:
        images = batch.images if device == "cpu" else batch.images.to_host()
        for index, image in zip(batch.indices[::_STRIDE], images[::_STRIDE], strict=True):
            if not np.array_equal(image, _by_pillow(paths[index])):
                problems.append(f"{paths[index]}: its values are not Pillow's")
    return {"files": len(paths), "seconds": times[1], "whole_seconds": times[0], "problems": problems[:8]}


class _Photos:
    def __init__(self, paths: list[str]) -> None:
        from torchvision import transforms

        steps = transforms.Resize(_SHORTER), transforms.CenterCrop(_SIDE), transforms.ToTensor()
        self._paths, self._transform = paths, transforms.Compose([*steps, transforms.Normalize(_MEAN, _STD)])

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Any:
        return self._transform(Image.open(self._paths[index]).convert("RGB"))


def time_peers(paths: list[str], device: str, cores: int) -> dict[str, Any]:
    """The DataLoader's figures, with torchvision's within. One process, as importing takes seconds."""
    import torch

    # Whole rounds, so that no worker idles at the end of what is only a part of an epoch.
    paths = paths[: len(paths) // (cores * _BATCH) * cores * _BATCH or None]
    torch.zeros(1, device=device)
    loader = torch.utils.data.DataLoader(
        _Photos(paths), _BATCH, num_workers=cores, pin_memory=device != "cpu"
    )
    batches, first = iter(loader), None
    started = time.perf_counter()
    for _ in range(len(loader)):
        images = next(batches).to(device, non_blocking=True)
        first = images if first is None else first
    _wait(device)
    figures: dict[str, Any] = {"files": len(paths), "seconds": time.perf_counter() - started, "problems": []}
    del batches

    try:
        figures["torchvision"] = {"files": len(paths), "seconds": _time_torchvision(paths, device)}
        (ours,) = _ours(paths[:_BATCH], device)
        if not torch.equal(torch.from_dlpack(ours.images), first):
            figures["problems"].append("its first batch and gpuproc's differ")
    except Exception:  # The DataLoader's time still stands.
        figures["problems"].append(traceback.format_exc(limit=-3))
    return figures


def _time_torchvision(paths: list[str], device: str) -> float:
    """Its pixels are not Pillow's, so they are not compared."""
    import torch
    from torchvision.io import decode_jpeg, read_file
    from torchvision.transforms.v2 import functional

    def make(batches: list[list[str]]) -> None:
        for batch in batches:
            images = decode_jpeg([read_file(path) for path in batch], device=device)
            scaled = [functional.resize(image, [_SHORTER], antialias=True) for image in images]
            middles = torch.stack([functional.center_crop(image, [_SIDE, _SIDE]) for image in scaled])
            functional.normalize(middles.float().div_(255), _MEAN, _STD, inplace=True)
        _wait(device)

    batches = [paths[first : first + _BATCH] for first in range(0, len(paths), _BATCH)]
    make(batches[:1])
    started = time.perf_counter()
    with ThreadPoolExecutor(_PEER_THREADS) as pool:
        list(pool.map(make, [batches[first::_PEER_THREADS] for first in range(_PEER_THREADS)]))
    return time.perf_counter() - started


def _wait(device: str) -> None:
    if device != "cpu":
        import torch

        torch.cuda.synchronize()


def main(who: str, folder: str, files: str, device: str, cores: str) -> None:
    paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder))[: int(files)]]
    print(json.dumps({"gpuproc": time_gpuproc, "peers": time_peers}[who](paths, device, int(cores))))


if __name__ == "__main__":
    main(*sys.argv[1:])
