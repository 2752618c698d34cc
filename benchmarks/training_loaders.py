"""Time a warm epoch of one loader of augmented batches, and print its figures as one line of JSON."""

import argparse
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import torch

import gpuproc

_SIDE = 224
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The model is warm after a few steps, so the rest of the first epoch only warms the loader.
_WARMING_STEPS = 10
_CHECKED_IMAGES = 8

# Each call gives the batches of one more epoch, as PyTorch's tensors.
Epoch = Callable[[], Iterator[Any]]


def _dali(paths: list[str], batch_size: int, augments: bool, hardware_share: float) -> Epoch:
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.auto_aug import rand_augment
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    @pipeline_def(
        batch_size=batch_size,
        num_threads=len(os.sched_getaffinity(0)),
        device_id=0,
        prefetch_queue_depth=3,
        enable_conditionals=augments,
    )
    def pipeline():  # type: ignore[no-untyped-def]  # DALI rewrites this function from its source.
        files, _ = fn.readers.file(files=paths, random_shuffle=True, name="files")
        images = fn.decoders.image_random_crop(
            files,
            device="mixed",
            random_area=[0.08, 1],
            hw_decoder_load=hardware_share,
            preallocate_width_hint=1500,
            preallocate_height_hint=1500,
        )
        images = fn.resize(images, size=[_SIDE, _SIDE], interp_type=types.INTERP_TRIANGULAR)
        if augments:
            images = rand_augment.rand_augment(images, n=2, m=9, shape=[_SIDE, _SIDE])
        return fn.crop_mirror_normalize(
            images, mirror=fn.random.coin_flip(), mean=[255 * m for m in _MEAN], std=[255 * s for s in _STD]
        )

    loader = DALIGenericIterator(pipeline(), ["images"], reader_name="files", auto_reset=True)
    return lambda: (batch[0]["images"] for batch in loader)


def _ours(paths: list[str], batch_size: int, augments: bool, device: str, **options: Any) -> Any:
    steps = [
        gpuproc.Convert(channels="rgb", type="uint8"),
        gpuproc.RandomResizedCrop(_SIDE),
        gpuproc.RandomFlip(),
    ]
    if augments:
        steps.append(gpuproc.RandAugment())
    return gpuproc.batches(paths, steps, batch_size, _MEAN, _STD, shuffle=True, device=device, **options)


def _trainer(device: str) -> Callable[[Any], None]:
    from torchvision.models import resnet50

    torch.backends.cudnn.benchmark = True
    model = resnet50().to(device).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def step(images: Any) -> None:
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            model(images.contiguous(memory_format=torch.channels_last)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def _time(epoch: Epoch, step: Callable[[Any], object], device: str) -> tuple[int, float, Any]:
    """Return the number of images in the second epoch, its seconds, and a copy of its first few images."""
    for is_timed in False, True:
        started, count = time.perf_counter(), 0
        for number, images in enumerate(epoch()):
            if number == 0:
                first = images[:_CHECKED_IMAGES].clone()
            if is_timed or number < _WARMING_STEPS:
                step(images)
            count += len(images)
        if device == "cuda":
            torch.cuda.synchronize()
    return count, time.perf_counter() - started, first.cpu()


def picture_problems(images: Any) -> list[str]:
    """Check that these are normalised 8-bit pictures of the right size, which any loader must give."""
    if images.shape[1:] != (3, _SIDE, _SIDE) or images.dtype != torch.float32:
        return [f"its images are {images.dtype} of shape {tuple(images.shape[1:])}"]
    mean, std = (torch.tensor(values)[:, None, None] for values in (_MEAN, _STD))
    levels = (images * std + mean) * 255
    if not torch.allclose(levels, levels.round().clamp(0, 255), atol=0.01):
        return ["its values are not normalised 8-bit levels"]
    return ["its images are flat"] * bool(levels.std(dim=(2, 3)).max() < 1)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    paths = [os.path.join(options.folder, name) for name in sorted(os.listdir(options.folder))]
    size, augments, device = options.batch_size, options.randaugment, options.device
    with ExitStack() as stack:
        if options.loader == "dali":
            epoch = _dali(paths, size, augments, options.hardware_share)
        elif options.loader == "gpuproc":
            loader = stack.enter_context(_ours(paths, size, augments, device))
            epoch = lambda: (torch.from_dlpack(batch.images) for batch in loader)  # noqa: E731
        else:
            noise = torch.randn(size, 3, _SIDE, _SIDE, device=device)
            epoch = lambda: (noise for _ in range(len(paths) // size))  # noqa: E731
        count, seconds, first = _time(epoch, _trainer(device) if options.model else len, device)

    problems = [f"the epoch has {count:,} images, not {len(paths):,}"] * (count != len(paths))
    if options.loader != "none":
        problems += picture_problems(first)
    if options.loader == "gpuproc" and not options.model:
        # The order and the draws depend on the seed and the epoch, and not on the size of a batch.
        with _ours(paths, len(first), augments, "cpu", epoch=1, workers=2) as on_cpu:
            if not torch.allclose(first, torch.from_dlpack(next(on_cpu).images), atol=1e-5):
                problems.append("its first images differ from the CPU path's")
    return {"files": count, "seconds": seconds, "problems": problems}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loader", choices=["gpuproc", "dali", "none"], help="none repeats one batch.")
    parser.add_argument("folder", help="JPEG files that fill a whole number of batches.")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--randaugment", action="store_true", help="Add it after the random crop and flip.")
    parser.add_argument("--model", action="store_true", help="Train ResNet-50 on every batch.")
    parser.add_argument("--hardware-share", type=float, default=0.65, help="DALI's hw_decoder_load.")
    print(json.dumps(measure(parser.parse_args())))


if __name__ == "__main__":
    main()
