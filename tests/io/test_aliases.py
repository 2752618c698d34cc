"""One file under several names, and several files under one."""

import itertools
import os
import shutil
import subprocess
import unicodedata
from functools import partial
from pathlib import Path

import pytest

from gpuproc.core.errors import UsageError
from tests.cli.corpus import save
from tests.cli.runner import finish, records, run_cli, start_cli, succeed
from tests.io.disks import folding, touch, with_inodes
from tests.support import plan

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
decompose = partial(unicodedata.normalize, "NFD")


def relatives(inputs, **options):
    return [member.relative for (member,) in plan(inputs, **options)]


def planned(*command):
    stdout = succeed(*command, "--dry-run", "--json")
    return [output for record in records(stdout) for output in record["outputs"]]


def refusal(*command):
    status, _, stderr = run_cli(*command, "--dry-run")
    assert status == 2
    return stderr


@pytest.mark.parametrize(
    ("fold", "stored", "arguments"),
    [
        (str.lower, "DCIM/A.JPG", "DCIM -o DCIM --format jpg"),
        (str.lower, "DCIM/A.JPG", "DCIM -o dcim"),
        (str.lower, "DCIM/A.JPG", "dcim/a.jpg -o DCIM/A.jpg"),
        (str.lower, "DCIM/100/A.JPG", "DCIM/100 -o new/../Dcim/100"),
        (decompose, f"in/{DECOMPOSED}.png", f"in -o in/{COMPOSED}.png"),
        (decompose, f"{COMPOSED}/a.png", f"{COMPOSED} -o {DECOMPOSED}"),
    ],
)
def test_an_input_is_not_replaced_under_another_spelling(monkeypatch, fold, stored, arguments):
    touch(stored)
    folding(monkeypatch, fold)
    assert "would overwrite the input" in refusal("pyrdown", *arguments.split(), "--overwrite")


def test_spellings_are_different_files_where_the_disk_says_so():
    touch("in/A.JPG", "in/A.jpg", "in/b.png", "in/B.png", "IN/b.png")
    assert planned("pyrdown", "in/A.JPG", "-o", "in", "--format", "jpg", "--overwrite") == ["in/A.jpg"]
    assert planned("pyrdown", "in/*.png", "-o", "IN", "--overwrite") == ["IN/B.png", "IN/b.png"]
    assert os.listdir("IN") == ["b.png"]


@pytest.mark.parametrize(
    ("fold", "one", "other"),
    [
        (str.lower, "a.png", "A.png"),
        (str.lower, "s/a.png", "S/a.png"),
        (decompose, f"{COMPOSED}.png", f"{DECOMPOSED}.png"),
    ],
)
def test_outputs_that_the_disk_takes_for_one_collide(monkeypatch, fold, one, other):
    touch(f"in/{one}", f"in/{other}")
    folding(monkeypatch, fold, spared="in")
    assert "rename one" in refusal("pyrdown", "in", "-r", "-o", "out")
    assert os.listdir(".") == ["in"]
    os.rename(f"in/{other}", "in/renamed.png")
    assert sorted(planned("pyrdown", "in", "-r", "-o", "out")) == sorted([f"out/{one}", "out/renamed.png"])


def test_a_disk_that_only_normalises_keeps_letter_case_apart(monkeypatch):
    touch("in/a.png", "in/A.png")
    folding(monkeypatch, decompose)
    assert planned("pyrdown", "in", "-o", "out") == ["out/A.png", "out/a.png"]


def test_an_output_folder_in_another_spelling_is_not_read_back(monkeypatch):
    touch("in/a.png", "in/half/a.png")
    folding(monkeypatch, str.lower)
    assert planned("pyrdown", "in", "-r", "-o", "in/HALF", "--overwrite") == ["in/HALF/a.png"]


def test_folders_that_share_an_inode_number_are_still_different(monkeypatch):
    touch("in/a.png", "in/sub/b.png", "in/sub/deep/c.png", "out/a.png")
    with_inodes(monkeypatch, lambda path: 256)
    expected = ["out/a.png", "out/sub/b.png", "out/sub/deep/c.png"]
    assert planned("pyrdown", "in", "-r", "-o", "out", "--overwrite") == expected
    assert planned("pyrdown", "in/**/*.png", "-o", "out", "--overwrite") == expected


def test_a_folder_mounted_twice_is_one_folder():
    touch("in/a.png", "out/hidden by the mount")
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount --bind in out && "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    status, _, stderr = finish(start_cli("pyrdown", "in", "-o", "out", "--overwrite", wrapper=wrapper))
    assert status == 2
    assert "would overwrite the input in/a.png" in stderr


@pytest.mark.parametrize("made", ["out", "out/a"])
def test_outputs_that_meet_through_a_link_collide(made):
    touch("in/a/x.png", "in/b/x.png")
    os.makedirs(made)
    os.symlink("a", "out/b")
    assert "remove the link" in refusal("pyrdown", "in", "-r", "-o", "out", "--overwrite")
    os.unlink("out/b")
    assert planned("pyrdown", "in", "-r", "-o", "out") == ["out/a/x.png", "out/b/x.png"]


@pytest.mark.parametrize(
    ("arguments", "advice", "followed"),
    [
        ("in/p --include a.* --format tif", "--name '{stem}_{ext}'", "in/p --format tif --name {stem}_{ext}"),
        ("in/p/a.png in/q/a.png", "a folder above both", "in -r"),
        ("in/p --include *.png --name x", "{stem} in --name", "in/p --name x{stem}"),
    ],
)
def test_the_advice_for_a_collision_works(arguments, advice, followed):
    touch("in/p/a.png", "in/p/a.jpg", "in/p/b.png", "in/q/a.png")
    assert advice in refusal("pyrdown", *arguments.split(), "-o", "out")
    outputs = planned("pyrdown", *followed.split(), "-o", "out")
    assert len(set(outputs)) == len(outputs) >= 3


@pytest.mark.parametrize("rule", [[], ["--skip-existing"]])
@pytest.mark.parametrize("target", ["nowhere", "a.png", "."])
def test_a_link_to_no_file_is_no_output(rule, target):
    save("in/a.png")
    os.mkdir("out")
    os.symlink(target, "out/a.png")
    command = "convert", "in", "-o", "out", "--format", "png", "--device", "cpu"
    status, _, stderr = run_cli(*command, *rule)
    assert status == 1
    assert "give --overwrite" in stderr
    assert "--skip-existing" not in stderr
    succeed(*command, "--overwrite")
    assert Path("out/a.png").read_bytes().startswith(b"\x89PNG")


def test_a_file_is_done_once_however_its_path_is_written(tmp_path):
    touch("work/in/a.png")
    os.symlink("work", "home")
    os.chdir("home")
    paths = ["in/a.png", f"{tmp_path}/work/in/a.png", f"{tmp_path}/home/in/a.png", "../work/in//a.png"]
    assert relatives([*paths, "in", f"{tmp_path}/home/in"]) == ["a.png"]
    assert relatives([], listed=paths) == ["in/a.png"]
    assert len(plan(paths, keep_repeats=True)) == 4


def test_each_link_to_a_shared_folder_has_its_own_outputs():
    touch("in/pool/a.png")
    os.mkdir("in/train")
    os.symlink("../pool", "in/train/cats")
    os.symlink("train", "in/val")
    expected = ["pool/a.png", "train/cats/a.png", "val/cats/a.png"]
    assert relatives("in", recursive=True) == relatives("in/**/*.png") == expected
    assert len(plan([], listed=[f"in/{name}" for name in expected])) == 3


@pytest.mark.parametrize("inputs", ["in", "in/**/*.png", "in/**", "in/0", "in/0/**/*.png"])
def test_folders_that_link_to_one_another_are_read_once_each(inputs):
    touch(*(f"in/{number}/{number}.png" for number in range(7)))
    for one, other in itertools.permutations(range(7), 2):
        os.symlink(f"../{other}", f"in/{one}/to{other}")
    expected = [f"{number}/{number}.png" for number in range(7)]
    if "0" in inputs:
        expected = ["0.png", *(f"to{name}" for name in expected[1:])]
    assert relatives(inputs, recursive=True) == expected


def test_links_that_multiply_without_a_loop_are_refused():
    touch("in/14/a.png")
    for number in range(14):
        os.mkdir(f"in/{number}")
        for name in "left", "right":
            os.symlink(f"../{number + 1}", f"in/{number}/{name}")
    with pytest.raises(UsageError, match="--files-from"):
        plan("in", recursive=True)
    assert relatives([], listed=["in/14/a.png"]) == ["in/14/a.png"]


def test_folders_nested_beyond_the_recursion_limit():
    deep = "d/" * 1100
    subprocess.run(["mkdir", "-p", f"in/{deep}"], check=True)
    try:
        save("a.ppm")
        os.rename("a.ppm", f"in/{deep}a.ppm")
        assert relatives("in/**/*.ppm") == relatives(f"in/{'*/' * 1100}a.ppm") == [f"{deep}a.ppm"]
        succeed("convert", "in", "-r", "--format", "npy", "-o", "out", "--device", "cpu")
        assert os.listdir(f"out/{deep}") == ["a.npy"]
    finally:
        subprocess.run(["rm", "-rf", "in", "out"], check=True)  # pytest's own removal recurses.
