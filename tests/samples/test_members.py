"""--with and `members=`: where members come from, where they go, and what happens if one is unfit."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import gpuproc
from tests.cli.archives import write_zip
from tests.cli.runner import records
from tests.samples.data_sets import (
    IDS,
    attempt,
    decoded,
    depth,
    do,
    encoded,
    failed,
    halved,
    ids,
    image_at,
    jpeg,
    mask,
    palette_png,
    photo,
    read,
    refused,
    reported,
    write,
)

HALVE = "resize photos --factor 0.5"
KEYS = "a", "b", "c"


@pytest.fixture(autouse=True)
def data_set(here):
    write("photos", {f"{key}.jpg": photo(seed) for seed, key in enumerate(KEYS)})
    write("masks", {f"{key}.png": mask(seed) for seed, key in enumerate(KEYS)})


def check_masks(made, name, keys=KEYS):
    for key in keys:
        assert np.array_equal(decoded(made[name.format(key)]), halved(mask(KEYS.index(key))))


def test_the_segmentation_recipe(on_both):
    os.rename("photos", "JPEGImages")
    write("SegmentationClass", {f"{key}.png": palette_png(mask(seed)) for seed, key in enumerate(KEYS)})
    line = "resize JPEGImages --with mask=SegmentationClass --size 24x24 --fit pad --fill 114"
    for output, options, fill in ("out", "", 0), ("ignored", "--mask-fill 255", 255):
        do(f"{line} {options} -o {output}")
        assert list(read(output)) == [f"SegmentationClass/{key}.png" for key in KEYS] + [
            f"images/{key}.jpg" for key in KEYS
        ]
        made = Image.open(f"{output}/SegmentationClass/b.png")
        assert np.array_equal(made, np.pad(halved(mask(1)), ((4, 4), (0, 0)), constant_values=fill))
        assert made.getpalette() == Image.open("SegmentationClass/b.png").getpalette()


@pytest.mark.parametrize("source", ["masks", "masks/", "./masks/.", "masks.tar", "masks.zip"])
def test_masks_from_a_folder_or_an_archive(on_both, source):
    write("masks.tar", read("masks"))
    write_zip("masks.zip", {f"top/{name}": data for name, data in read("masks").items()})
    do(f"{HALVE} --with mask={source} -o out")
    check_masks(read("out"), "masks/{}.png")
    assert len(read("out")) == 6


def test_pictures_from_an_archive_and_masks_from_a_folder():
    write("photos.tar", read("photos"))
    do("resize photos.tar --factor 0.5 --with mask=masks -o out")
    check_masks(read("out"), "masks/{}.png")


def test_one_file_for_all_samples(on_both):
    write(".", {"valid.png": mask(), "licence.txt": "free"})
    do(f"{HALVE} --with mask=valid.png --with copy=licence.txt -o out")
    made = read("out")
    for key in KEYS:
        assert np.array_equal(decoded(made[f"valid/{key}.png"]), halved(mask()))
        assert made[f"licence/{key}.txt"] == b"free"


def test_a_field_is_written_beside_its_picture(on_both):
    write(
        "photos",
        {f"{key}.gt.png": mask(seed) for seed, key in enumerate(KEYS)} | {f"{key}.txt": key for key in KEYS},
    )
    do(f"{HALVE} --with mask=.gt.png --with copy=.txt -o out")
    made = read("out")
    assert list(made) == [f"{key}.{field}" for key in KEYS for field in ("gt.png", "jpg", "txt")]
    check_masks(made, "{}.gt.png")
    do(f"{HALVE} --with mask=.gt.png --with copy=masks -o both")
    assert {"images/a.jpg", "images/a.gt.png", "masks/a.png"} < set(read("both"))


def test_sources_of_one_name_go_to_folders_named_for_their_kinds():
    shutil.copytree("masks", "labels/train")
    write("depths/train", {f"{key}.png": depth() for key in KEYS})
    do(f"{HALVE} --with mask=labels/train --with depth:1000=depths/train -o out")
    check_masks(read("out"), "mask/{}.png")
    assert np.array_equal(image_at("out/depth/a.png"), halved(depth()))


def test_subfolders_are_paired_and_kept():
    write("photos", {"deep/a.jpg": photo(5)})
    write("masks", {"deep/a.png": mask(5)})
    do(f"{HALVE} -r --with mask=masks -o out")
    assert np.array_equal(image_at("out/masks/deep/a.png"), halved(mask(5)))


def test_in_an_archive_every_member_is_a_field_and_is_known_again(on_both):
    do("resize photos --factor 1 --with mask=masks -o all.tar")
    assert [name.split(".")[0] for name in read("all.tar")] == list("aabbcc")
    do("resize all.tar --factor 0.5 -o out.tar")
    check_masks(read("out.tar"), "{}.mask.png")


def test_options_for_pictures_leave_the_other_members_alone(on_both):
    write("depths", {f"{key}.png": depth() for key in KEYS})
    do(
        f"{HALVE} --filter lanczos + convert --channels gray --with mask=masks --with depth=depths"
        " --format webp --quality 20 -o out"
    )
    check_masks(read("out"), "masks/{}.png")
    assert np.array_equal(image_at("out/depths/a.png"), halved(depth()))
    assert Image.open("out/images/a.webp").size == (24, 16)


def test_a_second_picture_is_resized_as_the_first_is(on_both):
    write("left", {"a.png": photo()})
    write("right", {"a.png": photo()})
    do("resize left --size 20x20 --fit pad --with picture=right -o out")
    assert np.array_equal(image_at("out/right/a.png"), image_at("out/images/a.png"))


def test_a_data_member_has_no_alpha(on_both):
    write("bands", {f"{key}.png": np.full((32, 48, 4), (10, 20, 30, 0), np.uint8) for key in KEYS})
    do(f"{HALVE} --with data=bands -o out")
    assert (image_at("out/bands/a.png") == (10, 20, 30, 0)).all()


@pytest.mark.parametrize(
    ("kind", "stored", "half", "hole"), [("kitti", 2560, 1280, 0), ("cityscapes", 2561, 1281, 0)]
)
def test_a_disparity_member_is_scaled_and_padded_with_holes(on_both, kind, stored, half, hole):
    write("disp", {f"{key}.png": np.full((32, 48), stored, np.uint16) for key in KEYS})
    do(f"resize photos --size 24x24 --fit pad --fill 114 --with disparity:{kind}=disp -o out")
    assert np.array_equal(
        image_at("out/disp/a.png"), np.pad(np.full((16, 24), half), ((4, 4), (0, 0)), constant_values=hole)
    )


def test_a_16_bit_disparity_member_with_no_encoding():
    write("disp", {f"{key}.png": np.full((32, 48), 2560, np.uint16) for key in KEYS})
    assert "disparity:kitti" in refused(f"{HALVE} --with disparity=disp -o out")


# ---- Bad input


def spoil(fault, key):
    if fault == "missing":
        os.remove(f"masks/{key}.png")
    else:
        name, content = {
            "doubled": ("tif", mask()),
            "size": ("png", mask(0, (16, 24))),
            "damaged": ("png", encoded("a.png", mask())[:-40]),
        }[fault]
        write("masks", {f"{key}.{name}": content})


CAUSES = {"missing": "no mask", "doubled": "more than one mask", "size": "24 x 16", "damaged": "masks/b.png"}


@pytest.mark.parametrize("output", ["out", "out.tar"])
@pytest.mark.parametrize("fault", CAUSES)
def test_an_unfit_member_fails_its_sample_whole(on_both, fault, output):
    spoil(fault, "b")
    assert CAUSES[fault] in failed(f"{HALVE} --with mask=masks -o {output}")
    assert sorted(os.path.basename(name)[0] for name in read(output)) == list("aacc")


@pytest.mark.parametrize("fault", ["missing", "doubled", "size"])
def test_a_fault_of_every_sample_is_said_once_before_any_output(fault):
    for key in KEYS:
        spoil(fault, key)
    assert CAUSES[fault] in refused(f"{HALVE} --with mask=masks -o out")


def test_a_member_of_another_size_can_be_copied_as_the_message_says():
    for key in KEYS:
        spoil("size", key)
    assert "--with copy=" in refused(f"{HALVE} --with mask=masks -o out")
    do(f"{HALVE} --with copy=masks -o out")
    assert read("out/masks") == read("masks")


def test_a_sample_whose_mask_exists_writes_no_picture():
    write("out", {"masks/b.png": b"mine"})
    failed(f"{HALVE} --with mask=masks -o out")
    made = read("out")
    assert made["masks/b.png"] == b"mine" and "images/b.jpg" not in made and "images/a.jpg" in made


def test_a_source_is_never_overwritten():
    assert "masks" in refused(f"{HALVE} --with mask=masks --overwrite -o .")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--with masks", "KIND=SOURCE"),
        ("--with label=masks", "mask"),
        ("--with mask=", "needs a folder"),
        ("--with mask=nowhere", "no such"),
        ("--with mask:5=masks", "only depth and disparity"),
        ("--with depth:0=masks", "scale"),
        ("--with depth:nan=masks", "scale"),
        ("--with disparity:kiti=masks", "kitti"),
        ("--with mask=masks --with copy=masks", "twice"),
        ("--with mask=.seg.png", "no mask"),
        ("--with mask=photos", "itself"),
        ("--with mask=masks --mask-fill 256 + crop --size 40x40", "256"),
        ("--with mask=masks --mask-fill -1 + crop --size 40x40", "-1"),
    ],
)
def test_an_option_that_cannot_work_is_refused(options, cause):
    assert cause in refused(f"{HALVE} {options} -o out")


# ---- Photographs that are turned upright


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("grid", ["stored", "upright"])
def test_the_size_of_a_mask_tells_whether_it_turns(on_both, orientation, grid):
    stored = Image.fromarray(mask())
    stored.getexif()[0x0112] = orientation
    upright = np.array(ImageOps.exif_transpose(stored))
    write(
        "turned.tar",
        {"a.jpg": jpeg(photo(), orientation), "a.seg.png": mask() if grid == "stored" else upright},
    )
    do("resize turned.tar --factor 0.5 -o out")
    assert image_at("out/a.jpg").shape == (24, 16, 3)
    assert np.array_equal(image_at("out/a.seg.png"), halved(upright))


@pytest.mark.parametrize(("orientation", "shape"), [(3, (32, 48)), (6, (32, 32))])
def test_where_the_size_cannot_tell_the_choice_is_said(on_both, orientation, shape):
    marked = np.zeros(shape, np.uint8)
    marked[:8, :16] = 255
    write("turned.tar", {"a.jpg": jpeg(marked, orientation), "a.seg.png": marked})
    status, _, stderr = attempt("resize turned.tar --factor 0.5 -o out")
    assert status == 0 and "made on the upright" in stderr and "--no-orient" in stderr
    assert np.array_equal(image_at("out/a.seg.png"), halved(marked))
    do("resize turned.tar --factor 0.5 --no-orient -o stored")
    shown = ImageOps.exif_transpose(Image.open("stored/a.jpg"))
    assert np.array_equal(np.array(shown) > 127, image_at("stored/a.seg.png") > 127)


def test_a_turned_photograph_turns_its_depths_too(on_both):
    write("turned.tar", {"a.jpg": jpeg(photo(), 6), "a.depth.png": depth()})
    do("convert turned.tar --format png --with depth=.depth.png -o out")
    assert np.array_equal(image_at("out/a.depth.png"), np.rot90(depth(), -1))


# ---- With the other batch options


def test_json_gives_every_output_and_the_transform(on_both):
    first = reported("resize photos --size 24x24 --fit pad --with mask=masks -o out")[0]
    assert first["outputs"] == ["out/images/a.jpg", "out/masks/a.png"]
    assert first["transform"] == [[0.5, 0, 0], [0, 0.5, 4], [0, 0, 1]]
    assert "transform" not in reported("convert photos --format png -o same")[0]


def test_a_dry_run_lists_every_output_and_writes_nothing():
    listed = do(f"{HALVE} --with mask=masks -o out --dry-run")
    assert all(f"out/{name}" in listed for key in KEYS for name in (f"images/{key}.jpg", f"masks/{key}.png"))
    assert not os.path.exists("out")


def test_shards_take_whole_samples():
    write(
        "in.tar", read("photos") | {name.replace(".", ".seg."): data for name, data in read("masks").items()}
    )
    for line in f"{HALVE} --with mask=masks", "resize in.tar --factor 0.5":
        parts = []
        for part in range(2):
            do(f"{line} --shard {part}/2 -o part")
            parts.append(sorted(os.path.basename(name)[0] for name in read("part")))
            assert parts[-1][::2] == parts[-1][1::2] != []
            shutil.rmtree("part")
        assert sorted(parts[0] + parts[1]) == list("aabbcc")


def test_a_half_written_sample_is_completed():
    do(f"{HALVE} --with mask=masks -o out")
    whole = read("out")
    os.remove("out/masks/b.png")
    os.remove("out/images/c.jpg")
    statuses = [each["status"] for each in reported(f"{HALVE} --with mask=masks -o out --skip-existing")]
    assert statuses == ["skipped", "ok", "ok"] and read("out") == whole


def test_name_applies_to_every_member():
    do(f"{HALVE} --with mask=masks --name {{stem}}_half -o out")
    check_masks(read("out"), "masks/{}_half.png")
    assert "images/a_half.jpg" in read("out")


def write_pages(path, pages):
    first, *others = map(Image.fromarray, pages)
    first.save(path, save_all=True, append_images=others)


def test_every_frame_gets_the_members(on_both):
    os.mkdir("stacks")
    write_pages("stacks/a.tif", [photo(0), photo(1)])
    do("resize stacks --frame all --factor 0.5 --with mask=masks -o out")
    made = read("out")
    assert list(made) == [
        f"{name.format(frame)}" for name in ("images/a_F000{}.tif", "masks/a_F000{}.png") for frame in (0, 1)
    ]
    assert np.array_equal(decoded(made["masks/a_F0001.png"]), halved(mask()))


def test_a_mask_with_frames_never_gives_the_wrong_one():
    os.mkdir("stacks"), os.mkdir("labels")
    write_pages("stacks/a.tif", [photo(0), photo(1)])
    write_pages("labels/a.tif", [mask(0), mask(1)])
    status, _, stderr = attempt("resize stacks --frame all --factor 0.5 --with mask=labels -o out")
    assert status in (1, 2) and "labels/a.tif" in stderr and "of its own" in stderr and not read("out")


def test_on_a_cluster():
    pytest.importorskip("distributed")
    write("photos", {f"{key}.txt": key for key in KEYS})
    spoil("size", "b")
    line = f"{HALVE} --with mask=masks --with copy=.txt --json"
    status, stdout, _ = attempt(f"{line} --cluster local --workers 2 -o out")
    os.rename("out", "far")
    assert status == 1 and records(stdout) == records(attempt(f"{line} -o out")[1])
    check_masks(read("far"), "masks/{}.png", "ac")
    assert read("far") == read("out")


# ---- From Python


def test_members_from_python(device):
    write("photos", {f"{key}.{field}": key for key in KEYS for field in ("txt", "json")})
    members = {"mask": "masks/", "copy": [".txt", ".json"]}
    first, *_ = list(gpuproc.run("photos", gpuproc.Resize(factor=0.5), "out", members=members, device=device))
    assert first.outputs == ("out/images/a.jpg", "out/masks/a.png", "out/images/a.txt", "out/images/a.json")
    assert first.transform == ((0.5, 0, 0), (0, 0.5, 0), (0, 0, 1))
    check_masks(read("out"), "masks/{}.png")


def on_host(image):
    return image.to_host() if isinstance(image, gpuproc.DeviceImage) else image


def test_with_no_output_the_members_follow_the_picture(device):
    write("photos", {f"{key}.txt": key for key in KEYS})
    steps = [gpuproc.Resize(factor=0.5), gpuproc.Crop((26, 16))]
    results = gpuproc.run(
        "photos", steps, members={"copy": ".txt", "mask": "masks"}, mask_fill=9, device=device
    )
    for seed, result in zip(range(3), results, strict=True):
        picture, labels = map(on_host, result.images)
        assert picture.shape == (16, 26, 3)
        assert np.array_equal(
            labels.squeeze(), np.pad(halved(mask(seed)), ((0, 0), (1, 1)), constant_values=9)
        )


def test_kind_from_python(device):
    step = gpuproc.Resize(factor=0.5)
    first, *_ = gpuproc.run("masks", step, kind="mask", device=device)
    assert ids(on_host(first.images[0])) == IDS
    list(gpuproc.run("masks", step, "out", kind="mask", device=device))
    check_masks(read("out"), "{}.png")


@pytest.mark.parametrize(
    "options",
    [
        {"members": "masks"},
        {"members": ["masks"]},
        {"members": {"mask": None}},
        {"members": {"label": "masks"}},
        {"kind": "copy"},
        {"mask_fill": 0.5},
        {"classes": True},
        {"seed": 1},
        {"shuffle": True},
    ],
    ids=str,
)
def test_python_refuses_at_once(options):
    with pytest.raises(gpuproc.UsageError):
        gpuproc.run("photos", gpuproc.PyrDown(), "out", **options)


@pytest.mark.parametrize("output", [None, "out", "out.tar", "{}/out", "{}/out.tar"])
def test_a_run_keeps_to_the_folder_in_which_it_was_planned(device, tmp_path, output):
    write("photos", {f"{key}.txt": key for key in KEYS})
    decoys = write(
        "other",
        {
            name.format(key): data
            for key in KEYS
            for name, data in [
                ("photos/{}.jpg", photo(0, (8, 8, 3))),
                ("photos/{}.txt", "decoy"),
                ("masks/{}.png", mask(0, (8, 8))),
            ]
        },
    )
    output = output and output.format(tmp_path)
    members = {"mask": "masks", "copy": ".txt"}
    results = gpuproc.run("photos", gpuproc.Resize(factor=0.5), output, members=members, device=device)
    os.chdir("other")
    if output and not os.path.isabs(output):
        with pytest.raises(gpuproc.UsageError, match="give absolute paths"):
            next(results)
    else:
        results = list(results)
        assert [result.status for result in results] == ["ok"] * 3
        if output is None:
            assert np.array_equal(on_host(results[1].images[1]).squeeze(), halved(mask(1)))
        else:
            check_masks(made := read(output), "{}.mask.png" if output.endswith(".tar") else "masks/{}.png")
            assert b"decoy" not in made.values()
    assert read(".") == decoys and sorted(os.listdir()) == ["masks", "photos"]


@pytest.mark.parametrize("output", ["out", "out.tar"])
def test_the_working_folder_may_change_between_results(device, output):
    write("many", {f"{number}.png": mask(number) for number in range(40)})
    results = gpuproc.run(
        "many", gpuproc.PyrDown(), "out", pack=2 if output == "out.tar" else None, device=device, workers=1
    )
    first = next(results)
    os.chdir("photos")
    assert {result.status for result in [first, *results]} == {"ok"}
    assert sorted(os.listdir()) == ["a.jpg", "b.jpg", "c.jpg"]
    assert len(read("../out")) == (20 if output == "out.tar" else 40)
