"""What the indices, paths and values of a batch stand for."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuproc
from tests.cli.archives import write_tar
from tests.cli.corpus import noise

VALUES = {"a.png": 1, "b.pgm": 2, "c.png": 3, "more/d.png": 4, "more/e.png": 5, "t.tar/f.png": 1}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("more").mkdir()
    Path("empty").mkdir()
    for name, value in list(VALUES.items())[:-1]:
        Image.new("L", (4, 4), value).save(name)
    write_tar(Path("t.tar"), {"f.png": Path("a.png").read_bytes()})


def host(images):
    return images if isinstance(images, np.ndarray) else images.to_host()


@pytest.mark.parametrize(
    ("given", "include", "added", "indices"),
    [
        (["a.png", "b.pgm", "c.png", "a.png"], "*.png", [], [0, 2, 3]),
        (["a.png", "empty", "c.png"], (), [], [0, 2]),
        (["more", "c.png", "b.pgm"], (), ["more/d.png", "more/e.png"], [1, 2, 3, 4]),
        (
            ["t.tar", "b.pgm", "more/*.png", "c.png"],
            "*.png",
            ["t.tar/f.png", "more/d.png", "more/e.png"],
            [3, 4, 5, 6],
        ),
        (["more", "more/e.png"], (), ["more/d.png", "more/e.png"], [1, 2, 3]),
    ],
)
def test_a_file_keeps_its_place_in_the_callers_list(given, include, added, indices):
    loader = gpuproc.batches(iter(given), dtype="uint8", include=include, device="cpu", workers=1)
    (batch,) = loader
    assert (list(loader.paths), batch.indices.tolist()) == (given + added, indices)
    assert batch.images[:, 0, 0, 0].tolist() == [VALUES[loader.paths[index]] for index in indices]


def test_a_list_with_no_file_is_numbered_by_what_it_holds():
    assert list(gpuproc.batches(["t.tar", "more"]).paths) == ["t.tar/f.png", "more/d.png", "more/e.png"]


def test_draws_and_skips_follow_the_place_in_the_list(device):
    Image.fromarray(noise(0, (20, 20))).save("n.png")
    given, step = ["b.pgm", "n.png", "gone.png", "n.png"], gpuproc.RandomResizedCrop(4)
    made = []
    for include in (), "*.png":
        loader = gpuproc.batches(given, step, include=include, on_error="skip", device=device, workers=1)
        with pytest.warns(RuntimeWarning, match="^gone.png"):
            (batch,) = loader
        assert (batch.indices.tolist()[-2:], list(loader.skipped)) == ([1, 3], ["gone.png"])
        made.append(host(batch.images)[-2:])
    np.testing.assert_array_equal(*made)


def test_each_frame_has_a_name_of_its_own(device):
    tifffile.imwrite(
        "scan.tif", np.arange(3, dtype="u1").repeat(20).reshape(3, 4, 5), photometric="minisblack"
    )
    names, options = (
        ["scan.tif[0]", "scan.tif[1]", "scan.tif[2]"],
        {"frame": "all", "device": device, "workers": 1},
    )
    loader = gpuproc.batches("scan.tif", dtype="uint8", shuffle=True, **options)
    (batch,) = loader
    assert (list(loader.paths), host(batch.images)[:, 0, 0, 0].tolist()) == (names, batch.indices.tolist())
    assert {path: host(image).max() for path, image in gpuproc.load("scan.tif", **options)} == dict(
        zip(names, range(3), strict=True)
    )


@pytest.mark.parametrize("steps", [(), gpuproc.Crop((2, 1))], ids=["no step", "crop"])
@pytest.mark.parametrize(
    ("stored", "whites"), [(">u2", [1023, 65535, 4095, 1000, 32767]), ("u1", [15, 255, 127])]
)
def test_each_image_is_divided_by_its_own_white(tmp_path, device, steps, stored, whites):
    paths = [tmp_path / f"{white}.pgm" for white in whites]
    for path, white in zip(paths, whites, strict=True):
        path.write_bytes(b"P5 2 1 %d\n" % white + np.array([7, white], stored).tobytes())
    (batch,) = gpuproc.batches(paths, steps, device=device)
    assert host(batch.images)[:, 0, 0].tolist() == [
        [np.float32(7) / np.float32(white), 1] for white in whites
    ]


def test_the_advice_for_a_mean_in_stored_values_names_the_files_white(tmp_path):
    Path("12.pgm").write_bytes(b"P5 1 1 4095\n\0\1")
    with pytest.raises(gpuproc.InputError, match=r"divide mean and std by 4095$"):
        list(gpuproc.batches(tmp_path / "12.pgm", mean=2000, device="cpu"))
