"""The COCO file of a whole set lists exactly the outputs, with the same bytes however they were made."""

import json
import os
import shlex
from pathlib import Path

import pytest
import tifffile

import gpuproc
from tests.cli.runner import finish, start_cli
from tests.samples.annotated import PAD, WIDE, coco, loaded, objects_in, run_lengths, write_wide
from tests.samples.data_sets import attempt, do, failed, read, refused, write
from tests.support import ROOT, SAMPLE_DATA

NAMES = ["e.png", "b.png", "in/d.png", "a.png", "c.png", "f.png"]
RESIZE = f"resize photos -r --with boxes=set.json {PAD}"
TILE = "tile photos -r --with boxes=set.json --size 100x50"
LINES = pytest.mark.parametrize(
    "line", [RESIZE, TILE, f"{TILE} --skip-empty"], ids=["resize", "tile", "skip"]
)


@pytest.fixture
def document():
    """The last picture has no objects, and one more is listed but absent."""
    objects = [{"image_id": 1 + at % 5, "bbox": [10 * at, 20, 40, 20]} for at in range(10)]
    rest = {"info": {"about": "é"}, "licenses": [], "ours": [1]}
    document = coco([(name, 200, 100) for name in [*NAMES, "absent.png"]], objects, **rest)
    document["images"][0]["flickr_url"] = "x"
    write("photos", dict.fromkeys(NAMES, WIDE))
    save(document)
    return document


def save(document):
    Path("set.json").write_text(json.dumps(document, indent=1))


def listed(folder="out"):
    """The names in the file, which must be those of the pictures."""
    made = loaded(f"{folder}/set.json")
    names = [image["file_name"] for image in made.imgs.values()]
    assert sorted(names) == sorted(read(f"{folder}/images"))
    assert len(made.anns) == len(made.dataset["annotations"]) and set(made.imgToAnns) <= set(made.imgs)
    assert sorted(os.listdir(folder)) == ["images", "set.json"]
    return names


def test_the_file_keeps_its_order_its_ids_and_its_other_fields(on_both, document):
    do(f"{RESIZE} --format jpg -o out")
    assert listed() == [name.replace(".png", ".jpg") for name in NAMES]
    made = loaded("out/set.json")
    assert made.imgs[1] == {"id": 1, "file_name": "e.jpg", "width": 100, "height": 100, "flickr_url": "x"}
    assert made.anns == {
        each["id"]: each | {"bbox": [each["bbox"][0] / 2, 35, 20, 10]} for each in document["annotations"]
    }
    nothing = {"images": [], "annotations": []}
    assert made.dataset | nothing == document | nothing


@LINES
def test_after_a_resume(document, line):
    do(f"{line} -o whole")
    do(f"{line} --include [ab].png -o out")
    assert all(name[0] in "ab" for name in listed())
    do(f"{line} --skip-existing -o out")
    assert read("out") == read("whole")
    # As a killed run leaves it: some pictures, and no COCO file.
    os.remove("out/set.json")
    os.remove(f"out/images/{listed('whole')[0]}")
    do(f"{line} --skip-existing -o out")
    assert read("out") == read("whole")
    written = os.stat("out/set.json").st_ino
    do(f"{line} --skip-existing -o out")
    assert os.stat("out/set.json").st_ino == written


def test_pictures_that_fail_because_they_exist_are_listed(on_both, document):
    do(f"{RESIZE} -o out")
    whole = read("out")
    os.remove("out/set.json")
    failed(f"{RESIZE} -o out")
    assert read("out") == whole


def test_a_picture_that_was_removed_is_no_longer_listed(document):
    do(f"{RESIZE} -o out")
    for folder in "photos", "out/images":
        os.remove(f"{folder}/a.png")
    do(f"{RESIZE} --skip-existing -o out")
    assert len(listed()) == 5


@LINES
def test_after_shards_in_any_order(document, line):
    do(f"{line} -o whole")
    for shard in 2, 0, 1:
        do(f"{line} --shard {shard}/3 -o out")
        listed()
    assert read("out") == read("whole")


def test_after_shards_at_once(document):
    do(f"{TILE} -o whole")
    runs = [start_cli(*shlex.split(f"{TILE} --workers 1 --shard {shard}/3 -o out")) for shard in range(3)]
    assert [finish(run)[0] for run in runs] == [0, 0, 0]
    assert listed() and read("out") == read("whole")


def test_on_a_cluster(document):
    pytest.importorskip("distributed")
    do(f"{TILE} -o whole")
    do(f"{TILE} --include a.png -o out")
    os.remove("out/set.json")
    do(f"{TILE} --cluster local --workers 2 --skip-existing -o out")
    assert read("out") == read("whole")


def test_tiles_that_are_left_out_are_not_listed(on_both, document):
    do(f"{TILE} --skip-empty -o out")
    made = loaded("out/set.json")
    assert len(listed()) == 8 and all(made.imgToAnns[key] for key in made.imgs)


def test_the_windows_of_a_large_image_give_the_same_file():
    objects = [
        {"bbox": [x, 30, 35, 40], "segmentation": [[x, 30, x + 35, 40, x, 70]]} for x in range(0, 160, 7)
    ]
    objects.append({"segmentation": run_lengths(WIDE[..., 0] > 127)})
    save(coco([("a.tif", 200, 100)], objects))
    tifffile.imwrite("a.tif", WIDE, tile=(16, 16))
    line = "tile a.tif --with boxes=set.json --size 30x30 --overlap 4 --min-visible 0.01"
    do(f"{line} -o whole")
    assert do(f"{line} --max-pixels 5000 --json -o out").count("\n") > 2
    assert len(listed()) == 32 and read("out")["set.json"] == read("whole")["set.json"]


def test_a_run_that_is_left_early_lists_what_it_has_reported(document):
    step = gpuproc.Resize(factor=0.5)
    results = gpuproc.run("photos", step, "out", members={"boxes": "set.json"})
    first = next(results)
    results.close()
    assert Path(first.input).name in [image["file_name"] for image in loaded("out/set.json").imgs.values()]


def test_overwriting_replaces_the_entries(document):
    do(f"{RESIZE} -o whole")
    do("resize photos -r --with boxes=set.json --factor 2 -o out")
    do(f"{RESIZE} --overwrite -o out")
    assert read("out") == read("whole")


def test_a_file_that_is_not_ours_is_not_replaced(document):
    write("out", {"set.json": Path("set.json").read_bytes()})
    assert "--overwrite" in refused(f"{RESIZE} --skip-existing -o out")
    assert "would overwrite the input" in refused(f"{RESIZE} --overwrite -o .")
    do(f"{RESIZE} --overwrite -o out")
    assert listed() == NAMES


@pytest.mark.parametrize(
    "fault",
    [
        {"bbox": [1, 2, 3]},
        {"bbox": [1, 2, 3, float("nan")]},
        {"bbox": [1, 2, -3, 4]},
        {"bbox": "1 2 3 4"},
        {"segmentation": [[1, 2, 3, 4, 5]]},
        {"segmentation": [1, 2, 3, 4, 5, 6]},
        {"segmentation": {"size": [100, 200], "counts": [5, 5]}},
        {"segmentation": {"size": [100, 200], "counts": "é~"}},
        {"segmentation": {"size": [1, 1], "counts": [1]}},
        {"keypoints": [1, 2]},
        {"segments_info": [{"bbox": [1, 2, 3, 4]}]},
    ],
)
def test_a_bad_annotation_fails_only_its_picture(document, fault):
    document["annotations"][6] |= fault
    save(document)
    line = Path("set.json").read_text().splitlines().index('   "id": 107,')
    stderr = failed(f"{RESIZE} -o out")
    assert f"photos/b.png: set.json, line {line}: the annotation with the id 107" in stderr
    assert listed() == [name for name in NAMES if name != "b.png"]


def test_bad_syntax_inside_an_annotation_fails_only_its_picture(document):
    document["annotations"][6]["note"] = "here"
    save(document)
    lines = Path("set.json").read_text().splitlines()
    line = lines.index('   "note": "here"') + 1
    Path("set.json").write_text("\n".join(lines).replace('"here"', "here"))
    assert f"photos/b.png: set.json, line {line}: not valid JSON" in failed(f"{RESIZE} -o out")
    assert len(listed()) == 5


@pytest.mark.parametrize("note", ["}", '"image_id": 2,', {"image_id": 2, "category_id": 1}, ["{"]])
def test_other_fields_are_not_taken_for_the_structure(note):
    document = coco([("a.png", 200, 100)], [{}, {}])
    document["annotations"] = [{"note": note} | each for each in document["annotations"]]
    write(".", {"photos/a.png": WIDE, "set.json": json.dumps(document)})
    do(f"{RESIZE} -o out")
    assert objects_in("out/set.json") == document["annotations"]


def test_pictures_that_do_not_fit_the_file(document):
    write("photos", {"a.png": WIDE[:50], "new.png": WIDE})
    stderr = failed(f"{RESIZE} -o out")
    assert "200 x 100, but the picture is 200 x 50" in stderr and "no image named new.png" in stderr
    assert len(listed()) == 5


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"images": [\n{"id": 1,]}', "set.json, line 2"),
        ("[]", "set.json, line 1"),
        ("", "set.json, line 1"),
        ('{"a": ' + "[" * 100_000, "nested too deeply"),
        ('{"categories": []}', 'no "images"'),
        ('{"annotations": [\n\n{"id": 1}]}', "line 3: an annotation has no image_id"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_refuses_the_run(text, words):
    write(".", {"photos/a.png": WIDE, "set.json": text})
    assert words in refused(f"{RESIZE} -o out")


def test_equal_names_are_told_apart_by_their_folders():
    names = ["train/a.png", "C:\\data\\val\\a.png"]
    save(coco([(name, 200, 100) for name in names], [{"image_id": "2", "bbox": [0, 0, 2, 2]}]))
    write("photos", {"train/a.png": WIDE, "val/a.png": WIDE})
    do(f"{RESIZE} -o out")
    assert listed() == ["train/a.png", "val/a.png"] and objects_in("out/set.json")[0]["image_id"] == 2


def test_two_pictures_do_not_share_an_entry():
    write_wide()
    write("photos", {"other/a.png": WIDE})
    assert "both match" in refused(f"{RESIZE} -o out")


def test_shards_hold_a_small_file_for_each_sample_which_follows_again(document):
    do(f"{RESIZE} --pack 10 -o shards")
    assert os.listdir("shards") == ["shard-000000.tar"]
    do("resize shards/shard-000000.tar --factor 2 -o out")
    made = loaded("out/b.boxes.json")
    assert list(made.imgs.values()) == [{"id": 2, "file_name": "b.png", "width": 200, "height": 200}]
    assert [each["bbox"] for each in made.anns.values()] == [[10, 70, 40, 20], [60, 70, 40, 20]]
    assert made.dataset["categories"] == document["categories"]


def test_samples_with_equal_headers_share_a_route(document, monkeypatch):
    from gpuproc.engine.plan.route_maker import RouteMaker

    calls, route = [], RouteMaker.route
    monkeypatch.setattr(RouteMaker, "route", lambda *arguments: calls.append(1) or route(*arguments))
    assert attempt(f"{RESIZE} --workers 1 -o out")[0] == 0
    assert len(calls) == 2  # One in the check before the run, and one in the worker.


def test_the_manuals_recipe_gives_the_box_that_it_states():
    page = (ROOT / "docs/detection.md").read_text(encoding="utf-8")
    write("photos", {"left.png": (SAMPLE_DATA / "stereo/left.png").read_bytes()})
    Path("annotations.json").write_text(page.partition("<<'END'")[2].partition("END")[0])
    do(next(line for line in page.splitlines() if line.startswith("gpuproc resize")).partition(" ")[2])
    (made,) = loaded("train/annotations.json").anns.values()
    assert f"`{list(map(int, made['bbox']))}`" in page


def test_random_boxes_of_a_killed_run_are_drawn_again_only_for_the_same_list(document):
    def run(**options):
        members = {"boxes": "set.json"}
        step, options = gpuproc.RandomCrop((150, 80)), {"existing": "skip"} | options
        return list(gpuproc.run("photos", step, "out", recursive=True, members=members, **options))

    run()
    if not os.listxattr("out"):
        pytest.skip("this file system has no extended attributes")
    whole = read("out")
    os.remove("out/set.json")
    for change in {"shard": (1, 2)}, {"include": "[b-f].png"}:
        with pytest.raises(gpuproc.UsageError, match="this run has the list of inputs"):
            run(**change)
    run()
    assert read("out") == whole


def test_ids_that_a_table_has_written_as_floats(document):
    Path("set.json").write_text(json.dumps(json.loads(json.dumps(document), parse_int=float)))
    do(f"{RESIZE} --include [ab].png -o out")
    do(f"{RESIZE} --skip-existing -o out")
    assert listed() == NAMES and len(objects_in("out/set.json")) == 10
    loader = gpuproc.batches("photos/a.png", members={"boxes": "set.json"}, workers=1)
    assert loader.classes == ["", "thing"] and [each.box_labels[0].tolist() for each in loader] == [[1, 1]]


def test_a_crowd_is_written_but_is_no_object_to_train_on():
    write_wide({"bbox": [0, 0, 80, 40], "iscrowd": 1}, {"bbox": [10, 20, 30, 40], "iscrowd": 0})
    do(f"{RESIZE} -o out")
    assert [each["iscrowd"] for each in objects_in("out/set.json")] == [1, 0]
    (batch,) = gpuproc.batches("photos", members={"boxes": "set.json"}, workers=1)
    assert batch.boxes[0].tolist() == [[10, 20, 40, 60]] and batch.box_labels[0].tolist() == [1]


@pytest.mark.parametrize("placeholder", [[0] * 6, [40, 20, 120, 20, 60, 20], [40, 20, 120, 60]])
def test_a_polygon_with_no_extent_does_not_replace_the_box(placeholder):
    write_wide({"bbox": [40, 20, 80, 40], "segmentation": [placeholder], "area": 3200})
    do(f"{RESIZE} -o out")
    (made,) = objects_in("out/set.json")
    assert (made["bbox"], made["segmentation"], made["area"]) == ([20, 35, 40, 20], [], 800)


def test_two_corners_are_not_moved_as_a_corner_and_a_size():
    write_wide({"bbox": [40, 20, 120, 60], "bbox_mode": 0})
    assert "has a bbox_mode that is not COCO's" in failed(f"{RESIZE} -o out")
    write_wide({"bbox": [40, 20, 80, 40], "bbox_mode": 1})
    do(f"{RESIZE} -o out")
    assert objects_in("out/set.json")[0]["bbox"] == [20, 35, 40, 20]
