"""YOLO text, VOC XML and a COCO file for each picture: how they are found, written and refused."""

import json
import os
from xml.etree import ElementTree

import numpy as np
import pytest

import gpuproc
from gpuproc.samples.annotations.placement import Grid, Move
from gpuproc.samples.annotations.reading import boxes_of, voc_classes
from gpuproc.samples.geometry import Geometry
from gpuproc.samples.table import Member
from tests.samples.annotated import PAD, WIDE, bndbox, coco, objects_in, rows, voc, voc_boxes, write_wide
from tests.samples.data_sets import advised, attempt, do, failed, jpeg, read, refused, write

# The box from (40, 20) to (120, 80), and the same box after PAD.
YOLO, PADDED = "3 0.4 0.5 0.4 0.6\n", [[3, 0.4, 0.5, 0.4, 0.3]]
VOC, PADDED_VOC = voc(("dog", (41, 21, 120, 80))), [[21, 36, 60, 65]]
COCO = json.dumps(coco([("a.png", 200, 100)], [{"bbox": [40, 20, 80, 60]}]))
CUT = "crop photos --size 100x100 --at 0,0"


def yolo_after(text, line=f"resize photos {PAD}", kind="boxes"):
    write(".", {"photos/a.png": WIDE, "labels/a.txt": text})
    do(f"{line} --with {kind}=labels --overwrite -o out")
    return rows(read("out")["labels/a.txt"])


def check_padded(files, stem="a"):
    assert rows(files[f"{stem}.txt"]) == PADDED and voc_boxes(files[f"{stem}.xml"]) == PADDED_VOC
    document = json.loads(files[f"{stem}.json"])
    assert document["annotations"][0]["bbox"] == [20, 35, 40, 30]
    assert document["images"] == [{"id": 1, "file_name": f"{stem}.png", "width": 100, "height": 100}]


def test_each_format_as_a_field(on_both):
    write("photos", {"a.png": WIDE, "a.txt": YOLO, "a.xml": VOC, "a.json": COCO})
    members = {"boxes": [".txt", ".xml", ".json"]}
    (result,) = gpuproc.run("photos", gpuproc.Resize(size=(100, 100), fit="pad"), "out", members=members)
    assert len(result.outputs) == 4
    check_padded(read("out"))


@pytest.mark.parametrize("source", ["photos", "photos.tar"])
@pytest.mark.parametrize("output", ["out", "out.tar"])
def test_annotations_follow_unasked(source, output):
    write(source, {"a.png": WIDE, "a.txt": YOLO, "a.xml": VOC, "a.json": COCO, "b.png": WIDE})
    do(f"resize {source} {PAD} -o {output}")
    check_padded(files := read(output))
    assert sorted(files) == ["a.json", "a.png", "a.txt", "a.xml", "b.png"]


@pytest.mark.parametrize("source", ["photos", "photos.tar"])
def test_what_is_named_as_a_copy_never_changes(source):
    files = write(source, {"a.png": WIDE, "a.txt": YOLO, "a.xml": VOC, "a.json": COCO})
    do(f"resize {source} {PAD} --with copy=.txt --with copy=.xml --with copy=.json -o out")
    assert read("out") | {"a.png": b""} == files | {"a.png": b""}


@pytest.mark.parametrize(
    "caption", ["2 dogs and 3 cats", "1 2 3 4 5", "", "7", "1 0 0 0 1 0 0 0 1", "5 cups of 0.5 litres"]
)
def test_other_text_stays_as_it_is(caption):
    others = {
        "a.txt": caption,
        "a.xml": "<camera><size>3</size></camera>",
        "a.json": '{"annotations": ["x"]}',
    }
    files = write("set.tar", {"a.png": WIDE} | others)
    do(f"resize set.tar {PAD} -o out")
    assert read("out") | {"a.png": b""} == files | {"a.png": b""}
    write("photos", files)
    do(f"resize photos {PAD} -o plain")
    assert list(read("plain")) == ["a.png"]


def test_where_no_pixel_moves_an_unasked_annotation_is_unchanged():
    files = write("set.tar", {"a.png": WIDE, "a.txt": "3 0.4 0.5 0.4 0.6\r\nx", "a.xml": VOC})
    do("convert set.tar --type uint16 -o out")
    assert read("out") | {"a.png": b""} == files | {"a.png": b""}
    do("convert set.tar --format bmp -o renamed")
    assert read("renamed")["a.txt"] == files["a.txt"] and b">a.bmp<" in read("renamed")["a.xml"]


@pytest.mark.parametrize("option", ["", "--with boxes=.txt"])
@pytest.mark.parametrize("name", ["{stem}_s", "{stem}.small"])
def test_a_label_keeps_its_pictures_stem(option, name):
    write("photos", {"a.1.png": WIDE, "a.1.txt": YOLO})
    do(f"resize photos {PAD} {option} --name {name} -o out")
    stem = name.format(stem="a.1")
    assert list(read("out")) == [f"{stem}.png", f"{stem}.txt"] and rows(read("out")[f"{stem}.txt"]) == PADDED


@pytest.mark.parametrize(
    ("name", "text"), [("labels/a.txt", YOLO), ("Annotations/a.xml", VOC), ("all.json", COCO)]
)
def test_annotations_elsewhere_in_an_archive_are_not_copied_stale(name, text):
    write("set.tar", {"images/a.png": WIDE, name: text})
    option = advised(failed(f"resize set.tar {PAD} -o first.tar"))
    assert list(read("first.tar")) == ["images/a.png"]
    do(f"resize set.tar {PAD} {option} -o out.tar")
    (data,) = (data for path, data in read("out.tar").items() if not path.endswith(".png"))
    if name.endswith(".json"):
        assert json.loads(data)["annotations"][0]["bbox"] == [20, 35, 40, 30]
    else:
        assert rows(data) == PADDED if name.endswith(".txt") else voc_boxes(data) == PADDED_VOC


def test_yolo_text_elsewhere_in_an_archive_stays_right_under_scaling():
    files = write("set.tar", {"images/a.png": WIDE, "labels/a.txt": YOLO})
    do("resize set.tar --longer 64 -o out.tar")
    assert read("out.tar")["labels/a.txt"] == files["labels/a.txt"]


@pytest.mark.parametrize("labels", ["labels", "labels.tar"])
def test_no_yolo_file_means_no_objects(labels):
    write("photos", {f"{stem}.png": WIDE for stem in ("a", "b", "c", "classes")})
    write(labels, {"a.txt": YOLO, "b.txt": "", "classes.txt": "cat\ndog\n"})
    do(f"resize photos {PAD} --with boxes={labels} -o out")
    made = {name: rows(data) for name, data in read("out/labels").items()}
    assert made == {"a.txt": PADDED, "b.txt": [], "c.txt": [], "classes.txt": []}


def test_a_picture_does_not_take_the_labels_of_a_shorter_name():
    write("photos", {"a.png": WIDE, "a.txt": YOLO, "a.2.png": WIDE})
    do(f"resize photos {PAD} --with boxes=.txt -o out")
    assert read("out")["a.2.txt"] == b""


def test_yolos_layout_of_folders():
    write("set", {"images/train/a.png": WIDE, "labels/train/a.txt": YOLO, "labels/val/a.txt": "x"})
    do(f"resize set/images -r {PAD} --with boxes=set/labels -o out")
    assert rows(read("out")["labels/train/a.txt"]) == PADDED
    do(f"resize set -r {PAD} --with boxes=set/labels -o whole")
    assert rows(read("whole")["labels/images/train/a.txt"]) == PADDED


def test_a_folder_whose_pictures_have_no_labels_is_named():
    write(".", {"images/train/a.png": WIDE, "images/val/b.png": WIDE, "labels/train/a.txt": "0 .5 .5 .2 .2"})
    status, _, stderr = attempt(f"resize images -r --with boxes=labels/train {PAD} -o out")
    assert (
        status == 0 and "pictures in images/val have no YOLO file" in stderr and "images/train" not in stderr
    )


@pytest.mark.parametrize("source", ["set/labels", "set/coco.json"])
@pytest.mark.parametrize("place", ["set", "set.tar"])
def test_annotations_that_are_read_are_not_called_passed_over(source, place):
    source = source.replace("set", place)
    described = json.dumps(coco([("a.png", 200, 100)], []))
    write(place, {"images/a.png": WIDE, "labels/a.txt": "0 .5 .5 .2 .2", "coco.json": described})
    unused = ".json" if source.endswith("labels") else ".txt"
    assert attempt(f"resize {place} -r --with boxes={source} {PAD} -o out")[2].endswith(f"over 1 {unused}\n")


@pytest.mark.parametrize("extension", [".json", ".xml"])
def test_a_box_with_an_angle_is_not_left_stale(extension):
    for name, angle in ("upright", 0.0), ("turned", 30.0):
        fields = {"bbox": [40, 20, 80, 60], "attributes": {"rotation": angle}}
        tags = f"<attributes><attribute><name>rotation</name><value>{angle}</value></attribute></attributes>"
        texts = {
            ".json": json.dumps({"annotations": [fields]}),
            ".xml": voc(("car", (41, 21, 120, 80), tags)),
        }
        write("in", {f"{name}.png": WIDE, name + extension: texts[extension]})
    assert "rotation" in failed("rotate in --flip horizontal -o out")
    assert set(read("out")) == {"upright.png", f"upright{extension}"}


def test_labels_that_fit_no_picture_are_refused():
    write(".", {f"photos/{number}.png": WIDE[:4] for number in range(10)} | {"labels/other.txt": YOLO})
    assert "none of the 10 pictures" in refused(f"resize photos {PAD} --with boxes=labels -o out")


def test_a_voc_file_may_not_be_absent():
    write(".", {"photos/a.png": WIDE, "photos/b.png": WIDE, "voc/a.xml": VOC, "voc/classes.txt": "dog"})
    assert "photos/b.png: no boxes" in failed(f"resize photos {PAD} --with boxes=voc -o out")
    assert list(read("out")) == ["images/a.png", "voc/a.xml"]


def test_yolo_polygons_and_confidences():
    made = yolo_after("1 0.1 0.2 0.9 0.2 0.1 0.6\n\n2 0.25 0.5 0.1 0.2 0.87\n", CUT)
    assert made == [[1, 0.2, 0.2, 1, 0.2, 1, 0.4, 0.2, 0.6], [2, 0.5, 0.5, 0.2, 0.2, 0.87]]


def test_an_oriented_box_keeps_four_corners():
    diamond = "0 0.4 0.1 0.55 0.4 0.4 0.7 0.25 0.4\n"
    assert yolo_after(diamond) == [[0, 0.4, 0.3, 0.55, 0.45, 0.4, 0.6, 0.25, 0.45]]
    ((_, *cut),) = yolo_after(diamond, CUT)
    assert len(cut) == 8 and max(cut) == 1 and min(cut[::2]) == 0.5
    assert len(yolo_after(diamond, CUT, "boxes:polygons")[0]) == 11


def test_yolo_keypoints_move_and_are_not_mirrored():
    pose = "0 0.4 0.5 0.4 0.6 0.3 0.4 2 0.55 0.6 1 0 0 0 0.25 0.7 2\n"
    assert yolo_after(pose, CUT) == [[0, 0.7, 0.5, 0.6, 0.6, 0.6, 0.4, 2, 0, 0, 0, 0, 0, 0, 0.5, 0.7, 2]]
    assert "left and right" in failed("rotate photos --flip horizontal --with boxes=labels -o flipped")


def test_keypoints_without_flags_have_to_be_named():
    pose = "0 0.4 0.5 0.4 0.6 0.25 0.3 0.55 0.4 0.4 0.7\n"
    write(".", {"photos/a.png": WIDE, "labels/a.txt": pose})
    assert "--with boxes:keypoints=" in failed(f"resize photos {PAD} --with boxes=labels -o out")
    assert yolo_after(pose, kind="boxes:keypoints") == [
        [0, 0.4, 0.5, 0.4, 0.3, 0.25, 0.4, 0.55, 0.45, 0.4, 0.6]
    ]


def test_voc_keeps_what_it_does_not_know():
    head, foot = (
        f"<part><name>p</name>{bndbox(*box)}</part>" for box in ((41, 21, 50, 30), (111, 71, 120, 80))
    )
    more = '<truncated>0</truncated><!-- checked --><mood by="a &amp; b">glad &lt;3</mood>'
    objects = ("dog", (41, 21, 120, 80), more, head, foot), ("cat", (1, 1, 9, 9)), ("gone", (150, 1, 160, 9))
    write("photos", {"a.png": WIDE, "a.xml": voc(*objects)})
    do("crop photos --size 100x90 --at 0,0 --name {stem}&co --with boxes=.xml -o out")
    root = ElementTree.fromstring(data := read("out")["a&co.xml"])
    assert voc_boxes(data) == [[41, 21, 100, 80], [41, 21, 50, 30], [1, 1, 9, 9]]
    texts = [root.findtext(name) for name in ("filename", "size/width", "size/height", "size/depth")]
    assert texts == ["a&co.png", "100", "90", "3"]
    assert [each.findtext("truncated") for each in root.iter("object")] == ["1", None]
    assert more.partition("</truncated>")[2].encode() in data


def test_voc_counts_from_one_under_a_flip():
    write("photos", {"a.png": WIDE, "a.xml": voc(("dot", (1, 1, 1, 1), "<point><x>1</x><y>2</y></point>"))})
    do("rotate photos --flip horizontal -o out")
    assert voc_boxes(data := read("out")["a.xml"]) == [[200, 1, 200, 1]] and b"<x>200</x><y>2</y>" in data


OBJECT = '{"bbox": [40, 20, 80, 60], "category_id": 1}'


@pytest.mark.parametrize(
    "form",
    [
        "[%s]",
        '{"width": 200, "height": 100, "annotations": [%s], "caption": "x"}',
        '{"image": {"width": 200, "height": 100}, "annotations": [%s]}',
    ],
)
def test_other_forms_of_a_pictures_own_json(form):
    write("set.tar", {"a.png": WIDE, "a.json": form % OBJECT})
    do(f"resize set.tar {PAD} -o out")
    expected = (form % OBJECT).replace("200", "100").replace("40, 20, 80, 60", "20, 35, 40, 30")
    assert json.loads(read("out")["a.json"]) == json.loads(expected)


ENTITIES = '<?xml version="1.0"?>\n<!DOCTYPE annotation [<!ENTITY x %s>]>\n' + VOC.replace("dog", "&x;")
FAULTS = [
    ("txt", YOLO + "1 0.5 0.5 0.2\n", "line 2: a class is followed by at least 4"),
    ("txt", YOLO + "\n1 0.5 x 0.2 0.2\n", "line 3: 'x' is not a number"),
    ("txt", YOLO + "1 0.5 nan 0.2 0.2\n", "line 2: 'nan'"),
    ("txt", YOLO + "1 100 50 20 20\n", "line 2: coordinates go from 0 to 1"),
    ("txt", YOLO + "1 0.5 0.5 -0.2 0.2\n", "line 2: a box's size cannot be negative"),
    ("txt", YOLO + "1 0.1 0.1 0.2 0.2 0.3 0.3 0.4\n", "line 2: it has 7 coordinates"),
    ("xml", VOC.replace(">41<", ">many<"), "line 4: <xmin> is a number"),
    ("xml", VOC.replace(">41<", ">141<"), "line 4: xmin is over xmax"),
    ("xml", VOC[:-3], "line 5: not valid XML"),
    ("xml", VOC.replace("</name>", "</name><polygon/>"), "line 4: <polygon>"),
    ("xml", VOC.replace("dog", "<a>" * 5000), "line 4: elements are nested"),
    ("xml", VOC.replace(">200<", ">400<"), "400 x 100, but the picture is 200 x 100"),
    ("xml", ENTITIES % '"text"', "line 2: it has the entity x"),
    ("xml", ENTITIES % 'SYSTEM "secret.txt"', "line 2: it has the entity x"),
    ("json", COCO.replace(', "categories"', '\n"categories"'), "line 2, column 1: not valid"),
    (
        "json",
        COCO.replace('"annotations": [', '"annotations": [\n\n').replace("40, ", ""),
        "line 3: the annot",
    ),
    ("json", COCO.replace("200", "400"), "400 x 100, but the picture is 200 x 100"),
]


@pytest.mark.parametrize(("extension", "text", "words"), FAULTS, ids=range(len(FAULTS)))
@pytest.mark.parametrize("is_named", [True, False])
def test_a_fault_names_its_file_and_line_and_fails_only_its_sample(extension, text, words, is_named):
    good = {"txt": YOLO, "xml": VOC, "json": COCO}[extension]
    write("photos", {"a.png": WIDE, f"a.{extension}": text, "b.png": WIDE, f"b.{extension}": good})
    stderr = failed(f"resize photos {PAD} {f'--with boxes=.{extension}' * is_named} -o out")
    assert f"photos/a.{extension}" in stderr and words in stderr
    assert sorted(read("out")) == sorted(["b.png", f"b.{extension}"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(encoding):
    texts = {"a.txt": YOLO, "a.xml": VOC, "a.json": COCO}
    write("photos", {"a.png": WIDE} | {n: t.replace("\n", "\r\n").encode(encoding) for n, t in texts.items()})
    do(f"resize photos {PAD} -o out")
    check_padded(read("out"))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_made_on_the_stored_grid_turn_with_the_photograph(orientation):
    stored = np.zeros((100, 200, 3), np.uint8)
    stored[8:40, 16:72] = 255
    write("photos", {"a.jpg": jpeg(stored, orientation), "a.xml": voc(("white", (17, 9, 72, 40)))})
    do("convert photos --format png --with boxes=.xml -o out")
    ys, xs = np.nonzero(gpuproc.imread("out/a.png")[..., 0] > 127)
    assert voc_boxes(read("out")["a.xml"]) == [[xs.min() + 1, ys.min() + 1, xs.max() + 1, ys.max() + 1]]


def test_where_no_size_tells_the_grid_the_upright_one_is_assumed():
    write("photos", {"a.jpg": jpeg(WIDE, 6), "a.txt": YOLO})
    status, _, stderr = attempt("resize photos --factor 0.5 -o out")
    assert status == 0 and "--no-orient" in stderr and read("out")["a.txt"] == YOLO.encode()
    do(f"resize photos {PAD} --no-orient -o stored")
    assert rows(read("stored")["a.txt"]) == PADDED


def test_each_tile_has_its_own_files():
    write("photos", {"a.png": WIDE, "a.txt": YOLO, "a.xml": VOC})
    do("tile photos --size 50x100 --skip-empty -o out")
    files = read("out")
    assert {name[:-4] for name in files} == {"a_0_0", "a_50_0", "a_100_0"} and len(files) == 9
    assert rows(files["a_100_0.txt"]) == [[3, 0.2, 0.5, 0.4, 0.6]]
    assert voc_boxes(files["a_0_0.xml"]) == [[41, 21, 50, 80]] and b">a_0_0.png<" in files["a_0_0.xml"]


def test_sources_that_cannot_work():
    write_wide()
    write(".", {"boxes.csv": "x"})
    for source in "boxes=boxes.csv", "boxes=.csv", "boxes:round=set.json":
        assert source.partition("=")[0] in refused(f"resize photos {PAD} --with {source} -o out")
    assert not objects_in("set.json") and not os.path.exists("out")


def test_boxes_as_arrays():
    head = f"<part><name>head</name>{bndbox(41, 21, 50, 30)}</part>"
    dog, cat = voc(("dog", (41, 21, 120, 80), head)), voc(("cat", (1, 1, 2, 2)))
    write(".", {"a.txt": YOLO, "a.xml": dog, "b.xml": cat, "a.json": COCO.replace('_id": 1', '_id": 1.0')})
    members = [Member(name, "") for name in ("a.txt", "a.xml", "a.json", "b.xml")]
    classes = voc_classes(members)
    assert classes == {"cat": 0, "dog": 1}
    moves = (Move(Geometry(x0=50), 100, 100),)
    for member, label in zip(members, [[3], [1], [1], []], strict=True):
        boxes, labels = boxes_of(member, Grid(200, 100), moves, 0.1, classes)
        assert (boxes.dtype, labels.dtype, labels.tolist()) == (np.float32, np.int64, label)
        assert boxes.shape == (len(label), 4) and boxes.tolist() == [[0, 20, 70, 80]] * len(label)
