"""Shards as the `webdataset` library reads them: keys, captions, classes, shuffling and resuming."""

import os
from pathlib import Path

import pytest

import gpuproc
from tests.samples.data_sets import decoded, do, failed, mask, photo, read, refused, reported, write

PACK = "resize in -r --factor 0.5 --pack 4"


def shards_in(folder):
    return sorted(map(str, Path(folder).glob("*.tar")))


def samples_in(folder):
    """Each sample's fields by its key, in the order of reading."""
    webdataset = pytest.importorskip("webdataset")
    samples = list(webdataset.WebDataset(shards_in(folder), shardshuffle=False))
    by_key = {
        each["__key__"]: {name: data for name, data in each.items() if name[0] != "_"} for each in samples
    }
    assert len(by_key) == len(samples)
    return by_key


def captioned(names):
    """Each picture has its own width, and its caption says which."""
    files = {}
    for number, name in enumerate(names, 4):
        files |= {name: photo(number, (8, 2 * number, 3)), f"{name.rpartition('.')[0]}.txt": str(number)}
    return files


DOTTED = {
    "numbered": ["cat.0.jpg", "cat.1.jpg", "dog.0.jpg", "dog.1.jpg", "dog.2.jpg"],
    "times": ["1700000000.100.jpg", "1700000000.200.jpg", "1700000001.100.jpg", "1700000001.200.jpg"],
    "hashes": ["a_jpg.rf.9f3.jpg", "a_jpg.rf.c01.jpg", "b_jpg.rf.e77.jpg"],
    "one hash": ["a_jpg.rf.f93.jpg"],
    "mixed": ["cat.0.jpg", "1700000000.100.jpg", "a_jpg.rf.9f3.jpg", "plain.jpg", "St. Paul.jpg"],
    "words": ["img.cat.jpg", "img.dog.jpg", "img.bird.jpg"],
    "one word": ["a.small.jpg", "b.small.jpg"],
    "with the stem": ["cat.jpg", "cat.0.jpg", "cat.1.jpg"],
}


@pytest.mark.parametrize("has_captions", [True, False])
@pytest.mark.parametrize("names", DOTTED.values(), ids=DOTTED)
def test_each_dotted_name_is_a_sample(names, has_captions):
    files = captioned([f"kind/{name}" for name in names])
    write("in", {name: data for name, data in files.items() if has_captions or name.endswith("jpg")})
    do(f"{PACK} --classes folders -o out")
    samples = samples_in("out")
    assert sorted(samples) == sorted(f"kind/{name[:-4].replace('.', '_')}" for name in names)
    for fields in samples.values():
        assert sorted(fields) == ["cls", "jpg", "txt"][: 2 + has_captions]
        assert not has_captions or decoded(fields["jpg"]).shape[1] == int(fields["txt"])


def test_the_library_decodes_pictures_captions_and_classes(on_both):
    webdataset = pytest.importorskip("webdataset")
    write("in", captioned(["v1.0/cat.0.jpg", "v1.0/cat.1.jpg", "dog/deep/dog.0.jpg"]))
    do("resize in -r --with copy=.txt --shorter 4 --pack 2 --shuffle --classes folders -o out")
    samples = (
        webdataset.WebDataset(shards_in("out"), shardshuffle=False)
        .decode("rgb8")
        .to_tuple("txt", "cls", "jpg")
    )
    assert sorted((text, number, image.shape) for text, number, image in samples) == [
        ("4", 1, (4, 4, 3)),
        ("5", 1, (4, 5, 3)),
        ("6", 0, (4, 6, 3)),
    ]


def test_dotted_names_keep_their_masks():
    write(
        "in",
        {
            f"cat.{key}.{field}": data
            for key in "01"
            for field, data in [("jpg", photo()), ("seg.png", mask())]
        },
    )
    do(f"{PACK} -o out")
    assert {key: sorted(fields) for key, fields in samples_in("out").items()} == {
        "cat_0": ["jpg", "seg.png"],
        "cat_1": ["jpg", "seg.png"],
    }


def test_dotted_names_in_an_archive_are_samples_too():
    write("in.tar", captioned(DOTTED["numbered"]))
    do("resize in.tar --factor 0.5 --pack 2 -o out")
    assert list(samples_in("out")) == ["cat_0", "cat_1", "dog_0", "dog_1", "dog_2"]


def test_a_folder_keeps_the_dots():
    files = write("in", captioned(DOTTED["mixed"]))
    do("resize in --factor 0.5 --with copy=.txt -o out")
    assert sorted(read("out")) == sorted(files)


@pytest.mark.parametrize(
    "names", [("cat.0.jpg", "cat_0.jpg"), ("cat.0.jpg", "cat_0.png"), ("a.1_2.jpg", "a_1.2.jpg")]
)
def test_names_that_would_collide_are_refused(names):
    write("in", dict.fromkeys(names, photo()))
    message = refused(f"{PACK} -o out")
    assert "rename one" in message and all(name[:-4] in message for name in names)
    os.rename(f"in/{names[0]}", "in/other.jpg")
    do(f"{PACK} -o out")
    assert len(samples_in("out")) == 2


# ---- Classes

CLASSES = ["10", "9", "Zebra", "ant", "ant eater", "ant-lion", "empty", "\u00e9lan"]


def fill_classes(root="in"):
    write(
        root,
        {f"{name}/{inner}.png": photo() for name in CLASSES if name != "empty" for inner in ("a", "deep/b")},
    )
    os.mkdir(f"{root}/empty")


def image_folder_classes(root):
    """torchvision's `find_classes`."""
    return sorted(entry.name for entry in os.scandir(root) if entry.is_dir())


@pytest.mark.parametrize(
    "inputs", ["in -r", "in/ -r", "./in/. -r", "in -r --include ant/*", "in -r --shard 1/2"]
)
def test_classes_are_numbered_as_by_image_folder(inputs):
    fill_classes()
    do(f"resize {inputs} --factor 0.5 --pack 4 --classes folders -o out")
    expected = image_folder_classes("in")
    assert Path("out/classes.txt").read_text("utf-8").splitlines() == expected
    samples = samples_in("out")
    assert samples
    for key, fields in samples.items():
        assert int(fields["cls"]) == expected.index(key.partition("/")[0])


@pytest.mark.parametrize("inputs", ["in/cat in/dog", "in/*/*.png", "in.tar", "in.tar -r"])
def test_classes_from_other_forms_of_input(inputs):
    files = write("in", {"cat/a.png": photo(), "dog/b.png": photo()})
    write("in.tar", {f"train/{name}": data for name, data in files.items()})
    do(f"resize {inputs} --factor 0.5 --classes folders -o out")
    made = {os.path.basename(name): data for name, data in read("out").items()}
    assert (made["a.cls"], made["b.cls"], made["classes.txt"]) == (b"0", b"1", b"cat\ndog\n")


def test_a_picture_outside_every_class_fails():
    write("in", {"cat/a.png": photo(), "stray.png": photo()})
    assert "no class" in failed(f"{PACK} --classes folders -o out")
    assert list(samples_in("out")) == ["cat/a"]


def test_a_set_with_no_classes_is_refused():
    write("in", {"a.png": photo()})
    assert "subfolder" in refused(f"{PACK} --classes folders -o out")


def test_a_class_beside_the_picture_is_not_silently_replaced():
    write("in", {"cat/a.png": photo(), "cat/a.cls": "7"})
    assert "leave --classes out" in refused(f"{PACK} --classes folders -o out")
    do(f"{PACK} -o out")
    assert samples_in("out")["cat/a"]["cls"] == b"7"


# ---- Shuffling


def test_shuffling_mixes_whole_samples_across_shards():
    write("in", captioned([f"{name}/{number}.jpg" for name in ("cat", "dog") for number in range(8)]))
    options = {"plain": "", "a": "--shuffle", "b": "--shuffle --seed 0", "c": "--shuffle --seed 1"}
    for folder, given in options.items():
        do(f"{PACK} --classes folders {given} -o {folder}")
    plain, a, b, c = map(samples_in, options)
    assert plain == a == c and list(a) == list(b) and len({tuple(plain), tuple(a), tuple(c)}) == 3
    assert [len(read(path)) for path in shards_in("a")] == [12] * 4
    assert {key[:3] for key in list(a)[:8]} == {"cat", "dog"}
    for part in range(3):
        do(f"{PACK} --classes folders --shuffle --shard {part}/3 -o parts")
    assert list(samples_in("parts")) == list(a)
    list(
        gpuproc.run(
            "in",
            gpuproc.Resize(factor=0.5),
            "py",
            recursive=True,
            pack=4,
            classes="folders",
            shuffle=True,
            seed=1,
        )
    )
    assert list(samples_in("py").items()) == list(c.items())


@pytest.mark.parametrize(("options", "cause"), [("--shuffle", "--pack"), ("--pack 2 --seed 1", "--shuffle")])
def test_shuffling_that_would_do_nothing_is_refused(options, cause):
    write("in", {"a.png": photo()})
    assert cause in refused(f"pyrdown in {options} -o out")


# ---- Resuming

FULL = f"{PACK} --with mask=masks --classes folders --shuffle -o out"


@pytest.fixture
def half_done():
    """Of three shards, the second is missing. Gives all the samples."""
    keys = [f"{name}/{name}.{number}" for name in ("cat", "dog") for number in range(5)]
    write("in", {f"{key}.jpg": photo() for key in keys} | {f"{key}.txt": key for key in keys})
    write("masks", {f"{key}.png": mask() for key in keys})
    do(FULL)
    whole = samples_in("out")
    os.remove(shards_in("out")[1])
    return whole


def test_a_half_done_set_resumes(half_done):
    statuses = [each["status"] for each in reported(f"{FULL} --skip-existing")]
    assert statuses == ["skipped"] * 4 + ["ok"] * 4 + ["skipped"] * 2
    assert list(samples_in("out").items()) == list(half_done.items())
    assert all(sorted(fields) == ["cls", "jpg", "mask.png", "txt"] for fields in half_done.values())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("--with mask=masks", ""),
        ("--with mask=masks", "--with data=masks"),
        ("--with mask=masks", "--with mask=masks --mask-fill 255"),
        ("--classes folders", ""),
        ("--shuffle", ""),
        ("--shuffle", "--shuffle --seed 1"),
        ("--shuffle", "--shuffle --kind data"),
    ],
)
def test_other_options_do_not_resume_it(half_done, old, new):
    assert "--overwrite" in refused(f"{FULL.replace(old, new)} --skip-existing")
    do(f"{FULL.replace(old, new)} --overwrite")
    assert len(samples_in("out")) == 10


def first_input(half_done):
    return next(iter(half_done)).replace("_", ".")


@pytest.mark.parametrize("change", ["mask", "caption", "new label", "no caption"])
def test_changed_members_do_not_resume_it(half_done, change):
    key = first_input(half_done)
    if change == "no caption":
        os.remove(f"in/{key}.txt")
    else:
        name, content = {
            "mask": ("masks/{}.png", mask(1)),
            "caption": ("in/{}.txt", "other"),
            "new label": ("in/{}.json", "{}"),
        }[change]
        write(".", {name.format(key): content})
    assert "--overwrite" in refused(f"{FULL} --skip-existing")
    do(f"{FULL} --overwrite")
    assert next(iter(samples_in("out").values())) != next(iter(half_done.values()))


@pytest.mark.parametrize("keeps_list", [True, False])
def test_other_classes_do_not_resume_it(half_done, keeps_list):
    os.mkdir("in/ant")
    if not keeps_list:
        os.remove("out/classes.txt")
    assert "--overwrite" in refused(f"{FULL} --skip-existing")
    do(f"{FULL} --overwrite")
    assert Path("out/classes.txt").read_text() == "ant\ncat\ndog\n"
    assert {fields["cls"] for fields in samples_in("out").values()} == {b"1", b"2"}


@pytest.mark.parametrize(
    "options", ["--with mask=masks --mask-fill 255", "--with data=masks", "--with mask=masks --kind data"]
)
def test_other_members_do_not_resume_a_folder(options):
    write("in", {"a.png": photo(), "b.png": photo()})
    write("masks", {"a.png": mask(), "b.png": mask()})
    do("crop in --size 50x50 --with mask=masks --include a.png -o out")
    assert "--overwrite" in refused(f"crop in --size 50x50 {options} --skip-existing -o out")
