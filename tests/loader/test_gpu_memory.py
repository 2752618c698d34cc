"""The loader takes little of the GPU's memory, and gives way when the model takes the rest."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

import gpuproc
from gpuproc.engine.gpu import lanes
from gpuproc.loader import epochs, image_buffer
from tests.samples.data_sets import photo, write

pytestmark = pytest.mark.usefixtures("here")
IMAGES = [photo(seed, (64, 64)) for seed in range(300)]
OPTIONS = {"batch_size": 20, "device": "cuda", "on_error": "skip", "workers": 2}
BATCH_BYTES = 20 * 64 * 64 * 4


@pytest.fixture(autouse=True)
def files(here, monkeypatch):
    monkeypatch.setattr(image_buffer, "_PIECE_BYTES", 32 << 10)  # In proportion to these small images.
    write("in", {f"{number:03}.npy": image for number, image in enumerate(IMAGES)})


def check(batches):
    """Each batch is kept until the next has come, as in a training loop."""
    seen = []
    for batch in batches:
        expected = np.array([IMAGES[index] for index in batch.indices], np.float32) / np.float32(255)
        assert np.array_equal(batch.images.to_host()[:, 0], expected)
        seen += batch.indices.tolist()
    assert seen == list(range(len(IMAGES)))


def test_the_default_is_small_however_much_is_free(emulated_gpu, monkeypatch):
    monkeypatch.setattr(lanes, "LOADER_BYTES", 600_000)
    with gpuproc.batches("in", **OPTIONS) as loader:
        check(loader)
    assert emulated_gpu.peak < 600_000 + 3 * BATCH_BYTES < 300 * 64 * 128


def test_it_goes_on_when_the_model_takes_all_that_is_free(emulated_gpu):
    def squeezed(loader):
        held = []
        for number, batch in enumerate(loader):
            if number == 0:
                emulated_gpu.capacity = 5 * BATCH_BYTES
            held = [batch, *held[:2]]  # More batches than before need more memory.
            yield batch

    with gpuproc.batches("in", memory=3_000_000, **OPTIONS) as loader:
        check(squeezed(loader))
        check(loader)
        assert not loader.skipped


@pytest.mark.parametrize("buckets", [None, [(64, 64), (32, 32)]])
def test_images_that_were_read_ahead_are_given_up_and_come_again_with_the_same_draws(emulated_gpu, buckets):
    def epoch(device, after_the_first=lambda: None):
        steps, made = [gpuproc.RandomFlip(), gpuproc.RandomCrop(64, padding=4)], []
        options = OPTIONS | {"device": device, "shuffle": True, "buckets": buckets, "memory": 6_000_000}
        with gpuproc.batches("in", steps, **options) as loader:
            for batch in loader:
                images = batch.images if device == "cpu" else batch.images.to_host()
                made.append((batch.indices.tolist(), images.tobytes()))
                if len(made) == 1:
                    after_the_first()
            assert not loader.skipped
        return made

    def squeeze():
        time.sleep(0.5)  # It reads ahead meanwhile.
        emulated_gpu.capacity = 3 * BATCH_BYTES

    assert epoch("cuda", squeeze) == epoch("cpu")


def test_no_file_is_skipped_because_the_gpu_was_full_for_a_while(emulated_gpu, monkeypatch):
    emulated_gpu.capacity, waits = 1000, []

    def wait(seconds):
        waits.append(seconds)
        emulated_gpu.capacity = 1000 if len(waits) < 5 else 1 << 30

    monkeypatch.setattr(epochs, "time", SimpleNamespace(sleep=wait))
    with gpuproc.batches("in", **OPTIONS) as loader:
        check(loader)
        assert len(waits) >= 5 and not loader.skipped


def test_a_gpu_that_stays_full_is_an_error_and_not_a_bad_file(emulated_gpu, monkeypatch):
    emulated_gpu.capacity = 1000
    monkeypatch.setattr(epochs, "SECONDS_A_TRY", 0)
    with gpuproc.batches("in", **OPTIONS) as loader, pytest.raises(gpuproc.FatalError, match="much free"):
        next(loader)
