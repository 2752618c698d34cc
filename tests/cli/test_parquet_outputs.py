"""Parquet files as outputs: their columns, sets of them, resuming, and what Hugging Face's library reads."""

import decimal
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.archives import picture, read_tar, write_tar
from tests.cli.runner import environment, run_cli, succeed
from tests.cli.tables import cells, ids_png, pixels, write_table

pytestmark = pytest.mark.usefixtures("here")

IMAGES = [picture(seed) for seed in range(8)]
CROP = "crop", "--size", "10x7"
MIDDLE = np.s_[7:14, 10:20]


def write_folder(count=8):
    for at in range(count):
        folder = Path("in", ("cat", "dog")[at // 4])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{at}.png").write_bytes(IMAGES[at])
        (folder / f"{at}.seg.png").write_bytes(ids_png(at))
        if at != 1:
            (folder / f"{at}.txt").write_text(f"n° {at}", encoding="utf-8")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_other_columns_keep_their_types_and_their_rows(device, compression):
    columns = {
        "id": pa.array(range(8), pa.uint16()),
        "image": cells([None if at == 4 else IMAGES[at] for at in range(8)], ["same.bmp"] * 7 + [None]),
        "label": pa.array([0, 1, None, 2, 0, 1, 2, 0], pa.int8()),
        "mask": pa.array([ids_png(at) for at in range(8)], pa.large_binary()),
        "width": pa.array([30] * 8, pa.int32()),
        "height": pa.array([21] * 8, pa.int32()),
        "when": pa.array(range(8), pa.timestamp("us", "UTC")),
        "price": [decimal.Decimal(at) / 4 for at in range(8)],
        "tags": [[{"name": str(at), "score": float("inf")}] * at for at in range(8)],
        "site": pa.array(list("abababab")).dictionary_encode(),
    }
    before = write_table("a.parquet", columns, compression=compression)
    arguments = *CROP, "a.parquet", "--format", "png", "--shuffle", "-o", "b.parquet", "--device", device
    assert run_cli(*arguments)[0] == 1
    after = pq.read_table("b.parquet")
    assert after.schema.equals(before.schema)
    assert after.schema.metadata[b"huggingface"] == before.schema.metadata[b"huggingface"]
    order = after["id"].to_pylist()
    assert sorted(order) == [0, 1, 2, 3, 5, 6, 7] != order
    for row, old in zip(after.to_pylist(), before.take(order).to_pylist(), strict=True):
        image, mask = row.pop("image"), row.pop("mask")
        assert image["path"] == (old["image"]["path"] and "same.png")
        assert np.array_equal(pixels(image["bytes"]), pixels(old.pop("image")["bytes"])[MIDDLE])
        assert np.array_equal(pixels(mask), pixels(old.pop("mask"))[MIDDLE])
        assert row == old | {"width": 10, "height": 7}


def test_a_tar_s_fields_become_columns():
    members = {}
    for at, label in enumerate([b"5\n", b"five", b"7"]):
        members |= {f"{at}.png": IMAGES[at], f"{at}.cls": label, f"{at}.vector.bin": b"\xff"}
        members[f"{at}.json"] = b'{"width": 30, "height": 21}'
    write_tar("a.tar", members)
    status, _, stderr = run_cli(*CROP, "a.tar", "-o", "a.parquet")
    assert status == 1 and "the column label needs one whole number, and 1.cls is not" in stderr
    rows = pq.read_table("a.parquet").to_pylist()
    assert [(row["image"]["path"], row["label"], row["vector_bin"]) for row in rows] == [
        ("0.png", 5, b"\xff"),
        ("2.png", 7, b"\xff"),
    ]
    succeed("crop", "--size", "4x3", "a.parquet", "-o", "b.parquet")
    assert [json.loads(each) for each in pq.read_table("b.parquet")["json"].to_pylist()] == [
        {"width": 4, "height": 3}
    ] * 2


def test_each_tile_is_a_row():
    columns = {
        "image": cells(IMAGES[:2], ["a.png", "b.png"]),
        "label": [2, 1],
        "width": [30] * 2,
        "height": [21] * 2,
    }
    write_table("a.parquet", columns)
    succeed("tile", "a.parquet", "--size", "15x21", "-o", "b.parquet")
    rows = pq.read_table("b.parquet").to_pylist()
    assert [(row["image"]["path"], row["label"], row["width"]) for row in rows] == [
        (f"{stem}_{x}_0.png", label, 15) for stem, label in (("a", 2), ("b", 1)) for x in (0, 15)
    ]
    assert np.array_equal(pixels(rows[3]["image"]["bytes"]), pixels(IMAGES[1])[:, 15:])
    succeed("tile", "a.parquet", "--size", "15x21", "-o", "b.parquet", "--skip-existing")


@pytest.mark.parametrize("source", ["in", "a.parquet", "a.tar.gz"])
def test_a_set_is_the_same_when_resumed_or_shared_out(source, device):
    write_folder()
    write_table("a.parquet", {"image": cells(IMAGES), "label": [1] * 8}, compression="zstd")
    write_tar(
        "a.tar.gz",
        {f"{at}.{end}": data for at in range(8) for end, data in (("cls", b"1"), ("png", IMAGES[at]))},
        mode="w:gz",
    )
    command = *CROP, source, "-r", "--pack", "3", "--shuffle", "--device", device, "-o"
    succeed(*command, "whole/train.parquet")
    whole = contents("whole")
    assert sorted(whole) == [f"train-0000{at}-of-00003.parquet" for at in range(3)]
    assert [pq.read_metadata(f"whole/{name}").num_rows for name in sorted(whole)] == [3, 3, 2]
    succeed(*command, "parts/train.parquet", "--shard", "1/2")
    assert list(contents("parts")) == ["train-00001-of-00003.parquet"]
    os.utime(source, (1, 1))  # The bytes then have to be compared.
    succeed(*command, "parts/train.parquet", "--skip-existing")
    assert contents("parts") == whole
    status, _, stderr = run_cli(*command, "parts/train.parquet", "--skip-existing", "--format", "bmp")
    assert status == 2 and "cannot be resumed" in stderr
    status, _, stderr = run_cli(*command, "parts/train.parquet", "--overwrite", "--pack", "4")
    assert status == 2 and "from another run would stay" in stderr


def test_changed_inputs_are_not_resumed():
    write_table("a.parquet", {"image": cells(IMAGES), "label": [1] * 8})
    succeed(*CROP, "a.parquet", "-o", "b.parquet")
    write_table("a.parquet", {"image": cells(IMAGES), "label": [1] * 7 + [2]})
    status, _, stderr = run_cli(*CROP, "a.parquet", "-o", "b.parquet", "--skip-existing")
    assert status == 2 and "made from other inputs" in stderr


def test_nothing_is_left_or_replaced_by_a_run_that_fails():
    write_table("a.parquet", {"image": cells([*IMAGES, b"broken"])}, compression="snappy")
    write_table("other.parquet", {"image": cells(IMAGES), "label": [0] * 8})
    before = contents(".")
    assert run_cli(*CROP, "a.parquet", "-o", "b.parquet", "--fail-fast")[0] == 1
    assert run_cli(*CROP, "a.parquet", "-o", "b.parquet", "--fail-fast", "--shuffle")[0] == 1
    assert "would overwrite the input" in run_cli(*CROP, "a.parquet", "-o", "a.parquet", "--overwrite")[2]
    assert "that gpuproc wrote" in run_cli(*CROP, "a.parquet", "-o", "other.parquet", "--skip-existing")[2]
    assert "have other columns" in run_cli(*CROP, "a.parquet", "other.parquet", "-o", "b.parquet")[2]
    assert contents(".") == before


def test_a_cluster_writes_the_same_file():
    write_table("a.parquet", {"image": cells(IMAGES), "label": [1] * 8}, compression="snappy")
    succeed(*CROP, "a.parquet", "-o", "here.parquet", "--device", "cpu")
    succeed(
        *CROP, "a.parquet", "-o", "there.parquet", "--device", "cpu", "--cluster", "local", "--workers", "1"
    )
    assert Path("here.parquet").read_bytes() == Path("there.parquet").read_bytes()


THROUGH_DATASETS = """
import datasets, numpy as np
from PIL import Image
rows = datasets.load_dataset("parquet", data_files="ours/train-*.parquet", split="train")
assert rows.features == datasets.Features(
    image=datasets.Image(), seg=datasets.Image(), label=datasets.ClassLabel(names=["cat", "dog"]),
    text=datasets.Value("string"),
), rows.features
for at, row in enumerate(rows):
    name = f"in/{rows.features['label'].int2str(row['label'])}/{at}"
    assert np.array_equal(row["image"], np.array(Image.open(name + ".png"))[7:14, 10:20])
    assert np.array_equal(row["seg"], np.array(Image.open(name + ".seg.png"))[7:14, 10:20])
    assert row["text"] == (None if at == 1 else f"n° {at}")
assert at == 7
rows.to_parquet("theirs.parquet")
"""


def test_datasets_reads_ours_and_we_read_theirs(tmp_path):
    write_folder()
    succeed(*CROP, "in", "-r", "--classes", "folders", "--pack", "5", "-o", "ours/train.parquet")
    offline = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, "-c", THROUGH_DATASETS], env=environment() | offline, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    succeed("convert", "--format", "png", "theirs.parquet", "-o", "back")
    assert Path("back/classes.txt").read_text() == "cat\ndog\n"
    (image,) = Path("back").rglob("*6.png")
    assert np.array_equal(pixels(image.read_bytes()), pixels(IMAGES[6])[MIDDLE])
    assert (image.with_suffix(".cls").read_text(), image.with_suffix(".txt").read_text("utf-8")) == (
        "1",
        "n° 6",
    )


def test_text_fields_come_back_from_parquet_under_their_names():
    members = {"0.png": IMAGES[0], "0.txt": b"a", "0.note.txt": b"b", "0.meta.json": b"{}", "0.xml": b"<a/>"}
    write_tar("a.tar", members)
    for source, output in ("a.tar", "a.parquet"), ("a.parquet", "b.parquet"), ("b.parquet", "b.tar"):
        succeed(*CROP, source, "-o", output)
    assert read_tar("b.tar") | {"0.png": IMAGES[0]} == members


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_column_of_yolo_boxes_follows_the_picture(is_ours):
    boxes = "0 0.5 0.5 0.1 0.1\n"
    write_tar("a.tar", {"0.png": IMAGES[0], "0.boxes.txt": boxes.encode(), "1.png": IMAGES[1]})
    succeed("convert", "--format", "png", "a.tar", "-o", "a.parquet")
    advice = []
    if not is_ours:
        write_table("a.parquet", {"image": cells(IMAGES[:2]), "boxes_txt": [boxes, None]})
        advice = run_cli(*CROP, "a.parquet", "-o", "b.parquet")[2].split()[-4:-2]
    succeed(*CROP, "a.parquet", "-o", "b.parquet", *advice)
    moved, absent = pq.read_table("b.parquet")["boxes_txt"].to_pylist()
    assert list(map(float, moved.split())) == pytest.approx([0, 0.5, 0.5, 0.3, 0.3]) and not absent
