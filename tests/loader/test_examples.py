"""The training page's blocks and the example programs, run as they are written."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.corpus import noise
from tests.cli.runner import environment
from tests.loader.support import save
from tests.support import ROOT
from tests.test_docs import examples

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COLOURS = {"blue": (0, 0, 200), "red": (200, 0, 0)}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "RANK", "WORLD_SIZE", "LOCAL_RANK":
        monkeypatch.delenv(name, raising=False)


def write_classes(root, count):
    for name, colour in COLOURS.items():
        (folder := Path(root, name, "images")).mkdir(parents=True)
        for index in range(count):
            pixels = noise(index, (20 + index % 9, 30, 3)) // 8 + np.array(colour, np.uint8)
            mode, extension = ("RGBA", "png") if index % 2 else ("RGB", "JPEG")
            Image.fromarray(pixels).convert(mode).save(folder / f"{index}.{extension}")


def write_scenes(count):
    """Each picture has a square of the class 1 or 2, which its colour tells."""
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 1, "name": "blue"}, {"id": 2, "name": "red"}],
    }
    for index in range(count):
        (height, width), label = (48, 64) if index % 3 else (64, 48), 1 + index % 2
        left, top, mask = index % 24, 5 * index % 24, np.zeros((height, width), np.uint8)
        mask[top : top + 24, left : left + 24] = label
        colours = np.uint8([(0, 90, 0), *COLOURS.values()])
        save(Path(f"images/{index}.png"), colours[mask] + noise(index, (height, width, 3)) // 8)
        save(Path(f"masks/{index}.png"), mask)
        coco["images"].append({"id": index, "file_name": f"{index}.png", "width": width, "height": height})
        coco["annotations"].append(
            {"id": index, "image_id": index, "category_id": label, "bbox": [left, top, 24, 24]}
        )
    Path("instances.json").write_text(json.dumps(coco))


def run_example(line, monkeypatch, capsys):
    """Returns the number that ends each line which it prints."""
    name, *arguments = line.split()
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(ROOT / "docs/examples" / name), run_name="__main__")
    return list(map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out)))


def test_the_loop_learns_to_tell_red_from_blue():
    write_classes("train", 160)
    Path("train/red/cut.png").write_bytes(b"\x89PNG")
    torch.manual_seed(0)
    exec(examples(ROOT / "docs/training.md", "python")[0], made := {})
    loader, batch = made["loader"], made["batch"]
    assert (list(loader.skipped), len(loader.paths), loader.classes) == (
        ["train/red/cut.png"],
        321,
        ["blue", "red"],
    )
    assert set(batch.labels.tolist()) == {0, 1}
    assert torch.equal(made["model"](batch.images).argmax(1), batch.labels)


def test_the_recipes_give_their_batches():
    write_classes("train", 32)
    write_classes("val", 1)
    write_scenes(4)
    exec("\n".join(examples(ROOT / "docs/training.md", "python")), made := {})
    first = {}
    for name in "validation", "resnet", "deit", "dino", "segmentation", "detection":
        with made[name] as loader:
            first[name] = next(loader)
    assert (first["validation"].images.shape, first["validation"].labels.tolist()) == (
        (2, 3, 224, 224),
        [0, 1],
    )
    for name, side in ("resnet", 176), ("deit", 224):
        assert (first[name].images.shape, first[name].labels.shape) == ((64, 3, side, side), (64, 2))
        torch.testing.assert_close(first[name].labels.sum(1).cpu(), torch.ones(64))
    assert [view.shape for view in first["dino"].images] == [(64, 3, 224, 224)] * 2 + [(64, 3, 96, 96)] * 8
    assert first["segmentation"].masks.shape == (4, 480, 480)
    assert {0, 1, 2} <= set(first["segmentation"].masks.unique().tolist()) <= {0, 1, 2, 255}
    assert sorted(made["images"][0].shape) == [3, 800, 1066]
    for image, target in zip(made["images"], made["targets"], strict=True):
        ((left, top, right, bottom),) = target["boxes"].long().tolist()
        colour = image[:, top:bottom, left:right].mean((1, 2))
        assert colour[2 if target["labels"].item() == 1 else 0] > 0.75


def test_classification_goes_on_from_its_checkpoint_as_if_it_had_not_stopped(monkeypatch, capsys):
    write_classes("train", 8)
    line = "classify.py train --size 16 --batch-size 3 --save-every 4 --epochs"
    whole = run_example(f"{line} 3", monkeypatch, capsys)
    expected = torch.load("model.pt")
    Path("checkpoint.pt").unlink()
    parts = run_example(f"{line} 1", monkeypatch, capsys) + run_example(f"{line} 3", monkeypatch, capsys)
    assert parts == pytest.approx(whole, abs=1e-3) and len(whole) == 3 and whole[-1] < whole[0]
    torch.testing.assert_close(torch.load("model.pt"), expected, atol=1e-3, rtol=0)


def test_classification_under_torchrun(tmp_path):
    """The processes meet through files, since PyTorch's TCP store would listen on every address."""
    write_classes("train", 8)
    Path("train/red/cut.png").write_bytes(b"\x89PNG")
    launcher = "-m torch.distributed.run --nproc-per-node 2 --local-addr 127.0.0.1 --rdzv-backend c10d"
    launcher += " --rdzv-conf store_type=file --rdzv-endpoint"
    options = "train --size 16 --batch-size 3 --save-every 3 --epochs 2 --init-method"
    command = [sys.executable, *launcher.split(), tmp_path / "agents", ROOT / "docs/examples/classify.py"]
    variables = {
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "CUDA_VISIBLE_DEVICES": "",
    }
    done = subprocess.run(
        [*command, *options.split(), f"file://{tmp_path}/ranks"],
        env=environment() | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    state = torch.load("checkpoint.pt")["loader"]
    assert [state[name] for name in ("rank", "epoch", "batches", "samples")] == [0, 1, 3, 9]


def test_segmentation_learns(monkeypatch, capsys):
    write_scenes(16)
    right = run_example("segment.py images masks --classes 3 --size 32 --epochs 12", monkeypatch, capsys)
    assert right[0] < 0.8 and right[-1] > 0.95


def test_detection_learns(monkeypatch, capsys):
    write_scenes(16)
    losses = run_example(
        "detect.py images instances.json --classes 3 --size 64 --epochs 20", monkeypatch, capsys
    )
    assert losses[-1] < losses[0] / 10
