"""torchvision as the reference for the random steps, and ways to run those steps."""

from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpuproc.core.spec import Spec
from gpuproc.cuda import probe
from gpuproc.cuda.lane import Lane
from gpuproc.ops.step import Operands, device_bytes
from gpuproc.samples.images import ImageInfo
from gpuproc.samples.kinds import Kind
from tests.support import upload_table


@cache
def torchvision_transforms():
    """`torchvision.transforms.v2`. The test is skipped if it is not installed."""
    torch = pytest.importorskip("torch")
    if (found := find_spec("torchvision")) is None:
        pytest.skip("needs torchvision")
    # Beside another build of PyTorch its compiled library does not load. Importing it then fails, only
    # because two operators of that library are missing, and the transforms do not use them.
    for library in Path(found.origin).parent.glob("_C*.so"):
        with suppress(OSError):
            torch.ops.load_library(library)
    for name in "nms", "qnms":
        if not hasattr(torch.ops.torchvision, name):
            torch.library.define(
                f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
            )
    return import_module("torchvision.transforms.v2")


def pictures(count, channels=(3,), seed=0):
    """Noise in many sizes. Each has its own range of levels, so that histograms differ."""
    random = np.random.default_rng(seed)
    shapes = [(25 + 7 * index % 23, 26 + 11 * index % 37, *channels) for index in range(count)]
    return [
        (random.random(shape) ** random.uniform(0.5, 3) * random.integers(60, 220) + index % 36).astype("u1")
        for index, shape in enumerate(shapes)
    ]


def on_pillow(function, image, *arguments, **options):
    return np.asarray(function(Image.fromarray(image), *arguments, **options))


def augmented(step, images, device, kind=None):
    """Image i with the draws of position i. On the GPU they are one batch, in their declared memory."""
    specs = [Spec.of(image) for image in images]
    step = step.bind(ImageInfo.of(specs[0], kind or Kind()))
    drawn = [step.drawn(position) for position in range(len(images))]
    declared = [each.outputs(spec) for each, spec in zip(drawn, specs, strict=True)]
    if device == "cpu":
        made = [each.cpu(image).images[0] for each, image in zip(drawn, images, strict=True)]
    else:
        gpu = probe.open_gpu(0)
        size = sum(device_bytes(step, *each) for each in zip(specs, declared, strict=True))
        lane = Lane(gpu, gpu.new_stream(), arena := gpu.allocate(size))
        gpu.fill(arena.ptr, 0xA5, size, lane.stream)
        values = np.array([each.values(spec) for each, spec in zip(drawn, specs, strict=True)], np.float64)
        sources = upload_table(images)
        (table,) = step.cuda(lane, Operands(sources, values)).images
        lane.wait()
        made = [lane.image_of(table, row).to_host() for row in range(len(images))]
    assert [[Spec.of(image)] for image in made] == declared
    return made
