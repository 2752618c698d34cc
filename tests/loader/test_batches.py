"""`gpuproc.batches`. Expected pixels are Pillow's, and the arithmetic is torchvision's, written out."""

import gc
import re
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuproc
from gpuproc.engine import engine
from gpuproc.loader import image_buffer as shelf
from tests.cli.archives import write_tar, write_zip
from tests.cli.corpus import noise
from tests.test_imports import loaded_by

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def write(folder, count, shape=lambda index: (5, 7, 3), extension=".png"):
    folder.mkdir(exist_ok=True)
    paths = [str(folder / f"{index:04}{extension}") for index in range(count)]
    for index, path in enumerate(paths):
        Image.fromarray(noise(index, shape(index))).save(path)
    return paths


def host(batch):
    return batch.images if isinstance(batch.images, np.ndarray) else batch.images.to_host()


def joined(loader):
    batches = list(loader)
    return np.concatenate([host(each) for each in batches]), [each.indices.tolist() for each in batches]


def flat(loader):
    return [index for batch in loader for index in batch.indices.tolist()]


def pixels(paths, indices):
    return np.stack([np.asarray(Image.open(paths[index])) for index in indices])


def normalised(stored, white, mean, std):
    return (stored.astype("f4") / np.float32(white) - np.array(mean, "f4")) / np.array(std, "f4")


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_photographs_are_scaled_cut_and_normalised(tmp_path, device, layout, dtype):
    paths = write(tmp_path, 7, lambda index: (60 + 3 * index, 80 - 5 * index, 3), ".jpg")
    expected = []
    for image in map(Image.open, paths):
        width, height = (side * 52 // min(image.size) for side in image.size)
        left, top = round((width - 49) / 2), round((height - 45) / 2)
        expected.append(image.resize((width, height), Image.BILINEAR).crop((left, top, left + 49, top + 45)))
    expected = normalised(np.stack(expected), 255, MEAN, STD).astype(dtype)
    steps = gpuproc.Resize(shorter=52, filter="bilinear"), gpuproc.Crop((49, 45))
    loader = gpuproc.batches(paths, steps, 3, MEAN, STD, dtype, layout, device=device)
    images, indices = joined(loader)
    assert (len(loader), indices, images.dtype) == (3, [[0, 1, 2], [3, 4, 5], [6]], dtype)
    assert np.array_equal(images, expected.transpose(0, 3, 1, 2) if layout == "nchw" else expected)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("stored", "white", "dtype"),
    [("u1", 255, np.uint8), ("u1", 255, "float32"), ("u2", 65535, np.float32), ("u2", 65535, "float16")],
)
def test_types_and_channels(tmp_path, device, channels, stored, white, dtype):
    arrays = np.stack([noise(index, (5, 9, channels), stored) for index in range(2)])
    for index, array in enumerate(arrays):
        np.save(tmp_path / f"{index}.npy", array)
    images, _ = joined(gpuproc.batches(tmp_path, dtype=dtype, device=device))
    expected = arrays if dtype is np.uint8 else normalised(arrays, white, 0, 1).astype(dtype)
    assert images.dtype == dtype
    assert np.array_equal(images, expected.transpose(0, 3, 1, 2))


def test_float16_is_rounded_as_numpy_does(tmp_path, device):
    halves = np.arange(0x7C00, dtype="u2").view("f2").astype("f4")
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    values = [halves, ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, np.float32(np.inf))]
    values = np.stack([*values, -ties, np.resize(np.array([np.nan, np.inf, -1e30, 1e-30], "f4"), len(ties))])
    np.save(tmp_path / "a.npy", values)
    images, _ = joined(gpuproc.batches(tmp_path, dtype="float16", device=device))
    with np.errstate(over="ignore"):
        assert np.array_equal(images[0, 0], values.astype("f2"), equal_nan=True)


def test_batches_that_are_held_outlive_their_loader(tmp_path, device, monkeypatch):
    monkeypatch.setattr(shelf, "_PIECE_BYTES", 1000)
    paths = write(tmp_path, 60, lambda _: (15, 17, 3))
    options = {"dtype": "uint8", "layout": "nhwc", "shuffle": True, "device": device, "workers": 2}
    with gpuproc.batches(paths, batch_size=7, **options) as loader:
        held = [*loader, *loader]
    assert len(held) == 18
    for batch in held:
        assert np.array_equal(host(batch), pixels(paths, batch.indices))


def test_a_batch_may_be_larger_than_the_memory_for_working_ahead(tmp_path, device, monkeypatch):
    monkeypatch.setattr(engine, "KEPT_BYTES", 4000)
    paths = write(tmp_path, 16, lambda _: (15, 17, 3))
    images, _ = joined(gpuproc.batches(paths, dtype="uint8", layout="nhwc", device=device))
    assert np.array_equal(images, pixels(paths, range(16)))


def test_each_loop_is_the_next_epoch_and_any_can_be_had_again(tmp_path):
    paths = write(tmp_path, 16)
    loader = gpuproc.batches(paths, batch_size=5, shuffle=True, seed=3, device="cpu")
    first, second = flat(loader), flat(loader)
    assert sorted(first) == sorted(second) == list(range(16))
    assert first != second != sorted(second)
    assert flat(gpuproc.batches(paths, shuffle=True, seed=3, epoch=1, device="cpu")) == second
    assert flat(gpuproc.batches(paths, shuffle=True, seed=4, device="cpu")) not in (first, second)
    loader.set_epoch(0)
    assert [*next(loader).indices, *next(loader).indices, *flat(loader)] == first
    assert loader.epoch == 1


def test_epochs_share_one_engine_which_ends_with_the_loader(tmp_path, device, monkeypatch):
    made, make = [], engine.Engine._new_resources
    monkeypatch.setattr(engine.Engine, "_new_resources", lambda *a, **k: made.append(1) or make(*a, **k))
    before = set(threading.enumerate())
    loader = gpuproc.batches(write(tmp_path, 20), batch_size=8, device=device, workers=2)
    assert [flat(loader) for _ in range(3)] == [list(range(20))] * 3
    assert len(made) == 1
    started = [each for each in set(threading.enumerate()) - before if each.name == "gpuproc-fork-server"]
    assert started
    del loader
    assert not any(thread.is_alive() for thread in started)


def test_leaving_a_loop_gives_the_memory_back(tmp_path, emulated_gpu):
    gc.disable()
    try:
        for batch in gpuproc.batches(write(tmp_path, 12), batch_size=2, device="cuda"):  # noqa: B007
            break
        assert emulated_gpu.allocated == 2 * 3 * 5 * 7 * 4
        del batch
        assert emulated_gpu.allocated == 0
    finally:
        gc.enable()


def test_an_epoch_that_is_left_early_does_not_disturb_the_next(tmp_path, device, monkeypatch):
    monkeypatch.setattr(engine, "KEPT_BYTES", 20_000)
    paths = write(tmp_path, 80)
    with gpuproc.batches(paths, (), 4, dtype="uint8", layout="nhwc", shuffle=True, device=device) as loader:
        early = [next(iter(loader)) for _ in range(3)]
        whole = list(loader)
    assert sorted(flat(whole)) == list(range(80))
    assert all(np.array_equal(host(batch), pixels(paths, batch.indices)) for batch in early + whole)


def test_a_pass_that_was_overtaken_says_so(tmp_path, device):
    loader = gpuproc.batches(write(tmp_path, 6), batch_size=2, device=device)
    for ending in (lambda: flat(loader)), loader.close:
        next(earlier := iter(loader))
        ending()
        with pytest.raises(gpuproc.UsageError, match="ended by a later one or by close"):
            next(earlier)
    assert flat(loader) == list(range(6))


@pytest.mark.parametrize(
    ("drop_last", "shares"),
    [(False, [[0, 3, 6, 9], [1, 4, 7, 0], [2, 5, 8, 1]]), (True, [[0, 3], [1, 4], [2, 5]])],
)
def test_ranks_take_equal_shares(tmp_path, drop_last, shares):
    paths, options = write(tmp_path, 10), {"world_size": 3, "drop_last": drop_last, "device": "cpu"}
    loaders = [gpuproc.batches(paths, batch_size=2, rank=rank, **options) for rank in range(3)]
    assert [flat(loader) for loader in loaders] == shares
    assert [2 * len(loader) for loader in loaders] == list(map(len, shares))
    shuffled = [flat(gpuproc.batches(paths, (), 1, shuffle=True, rank=rank, **options)) for rank in range(3)]
    assert len({index for share in shuffled for index in share}) == 10 - drop_last


def test_a_bad_file_raises_after_the_batches_before_it(tmp_path, device):
    paths, seen = write(tmp_path, 9), []
    Path(paths[5]).write_bytes(Path(paths[5]).read_bytes()[:60])
    with pytest.raises(gpuproc.InputError, match=re.escape(paths[5])):
        for batch in gpuproc.batches(paths, batch_size=2, device=device):
            seen += batch.indices.tolist()
    assert seen == [0, 1, 2, 3]


def test_skipped_files_are_reported_once_and_batches_stay_full(tmp_path, device):
    paths = write(tmp_path, 9)
    Path(paths[0]).unlink()
    Path(paths[5]).write_bytes(Path(paths[5]).read_bytes()[:60])
    loader = gpuproc.batches(paths, (), 3, dtype="uint8", layout="nhwc", on_error="skip", device=device)
    with pytest.warns(RuntimeWarning) as said:
        (images, indices), _ = joined(loader), joined(loader)
    assert indices == [[1, 2, 3], [4, 6, 7], [8]]
    assert np.array_equal(images, pixels(paths, [1, 2, 3, 4, 6, 7, 8]))
    assert list(loader.skipped) == [paths[0], paths[5]]
    assert {each.filename for each in said} == {__file__}
    assert [str(each.message) for each in said] == [": ".join(each) for each in loader.skipped.items()]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("gone", "share"), [([0, 4], [2, 6, 8, 2, 6]), ([0, 2, 4, 6], [8] * 5)])
def test_a_rank_makes_up_for_what_it_skips(tmp_path, device, gone, share):
    paths = write(tmp_path, 10)
    for index in gone:
        Path(paths[index]).write_text("no image")
    options = {"dtype": "uint8", "layout": "nhwc", "on_error": "skip", "world_size": 2, "device": device}
    images, indices = joined(gpuproc.batches(paths, batch_size=4, **options))
    assert indices == [share[:4], share[4:]]
    assert np.array_equal(images, pixels(paths, share))
    with pytest.raises(gpuproc.InputError, match="no file can be read"):
        list(gpuproc.batches([paths[index] for index in gone], **options))


@pytest.mark.parametrize("pack", [write_tar, write_zip])
def test_archives(tmp_path, device, pack):
    paths, archive = write(tmp_path / "in", 6), tmp_path / f"all.{pack.__name__[-3:]}"
    pack(archive, {"cats/0.cls": b"0"} | {f"cats/{n}.png": Path(paths[n]).read_bytes() for n in range(6)})
    loader = gpuproc.batches(archive, dtype="uint8", layout="nhwc", shuffle=True, device=device)
    images, (indices,) = joined(loader)
    assert list(loader.paths) == [f"{archive}/cats/{number}.png" for number in range(6)]
    assert indices != sorted(indices) == list(range(6))
    assert np.array_equal(images, pixels(paths, indices))


RGB = noise(0, (6, 8, 3))


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        ([RGB, noise(1, (3, 20, 3))], {}, "20 x 3, 3-channel uint8, and .*0.npy as 8 x 6"),
        ([RGB, RGB[..., 0]], {"on_error": "skip"}, "1-channel"),
        ([RGB[..., 0], noise(1, (6, 8, 4))], {}, "4-channel"),
        ([RGB, noise(1, (9, 9), np.uint16)], {"dtype": "uint8"}, "uint16"),
        ([RGB, RGB.astype("f8") / 255], {}, "float64"),
        ([RGB[..., 0], RGB], {"mean": MEAN}, r"1 channel\(s\), and mean and std are for 3"),
        ([RGB.astype("u2")] * 2, {"dtype": "uint8"}, "uint16 pixels do not make a uint8 batch"),
        ([RGB.astype("i2")] * 2, {}, "int16 pixels do not make a float32 batch"),
    ],
)
def test_the_advice_for_images_that_make_no_batch_works(tmp_path, device, arrays, options, cause):
    for index, array in enumerate(arrays):
        np.save(tmp_path / f"{index}.npy", array)
    with pytest.raises(gpuproc.InputError, match=cause) as caught:
        list(gpuproc.batches(tmp_path, device=device, **options))
    steps = eval(str(caught.value).partition("end the steps with ")[2])
    images, _ = joined(gpuproc.batches(tmp_path, steps, device=device, **options))
    assert images.shape == (2, 3, 6, 8)


def test_a_mean_on_the_scale_of_the_stored_values_is_refused(tmp_path):
    with pytest.raises(gpuproc.InputError, match="divide mean and std by 255"):
        list(gpuproc.batches(write(tmp_path, 1), mean=(124, 116, 104), std=58, device="cpu"))


def test_what_steps_find_in_the_pixels_is_passed_on(tmp_path, device):
    for name, value in ("a", 0.25), ("b", 2), ("c", 0.75), ("d", np.nan):
        np.save(tmp_path / f"{name}.npy", np.full((2, 2), value, "f4"))
    step = gpuproc.Convert(type="uint8")
    expected = list(gpuproc.run(tmp_path, step, device="cpu"))
    with pytest.warns(RuntimeWarning) as said:
        images, _ = joined(gpuproc.batches(tmp_path, step, dtype="uint8", on_error="skip", device=device))
    assert images[:3, 0, 0, 0].tolist() == [64, 255, 191]
    remarks = [f"{each.input}: {text}" for each in expected for text in (*each.warnings, each.error) if text]
    assert [str(each.message) for each in said] == remarks


def test_a_file_that_a_step_refuses_by_its_pixels_is_skipped(tmp_path, device):
    np.save(tmp_path / "a.npy", RGB)
    np.save(tmp_path / "b.npy", RGB[..., [0, 0, 0]])
    loader = gpuproc.batches(tmp_path, gpuproc.Convert(encoding="raw"), on_error="skip", device=device)
    with pytest.warns(RuntimeWarning, match="a.npy"):
        assert flat(loader) == [1]


def test_the_warnings_of_a_file_are_passed_on(tmp_path, device):
    paths = write(tmp_path, 3)
    data = Path(paths[1]).read_bytes()
    Path(paths[1]).write_bytes(data[:-12])  # All but the chunk that ends a PNG.
    with pytest.warns(RuntimeWarning) as said:
        assert flat(gpuproc.batches(paths, device=device)) == [0, 1, 2]
    assert [str(each.message).partition(": ")[0] for each in said] == [str(paths[1])]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size is a whole number from 1"),
        ({"dtype": "bfloat16"}, "dtype is one of float32, float16, uint8"),
        ({"dtype": float}, "dtype is one of"),
        ({"layout": "chw"}, "layout is nchw or nhwc"),
        ({"dtype": "uint8", "mean": 0.5}, "leave out mean and std"),
        ({"std": (1, 0, 1)}, "std must be above 0"),
        ({"mean": "imagenet"}, "mean is a finite number"),
        ({"mean": np.nan}, "mean is a finite number"),
        ({"mean": MEAN, "std": (1, 1)}, "mean has 3 values, and std has 2"),
        ({"seed": -1}, "seed is a whole number from 0"),
        ({"epoch": 0.5}, "epoch is a whole number from 0"),
        ({"rank": 2, "world_size": 2}, "rank is a whole number from 0 to 1"),
        ({"on_error": "ignore"}, "on_error is raise or skip"),
        ({"drop_last": True}, "drop_last leaves no batch of 256"),
        ({"steps": gpuproc.MinMax()}, "one image of each input"),
        ({"steps": gpuproc.Reproject(gpuproc.Rig(1, 1))}, "one image of each input"),
        ({"steps": gpuproc.RandomResizedCrop(9), "max_pixels": 80}, "over the limit"),
    ],
)
def test_options_that_cannot_work_are_refused_at_once(tmp_path, options, message):
    with pytest.raises(gpuproc.UsageError, match=message):
        gpuproc.batches(write(tmp_path, 1), **options)


def test_no_framework_is_imported(tmp_path):
    write(tmp_path, 2)
    code = (
        "import gpuproc\nassert len(list(gpuproc.batches('.', gpuproc.RandomResizedCrop(4), device='cpu')))"
    )
    assert loaded_by(code, tmp_path) & {"torch", "jax", "cupy"} == set()


@pytest.mark.real_gpu
def test_cupy_and_pytorch_share_a_batch(tmp_path):
    import cupy

    paths = write(tmp_path, 4)
    expected = normalised(pixels(paths, range(4)), 255, 0, 1).transpose(0, 3, 1, 2)
    (batch,) = gpuproc.batches(paths, device="cuda")
    for array in cupy.asarray(batch.images), cupy.from_dlpack(batch.images):
        assert array.data.ptr == batch.images.ptr and array.flags.c_contiguous
        assert np.array_equal(array.get(), expected)
    torch = pytest.importorskip("torch")
    tensor = torch.from_dlpack(batch.images)
    del batch, array
    list(gpuproc.batches(paths, mean=1, device="cuda"))
    assert tensor.is_contiguous()
    assert np.array_equal(tensor.cpu().numpy(), expected)
