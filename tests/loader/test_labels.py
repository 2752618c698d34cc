"""Labels from folders, fields, columns and sequences."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

import gpuproc
from tests.cli.archives import picture, write_tar
from tests.cli.corpus import noise
from tests.loader.support import flat, pictures, save

CPU = {"device": "cpu", "workers": 2}


def labelled(loader):
    return {
        Path(loader.paths[index]).name: label
        for batch in loader
        for index, label in zip(batch.indices.tolist(), batch.labels.tolist(), strict=True)
    }


@pytest.fixture
def tree(tmp_path):
    for name in "dog/a.png", "Cat/b.png", "dog/deep/c.png", "ant/d.png":
        save(tmp_path / "train" / name, noise(0, (4, 4, 3)))
    (tmp_path / "train/bee").mkdir()
    return tmp_path / "train"


def test_folders_are_numbered_in_sorted_order_even_if_empty(tree, device):
    loader = gpuproc.batches(tree, batch_size=3, shuffle=True, labels="folders", device=device)
    assert loader.classes == ["Cat", "ant", "bee", "dog"]
    assert labelled(loader) == {"a.png": 3, "b.png": 0, "c.png": 3, "d.png": 1}
    batch = next(loader)
    images, indices = batch
    assert (batch.epoch, batch.labels.dtype, len(batch)) == (1, np.int64, 2)
    assert images is batch[0] is batch.images and indices is batch[1] is batch.indices
    assert batch.masks is batch.boxes is batch.members is None


def test_a_picture_in_no_class_is_a_bad_sample(tree):
    stray = save(tree / "stray.png", noise(0, (4, 4, 3)))
    with pytest.raises(gpuproc.InputError, match=f"^{re.escape(stray)}: it lies in no class's folder"):
        list(gpuproc.batches(tree, labels="folders", **CPU))
    loader = gpuproc.batches(tree, labels="folders", classes=["dog", "Cat"], on_error="skip", **CPU)
    with pytest.warns(RuntimeWarning):
        assert labelled(loader) == {"a.png": 0, "b.png": 1, "c.png": 0}
    assert loader.skipped[str(tree / "ant/d.png")] == "its class, ant, is not among the classes"


def test_labels_keep_the_places_of_the_callers_list(tree):
    given = [tree / "dog/a.png", tree / "ant/d.png", tree / "Cat/b.png"]
    options = {"include": "[ab].png", **CPU}
    assert labelled(gpuproc.batches(given, labels="folders", **options)) == {"a.png": 1, "b.png": 0}
    assert labelled(gpuproc.batches(given, labels=[7, 8, 9], **options)) == {"a.png": 7, "b.png": 9}


def test_a_sequence_may_hold_rows_of_floats(tmp_path):
    rows = np.arange(10).reshape(5, 2) / 4
    (batch,) = gpuproc.batches(pictures(tmp_path, 5), shuffle=True, labels=rows, **CPU)
    assert batch.labels.dtype == np.float32
    assert np.array_equal(batch.labels, rows[batch.indices])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [0, 1]}, "there are 2 labels and 3 paths"),
        ({"labels": [0, None, 1]}, "the label of .*001.png is None, which is not a number"),
        ({"labels": [0, 1, "cat"]}, "the label of .*002.png is 'cat'"),
        ({"labels": [np.nan, 1, 2]}, "the label of .*000.png is nan"),
        ({"labels": [[0], [1, 2], [3]]}, "rows of one length"),
        ({"labels": {"a": 1}}, "labels is a list"),
        ({"labels": "folder"}, 'labels is "folders", a field'),
        ({"labels": "folders"}, "needs a subfolder for each class"),
        ({"classes": "cat"}, "classes is a list of names"),
    ],
)
def test_labels_that_cannot_work_are_refused_at_once(tmp_path, options, message):
    pictures(tmp_path, 3)
    with pytest.raises(gpuproc.UsageError, match=message):
        gpuproc.batches(tmp_path, **options)


def test_a_field_of_a_shard_is_read_by_the_workers(tmp_path, device, monkeypatch):
    members = {}
    for number in range(20):
        members |= {f"{number:02}.cls": b"%d\n" % (3 * number), f"{number:02}.png": picture(number)}
    del members["04.cls"]
    members |= {"07.cls": b"cat", "09.cls": b"", "11.png": b"no picture"}
    write_tar(tmp_path / "a.tar", members)
    # The workers are new processes, and so are not patched.
    monkeypatch.setattr("gpuproc.loader.describing._label_in", None)
    options = {"labels": ".cls", "shuffle": True, "device": device, "workers": 2}
    loader = gpuproc.batches(tmp_path / "a.tar", batch_size=6, on_error="skip", **options)
    with pytest.warns(RuntimeWarning):
        assert labelled(loader) == {f"{n:02}.png": 3 * n for n in range(20) if n not in (4, 7, 9, 11)}
    causes = {Path(path).name: cause for path, cause in loader.skipped.items()}
    assert "04.cls" in causes["04.png"]
    assert causes["07.png"].endswith("07.cls: a label is a whole number, and this is 'cat'")
    assert (loader.classes, next(loader).members) == (None, None)


def test_shards_keep_the_classes_that_they_were_packed_with(tree, tmp_path):
    list(
        gpuproc.run(
            tree, gpuproc.Convert(), tmp_path / "shards", recursive=True, pack=3, classes="folders", **CPU
        )
    )
    shards = sorted((tmp_path / "shards").glob("*.tar"))
    loader = gpuproc.batches(shards, labels=".cls", members={"copy": ".cls"}, **CPU)
    assert loader.classes == ["Cat", "ant", "bee", "dog"]
    assert labelled(loader) == {"a.png": 3, "b.png": 0, "c.png": 3, "d.png": 1}
    assert next(loader).members == {".cls": [b"0", b"1", b"3", b"3"]}


@pytest.mark.parametrize("labels", ["label", ".cls"])
@pytest.mark.parametrize("missing", [None, -1])
def test_a_parquet_column(tmp_path, labels, missing):
    datasets = pytest.importorskip("datasets")
    from PIL import Image

    values = [2, 0, missing, 1, 1]
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["a", "b", "c"]),
        "text": datasets.Value("string"),
    }
    images = [{"bytes": picture(number), "path": None} for number in range(5)]
    columns = {"image": images, "label": values, "text": list("vwxyz")}
    datasets.Dataset.from_dict(columns, datasets.Features(features)).to_parquet(
        path := tmp_path / "t.parquet"
    )
    options = {"dtype": "uint8", "layout": "nhwc", "shuffle": True, "on_error": "skip", **CPU}
    loader = gpuproc.batches(path, labels=labels, members={"copy": ".txt"}, **options)
    with pytest.warns(RuntimeWarning, match="t-000002"):
        (batch,) = loader
    rows = flat([batch])
    assert (sorted(rows), loader.classes, batch.labels.dtype) == ([0, 1, 3, 4], ["a", "b", "c"], np.int64)
    assert batch.labels.tolist() == [values[row] for row in rows]
    assert batch.members == {".txt": [b"vwxyz"[row : row + 1] for row in rows]}
    assert np.array_equal(batch.images, [Image.open(io.BytesIO(picture(row))) for row in rows])
    with pytest.raises(
        gpuproc.UsageError, match=r"the label of .*t-000000.png is 'v', which is not a number"
    ):
        gpuproc.batches(path, labels="text")
    with pytest.raises(gpuproc.UsageError, match='have no folders: give their column, as in labels="label"'):
        gpuproc.batches(path, labels="folders")


@pytest.mark.parametrize(
    ("name", "labels"), [("a.tar", ".cls"), ("a.parquet", ".cls"), ("a.parquet", "label")]
)
def test_stored_classes_are_numbered_by_their_place_in_classes(tree, tmp_path, name, labels):
    path = tmp_path / "packed" / name
    list(gpuproc.run(tree, gpuproc.Convert(), path, recursive=True, classes="folders", **CPU))
    loader = gpuproc.batches(path, labels=labels, classes=["dog", "emu", "Cat"], on_error="skip", **CPU)
    with pytest.warns(RuntimeWarning, match="d.png: its class, ant, is not among the classes"):
        assert labelled(loader) == {"a.png": 0, "b.png": 2, "c.png": 0}
    renamed = gpuproc.batches(path, labels=labels, classes=list("wxyz"), **CPU)
    assert (labelled(renamed), renamed.classes) == (
        {"a.png": 3, "b.png": 0, "c.png": 3, "d.png": 1},
        [*"wxyz"],
    )


@pytest.mark.parametrize(("name", "mode"), [("a.tar", "w"), ("a.tar.gz", "w:gz")])
def test_classes_from_a_field_can_be_balanced_and_a_bad_label_is_still_reported(tmp_path, name, mode):
    members = {}
    for number in range(200):
        label = b"7" if number < 10 else b"cat" if number < 20 else b"1"
        members |= {f"{number:03}.png": picture(0)} | (
            {} if 20 <= number < 30 else {f"{number:03}.cls": label}
        )
    write_tar(tmp_path / name, members, mode=mode)
    loader = gpuproc.batches(tmp_path / name, labels=".cls", weights="balanced", on_error="skip", **CPU)
    with pytest.warns(RuntimeWarning):
        (batch,) = loader
    assert np.array_equal(batch.labels, np.where(batch.indices < 10, 7, 1))
    assert np.mean(batch.labels == 7) == pytest.approx(0.5, abs=0.1)
    assert {Path(path).name[:2] for path in loader.skipped} == {"01", "02"}


@pytest.fixture
def two_sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for root, names in {"train": ["cat/a", "dog/b"], "extra": ["ant/c", "cat/d"]}.items():
        for name in names:
            save(tmp_path / f"{root}/{name}.png", noise(0, (4, 4, 3)))
        write_tar(f"{root}.tar", {f"set/{name}.png": picture(0) for name in names})


@pytest.mark.parametrize("inputs", [["train", "extra"], ["train/*/*.png", "./extra/"], "*.tar"])
def test_several_inputs_share_their_classes(two_sets, inputs):
    loader = gpuproc.batches(inputs, labels="folders", **CPU)
    assert loader.classes == ["ant", "cat", "dog"]
    assert labelled(loader) == {"a.png": 1, "b.png": 2, "c.png": 0, "d.png": 1}


def test_the_spelling_of_a_path_does_not_change_its_class(two_sets):
    paths = ["./train/cat/a.png", Path("train/dog/b.png").resolve(), "train/dog/../cat/a.png"]
    (batch,) = loader = gpuproc.batches(paths, labels="folders", **CPU)
    assert (loader.classes, batch.labels.tolist()) == (["cat", "dog"], [0, 1, 0])


def test_named_folders_with_one_subfolder_of_images_are_the_classes(tmp_path):
    for name in "cat", "dog":
        save(tmp_path / f"{name}/images/{name}.png", noise(0, (4, 4, 3)))
    loader = gpuproc.batches([tmp_path / "dog", tmp_path / "cat"], labels="folders", **CPU)
    assert labelled(loader) == {"cat.png": 0, "dog.png": 1}


def test_shards_with_different_lists_of_classes_are_refused(two_sets):
    for inputs, output in ("train", "one"), ("extra", "other"), (["train", "extra"], "both"):
        list(gpuproc.run(inputs, gpuproc.Convert(), output, recursive=True, pack=3, classes="folders", **CPU))
    with pytest.raises(gpuproc.UsageError, match=r"one/classes.txt and other/classes.txt differ.* one run"):
        gpuproc.batches(["one/*.tar", "other/*.tar"], labels=".cls", **CPU)
    loader = gpuproc.batches("both/*.tar", labels=".cls", **CPU)
    names = {name: loader.classes[label] for name, label in labelled(loader).items()}
    assert names == {"a.png": "cat", "b.png": "dog", "c.png": "ant", "d.png": "cat"}


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["car", "person"], [0, 1]),
        (["", "person", "", "car"], [3, 1]),
        (["background", "person", "N/A", "car", "N/A"], [3, 1]),
        (list("abcd"), [3, 1]),
    ],
)
def test_classes_number_the_boxes_of_coco(tmp_path, classes, expected):
    document = {
        "images": [{"id": 0, "file_name": "000.png", "width": 8, "height": 6}],
        "categories": [{"id": 1, "name": "person"}, {"id": 3, "name": "car"}],
        "annotations": [{"id": n, "image_id": 0, "category_id": n, "bbox": [1, 1, 2, 2]} for n in (3, 1)],
    }
    (tmp_path / "a.json").write_text(json.dumps(document))
    options = {"paths": pictures(tmp_path, 1), "members": {"boxes": tmp_path / "a.json"}, **CPU}
    (batch,) = loader = gpuproc.batches(classes=classes, **options)
    assert (loader.classes, batch.box_labels[0].tolist()) == (classes, expected)
    with pytest.raises(gpuproc.InputError, match="the class 'person' has no number: add it to classes"):
        list(gpuproc.batches(classes=["car"], **options))
