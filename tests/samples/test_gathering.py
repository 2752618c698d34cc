"""Which files are one sample, and what each is taken to be, when the user does not say."""

import json
import shutil

import numpy as np
import pytest

import gpuproc
from tests.samples.data_sets import (
    IDS,
    advised,
    attempt,
    decoded,
    depth,
    do,
    failed,
    halved,
    has_gps,
    ids,
    jpeg,
    mask,
    palette_png,
    photo,
    read,
    refused,
    write,
)

HALVE = "resize --factor 0.5"


@pytest.fixture(params=["in.tar", "in"])
def source(request):
    """An archive, or a folder that is being packed. The same rules hold for both."""
    return request.param


def labelled(count=2):
    files = {}
    for key in range(count):
        files |= {
            f"{key}.jpg": photo(key, (64, 96, 3)),
            f"{key}.seg.png": mask(key, (64, 96)),
            f"{key}.boxes.npy": np.arange(12.0).reshape(3, 4) + key,
            f"{key}.embedding.npy": np.arange(8, dtype=np.float32) + key,
            f"{key}.txt": f"text {key}",
            f"{key}.cls": str(key),
        }
    return files


def check_labelled(given, made):
    assert sorted(made) == sorted(given)
    for name, data in made.items():
        if name.endswith((".jpg", ".seg.png")):
            assert min(decoded(data).shape[:2]) == 32
        else:
            assert data == given[name]
    assert ids(decoded(made["0.seg.png"])) == ids(decoded(made["1.seg.png"])) == IDS


@pytest.mark.parametrize("options", ["", "--include *.jpg"])
@pytest.mark.parametrize(("source", "output"), [("in.tar", "out.tar"), ("in.tar", "out"), ("in", "out.tar")])
def test_a_labelled_set_keeps_its_labels(on_both, source, output, options):
    given = write(source, labelled())
    do(f"resize {source} --shorter 32 {options} -o {output}")
    made = read(output)
    check_labelled(given, made)
    assert np.array_equal(decoded(made["1.seg.png"]), halved(decoded(given["1.seg.png"])))


def test_the_public_labelled_set(on_both, public_data):
    shutil.copy(public_data / "cases/labelled.tar", "in.tar")
    do("resize in.tar --shorter 32 -o out.tar")
    check_labelled(read("in.tar"), read("out.tar"))


def test_include_chooses_whole_samples(source):
    given = write(source, labelled(3))
    do(f"{HALVE} {source} --include 1.jpg -o out.tar")
    assert sorted(read("out.tar")) == sorted(name for name in given if name.startswith("1."))


def test_batches_serves_only_the_pictures():
    write("in.tar", labelled())
    with gpuproc.batches("in.tar", [gpuproc.Resize(size=(12, 8))], batch_size=8) as batches:
        assert [tuple(batch.images.shape) for batch in batches] == [(2, 3, 8, 12)]


@pytest.mark.parametrize("name", ["b.mpo", "c", "d.jpg_large", "f.JPG"])
@pytest.mark.parametrize("output", ["out.tar", "out"])
def test_a_jpeg_under_any_name_is_a_picture(on_both, name, output):
    write("in.tar", {"a.jpg": jpeg(photo()), name: jpeg(photo(1))})
    do(f"{HALVE} in.tar -o {output}")
    made = read(output)
    assert len(made) == 2
    for data in made.values():
        assert decoded(data).shape == (16, 24, 3) and not has_gps(data)


@pytest.mark.parametrize("name", ["a.mpo", "a.original", "a.txt", "a.json", "a.npy", "a.seg.dat"])
def test_a_second_jpeg_under_an_odd_name_is_never_copied(source, name):
    write(source, {"a.jpg": jpeg(photo()), name: jpeg(photo(1)), "b.jpg": jpeg(photo(2))})
    attempt(f"{HALVE} {source} -o out.tar")
    made = read("out.tar")
    assert "b.jpg" in made
    for data in made.values():
        assert decoded(data).shape[:2] == (16, 24)
        assert b"Exif" not in data


def test_what_is_named_as_a_copy_never_changes():
    given = write(
        "in.tar",
        {
            "a.jpg": photo(),
            "a.mpo": jpeg(photo(1)),
            "a.seg.png": mask(),
            "a.json": '{"width":48,"height":32}',
        },
    )
    do(f"{HALVE} in.tar --with copy=.mpo --with copy=.seg.png --with copy=.json -o out.tar")
    made = read("out.tar")
    assert decoded(made.pop("a.jpg")).shape == (16, 24, 3)
    assert made == {name: data for name, data in given.items() if name != "a.jpg"}


def test_a_lone_array_is_the_picture(on_both, source):
    write(source, {"0.npy": np.full((32, 48), 2.5, np.float32), "0.txt": "text"})
    do(f"{HALVE} {source} -o out.tar")
    made = read("out.tar")
    assert np.allclose(decoded(made["0.npy"]), np.full((16, 24), 2.5)) and made["0.txt"] == b"text"


def test_an_array_picture_keeps_its_boxes(source):
    given = write(
        source,
        {
            f"{key}.{field}": content
            for key in "01"
            for field, content in [("image.npy", photo()), ("boxes.npy", np.ones((3, 4)))]
        },
    )
    do(f"{HALVE} {source} -o out.tar")
    made = read("out.tar")
    assert decoded(made["0.image.npy"]).shape == (16, 24, 3) and made["0.boxes.npy"] == given["0.boxes.npy"]


@pytest.mark.parametrize(
    "field", ["seg.png", "mask.png", "label.png", "segmentation.tif", "mask.npy", "labels.npy"]
)
def test_a_field_named_like_a_mask_follows(on_both, source, field):
    write(source, {"0.jpg": photo(), f"0.{field}": mask()})
    do(f"{HALVE} {source} -o out.tar")
    assert np.array_equal(decoded(read("out.tar")[f"0.{field}"]), halved(mask()))


@pytest.mark.parametrize("dtype", [np.int64, np.bool_, np.uint32, np.int16])
def test_an_array_mask_of_any_type_follows(on_both, dtype):
    write("in.tar", {"0.jpg": photo(), "0.mask.npy": mask().astype(dtype)})
    do(f"{HALVE} in.tar -o out.tar")
    assert np.array_equal(decoded(read("out.tar")["0.mask.npy"]), halved(mask().astype(dtype)))


@pytest.mark.parametrize(
    "label", [np.array(3), np.arange(5), np.eye(3), np.array(["cat"]), np.zeros((0, 4)), np.zeros((7, 5, 9))]
)
def test_a_label_array_of_another_shape_is_copied(source, label):
    given = write(source, {"0.jpg": photo(), "0.label.npy": label})
    do(f"{HALVE} {source} -o out.tar")
    assert read("out.tar")["0.label.npy"] == given["0.label.npy"]


def test_two_views_are_both_pictures(on_both, source):
    write(
        source, {f"{key}.{view}.png": photo(key + len(view)) for key in (0, 9) for view in ("left", "right")}
    )
    write("alone", {"a.png": photo(14)})
    do(f"{HALVE} {source} -o shards --pack 1")
    do(f"{HALVE} alone -o expected")
    (second,) = [made for made in map(read, map("shards/".__add__, read("shards"))) if "9.left.png" in made]
    assert list(second) == ["9.left.png", "9.right.png"]
    assert np.array_equal(decoded(second["9.right.png"]), decoded(read("expected")["a.png"]))


@pytest.mark.parametrize(
    ("picture", "field", "values", "content"),
    [
        ("jpg", "png", mask(), None),
        ("jpg", "depth.png", depth(), None),
        ("rgb.png", "depth.png", depth(), None),
        ("png", "gt.png", mask(), None),
        ("png", "gt.png", mask(), palette_png(mask())),
    ],
    ids=["grey", "depth", "rgb and depth", "fewer channels", "palette"],
)
def test_unlike_images_are_refused_with_the_option_that_settles_it(source, picture, field, values, content):
    write(
        source,
        {
            f"{key}.{name}": data
            for key in "01"
            for name, data in [(picture, photo()), (field, content or values)]
        },
    )
    line = f"{HALVE} {source} -o out.tar"
    do(f"{line} {advised(refused(line))}")
    made = read("out.tar")
    assert len(made) == 4 and decoded(made[f"1.{picture}"]).shape == (16, 24, 3)
    assert np.array_equal(decoded(made[f"1.{field}"]), halved(values))


@pytest.mark.parametrize(
    ("others", "advice"),
    [
        ({"gt.png": mask()}, "--with mask=.gt.png"),
        ({"png": palette_png(mask())}, "--with mask=.png"),
        ({"depth.png": depth(), "ir.jpg": mask()}, "--with depth=.depth.png --with picture=.ir.jpg"),
    ],
    ids=["grey", "palette", "two"],
)
def test_the_advice_never_makes_a_mask_of_a_view(source, others, advice):
    fields = {"left.png": photo(), "right.png": photo()} | others
    write(source, {f"{key}.{field}": data for key in "01" for field, data in fields.items()})
    assert advised(refused(f"{HALVE} {source} -o out.tar")) == advice
    do(f"{HALVE} {source} {advice} -o out.tar")
    made = read("out.tar")
    assert len(made) == 2 * len(fields) and made["0.left.png"] == made["0.right.png"]


def test_one_ambiguous_sample_fails_whole():
    write("in.tar", {"0.jpg": photo(), "0.txt": "a", "1.jpg": photo(), "1.png": mask(), "1.txt": "b"})
    assert "--with mask=.png" in failed(f"{HALVE} in.tar -o out.tar")
    assert list(read("out.tar")) == ["0.jpg", "0.txt"]


def test_a_later_sample_is_not_taken_for_one_like_the_first():
    write("in.tar", {"0.a.png": photo(), "0.b.png": photo(), "1.a.png": photo(), "1.b.png": mask()})
    assert "--with" in failed(f"{HALVE} in.tar -o out.tar")
    assert list(read("out.tar")) == ["0.a.png", "0.b.png"]


def test_the_size_in_a_json_follows_the_picture(on_both, source):
    own = {
        "width": 48,
        "height": 32,
        "original_width": 48,
        "caption": "\u00e9t\u00e9",
        "box": {"width": 48, "height": 32},
    }
    others = [
        '{"width": 480,\n "height": 320}',
        '[{"width": 48, "height": 32}]',
        '{"width": 48',
        '{"width":48}',
    ]
    texts = dict(enumerate([json.dumps(own), *others]))
    write(
        source,
        {f"{key}.jpg": photo() for key in texts} | {f"{key}.json": text for key, text in texts.items()},
    )
    do(f"{HALVE} {source} -o out.tar")
    made = read("out.tar")
    assert json.loads(made["0.json"]) == own | {"width": 24, "height": 16}
    assert [made[f"{key}.json"].decode() for key in range(1, 5)] == others


def test_each_level_has_its_own_labels():
    write("in.tar", {"0.png": photo(), "0.seg.png": mask(), "0.json": '{"width": 48, "height": 32}'})
    do("pyrdown in.tar --levels 2 --all-levels -o out.tar")
    made = read("out.tar")
    assert list(made) == [f"0_L{level}.{field}" for level in (1, 2) for field in ("png", "seg.png", "json")]
    assert json.loads(made["0_L2.json"]) == {"width": 12, "height": 8}
    assert decoded(made["0_L2.seg.png"]).shape == (8, 12) and ids(decoded(made["0_L2.seg.png"])) <= IDS


@pytest.mark.parametrize("options", ["", "--format jpg", "--include *.png", "--with copy=.txt", "+ stats"])
def test_maps_beside_their_picture_in_a_plain_folder_are_not_blended(on_both, options):
    fields = {"jpg": photo(), "seg.png": mask(), "txt": "text"} | (
        {} if "jpg" in options else {"depth.png": depth()}
    )
    write("in", {f"{key}.{field}": data for key in "78" for field, data in fields.items()})
    do(f"{HALVE} in {options} -o out")
    made = read("out")
    for field in fields.keys() - {"jpg", "txt"}:
        assert np.array_equal(decoded(made[f"7.{field}"]), halved(fields[field]))
    assert ("7.jpg" in made, "7.txt" in made) == ("--include" not in options, "--with" in options)


@pytest.mark.parametrize("name", ["2019.segovia.png", "7.depth.jpg", "wine.label.jpg"])
def test_a_photograph_whose_name_is_like_a_map_stays_a_picture(name):
    write("in", {name: photo(), f"plain{name[-4:]}": photo()})
    do(f"{HALVE} in -o out")
    assert len(set(read("out").values())) == 1


def test_a_stated_kind_settles_unlike_images():
    write("in.tar", {"0.a.png": mask(), "0.b.png": mask().astype(np.uint16)})
    do(f"{HALVE} in.tar --kind mask -o out.tar")
    assert np.array_equal(decoded(read("out.tar")["0.b.png"]), halved(mask()))


@pytest.mark.parametrize("name", ["e.txt", "e.json", "e.cls"])
@pytest.mark.parametrize("output", ["out.tar", "out"])
def test_a_lone_jpeg_that_is_named_like_text_is_never_copied(name, output):
    write("in.tar", {"a.jpg": photo(), name: jpeg(photo(1))})
    attempt(f"{HALVE} in.tar -o {output}")
    assert list(read(output)) == ["a.jpg"]


def test_only_labels_go_along_unasked():
    write(
        "in",
        {
            "a.jpg": photo(),
            "a.txt": "t",
            "a.json": "{}",
            "a.cls": "1",
            "a.psd": "private",
            "notes.txt": "private",
        },
    )
    do(f"{HALVE} in --pack 5 -o shards")
    (shard,) = read("shards")
    assert sorted(read(f"shards/{shard}")) == ["a.cls", "a.jpg", "a.json", "a.txt"]
    do(f"{HALVE} in -o plain")
    assert list(read("plain")) == ["a.jpg"]


def test_a_format_that_gives_two_members_one_name_is_refused():
    write("in", {"a.jpg": photo(), "a.png": mask()})
    assert "another --format" in refused(f"{HALVE} in --with mask=.png --format png -o out")
    do(f"{HALVE} in --with mask=.png --format tif -o out")
    assert list(read("out")) == ["a.png", "a.tif"]
