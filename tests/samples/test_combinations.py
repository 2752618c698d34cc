"""Options and layouts that meet: our own shards read again, and labels that several images could claim."""

import cv2
import numpy as np
import pytest

from tests.samples.data_sets import (
    depth,
    do,
    failed,
    image_at,
    mask,
    photo,
    read,
    refused,
    write,
)

HALVE = "resize --factor 0.5"
SHARD = "shard-000000.tar"


def middlebury(focal):
    camera = f"[{focal} 0 23.5; 0 {focal} 15.5; 0 0 1]"
    return f"cam0={camera}\ncam1={camera}\ndoffs=0\nbaseline=193.001\nwidth=48\nheight=32\n"


def test_a_calibration_in_our_own_shard_follows_the_pixels_again(on_both):
    write("photos", {"a.jpg": photo(), "b.jpg": photo()})
    write("cameras", {"a.txt": middlebury(100), "b.txt": middlebury(333.3)})
    do(f"{HALVE} photos --with calibration=cameras --pack 9 -o half")
    do(f"{HALVE} half/{SHARD} -o quarter")
    for key, focal in ("a", 100), ("b", 333.3):
        stored = cv2.FileStorage(f"quarter/{key}.calibration.yml", cv2.FILE_STORAGE_READ)
        assert stored.getNode("image_width").real() == 12
        matrix = stored.getNode("Q").mat()  # It is defined only up to a factor.
        assert matrix[:3, 3] / matrix[0, 0] == pytest.approx([-5.5, -3.5, focal / 4])


def test_other_yaml_members_are_copied():
    write("photos", {"a.jpg": photo()})
    write(".", {"camera.txt": middlebury(100)})
    do(f"{HALVE} photos --with calibration=camera.txt -o half.tar")
    half = read("half.tar")
    texts = {"0.yml": b"weather: rain\n", "1.yml": half["a.calibration.yml"] + b"serial: 7\n"}
    write("in.tar", {"0.jpg": half["a.jpg"], "1.jpg": half["a.jpg"], **texts})
    do(f"{HALVE} in.tar -o out")
    assert read("out").items() >= texts.items()


@pytest.mark.parametrize("kind", ["copy", "mask"])
def test_a_map_beside_a_picture_does_not_take_its_fields(kind):
    files = write("in", {"7.jpg": photo(), "7.depth.png": depth(), "7.seg.png": mask()})
    do(f"{HALVE} in --with {kind}=.seg.png -o out")
    assert read("out").keys() == files.keys()


def test_a_map_beside_a_picture_keeps_a_field_of_its_own():
    files = write("in", {"7.jpg": photo(), "7.txt": "a cat", "7.depth.png": depth(), "7.depth.txt": "mm"})
    do(f"{HALVE} in --with copy=.txt -o out")
    assert read("out").keys() == files.keys()


@pytest.mark.parametrize("source", ["in", "in.tar"])
def test_pictures_that_are_told_apart_by_type_each_get_the_caption(source):
    write(source, {"1.jpg": photo(), "1.png": photo(), "1.txt": "a cat"})
    do(f"{HALVE} {source} --name '{{stem}}_{{ext}}' --pack 9 -o out")
    made = read(f"out/{SHARD}")
    assert list(made) == ["1_jpg.jpg", "1_jpg.txt", "1_png.png", "1_png.txt"]
    assert made["1_jpg.txt"] == made["1_png.txt"] == b"a cat"


@pytest.mark.parametrize("output", ["out", "out.tar"])
def test_samples_that_have_a_class_are_not_given_another(output):
    write("in.tar", {"cat/a.jpg": photo(), "cat/a.cls": "3", "dog/a.jpg": photo(), "dog/a.cls": "5"})
    assert "leave --classes out" in refused(f"{HALVE} in.tar --classes folders -o {output}")
    do(f"{HALVE} in.tar -o {output}")
    assert read(output)["dog/a.cls"] == b"5"


def test_the_advice_for_the_border_of_an_int64_mask_works(on_both):
    write("in", {"a.npy": mask().astype(np.int64)})
    line = "resize in --kind mask --size 48x48 --fit pad -o out"
    assert "give --mask-fill" in failed(f"{line} --fill 255")
    do(f"{line} --mask-fill 255")
    assert np.array_equal(image_at("out/a.npy"), np.pad(mask(), ((8, 8), (0, 0)), constant_values=255))
