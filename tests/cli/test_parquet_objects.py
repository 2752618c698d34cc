"""Detection sets as Hugging Face has them: a Parquet column of objects, whose boxes follow the pixels."""

import json
import re

import pyarrow.parquet as pq
import pytest

import gpuproc
from tests.cli.archives import picture
from tests.cli.runner import run_cli, succeed
from tests.cli.tables import cells, write_table

pytestmark = pytest.mark.usefixtures("here")

# Of 30 x 21 pixels, this keeps x from 10 to 20 and y from 7 to 14, and doubles them.
STEPS = "crop", "a.parquet", "--size", "10x7", "+", "resize", "--size", "20x14"
# The first lies outside, the second inside, and the third is cut on the right.
BOXES = {
    "xywh": [[0, 0, 5, 5], [11, 8, 4, 3], [16, 9, 8, 2]],
    "xyxy": [[0, 0, 5, 5], [11, 8, 15, 11], [16, 9, 24, 11]],
}
MOVED = {"xywh": [[2, 2, 8, 6], [12, 4, 8, 4]], "xyxy": [[2, 2, 10, 8], [12, 4, 20, 8]]}


def write_objects(*objects):
    write_table(
        "a.parquet", {"image": cells([picture(at) for at in range(len(objects))]), "objects": objects}
    )


def as_rows(lists):
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


@pytest.mark.parametrize("form", BOXES)
@pytest.mark.parametrize("shaped", [dict, as_rows])
def test_the_advice_moves_the_boxes_with_their_other_fields(form, shaped):
    objects = {"id": [7, 8, 9], "bbox": BOXES[form], "area": [25, 12, 16], "name": list("abc")}
    nothing = shaped({name: [] for name in objects})
    write_objects(shaped(objects), nothing, None)
    status, _, stderr = run_cli(*STEPS, "-o", "b.parquet")
    assert status == 2
    advice = re.search(rf"--with boxes:{form}=\S+", stderr)[0].split()
    succeed(*STEPS, *advice, "-o", "b.parquet")
    moved = shaped({"id": [8, 9], "bbox": MOVED[form], "area": [48, 32], "name": list("bc")})
    assert pq.read_table("b.parquet")["objects"].to_pylist() == [moved, nothing, None]
    assert pq.read_schema("b.parquet") == pq.read_schema("a.parquet")
    succeed(*STEPS, *advice, "-o", "out")
    with open("out/a-000000.objects.json") as file:
        assert json.load(file) == moved


def test_a_nested_column_in_the_form_of_coco_is_not_left_stale():
    write_objects([{"category_id": 3, "bbox": [11.0, 8.5, 4.0, 3.0]}])
    succeed(*STEPS, "--with", "boxes=.objects.json", "-o", "b.parquet")
    assert pq.read_table("b.parquet")["objects"].to_pylist() == [[{"category_id": 3, "bbox": [2, 3, 8, 6]}]]


def test_whole_numbers_are_rounded_and_each_tile_has_its_own_objects():
    write_objects({"bbox": [[1, 2, 7, 7], [20, 4, 5, 5]], "category": [4, 5]})
    steps = "tile", "a.parquet", "--size", "15x21", "+", "resize", "--size", "5x7"
    succeed(*steps, "--with", "boxes:xywh=.objects.json", "-o", "b.parquet")
    assert pq.read_table("b.parquet")["objects"].to_pylist() == [
        {"bbox": [[0, 1, 2, 2]], "category": [4]},
        {"bbox": [[2, 1, 2, 2]], "category": [5]},
    ]


@pytest.mark.parametrize(
    ("objects", "kind", "why"),
    [
        ({"bbox": BOXES["xywh"]}, "boxes", "with boxes:xywh or boxes:xyxy"),
        ({"bbox": BOXES["xywh"]}, "boxes:xyxy", "give boxes:xywh"),
        ({"bbox": [[0.5, 0.5, 0.1, 0.1]]}, "boxes:xywh", "not in pixels"),
        ({"bbox": BOXES["xywh"], "category": [1]}, "boxes:xywh", "one item for each bbox"),
        ({"bbox": [[1, 2, 3]]}, "boxes:xyxy", "got [1, 2, 3]"),
        (BOXES["xywh"], "boxes:xywh", "neither a list of objects"),
        ({"bbox": [[11, 8, 4, 3]], "crop": [b"x"]}, "boxes:xywh", "binary beside its boxes"),
    ],
)
def test_what_cannot_be_moved_fails_its_row(objects, kind, why):
    write_table("a.parquet", {"image": cells([picture()]), "boxes": [objects]})
    status, _, stderr = run_cli(*STEPS, "--with", f"{kind}=.boxes.json", "-o", "b.parquet")
    assert status == 1 and why in stderr


def test_the_loader_serves_them_with_the_names_of_their_classes():
    datasets = pytest.importorskip("datasets")
    box, category = datasets.List(datasets.Value("float32"), 4), datasets.ClassLabel(names=["cap", "mask"])
    features = datasets.Features(
        image=datasets.Image(), objects={"bbox": datasets.List(box), "category": datasets.List(category)}
    )
    columns = {"image": [picture()], "objects": [{"bbox": BOXES["xywh"], "category": [0, 1, 0]}]}
    datasets.Dataset.from_dict(columns, features).to_parquet("a.parquet")
    steps, members = [gpuproc.Crop((10, 7)), gpuproc.Resize((20, 14))], {"boxes:xywh": ".objects.json"}
    loader = gpuproc.batches("a.parquet", steps, members=members, device="cpu", workers=1)
    (batch,) = loader
    assert loader.classes == ["cap", "mask"]
    assert (batch.boxes[0].tolist(), batch.box_labels[0].tolist()) == (MOVED["xyxy"], [1, 0])
    succeed(*STEPS, "--with", "boxes:xywh=.objects.json", "-o", "b.parquet")
    made = datasets.Dataset.from_parquet("b.parquet", cache_dir="cache")
    assert made.features == features and made[0]["objects"] == {"bbox": MOVED["xywh"], "category": [1, 0]}
