"""Masks, maps, second pictures, captions and views in a batch."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuproc
from tests.cli.archives import write_tar
from tests.cli.corpus import noise
from tests.loader.support import RAW, flat, host, pictures, save

SIZE = 6, 8


def test_masks_of_any_mix_of_types_become_int64(tmp_path, device):
    types = "u1", "?", "u2", "i1", "i2", "i4", "u4", "i8"
    pictures(tmp_path / "in", len(types) + 1)
    masks = [np.random.default_rng(n).integers(-(2**40), 2**40, SIZE).astype(t) for n, t in enumerate(types)]
    for number, mask in enumerate(masks):
        save(tmp_path / f"masks/{number:03}.npy", mask)
    palette = Image.fromarray(masks[0], "P")
    palette.putpalette(noise(0, (256, 3)).tobytes())
    palette.save(tmp_path / "masks/008.png")
    steps, members = gpuproc.RandomFlip(1), {"mask": tmp_path / "masks"}
    (batch,) = gpuproc.batches(tmp_path / "in", steps, mean=0.5, std=0.1, members=members, device=device)
    assert host(batch.masks).dtype == np.int64
    assert np.array_equal(host(batch.masks), [mask[:, ::-1] for mask in (*masks, masks[0])])


STORED = np.array([[0, 1, 256, 513, 5000, 65535]], np.uint16)
FLOATS = np.array([[0, -1, 2.5, np.inf, np.nan, 7]], np.float32)
NAN = np.nan


@pytest.mark.parametrize(
    ("kind", "stored", "expected"),
    [
        ("depth:5000", STORED, [NAN, 1 / 5000, 256 / 5000, 513 / 5000, 1, 65535 / 5000]),
        ("depth", abs(FLOATS).astype("f8"), [NAN, 1, 2.5, NAN, NAN, 7]),
        ("disparity:kitti", STORED, [NAN, 1 / 256, 1, 513 / 256, 5000 / 256, 65535 / 256]),
        ("disparity:cityscapes", STORED, [NAN, 0, 255 / 256, 2, 4999 / 256, 65534 / 256]),
        ("disparity:sgbm", np.int16([[-16, 0, 16, 24, 1600, -1]]), [NAN, 0, 1, 1.5, 100, NAN]),
        ("disparity:sintel", np.uint8([[[1, 0, 0], [0, 64, 0], [0, 0, 1]] * 2]), [4, 1, 2**-14] * 2),
        ("disparity", FLOATS, [0, NAN, 2.5, NAN, NAN, 7]),
        ("disparity:raw", FLOATS, [0, -1, 2.5, NAN, NAN, 7]),
    ],
)
def test_maps_are_in_true_units_with_nan_for_holes(tmp_path, device, kind, stored, expected):
    (path,) = pictures(tmp_path, 1, lambda _: (1, 6, 3))
    members = {kind: save(tmp_path / "maps/a.npy", stored)}
    (batch,) = gpuproc.batches(path, mean=0.5, std=0.1, dtype="float16", members=members, device=device)
    made = host(batch.depths if kind.startswith("depth") else batch.disparities)
    assert made.dtype == np.float32
    np.testing.assert_array_equal(made, np.float32([[expected]]))


def test_disparities_scale_with_the_width_and_a_border_is_made_of_holes(tmp_path, device):
    (path,) = pictures(tmp_path, 1, lambda _: (2, 4, 3))
    members = {
        "disparity:kitti": save(tmp_path / "d/a.png", np.full((2, 4), 3 * 256, np.uint16)),
        "depth:1000": save(tmp_path / "z/b.png", np.full((2, 4), 1500, np.uint16)),
        "mask": save(tmp_path / "m/c.png", np.full((2, 4), 9, np.uint8)),
    }
    steps = gpuproc.Resize((8, 6), "pad")
    (batch,) = gpuproc.batches(path, steps, members=members, mask_fill=255, device=device)
    for made, inner, border in (batch.disparities, 6, NAN), (batch.depths, 1.5, NAN), (batch.masks, 9, 255):
        np.testing.assert_array_equal(host(made)[0].T, [[border, *[inner] * 4, border]] * 8)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_second_picture_is_normalised_and_data_is_not(tmp_path, device, layout):
    left, right = pictures(tmp_path / "left", 2), [noise(9 + n, (*SIZE, 3)) for n in range(2)]
    flow = [noise(n, (*SIZE, 2), "i2") for n in range(2)]
    for number in range(2):
        save(tmp_path / f"right/{number:03}.png", right[number])
        save(tmp_path / f"flow/{number:03}.npy", flow[number])
    members = {"picture": tmp_path / "right", "data": tmp_path / "flow"}
    (batch,) = gpuproc.batches(left, mean=0.5, std=0.25, layout=layout, members=members, device=device)
    axes = (0, 2, 3, 1) if layout == "nchw" else (0, 1, 2, 3)
    np.testing.assert_allclose(host(batch.pictures).transpose(axes), np.array(right) / 63.75 - 2, atol=1e-6)
    assert np.array_equal(host(batch.data).transpose(axes), flow)


def test_views_and_several_sources_of_a_kind_are_lists(tmp_path, device):
    paths = pictures(tmp_path / "in", 3)
    for number in range(3):
        for seed, folder in enumerate(("a", "b")):
            save(tmp_path / f"{folder}/{number:03}.png", noise(10 * seed + number, SIZE))
    views = gpuproc.Views([gpuproc.Crop((2, 3), "top-left"), gpuproc.RandomFlip(1)])
    members = {"mask": [tmp_path / "a", tmp_path / "b"]}
    (batch,) = gpuproc.batches(paths, views, members=members, device=device, **RAW)
    for view, cut in enumerate((np.s_[:, :3, :2], np.s_[:, :, ::-1])):
        assert np.array_equal(host(batch.images[view]), np.array([*map(Image.open, paths)])[cut])
        for seed, masks in enumerate(batch.masks[view]):
            assert np.array_equal(host(masks), np.array([noise(10 * seed + n, SIZE) for n in range(3)])[cut])
    assert [each[2].tolist() for each in batch.transforms] == [
        np.eye(3).tolist(),
        [[-1, 0, 8], [0, 1, 0], [0, 0, 1]],
    ]


def test_equal_views_have_their_own_draws(tmp_path):
    views = gpuproc.Views([gpuproc.RandomResizedCrop(4)] * 2)
    (batch,) = gpuproc.batches(pictures(tmp_path, 4, lambda _: (40, 40, 3)), views, device="cpu")
    assert not any(map(np.array_equal, *batch.images))


def test_a_sample_with_a_bad_member_is_skipped_whole(tmp_path, device):
    members = {}
    for number in range(8):
        members[f"{number}.png"] = Path(
            save(tmp_path / "x.png", np.full((4, 4, 3), number, "u1"))
        ).read_bytes()
        members[f"{number}.seg.png"] = Path(
            save(tmp_path / "x.png", np.full((4, 4), number, "u1"))
        ).read_bytes()
        members[f"{number}.txt"] = b"caption %d" % number
    del members["1.seg.png"], members["2.txt"]
    members["4.seg.png"] = members["4.seg.png"][:50]
    members["6.seg.png"] = members["6.png"]
    write_tar(tmp_path / "a.tar", members)
    options = {"members": {"mask": ".seg.png", "copy": ".txt"}, "on_error": "skip", "shuffle": True}
    loader = gpuproc.batches(tmp_path / "a.tar", batch_size=3, device=device, **options, **RAW)
    with pytest.warns(RuntimeWarning):
        batches = list(loader)
    assert sorted(flat(batches)) == [0, 3, 5, 7]
    for batch in batches:
        assert host(batch.images)[:, 0, 0, 0].tolist() == host(batch.masks)[:, 0, 0].tolist() == flat([batch])
        assert batch.members == {".txt": [b"caption %d" % index for index in batch.indices]}


@pytest.mark.parametrize(
    ("kind", "array", "message"),
    [
        ("mask", noise(0, (*SIZE, 3)), "one number for each pixel"),
        ("mask", np.ones(SIZE, "f4"), "the ids of a mask are whole numbers"),
        ("depth", np.ones(SIZE, "u2"), "its scale is unknown: .*'depth:1000'"),
        ("disparity", np.ones(SIZE, "u2"), "its scale is unknown: .*'disparity:kitti'"),
        ("disparity:kitti", np.ones(SIZE, "f4"), "kitti disparity is 16-bit"),
    ],
)
def test_a_member_whose_values_would_be_guessed_fails_its_sample(tmp_path, kind, array, message):
    (path,), member = pictures(tmp_path, 1), save(tmp_path / "other/a.npy", array)
    with pytest.raises(gpuproc.InputError, match=f"^{re.escape(path)}: {re.escape(member)}: .*{message}"):
        list(gpuproc.batches(path, members={kind: member}, device="cpu"))


def test_a_mask_that_nobody_named_does_not_take_its_pictures_caption(tmp_path):
    for name in "a.png", "a.seg.png":
        save(tmp_path / name, noise(0, SIZE))
    (tmp_path / "a.txt").write_text("a picture")
    with pytest.raises(gpuproc.InputError, match=r"a\.seg\.png: it lies beside another picture"):
        list(gpuproc.batches(tmp_path, members={"copy": ".txt"}, device="cpu"))
    for options in (
        {"members": {"copy": ".txt", "mask": ".seg.png"}},
        {"members": {"copy": ".txt"}, "include": "a.png"},
    ):
        assert [batch.members for batch in gpuproc.batches(tmp_path, device="cpu", **options)] == [
            {".txt": [b"a picture"]}
        ]


def test_transforms_are_those_that_run_reports_and_are_made_only_on_request(tmp_path, monkeypatch):
    paths = pictures(tmp_path, 5, lambda index: (30 + index, 40 - index, 3))
    turn = gpuproc.RandomApply(gpuproc.RandomAffine(20, (0.1, 0.1), fill=(1, 2, 3)))
    steps = (
        gpuproc.RandomResizedCrop(16),
        gpuproc.RandomFlip(),
        turn,
        gpuproc.RandAugment(),
        gpuproc.PyrDown(),
    )
    with monkeypatch.context() as patch:
        patch.setattr("gpuproc.samples.geometry.Geometry.transform", None)
        (batch,) = gpuproc.batches(paths, steps, shuffle=True, device="cpu")
    expected = np.array([result.transform for result in gpuproc.run(paths, steps, device="cpu")])
    for path in paths:
        Path(path).unlink()
    np.testing.assert_allclose(batch.transforms, expected[batch.indices], atol=1e-9)


def test_boxes_of_a_picture_that_was_turned_upright_draw_a_warning(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.new("RGB", (20, 10)).save(tmp_path / "a.jpg", exif=exif)
    (tmp_path / "a.txt").write_text("3 0.5 0.25 1 0.5")
    with pytest.warns(RuntimeWarning, match=r"a\.jpg: it was turned upright, and its boxes"):
        (batch,) = gpuproc.batches(tmp_path, members={"boxes": ".txt"}, device="cpu")
    assert batch.boxes[0].tolist() == [[0, 0, 10, 10]]


def test_a_batch_can_be_pickled_with_all_its_fields(tmp_path):
    (batch,) = gpuproc.batches(pictures(tmp_path, 2), gpuproc.RandomFlip(1), labels=[3, 4], device="cpu")
    copied = pickle.loads(pickle.dumps(batch))
    assert (copied.labels.tolist(), copied.transforms[1, 0].tolist()) == ([3, 4], [-1, 0, 8])


def test_a_mask_of_one_bit_has_the_ids_0_and_1(tmp_path, device):
    """As 255, its objects would be taken for the border, which the loss ignores."""
    extensions, mask = ["png", "tif", "bmp", "pbm"], noise(0, SIZE) > 127
    pictures(tmp_path / "in", len(extensions))
    masks = [save(tmp_path / f"masks/{at:03}.{each}", mask) for at, each in enumerate(extensions)]
    options = {"members": {"mask": tmp_path / "masks"}, "mask_fill": 255, "device": device}
    (batch,) = gpuproc.batches(tmp_path / "in", gpuproc.Crop((10, 8)), **options)
    expected = np.pad(mask.astype(int), 1, constant_values=255)
    assert np.array_equal(host(batch.masks), [expected] * len(masks))
    list(gpuproc.run(masks, gpuproc.Crop((8, 6)), tmp_path / "out", format="png", kind="mask", device=device))
    for at in range(len(masks)):
        with Image.open(tmp_path / f"out/{at:03}.png") as written:
            assert np.array_equal(written, mask) and np.array_equal(written.convert("L"), 255 * mask)


def test_a_stereo_pair_is_not_mirrored(tmp_path):
    paths = pictures(tmp_path / "left", 1)
    pictures(tmp_path / "right", 1)
    save(tmp_path / "disp/000.npy", np.ones(SIZE, np.float32))
    options = {"members": {"picture": tmp_path / "right", "disparity": tmp_path / "disp"}, "device": "cpu"}
    with pytest.raises(gpuproc.UsageError, match="or use RandomVerticalFlip"):
        gpuproc.batches(paths, gpuproc.RandomApply([gpuproc.RandomFlip()]), **options)
    (batch,) = gpuproc.batches(paths, gpuproc.RandomVerticalFlip(1), **options)
    assert (batch.disparities == 1).all() and np.array_equal(batch.images, batch.pictures)
