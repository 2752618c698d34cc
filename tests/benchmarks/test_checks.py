"""The benchmark's checks pass right outputs and catch wrong ones."""

import shutil

import cv2
import numpy as np
import plyfile
import pytest

from benchmarks import checks, corpus
from benchmarks.timing import RunError, run_python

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


def test_a_tolerated_difference_is_reported(check_repeat):
    grey = np.full((16, 16), 100, np.uint8)
    verdict = check_repeat(".jpg", grey, grey + 2)
    assert (verdict.problems, verdict.differences) == ([], {"jpeg_mean": 2, "jpeg_max": 2})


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
        return checks.check_extremes(records, inputs, [{"channels": low}, {"channels": high}]).problems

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


def test_peak_memory_is_the_childs_alone():
    held_here = b"x" * (200 << 20)
    run = run_python("-c", "b'x' * (60 << 20)", timeout=60)
    assert 60 << 20 < run.host_bytes < len(held_here) // 2


@pytest.mark.parametrize(
    ("code", "timeout", "message"),
    [("exit('why')", 60, "exited with 1, not 0\nwhy"), ("while True: pass", 0.2, "stopped after 0.2 s")],
)
def test_a_run_that_fails_or_hangs_is_not_timed(code, timeout, message):
    with pytest.raises(RunError, match=message):
        run_python("-c", code, timeout=timeout)
