"""A file that cannot give Q, or asks for more than reading, is refused with its cause."""

import json
from dataclasses import replace

import numpy as np
import pytest

from gpuproc import load_calibration
from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_CALIBRATION_BYTES
from tests.stereo.rigs import FILES, PIXEL, RIG, TEXT_FILES, assert_gives, npy_bytes, opencv_text, row, table

LEFT, RIGHT = RIG.projections()
NO_BASELINE = replace(RIG, baseline=0)


def pair_with(index, value):
    right = RIGHT.copy()
    right[index] = value
    return opencv_text(".yml", P1=LEFT, P2=right)


def without(text, start):
    return "\n".join(line for line in text.splitlines() if not line.strip().startswith(start))


REFUSED = {
    "zero baseline, pair": (opencv_text(".yml", P1=LEFT, P2=LEFT), "the baseline is zero"),
    "zero baseline, middlebury": (NO_BASELINE.middlebury(), "the baseline is zero"),
    "zero baseline, cityscapes": (NO_BASELINE.cityscapes(), "the baseline is zero"),
    "ros left alone": (RIG.ros("left"), "the baseline is zero .* give the right camera's file"),
    "swapped": (opencv_text(".yml", P1=RIGHT, P2=LEFT), "left and right cameras are swapped"),
    "vertical": (pair_with(np.s_[:2, 3], (0, -70)), "one above the other: give a vertical rig's Q"),
    "sloping": (pair_with((1, 3), -20), "not a rectified pair"),
    "other focal length": (pair_with((0, 0), 720), "not a rectified pair"),
    "other rows": (pair_with((1, 2), 250), "not a rectified pair"),
    "turned camera": (pair_with((2, 0), 0.02), "not that of a rectified camera"),
    "half a pair": (opencv_text(".yml", P1=LEFT), "P2 is missing"),
    "intrinsics": (opencv_text(".yml", M1=RIG.camera(), M2=RIG.camera()), "intrinsics alone"),
    "bare intrinsics": (table(RIG.camera()), "intrinsics alone"),
    "before rectifying": (opencv_text(".xml", R=np.eye(3), T=np.ones((3, 1))), "unrectified parameters"),
    "zed": ("[LEFT_CAM_HD]\nfx=700\nk1=-0.17\np1=0\np2=0\n[STEREO]\nBaseline=120\n", "unrectified"),
    "ost.txt": (f"rectification\n{table(np.eye(3))}\nprojection\n{table(RIGHT)}", "give the right.yaml"),
    "kitti without colour": (without(RIG.kitti(), ("P2", "P3")), "choose --cameras L,R among 0, 1$"),
    "no baseline": (without(RIG.middlebury(), "baseline"), "baseline is missing"),
    "no centre": (without(RIG.cityscapes(), '"u0"'), "intrinsic.u0 is missing"),
    "two baselines": (RIG.middlebury() + "baseline=7\n", "baseline is given 2 times"),
    "skew": (RIG.middlebury().replace("700.5 0", "700.5 3"), "cam0 is not of the form"),
    "half a pixel": (RIG.middlebury().replace("640", "640.5"), "is not an image size"),
    "transposed": (table(RIG.q().T), "Q is transposed"),
    "no disparity": (table(RIG.q() * (1, 1, 0, 1)), "no use of the disparity"),
    "wrong shape": (opencv_text(".yml", Q=RIG.q().reshape(2, 8)), "Q is 2 x 8, not 4 x 4"),
    "infinite": (opencv_text(".yml", Q=np.full((4, 4), np.inf)), "not a finite number"),
    "short": (row(np.arange(15)), "holds 15 numbers, not 16"),
    "unknown": ("name: rig\nowner: lab\n", "not a known kind of calibration"),
    "empty": (" \r\n", "is empty"),
    "picture": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is a binary file"),
    "cut yaml": (TEXT_FILES["ros"][:-9], "not valid YAML: line 1[23]"),
    "tab among spaces": (TEXT_FILES["ros"].replace("\n  ", "\n\t", 1), "some lines .* with tabs"),
    "spreadsheet error": (table(RIG.q(), ",").replace("1.0", "#DIV/0!", 1), "holds '#DIV/0!'"),
    "cut xml": (TEXT_FILES["opencv q xml"][:-9], r"not valid XML: line \d+"),
    "json comma": ('\n{\n"Q": [1],\n"P1" []}', "not valid JSON: line 4"),
    "cut npy": (FILES["npy q"][:-1], "truncated NPY"),
    "npy header": (FILES["npy q"][:40], "damaged header"),
    "npy image": (npy_bytes(np.zeros((5, 5))), "not of 16 numbers"),
    "cut sintel": (FILES["sintel"][:-1], "not the 172 bytes"),
}

UNTRUSTED = {
    "yaml alias": (f"a: &a [1, 0]\nQ:\n  data: [{', '.join(['*a'] * 8)}]\n", "YAML alias"),
    "xml entity": ('<!DOCTYPE r [<!ENTITY a "1 0 ">]>\n<r><Q>' + "&a;" * 8 + "</Q></r>", "DOCTYPE"),
    "npy pickle": (npy_bytes(RIG.q().astype(object)), "not of 16 numbers"),
    "deep yaml": ("---\nQ: " + "[" * 100_000, "nested more than 32|nesting depth"),
    "deep xml": ("<a>" * 100_000, "nested more than 32"),
    "deep json": ('{"Q":' + "[" * 100_000 + "]" * 100_000 + "}", "nested more than 32"),
    "large": (TEXT_FILES["bare q"].ljust(MAX_CALIBRATION_BYTES + 1), "larger than 1 MiB"),
}


@pytest.mark.parametrize("case", REFUSED | UNTRUSTED)
def test_the_file_and_the_cause_are_named(load, tmp_path, case):
    content, cause = (REFUSED | UNTRUSTED)[case]
    with pytest.raises(InputError, match=cause) as caught:
        load(content)
    assert str(caught.value).startswith(f"calibration {tmp_path / 'rig'}: ")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("bad/ros_tx0_right.yaml", "the baseline is zero"),
        ("bad/ros_tx0_left.yaml", "the baseline is zero"),
        ("opencv/intrinsics.yml", "intrinsics alone"),
        ("zed/zed-cam-sn-1010.conf", "unrectified"),
    ],
)
def test_public_files(public_data, name, cause):
    with pytest.raises(InputError, match=cause):
        load_calibration(public_data / name)


def test_a_file_of_the_greatest_size_is_read(load):
    assert_gives(load(TEXT_FILES["bare q"].rjust(MAX_CALIBRATION_BYTES)), RIG.point(*PIXEL))


def test_yaml_tags_run_nothing(load, tmp_path):
    made = tmp_path / "made"
    text = f"---\nnote: !!python/object/apply:os.mkdir [{json.dumps(str(made))}]\nQ: {RIG.q().tolist()}\n"
    assert_gives(load(text), RIG.point(*PIXEL))
    assert not made.exists()


def test_xml_reads_no_other_file(load, tmp_path):
    other = tmp_path / "numbers.txt"
    other.write_text(TEXT_FILES["bare q"])
    with pytest.raises(InputError, match="DOCTYPE"):
        load(f'<!DOCTYPE r [<!ENTITY q SYSTEM "{other.as_uri()}">]>\n<r><Q>&q;</Q></r>')


def test_control_characters_stay_out_of_the_message(load):
    with pytest.raises(InputError) as caught:
        load(RIG.middlebury().replace("baseline=", "baseline=\x1b" + "x" * 5000))
    assert "baseline holds '\\x1bxxx" in str(caught.value)
    assert "x" * 50 not in str(caught.value)


def test_cameras_are_for_kitti_alone(load):
    with pytest.raises(InputError, match="--cameras picks among a KITTI file's cameras"):
        load(RIG.middlebury(), (0, 1))


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="cannot be read: No such file"):
        load_calibration(tmp_path / "absent.txt")


@pytest.mark.parametrize(
    ("left", "cause"),
    [
        ("", "left.yaml beside it: is empty"),
        (replace(RIG, width=320).ros("left"), "left.yaml beside it is for another image size"),
        (RIG.ros("right"), "the baseline is zero"),
    ],
    ids=["empty", "size", "copy"],
)
def test_a_bad_left_file_is_not_passed_over(tmp_path, left, cause):
    (tmp_path / "left.yaml").write_text(left)
    (tmp_path / "right.yaml").write_text(RIG.ros("right"))
    with pytest.raises(InputError, match=cause):
        load_calibration(tmp_path / "right.yaml")
