"""The manual's training loop, run as it is written, on the GPU if PyTorch has one."""

import numpy as np
import pytest
from PIL import Image

from tests.cli.corpus import noise
from tests.support import ROOT
from tests.test_docs import examples


def test_the_loop_learns_to_tell_red_from_blue(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    for name, colour in ("blue", (0, 0, 200)), ("red", (200, 0, 0)):
        (folder := tmp_path / "sample_data" / name / "images").mkdir(parents=True)
        for index in range(160):
            pixels = noise(index, (20 + index % 9, 30, 3)) // 8 + np.array(colour, np.uint8)
            mode, extension = ("RGBA", "png") if index % 2 else ("RGB", "JPEG")
            Image.fromarray(pixels).convert(mode).save(folder / f"{index}.{extension}")
    (folder / "cut.png").write_bytes(b"\x89PNG")
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    made = {}
    with pytest.warns(RuntimeWarning, match="cut.png"):
        exec(examples(ROOT / "docs/training.md", "python")[0], made)
    assert list(made["loader"].skipped) == ["sample_data/red/images/cut.png"]
    assert (len(made["loader"].paths), list(made["classes"])) == (321, ["blue", "red"])
    assert set(made["targets"].tolist()) == {0, 1}
    assert torch.equal(made["model"](made["images"]).argmax(1), made["targets"])
