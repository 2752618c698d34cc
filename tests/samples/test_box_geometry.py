"""Shapes go where the pixels of a mask go, through any chain. pycocotools draws them."""

import json

import cv2
import numpy as np
import pytest
from scipy import ndimage

import gpuproc
from tests.samples.annotated import PAD, coco, drawn, loaded, objects_in, run_lengths, write_wide
from tests.samples.data_sets import attempt, do, failed, image_at, photo, write

WIDTH, HEIGHT = 150, 110
WIDEN = "crop --size 200x100 --at 0,0 --fill 0"


def star(rng):
    """A concave polygon, which may reach past the picture."""
    angles = np.linspace(0, 2 * np.pi, 14, endpoint=False) + rng.uniform(0, 1)
    radii = rng.uniform(15, 70, 14)[:, None]
    centre = rng.uniform(0.25, 0.75, 2) * (WIDTH, HEIGHT)
    return (centre + radii * np.column_stack([np.cos(angles), np.sin(angles)])).round(2).ravel().tolist()


def random_chain(rng):
    def size(low, high):
        return tuple(rng.integers(low, high, 2).tolist())

    makers = [
        lambda: gpuproc.Resize(size=size(60, 200), fit=str(rng.choice(["stretch", "pad", "cover"]))),
        lambda: gpuproc.Crop(size=size(50, 170), at=size(-20, 30), fill=0),
        lambda: gpuproc.PyrDown(),
        lambda: gpuproc.Rotate(flip=str(rng.choice(["horizontal", "vertical"]))),
        lambda: gpuproc.Rotate(degrees=90 * int(rng.integers(1, 4))),
        lambda: gpuproc.Rotate(degrees=rng.uniform(-180, 180), expand=bool(rng.integers(2))),
        lambda: gpuproc.Tile(size=size(60, 100), overlap=int(rng.integers(10)), edge="pad"),
        lambda: gpuproc.RandomResizedCrop(size=size(60, 120)),
    ]
    return [makers[at]() for at in rng.choice(len(makers), rng.integers(1, 5), replace=False)]


def box_of(pixels):
    return list(cv2.boundingRect(pixels.astype(np.uint8)))


def check_chain(seed):
    rng = np.random.default_rng(seed)
    polygon, steps = [star(rng)], random_chain(rng)
    inside, specks = drawn(polygon, WIDTH, HEIGHT), rng.random((HEIGHT, WIDTH)) < 0.5
    specks[: rng.integers(2) * 20] = specks[:, :30] = False
    forms = polygon, run_lengths(specks), run_lengths(inside, is_compressed=False)
    objects = [
        {"category_id": at, "segmentation": form, "bbox": [1, 1, 1, 1], "area": 1}
        for at, form in enumerate(forms)
    ]
    files = {"photos/a.png": photo(0, (HEIGHT, WIDTH, 3)), "masks/a.png": np.uint8(inside + 2 * specks)}
    write(".", files | {"set.json": json.dumps(coco([("a.png", WIDTH, HEIGHT)], objects))})
    members = {"boxes": "set.json", "mask": "masks"}
    (result,) = gpuproc.run("photos", steps, "out", members=members, min_visible=0)
    assert result.status == "ok", result.error
    made = loaded("out/set.json")
    assert len(made.imgs) == len(result.transforms)
    for (key, image), matrix in zip(made.imgs.items(), result.transforms, strict=True):
        ids = image_at(f"out/masks/{image['file_name']}")
        assert (image["height"], image["width"]) == ids.shape
        found = {each["category_id"]: each for each in made.imgToAnns[key]}
        pixels = [
            drawn(found[at]["segmentation"], *ids.shape[::-1]) if at in found else ids < 0 for at in range(3)
        ]
        for at, expected in (1, ids & 2 > 0), (2, ids & 1 > 0):
            np.testing.assert_array_equal(pixels[at], expected)
            if expected.any():
                assert (found[at]["bbox"], found[at]["area"]) == (box_of(expected), expected.sum())
        # Each step may round the mask's edge by half a pixel. Outside that band the two are equal.
        scale = max(1, np.abs(np.array(matrix)[:2, :2]).max())
        reach = int(np.ceil(scale * (1 + len(steps) / 2)))
        for one, other in (pixels[0], ids & 1 > 0), (ids & 1 > 0, pixels[0]):
            core = ndimage.binary_erosion(one, np.ones((3, 3)), reach)
            assert not (core & ~other).any()
        assert abs(int(pixels[0].sum()) - int(pixels[2].sum())) <= 0.04 * pixels[2].sum() + 40 * scale
        if 0 in found:
            points = np.concatenate(found[0]["segmentation"]).reshape(-1, 2)
            assert found[0]["bbox"] == pytest.approx([*points.min(0), *np.ptp(points, axis=0)], abs=0.02)
            assert points.min() >= 0 and (points <= ids.shape[::-1]).all()
            assert found[0]["area"] == pytest.approx(cv2.contourArea(np.float32(points)), rel=0.01, abs=1)


@pytest.mark.parametrize("seed", range(40))
def test_random_chains(seed):
    check_chain(seed)


@pytest.mark.parametrize("seed", range(40, 43))
def test_random_chains_on_both_devices(on_both, seed):
    check_chain(seed)


@pytest.mark.parametrize(
    "step",
    [
        gpuproc.RandomAffine(40, (0.1, 0.1), (0.6, 1.4), (-15, 15)),
        gpuproc.RandomAffine(0, (0.1, 0.1), (0.6, 1.4)),
        gpuproc.RandomAffine(0, shear=(-20, 20)),
        gpuproc.RandomRotation(180, expand=True),
        gpuproc.RandomResize(40, 200),
        gpuproc.RandomCrop((100, 90), padding=20),
    ],
    ids=["affine", "scale", "shear", "rotation", "resize", "crop"],
)
def test_a_run_length_mask_takes_the_pixels_of_a_mask_under_random_steps(step):
    specks = np.random.default_rng(0).random((HEIGHT, WIDTH)) < 0.5
    names, picture = [f"{number}.png" for number in range(12)], photo(0, (HEIGHT, WIDTH, 3))
    objects = [{"image_id": key, "segmentation": run_lengths(specks)} for key in range(1, 13)]
    write("photos", dict.fromkeys(names, picture))
    write("masks", dict.fromkeys(names, np.uint8(specks)))
    write(".", {"set.json": json.dumps(coco([(name, WIDTH, HEIGHT) for name in names], objects))})
    list(gpuproc.run("photos", step, "out", members={"boxes": "set.json", "mask": "masks"}, min_visible=0))
    for name, made in zip(names, objects_in("out/set.json"), strict=True):
        ids = image_at(f"out/masks/{name}")
        np.testing.assert_array_equal(drawn(made["segmentation"], *ids.shape[::-1]), ids, name)


def test_a_box_and_its_area_under_padding():
    write_wide({"bbox": [40, 20, 80, 60], "area": 3000, "iscrowd": 0, "note": {"by": "hand"}})
    do(f"resize photos --with boxes=set.json {PAD} -o out")
    assert objects_in("out/set.json") == [
        {"id": 101, "image_id": 1, "category_id": 1, "bbox": [20, 35, 40, 30], "area": 750}
        | {"iscrowd": 0, "note": {"by": "hand"}}
    ]


def test_a_border_does_not_bring_back_what_was_cut():
    write_wide({"bbox": [40, 20, 80, 60]}, {"bbox": [110, 20, 30, 30]})
    do(f"crop photos --with boxes=set.json --size 100x100 --at 0,0 + {WIDEN} -o out")
    assert [each["bbox"] for each in objects_in("out/set.json")] == [[40, 20, 60, 60]]


@pytest.mark.parametrize(
    ("option", "kept"), [("", [102, 103]), ("--min-visible 0", [101, 102, 103]), ("--min-visible 0.5", [103])]
)
@pytest.mark.parametrize("form", ["bbox", "polygon", "mask"])
def test_what_is_hardly_visible_is_left_out(option, kept, form):
    objects = []
    for left in 95, 90, 50, 100:  # 5, 10, 50 and 0 per cent are in the crop.
        pixels = np.zeros((100, 200), bool)
        pixels[10:30, left : left + 100] = True
        shapes = {
            "polygon": [[left, 10, left + 100, 10, left + 100, 30, left, 30]],
            "mask": run_lengths(pixels),
        }
        objects.append({"bbox": [left, 10, 100, 20], "segmentation": shapes.get(form, [])})
    write_wide(*objects)
    do(f"crop photos --with boxes=set.json --size 100x100 --at 0,0 + resize --factor 0.5 {option} -o out")
    assert [each["id"] for each in objects_in("out/set.json")] == kept


def test_min_visible_is_checked_and_recorded():
    write_wide({"bbox": [40, 20, 80, 60]})
    line = f"resize photos --with boxes=set.json {PAD} -o out"
    assert attempt(f"{line} --min-visible 10")[0] == attempt(f"{line} --min-visible nan")[0] == 2
    do(line)
    status, _, stderr = attempt(f"{line} --skip-existing --min-visible 0.5")
    assert status == 2 and "--min-visible 0.5" in stderr


def test_a_box_is_tight_around_what_is_left_of_a_concave_polygon():
    """The crop keeps the tip of one arm of a hook, which goes on around the crop's corner."""
    hook = [10, 40, 20, 40, 20, 70, 120, 70, 120, 5, 130, 5, 130, 80, 10, 80]
    write_wide({"bbox": [10, 5, 120, 75], "segmentation": [hook]})
    do("crop photos --with boxes=set.json --size 100x60 --at 0,0 --min-visible 0 -o out")
    assert objects_in("out/set.json")[0]["bbox"] == [10, 40, 10, 20]


def test_a_turned_box_holds_its_corners():
    write_wide({"bbox": [90, 40, 20, 20]})
    do("rotate photos --with boxes=set.json --degrees 45 -o out")
    half = 10 * 2**0.5
    expected = [100 - half, 50 - half, 2 * half, 2 * half]
    assert objects_in("out/set.json")[0]["bbox"] == pytest.approx(expected, abs=0.011)


def test_each_level_of_a_pyramid_has_its_own_boxes():
    write_wide({"bbox": [40, 20, 80, 60]})
    do("pyrdown photos --with boxes=set.json --levels 2 --all-levels -o out")
    assert [each["bbox"][2:] for each in objects_in("out/set.json")] == [[40, 30], [20, 15]]


PERSON = {"bbox": [10, 10, 150, 50], "keypoints": [20, 20, 2, 150, 30, 1, 0, 0, 0], "num_keypoints": 2}


@pytest.mark.parametrize("pair", [("left_eye", "right_eye"), ("LEye", "REye"), ("eye_l", "eye_r")])
def test_mirroring_swaps_left_and_right(pair):
    write_wide(PERSON, categories=[{"id": 1, "keypoints": [*pair, "nose"]}])
    do("rotate photos --with boxes=set.json --flip horizontal -o out")
    assert objects_in("out/set.json")[0]["keypoints"] == [50, 30, 1, 180, 20, 2, 0, 0, 0]
    do("rotate photos --with boxes=set.json --flip horizontal + rotate --flip vertical -o twice")
    assert objects_in("twice/set.json")[0]["keypoints"] == [180, 80, 2, 50, 70, 1, 0, 0, 0]


@pytest.mark.parametrize("names", [None, ["a", "b", "c"], ["left_eye", "right_ear", "nose"]])
def test_keypoints_with_no_pairs_are_not_mirrored(names):
    write_wide(PERSON, categories=[{"id": 1, "keypoints": names}])
    assert "left and right pairs" in failed("rotate photos --with boxes=set.json --flip horizontal -o out")


def test_a_keypoint_that_is_cut_off_is_no_longer_labelled():
    write_wide(PERSON)
    do(f"crop photos --with boxes=set.json --size 100x100 --at 5,0 + {WIDEN} -o out")
    (person,) = objects_in("out/set.json")
    assert (person["keypoints"], person["num_keypoints"]) == ([15, 20, 2, 0, 0, 0, 0, 0, 0], 1)


def test_a_tile_looks_only_at_the_objects_near_it(monkeypatch):
    from gpuproc.samples.annotations.shapes import Shapes

    calls, move = [], Shapes._move
    monkeypatch.setattr(Shapes, "_move", lambda *arguments: calls.append(1) or move(*arguments))
    write_wide(*({"bbox": [x + 5, y + 5, 9, 9]} for x in range(0, 200, 20) for y in range(0, 100, 20)))
    do("tile photos --with boxes=set.json --size 20x20 -o out")
    assert [each["bbox"] for each in objects_in("out/set.json")] == [[5, 5, 9, 9]] * 50
    assert len(calls) == 50
