"""The benchmark's checks pass right outputs and catch wrong ones."""

import shutil

import cv2
import numpy as np
import plyfile
import pytest

from benchmarks import checks, corpus
from benchmarks.store import Inputs

PHOTO = corpus.mosaic(corpus.photos(), 96, 128, 0)
POINTS = np.array([[0.001, 0.002, 0.003], [300, -400, 1200]], np.float32)


def write(path, array, *options):
    if path.suffix == ".ply":
        vertices = array.view([(axis, "<f4") for axis in "xyz"]).ravel()
        plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")], byte_order="<").write(path)
    else:
        assert cv2.imwrite(str(path), array, *options)


def changed(array, where, value):
    copy = array.copy()
    copy[where] = value
    return copy


@pytest.fixture
def check_repeat(tmp_path):
    """Check a right output and then a repeat of it that holds `found`."""

    def check(suffix, wanted, found, *options):
        reference, folder = tmp_path / f"reference{suffix}", tmp_path / "out"
        folder.mkdir()
        write(reference, wanted)
        shutil.copy(reference, folder / f"first{suffix}")
        write(folder / f"repeat{suffix}", found, *options)
        return checks.check_folder(folder, {f"first{suffix}": reference, f"repeat{suffix}": reference})

    return check


@pytest.mark.parametrize(
    ("suffix", "wanted", "found"),
    [
        (".png", PHOTO, changed(PHOTO, (95, 127, 2), PHOTO[95, 127, 2] ^ 1)),
        (".png", PHOTO, PHOTO[:-1]),
        (".png", PHOTO, PHOTO.astype(np.uint16)),
        (".jpg", PHOTO, cv2.add(PHOTO, (5, 5, 5, 0))),
        (".jpg", PHOTO, changed(PHOTO, np.s_[:4, :4], PHOTO[:4, :4] ^ 128)),
        (".pfm", POINTS, changed(POINTS, (0, 0), 0.01)),
        (".pfm", POINTS, changed(POINTS, (0, 0), np.nan)),
        (".ply", POINTS, changed(POINTS, (0, 0), 0.0010001)),
        (".ply", POINTS, POINTS[:1]),
    ],
)
def test_a_wrong_repeat_is_caught(check_repeat, suffix, wanted, found):
    (problem,) = check_repeat(suffix, wanted, found).problems
    assert problem.startswith(f"repeat{suffix}: ")


def test_other_bytes_for_the_same_pixels_pass(check_repeat):
    assert check_repeat(".png", PHOTO, PHOTO, [cv2.IMWRITE_PNG_COMPRESSION, 9]).problems == []


def test_a_jpeg_must_have_equal_pixels(check_repeat):
    grey = np.full((16, 16), 100, np.uint8)
    assert check_repeat(".jpg", grey, grey + 1).problems == ["repeat.jpg: 256 of 256 samples differ"]


def test_points_may_differ_by_a_rounding(check_repeat):
    assert check_repeat(".ply", POINTS, np.nextafter(POINTS, 0)).problems == []


def test_missing_stray_and_unreadable_outputs_are_caught(tmp_path):
    reference, folder = tmp_path / "reference.png", tmp_path / "out"
    write(reference, PHOTO)
    folder.mkdir()
    (folder / ".temporary").touch()
    (folder / "b.png").write_bytes(reference.read_bytes()[:100])
    assert checks.check_folder(folder, {"a.png": reference, "b.png": reference}).problems == [
        "a.png: missing",
        ".temporary: should not exist",
        "b.png: OpenCV cannot read it",
    ]


def test_wrong_missing_and_misplaced_extremes_are_caught(tmp_path):
    inputs = [tmp_path / name for name in "abc"]
    low, high = [{"min": 1}], [{"min": 2}]

    def problems(paths, findings):
        records = [{"input": str(p), "channels": found} for p, found in zip(paths, findings, strict=True)]
        return checks.check_extremes(records, {"a": low, "b": high, "c": low}).problems

    assert not problems(inputs, [low, high, low])
    assert problems(inputs, [low, high, high])
    assert problems(inputs[:2], [low, high])
    assert problems(inputs[::-1], [low, high, low])


def test_exactly_the_damaged_files_must_fail():
    records = [
        {"input": "in/a", "status": "failed", "error": "truncated"},
        {"input": "in/b", "status": "failed", "error": "no memory"},
        {"input": "in/c", "status": "ok", "error": None},
        {"input": "in/d", "status": "ok", "error": None},
    ]
    assert checks.check_failures(records, {"a": "cut", "c": "emptied"}).problems == [
        "b: sound, but failed: no memory",
        "c: emptied, but did not fail",
    ]


def test_a_sample_sees_every_name_and_the_last_file(tmp_path):
    reference, folder = tmp_path / "reference.png", tmp_path / "out"
    write(reference, PHOTO)
    folder.mkdir()
    expected = {f"{index}.png": reference for index in range(9)}
    for index in 0, 1, 2, 3, 5, 6, 7:
        shutil.copy(reference, folder / f"{index}.png")
    write(folder / "8.png", PHOTO[::-1])
    problems = checks.check_folder(folder, expected, sample=1).problems
    assert [problem.partition(":")[0] for problem in problems] == ["4.png", "8.png"]


@pytest.mark.parametrize("distance", [1, 4, 8, 16])
def test_outputs_under_the_names_of_other_inputs_are_caught(tmp_path, distance):
    references = [tmp_path / f"{index}.png" for index in range(4)]
    for index, reference in enumerate(references):
        write(reference, PHOTO[index:])
    outputs = Inputs(tmp_path / "out", references, 64)
    outputs.fill()
    expected = outputs.expectations(references)
    assert not checks.check_folder(outputs.folder, expected).problems
    shifted = dict(zip(expected, np.roll(list(expected.values()), distance), strict=True))
    assert checks.check_folder(outputs.folder, shifted).problems


def test_outputs_larger_than_the_peers_are_caught():
    assert checks.check_size(101, 100, 1).problems
    assert checks.check_size(106, 100, 1.05).problems
    assert not checks.check_size(104, 100, 1.05).problems
