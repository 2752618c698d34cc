"""A resumed or repeated run never mixes two data sets."""

import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import cv2
import numpy as np
import pytest

import gpuproc
from gpuproc.resume import folder_record
from tests.cli.archives import picture, read_tar, write_tar
from tests.cli.corpus import contents, fill, noise, read, save
from tests.cli.runner import records, run_cli, succeed

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def attributes(here):
    try:
        os.setxattr(here, "user.test", b"")
    except OSError:
        pytest.skip("this file system has no extended attributes")


def resize(side, *options, inputs="in", output="out"):
    return "resize", inputs, "--size", f"{side}x{side}", "--fit", "stretch", "-o", output, *options


def refused(*command):
    before = contents(".")
    status, _, stderr = run_cli(*command)
    assert status == 2 and contents(".") == before, stderr
    return stderr


def sides(folder):
    return {read(path).shape[0] for path in Path(folder).glob("*.png")}


def half_done(*command):
    fill("in", 4)
    succeed(*command)
    os.remove(max(Path("out").iterdir()))


@pytest.mark.parametrize("pack", [(), ("--pack", "2")])
@pytest.mark.parametrize("existing", [("--skip-existing",), ()])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (resize(6), "resize with --size 8x8, and this run has --size 6x6"),
        (resize(8, "--filter", "box"), "no --filter, and this run has --filter box"),
        (resize(8, "+", "pyrdown"), "resize, and this run is resize + pyrdown"),
        (resize(8, "--bands", "2,1,0"), "no --bands, and this run has --bands 2,1,0"),
    ],
)
def test_another_recipe_is_refused_by_name(attributes, pack, existing, change, named):
    half_done(*resize(8, *pack))
    assert named in refused(*change, *pack, *existing)
    assert named in refused(*change, *pack, *existing, "--dry-run")
    succeed(*change, *pack, "--overwrite")
    succeed(*change, *pack, "--skip-existing")


def test_another_format_is_refused_and_another_name_is_not(attributes):
    half_done(*resize(8))
    assert "this run has --format jpg" in refused(*resize(8, "--format", "jpg", "--skip-existing"))
    for _ in range(2):
        succeed(*resize(4, "--name", "{stem}_small", "--skip-existing"))
        succeed(*resize(8, "--skip-existing"))
    assert len(os.listdir("out")) == 8


@pytest.mark.parametrize("pack", [None, 2])
def test_the_same_recipe_resumes_from_python_on_another_device(attributes, gpu, pack):
    half_done(*resize(8, *(("--pack", pack) if pack else ())))
    step = gpuproc.Resize([8, 8], "stretch")
    results = list(gpuproc.run("in", step, "out", existing="skip", pack=pack, device="cuda", workers=1))
    assert [result.status for result in results].count("ok") == (pack or 1)
    with pytest.raises(gpuproc.UsageError, match="--size 8x8"):
        gpuproc.run("in", gpuproc.Resize((9, 9), "stretch"), "out", existing="skip", pack=pack)


def test_an_overwrite_that_did_not_reach_every_file_is_not_resumed(attributes):
    fill("in", 4)
    succeed(*resize(8))
    succeed(*resize(6, "--overwrite", "--include", "000[01].png"))
    assert "out/0002.png was made by" in refused(*resize(6, "--skip-existing"))
    assert "out/0000.png was made by" in refused(*resize(8, "--skip-existing"))
    succeed(*resize(6, "--overwrite"))
    os.remove("out/0001.png")
    succeed(*resize(6, "--skip-existing"))
    assert sides("out") == {6} and len(os.listdir("out")) == 4


def test_a_long_history_still_fits(attributes):
    fill("in", 2)
    succeed(*resize(2))
    for side in range(3, 60):
        succeed(*resize(side, "--overwrite", "--include", "0000.png"))
    assert len(os.getxattr("out", folder_record.ATTRIBUTE)) < 4000
    assert "an earlier command" in refused(*resize(59, "--skip-existing"))


def test_a_folder_that_was_emptied_takes_any_recipe(attributes):
    half_done(*resize(8))
    for path in Path("out").iterdir():
        path.unlink()
    succeed(*resize(6, "--skip-existing"))


def test_a_folder_with_no_record_resumes(attributes):
    half_done(*resize(8))
    os.removexattr("out", folder_record.ATTRIBUTE)
    assert [line["status"] for line in records(succeed(*resize(8, "--skip-existing", "--json")))][-2:] == [
        "skipped",
        "ok",
    ]


def test_a_changed_file_among_the_options_is_another_recipe(attributes):
    np.save("k.npy", np.ones((3, 3), np.float32))
    command = "filter", "in", "--kernel", "k.npy", "-o", "out", "--skip-existing"
    half_done(*command)
    np.save("k.npy", np.eye(3, dtype=np.float32))
    assert "--kernel (contents" in refused(*command)


def test_a_range_that_new_inputs_have_changed_is_another_recipe(attributes):
    os.mkdir("in")
    np.save("in/a.npy", np.float32([[1, 2]]))
    command = "colordisp", "in", "--range", "batch", "-o", "out", "--skip-existing"
    succeed(*command)
    np.save("in/b.npy", np.float32([[1, 9]]))
    assert "--range 1,2, and this run has --range 1,9" in refused(*command)


@pytest.mark.parametrize("output", ["out", "out/left.png"])
def test_a_calibration_always_fits_the_image_beside_it(attributes, stereo, output):
    def shrink(factor, *options):
        return "resize", "stereo/left.png", "--factor", factor, "-o", output, *options

    calib = "--calib", "stereo/calib.txt"
    succeed(*shrink(0.5))
    assert "--factor 0.5" in refused(*shrink(0.25, *calib, "--skip-existing"))
    succeed(*shrink(0.25, *calib, "--overwrite"))
    assert "give --calib to replace it too" in refused(*shrink(0.5, "--overwrite"))
    succeed(*shrink(0.5, *calib, "--overwrite"))
    assert gpuproc.load_calibration("out/left.yml").size == read("out/left.png").shape[1::-1]


def test_overwriting_with_larger_shards_leaves_no_sample_in_twice():
    fill("in", 40)
    succeed(*resize(8, "--pack", "10"))
    assert "shard-000002.tar" in refused(*resize(8, "--pack", "20", "--overwrite"))


def test_other_inputs_under_the_same_names_are_noticed():
    for number in range(4):
        save(f"in/{number}.bmp", noise(number))
    command = resize(8, "--pack", "2", "--skip-existing")
    succeed(*command)
    whole = contents("out")
    os.remove("out/shard-000001.tar")
    shutil.copytree("in", "copy", copy_function=shutil.copyfile)
    succeed(*resize(8, "--pack", "2", "--skip-existing", inputs="copy"))
    assert contents("out") == whole
    save("in/1.bmp", noise(9))  # Of the same size in bytes.
    assert "from other inputs with the same names" in refused(*command)


def test_another_label_in_an_archive_is_noticed():
    command = "pyrdown", "in.tar", "-o", "out", "--pack", "1", "--skip-existing"
    write_tar("in.tar", {"0.png": picture(), "0.cls": b"1"})
    succeed(*command)
    write_tar("in.tar", {"0.png": picture(), "0.cls": b"2"})
    os.utime("in.tar", (5, 5))
    assert "from other inputs" in refused(*command)


def test_shard_runs_that_saw_different_lists_are_refused():
    fill("in", 8)
    succeed(*resize(8, "--pack", "2", "--shard", "0/2"))
    save("in/9.png")
    assert "another list of inputs" in refused(*resize(8, "--pack", "2", "--shard", "1/2"))
    os.remove("in/9.png")
    assert "--size 8x8" in refused(*resize(6, "--pack", "2", "--shard", "1/2"))
    succeed(*resize(8, "--pack", "2", "--shard", "1/2"))


def test_shard_runs_that_start_together_are_checked_at_their_end():
    fill("in", 4)
    early = gpuproc.run("in", gpuproc.PyrDown(), "out", pack=2, shard=(0, 2))
    save("in/0000a.png")
    list(gpuproc.run("in", gpuproc.PyrDown(), "out", pack=2, shard=(1, 2)))
    with pytest.raises(gpuproc.FatalError, match="another list of inputs"):
        list(early)


def test_shards_with_no_record_resume():
    fill("in", 4)
    succeed(*resize(8, "--pack", "2"))
    write_tar("out/shard-000000.tar", read_tar("out/shard-000000.tar"))
    os.remove("out/shard-000001.tar")
    lines = records(succeed(*resize(8, "--pack", "2", "--skip-existing", "--json")))
    assert [line["status"] for line in lines] == ["skipped"] * 2 + ["ok"] * 2


def test_the_record_is_no_member_and_names_no_path(stereo):
    succeed("pyrdown", "stereo/left.png", "--calib", stereo / "calib.txt", "-o", "a.tar")
    listed = subprocess.run(["tar", "tf", "a.tar"], capture_output=True, text=True, check=True)
    assert (listed.stdout.split(), listed.stderr) == (["left.png", "left.yml"], "")
    with tarfile.open("a.tar") as archive:
        assert "pyrdown" in archive.pax_headers["comment"] and "stereo" not in archive.pax_headers["comment"]


def test_overwriting_keeps_nothing_of_a_shard_whose_inputs_all_fail():
    fill("in", 2)
    succeed(*resize(8, "--pack", "1"))
    Path("in/0001.png").write_bytes(b"")
    assert run_cli(*resize(6, "--pack", "1", "--overwrite"))[0] == 1
    assert read_tar("out/shard-000001.tar") == {}
    (data,) = read_tar("out/shard-000000.tar").values()
    assert cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR).shape == (6, 6, 3)


def test_include_takes_any_letter_case():
    for name in "a.jpg", "b.JPG", "c.png":
        save(f"in/{name}")
    lines = records(succeed("minmax", "in", "--include", "*.jpg", "--json"))
    assert [line["input"] for line in lines] == ["in/a.jpg", "in/b.JPG"]


BOXES = b"0 0.5 0.5 0.2 0.2\n"


@pytest.mark.parametrize(
    ("field", "content", "step", "resumes"),
    [
        (".txt", BOXES, "crop --size 8x8", False),
        (".seg.png", picture(shape=(21, 30)), "resize --size 10x7", False),
        (".pgw", b"1 0 0 -1 5 5", "resize --size 10x7", False),
        (".txt", BOXES, "resize --size 10x7", True),
        (".txt", b"2 dogs on a beach", "crop --size 8x8", True),
        (".json", b'{"width": 30, "height": 21}', "crop --size 8x8", True),
    ],
    ids=["boxes", "mask", "world file", "boxes that need not move", "caption", "description"],
)
def test_shards_with_no_record_are_not_mixed_with_members_that_now_follow(field, content, step, resumes):
    files = [{f"{at}.png": picture(at), f"{at}{field}": content} for at in range(2)]
    write_tar("in.tar", files[0] | files[1])
    os.mkdir("out")
    write_tar("out/shard-000000.tar", files[0])
    old = Path("out/shard-000000.tar").read_bytes()
    command = *step.split(), "in.tar", "--pack", "1", "-o", "out"
    if not resumes:
        assert f"did not treat in.tar/0{field} as this one does" in refused(*command, "--skip-existing")
    succeed(*command, "--skip-existing" if resumes else "--overwrite")
    assert (Path("out/shard-000000.tar").read_bytes() == old) == resumes and len(os.listdir("out")) == 2
