"""With no option given, no member comes out false, and a resumed run reports what is there."""

import json
from pathlib import Path

import pytest

from tests.samples.data_sets import (
    IDS,
    advised,
    do,
    failed,
    halved,
    ids,
    image_at,
    mask,
    photo,
    read,
    reported,
    write,
)

HALVE = "resize --factor 0.5"
OTHER_FORMATS = [
    (".json", json.dumps({"shapes": [{"label": "a", "points": [[2, 3], [9, 9]]}]}, indent=2)),
    (".polygons.json", '{"objects": [{"label": "car", "polygon": [[2, 3], [9, 9], [2, 9]]}]}'),
    (".objects.json", '{"bbox": [[2, 3, 9, 9]], "category": [1]}'),
    (".txt", "gsd:0.1\n2 3 9 3 9 9 2 9 plane 0\n"),
    (".txt", "Car 0.00 0 1.85 7.63 8.54 23.81 23.12 1.67 1.87 3.69 -16.53 2.39 58.49 1.57\n"),
    (".png.aux.xml", "<PAMDataset><GeoTransform>5, 1, 0, 9, 0, -1</GeoTransform></PAMDataset>"),
]


@pytest.mark.parametrize(("field", "text"), OTHER_FORMATS)
def test_an_annotation_that_cannot_move_is_not_copied_unasked(field, text):
    write("in.tar", {"0.png": photo(), "0.cls": "1", f"0{field}": text})
    message = failed(f"{HALVE} in.tar -o out.tar")
    assert not Path("out.tar").exists()
    for line in f"{HALVE} in.tar {advised(message)}", "convert in.tar --format jpg":
        do(f"{line} -o out.tar --overwrite")
        assert read("out.tar")[f"0{field}"] == text.encode()


def test_such_an_annotation_in_another_folder_can_be_left_out():
    write("in.tar", {"images/0.png": photo(), "labels/0.txt": OTHER_FORMATS[3][1]})
    assert "--include" in failed(f"{HALVE} in.tar -o first.tar")
    do(f"{HALVE} in.tar --include '*.png' -o out.tar")
    assert set(read("out.tar")) == {"images/0.png"}


@pytest.mark.parametrize("key", ["vbox", "crop_box", "point_coords", "extreme_points"])
def test_further_positions_of_a_coco_object_are_not_left_behind(key):
    def annotate(name):
        fields = {"bbox": [2, 4, 8, 8], name: [2, 4, 6, 6], "viewpoint": [30, 60]}
        write("in", {"a.png": photo(), "a.json": json.dumps({"annotations": [fields]})})

    annotate(key)
    assert f"rename it orig_{key} " in failed(f"{HALVE} in -o out")
    do("convert in --with boxes=.json --format jpg -o same")
    annotate(f"orig_{key}")
    do(f"{HALVE} in -o out")
    [made] = json.loads(read("out")["a.json"])["annotations"]
    assert made == {"bbox": [1, 2, 4, 4], f"orig_{key}": [2, 4, 6, 6], "viewpoint": [30, 60]}


@pytest.mark.parametrize("folder", ["masks", "masks/train2017", "panoptic_val2017", "annotations/training"])
def test_a_folder_of_masks_in_a_tree_keeps_its_ids(folder):
    write("set", {f"{folder}/a.png": mask(), "masks/photos/a.png": mask()})
    do(f"{HALVE} set -r -o out")
    assert ids(image_at(f"out/{folder}/a.png")) == IDS
    assert ids(image_at("out/masks/photos/a.png")) - IDS


@pytest.mark.parametrize(
    ("inputs", "output"),
    [
        ("far --kind depth", "a.png"),
        ("in --with depth=far", "far/a.png"),
        ("in --with depth=.depth.jpg", "a.depth.png"),
    ],
)
def test_depths_from_a_jpeg_keep_their_values(inputs, output):
    write(".", {"in/a.png": photo(), "far/a.jpg": mask()})
    write("in", {"a.depth.jpg": mask()} if ".depth" in inputs else {})
    do(f"{HALVE} {inputs} -o out")
    assert (image_at(f"out/{output}") == halved(image_at("far/a.jpg"))).all()


def test_a_resumed_run_replaces_an_empty_image_and_keeps_an_empty_label(on_both):
    write("in", {"a.png": photo(), "a.txt": "0 0.5 0.5 0.2 0.2\n", "b.png": photo(), "b.txt": ""})
    do(line := f"{HALVE} in -o out --skip-existing")
    whole = read("out")
    write("out", {"a.png": b"", "a.txt": b""})
    for option in "--dry-run", "":
        assert [each["status"] for each in reported(f"{line} {option}")] == ["ok", "skipped"]
    assert read("out") == whole


@pytest.mark.parametrize("output", ["out", "out.tar"])
@pytest.mark.parametrize("option", ["", "--dry-run"])
def test_skipped_tiles_are_reported_by_their_names(output, option):
    write("in", {"a.png": photo(), "a.txt": "a cat", "b.png": photo()})
    line = f"tile in --size 32x32 -o {output} --skip-existing"
    first, second = ([set(each["outputs"]) for each in reported(each)] for each in (line, f"{line} {option}"))
    assert first == second and f"{output}/a_16_0.png" in first[0]
