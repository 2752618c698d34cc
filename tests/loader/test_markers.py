"""A marker stays on its mask and in its box through every geometric step, over ranks, skips and resumes."""

import json

import numpy as np
import pytest

import gpuproc
from gpuproc import RandomApply, RandomChoice
from tests.loader.support import RAW, flat, host, save

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COUNT, BAD = 14, {2, 5, 9}
FIT = gpuproc.Resize((48, 48), "pad", filter="bilinear")
CHAINS = {
    "resized crop": [gpuproc.RandomResizedCrop(48, (0.4, 1)), gpuproc.RandomFlip()],
    "crop": [gpuproc.RandomResize(40, 80), gpuproc.RandomCrop(48, 4, pad_if_needed=True)],
    "sizes": [
        RandomChoice([gpuproc.ScaleJitter((64, 64), (0.7, 1.5)), gpuproc.RandomShortestSize([40, 70])]),
        FIT,
    ],
    "turns": [gpuproc.RandomVerticalFlip(), gpuproc.RandomRotation(40, expand=True), FIT],
    "affine": [FIT, RandomApply(gpuproc.RandomAffine(30, (0.2, 0.2), (0.8, 1.3), 10), 0.8)],
    "fixed": [gpuproc.Rotate(90), gpuproc.Resize(factor=2), gpuproc.PyrDown(), gpuproc.Crop((48, 48))],
    "views": [gpuproc.Views([gpuproc.RandomResizedCrop(48, (0.4, 1)), [gpuproc.RandomFlip(), FIT]])],
    "buckets": [gpuproc.RandomFlip()],
}


def marker(index):
    """The picture's width and height, and the box of its marker."""
    width, height = (72, 56) if index % 3 else (52, 68 + index)
    left, top = 10 + index, 24 - index
    return width, height, (left, top, left + 22, top + 18)


def write_set(folder, form):
    """Each picture is black, with a marker whose colour tells the sample. Three samples have a bad member."""
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": n + 1, "name": f"c{n:02}"} for n in range(COUNT)],
    }
    (folder / "labels").mkdir()
    for index in range(COUNT):
        width, height, (left, top, right, bottom) = marker(index)
        mask = np.zeros((height, width), np.uint8)
        mask[top:bottom, left:right] = index + 1
        picture = np.where(mask[..., None], np.uint8([255, 10 * index, 0]), np.uint8(0))
        save(folder / f"images/{index:02}.png", picture)
        save(folder / f"masks/{index:02}.png", mask)
        save(folder / f"depths/{index:02}.png", mask * np.uint16(1000))
        (folder / f"images/{index:02}.txt").write_text(str(index))
        box = [left, top, right - left, bottom - top]
        coco["images"].append({"id": index, "file_name": f"{index:02}.png", "width": width, "height": height})
        coco["annotations"].append({"id": index, "image_id": index, "category_id": index + 1, "bbox": box})
        if form == "yolo":
            numbers = (left + right) / 2 / width, (top + bottom) / 2 / height, box[2] / width, box[3] / height
            (folder / f"labels/{index:02}.txt").write_text(" ".join(map(str, (index + 1, *numbers))))
        if form == "voc":
            edges = f"<xmin>{left + 1}</xmin><ymin>{top + 1}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax>"
            (folder / f"labels/{index:02}.xml").write_text(
                f"<annotation><size><width>{width}</width><height>{height}</height></size>"
                f"<object><name>c{index:02}</name><bndbox>{edges}</bndbox></object></annotation>"
            )
    (folder / "coco.json").write_text(json.dumps(coco))
    (folder / "images/02.png").write_bytes((folder / "images/02.png").read_bytes()[:70])
    (folder / "masks/05.png").unlink()
    (folder / "images/09.txt").unlink()
    boxes = folder / ("coco.json" if form == "coco" else "labels")
    return {"mask": folder / "masks", "boxes": boxes, "copy": ".txt", "depth:1000": folder / "depths"}


def check(index, image, mask, depth, boxes, labels, transform, is_turned):
    """Returns whether the marker is in sight."""
    assert set(np.unique(mask)) <= {0, index + 1}
    assert np.array_equal(np.nan_to_num(depth), mask)
    is_marked = mask > 0
    if is_marked.sum() < 40:
        return False
    # The two may differ only along the marker's edge, where the picture is blended.
    padded = np.pad(is_marked, 1, "edge")
    around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3))
    assert (image[around.all((2, 3))][:, 0] > 127).all() and (image[~around.any((2, 3))][:, 0] < 128).all()
    assert np.median(image[is_marked], axis=0)[1] == pytest.approx(10 * index, abs=2)
    rows, columns = np.nonzero(is_marked)
    assert labels.tolist() == [index + 1]
    tight = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    np.testing.assert_allclose(boxes[0], tight, atol=3 if is_turned else 1.01)
    x, y, _ = np.linalg.solve(transform, [columns + 0.5, rows + 0.5, np.ones(len(rows))])
    left, top, right, bottom = marker(index)[2]
    assert left - 1 < x.min() and x.max() < right + 1 and top - 1 < y.min() and y.max() < bottom + 1
    return True


def check_all(batches, name):
    seen = []
    for batch in batches:
        assert batch.members[".txt"] == [b"%d" % index for index in batch.indices]
        fields = batch.images, batch.masks, batch.depths, batch.boxes, batch.box_labels, batch.transforms
        for images, masks, depths, *others in zip(*fields, strict=True) if name == "views" else [fields]:
            samples = zip(batch.indices, host(images), host(masks), host(depths), *others, strict=True)
            seen += [check(*sample, is_turned=name in ("turns", "affine")) for sample in samples]
    assert np.mean(seen) > 0.7


@pytest.mark.parametrize("name", CHAINS)
def test_a_marker_stays_on_its_mask_and_in_its_box(tmp_path, device, name):
    members = write_set(tmp_path, "coco")
    options = {"shuffle": True, "seed": 5, "world_size": 2, "on_error": "skip", "min_visible": 0, **RAW}
    if name == "buckets":
        options |= {"buckets": [(64, 48), (40, 56)], "bucket_fit": "pad"}
    given = []
    for rank in range(2):
        first, second = (
            gpuproc.batches(
                tmp_path / "images", CHAINS[name], 3, rank=rank, members=members, device=device, **options
            )
            for _ in range(2)
        )
        given.append(next(first))
        second.load_state_dict(first.state_dict())
        given += second
    assert len(flat(given)) == COUNT
    assert set(flat(given)) == set(range(COUNT)) - BAD
    check_all(given, name)


@pytest.mark.parametrize("form", ["coco", "yolo", "voc"])
def test_each_format_of_boxes_on_a_route_that_samples_share(tmp_path, form):
    members = {"boxes": write_set(tmp_path, form)["boxes"]}
    names = ["background", *(f"c{index:02}" for index in range(COUNT))]
    options = {"on_error": "skip", "device": "cpu", "workers": 1}
    loader = gpuproc.batches(
        tmp_path / "images", CHAINS["resized crop"], members=members, min_visible=0, **options
    )
    assert loader.classes == {"coco": ["", *names[1:]], "yolo": None, "voc": names[1:]}[form]
    (batch,) = loader
    for index, image, boxes, labels in zip(*batch[::-1], batch.boxes, batch.box_labels, strict=True):
        rows, columns = np.nonzero(image[0] > 0.5)
        np.testing.assert_allclose(
            boxes, [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], atol=1
        )
        assert (labels.tolist(), boxes.dtype) == ([index + (form != "voc")], np.float32)
    steps = gpuproc.Crop((20, 30), "top-left")
    (batch,) = gpuproc.batches(tmp_path / "images", steps, members=members, classes=names, **options)
    assert (batch.boxes[0].tolist(), batch.box_labels[0].tolist()) == ([pytest.approx([10, 24, 20, 30])], [1])
    assert (batch.boxes[-1].shape, batch.box_labels[-1].shape) == ((0, 4), (0,))


@pytest.mark.parametrize("step", [gpuproc.RandAugment(3, 20), gpuproc.TrivialAugmentWide()], ids=repr)
def test_masks_and_boxes_follow_a_policy(tmp_path, device, step):
    """A policy also changes colours, so here the mask shows where the marker is."""
    members = write_set(tmp_path, "coco")
    options = {"members": members, "on_error": "skip", "min_visible": 0, "device": device}
    (batch,) = gpuproc.batches(tmp_path / "images", [FIT, step], **options)
    for mask, boxes in zip(host(batch.masks), batch.boxes, strict=True):
        if mask.any():
            rows, columns = np.nonzero(mask)
            np.testing.assert_allclose(
                boxes, [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], atol=3
            )
    assert len({each.tobytes() for each in batch.transforms}) > 4


def test_what_one_move_of_a_policy_cuts_off_does_not_come_back_with_the_next(tmp_path):
    """The marker lies in a corner, which a turn cuts off."""
    mask = np.zeros((96, 96), np.uint8)
    mask[2:22, 2:22] = 1
    path = save(tmp_path / "images/a.png", mask)
    save(tmp_path / "masks/a.png", mask)
    (tmp_path / "images/a.txt").write_text("0 0.125 0.125 0.20833 0.20833")
    options = {"members": {"mask": tmp_path / "masks", "boxes": ".txt"}, "min_visible": 0, "device": "cpu"}
    (batch,) = gpuproc.batches([path] * 256, gpuproc.RandAugment(6, 15), **options)
    assert 50 < sum(mask.any() for mask in batch.masks) < 245
    for mask, boxes in zip(batch.masks, batch.boxes, strict=True):
        rows, columns = np.nonzero(mask)
        if len(rows) > 30:
            tight = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            np.testing.assert_allclose(boxes, [tight], atol=3.5)
        elif not len(rows):
            assert (boxes[:, 2:] - boxes[:, :2]).prod(1).sum() < 20
