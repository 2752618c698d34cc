"""PyTorch's tensors and ranks, and what is said about torchvision's transforms."""

import numpy as np
import pytest

import gpuproc
from tests.cli.corpus import noise
from tests.loader.support import host, pictures, save
from tests.ops.augment.reference import torchvision_transforms

torch = pytest.importorskip("torch")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.real_gpu)]


@pytest.fixture(params=DEVICES)
def place(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs PyTorch for CUDA")
    return request.param


def test_every_field_is_a_tensor_with_the_same_values(tmp_path, place):
    paths = pictures(tmp_path / "in", 3)
    for number, text in enumerate(["", "1 .5 .5 .5 .5", "2 .5 .5 .4 .4\n3 .5 .5 .9 .9"]):
        save(tmp_path / f"masks/{number:03}.png", noise(number, (6, 8)) % 4)
        (tmp_path / f"in/{number:03}.txt").write_text(text)
    options = {"labels": [4, 5, 6], "members": {"mask": tmp_path / "masks", "boxes": ".txt"}}
    (plain,) = gpuproc.batches(paths, gpuproc.RandomFlip(), device="cpu", **options)
    (batch,) = gpuproc.batches(paths, gpuproc.RandomFlip(), device=place, framework="torch", **options)
    pairs = [
        (getattr(batch, name), getattr(plain, name)) for name in ("images", "labels", "masks", "transforms")
    ]
    pairs += zip(batch.boxes + batch.box_labels, plain.boxes + plain.box_labels, strict=True)
    for tensor, array in pairs:
        assert type(tensor) is torch.Tensor and tensor.device.type == place
        np.testing.assert_array_equal(tensor.cpu().numpy(), array, strict=True)
    assert batch.labels.dtype == batch.masks.dtype == torch.int64
    assert (batch.indices.device.type, [paths[index] for index in batch.indices]) == ("cpu", paths)


def test_soft_labels_are_the_same_as_tensors(tmp_path, place):
    paths, options = pictures(tmp_path, 4), {"steps": gpuproc.MixUp(num_classes=3), "labels": [0, 2, 2, 1]}
    (plain,) = gpuproc.batches(paths, device="cpu", **options)
    (batch,) = gpuproc.batches(paths, device=place, framework="torch", **options)
    np.testing.assert_array_equal(batch.labels.cpu().numpy(), plain.labels, strict=True)
    np.testing.assert_array_equal(batch.images.cpu().numpy(), plain.images)


@pytest.mark.real_gpu
def test_batches_are_ready_on_the_stream_that_takes_them(tmp_path):
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch for CUDA")
    paths, options = pictures(tmp_path, 40, lambda _: (64, 64, 3)), {"batch_size": 4, "labels": range(40)}
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        loader = gpuproc.batches(paths, device="cuda", framework="torch", **options)
        sums = [batch.images + batch.labels[:, None, None, None] for batch in loader]
    stream.synchronize()
    for made, plain in zip(sums, gpuproc.batches(paths, device="cpu", **options), strict=True):
        assert np.array_equal(
            made.cpu().numpy(), plain.images + plain.labels.astype("f4")[:, None, None, None]
        )


def test_a_gpu_that_pytorch_cannot_use_is_refused(tmp_path, gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    loader = gpuproc.batches(pictures(tmp_path, 1), device="cuda", framework="torch")
    for _ in range(2):
        with pytest.raises(gpuproc.UsageError, match='give device="cpu"'):
            list(loader)


def test_rank_auto_is_alone_unless_a_launcher_says_otherwise(tmp_path, monkeypatch):
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    assert len(gpuproc.batches(pictures(tmp_path, 3), batch_size=1, rank="auto")) == 3
    with pytest.raises(gpuproc.UsageError, match="leave the other"):
        gpuproc.batches(tmp_path, rank="auto", world_size=2)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(gpuproc.UsageError, match="init_process_group"):
        gpuproc.batches(tmp_path, rank="auto")


def test_what_is_no_step_is_refused_with_what_to_use(tmp_path):
    v2 = torchvision_transforms()
    cases = [
        (v2.RandomHorizontalFlip(), r"RandomHorizontalFlip of torchvision .* use gpuproc\.RandomFlip$"),
        (v2.ColorJitter(0.1), r"use gpuproc\.ColorJitter$"),
        (v2.CenterCrop(4), r"use gpuproc\.Crop"),
        (v2.Normalize([0], [1]), "the options mean and std"),
        (v2.Compose([v2.ToImage()]), "a list of gpuproc's steps"),
        (lambda image: image, "<lambda> cannot be a step.* call it on the images"),
        (gpuproc.RandomFlip, r"make one, as in gpuproc\.RandomFlip\("),
        (gpuproc.resize, r"make one, as in gpuproc\.Resize\("),
    ]
    for step, message in cases:
        for steps in step, [gpuproc.Convert(), step]:
            with pytest.raises(gpuproc.UsageError, match=message):
                gpuproc.batches(pictures(tmp_path, 1), steps)
        with pytest.raises(gpuproc.UsageError, match=message):
            gpuproc.RandomApply([step])


@pytest.mark.parametrize("nests", [False, True])
def test_erasing_fills_with_the_normalised_value(tmp_path, device, nests):
    path = save(tmp_path / "a.png", np.full((20, 20, 3), 255, np.uint8))
    step = gpuproc.RandomErasing(1, (0.2, 0.3))
    step = gpuproc.RandomChoice([gpuproc.RandomApply(step, 1)]) if nests else step
    (batch,) = gpuproc.batches(path, step, mean=(0.2, 0.4, 0.6), std=0.25, device=device)
    np.testing.assert_allclose(host(batch.images).min((0, 2, 3)), 0, atol=0.01)
    (batch,) = gpuproc.batches(path, step, dtype="uint8", device=device)
    assert host(batch.images).min() == 0
