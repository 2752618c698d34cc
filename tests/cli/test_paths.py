"""Paths as they come, and what they must not do to a terminal, a spreadsheet or the rest of the disk."""

import csv
import io
import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.cli.corpus import contents, noise, read, save
from tests.cli.runner import finish, records, run_cli, start_cli, succeed

pytestmark = pytest.mark.usefixtures("here")

NAMES = [
    "with space.png",
    "new\nline.png",
    os.fsdecode(b"latin\xe9\xff.png"),
    "-dash.png",
    "[a]*?.png",
    "{stem}.png",
    "%s$(x)'\".png",
    "\x1b[2J\x07\x7f\x9b\u202e.png",
    "日本語.PNG",
    "n" * 251 + ".png",
]


@pytest.fixture
def odd():
    return {name: save(Path("in", name), noise(seed)) for seed, name in enumerate(NAMES)}


def assert_halved(images, folder):
    assert sorted(os.listdir(folder)) == sorted(images)
    for name, image in images.items():
        assert np.array_equal(read(Path(folder, name)), cv2.pyrDown(image))


def test_odd_names_in_a_folder(odd, device):
    stdout = succeed("pyrdown", "in", "-o", "out", "--name", "{stem}", "--json", "--device", device)
    assert [record["input"] for record in records(stdout)] == [f"in/{name}" for name in sorted(NAMES)]
    assert_halved(odd, "out")


def test_odd_names_as_arguments_and_in_a_list(odd, monkeypatch):
    monkeypatch.chdir("in")
    succeed("pyrdown", "-o", "../named", "--", *NAMES)
    assert_halved(odd, "../named")
    listed = b"\0".join(map(os.fsencode, NAMES))
    assert run_cli("pyrdown", "--files-from", "-", "-0", "-o", "../listed", stdin=listed)[0] == 0
    assert_halved(odd, "../listed")


@pytest.mark.parametrize(
    "command",
    [
        ["minmax", "in", "--summary"],
        ["minmax", "in", "--csv", "--summary"],
        ["minmax", "in", "--json", "--summary"],
        ["pyrdown", "in", "-o", "out\x1b", "--dry-run"],
        ["colordisp", "in", "-o", "out"],
        ["pyrdown", "\x1b[2J\n", "-o", "out"],
        ["pyrdown", "in", "--\x1b[2J"],
        ["pyrdown", "in", "-o", "out", "--border", "\x1b[2J"],
        ["\x1b[2J"],
    ],
)
def test_no_control_character_reaches_the_terminal(odd, command):
    _, stdout, stderr = run_cli(*command)
    lines = (stdout + stderr).split("\n")
    assert any("\\x1b" in line or "\\u001b" in line for line in lines)
    assert all(line.isprintable() for line in lines)
    assert not any(line.startswith("line") for line in lines)


def test_a_terminal_that_knows_only_ascii(odd):
    process = start_cli(
        "convert", "in", "--format", "ppm", "-o", "out", "--dry-run", env={"PYTHONIOENCODING": "ascii"}
    )
    status, stdout, _ = finish(process)
    assert (status, len(stdout.splitlines())) == (0, len(NAMES))
    assert "in/latin\\xe9\\xff.png -> " in stdout


def test_a_name_that_starts_like_a_formula_stays_text_and_still_names_its_file():
    names = ["=1+1.png", "+1.png", "-1.png", "@SUM(1).png", " =1.png", 'a,"=1";=2.png']
    for name in names:
        save(name, noise(shape=(2, 2)))
    stdout = succeed("minmax", "--csv", "--summary", "--", *names)
    *rows, summary = csv.DictReader(io.StringIO(stdout))
    cells = [row["input"] for row in rows]
    assert [os.path.normpath(cell) for cell in cells] == names
    assert all(
        cell.lstrip()[0] not in "=+-@" for cell in [*cells, summary["min_input"], summary["max_input"]]
    )
    assert '"a,""=1"";=2.png"' in stdout


def test_what_is_no_image_is_passed_over_in_a_folder_and_fails_when_named(device):
    save("in/a.png")
    Path("in/._a.png").write_bytes(b"\0\5\26\7")
    os.mkfifo("in/pipe.png")
    os.symlink(".", "in/loop")
    os.symlink("self", "self")
    assert len(records(succeed("pyrdown", "in", "-r", "-o", "out", "--json", "--device", device))) == 1
    named = ["in/._a.png", "in/pipe.png", "self", "/dev/zero", "in/a.png"]
    status, stdout, stderr = run_cli("minmax", *named, "--json", "-q", "--device", device)
    assert (status, len(stderr.splitlines())) == (1, 4)
    assert [record["status"] for record in records(stdout)] == ["failed"] * 4 + ["ok"]


def test_a_pipe_among_masks_or_calibrations_does_not_hang():
    save("a.png", noise(shape=(4, 4)))
    os.mkdir("side")
    os.mkfifo("side/a.png")
    os.mkfifo("side/a.txt")
    for command in (
        ["minmax", "a.png", "--mask", "side/a.png"],
        ["minmax", "a.png", "--mask", "side"],
        ["reproject", "a.png", "--calib", "side", "-o", "out"],
    ):
        status, _, stderr = run_cli(*command, "-q")
        assert status in (1, 2)
        assert "side" in stderr


def test_nothing_is_written_outside_the_output_folder(here, monkeypatch):
    for name in "above.png", "other.png", "work/deep/x.png", "work/...png":
        save(name)
    monkeypatch.chdir("work")
    before = contents(here)
    listed = "\n".join(["../above.png", "deep/../deep/x.png", "...png", str(here / "other.png")]).encode()
    for name in "{stem}", "..{stem}", "{stem}..":
        command = "pyrdown", "--files-from", "-", "--name", name, "-o", "out"
        assert run_cli(*command, stdin=listed)[0] == 0
    for option in ["--name", "../{stem}"], ["--name", f"{here}/x"], ["--format", "png/../../../x.png"]:
        assert run_cli("pyrdown", "deep", "-o", "out", *option)[0] == 2
    after = contents(here)
    assert {name: data for name, data in after.items() if not name.startswith("work/out/")} == before
    assert len(after) == len(before) + 12


def test_a_kernels_name_does_not_lead_out_of_the_output_folder():
    save("in/a.png")
    np.savez("bank.npz", **{"/../../escaped": np.ones((1, 1)), "plain": np.ones((1, 1))})
    status = run_cli("filter", "in", "--kernel", "bank.npz", "-o", "out")[0]
    outside = [name for name in contents(".") if os.path.dirname(name) != "out"]
    assert status in (0, 2)
    assert sorted(outside) == ["bank.npz", "in/a.png"]
