"""One archive, or WebDataset shards, as the output."""

import errno
import os
from pathlib import Path

import cv2
import numpy as np
import pytest

import gpuproc
from gpuproc.io.output import spool, writing
from tests.cli.archives import offsets, picture, pictures, read_tar, samples, write_tar, write_zip
from tests.cli.corpus import contents, fill, noise, save
from tests.cli.runner import kill, records, run_cli, start_cli, succeed

pytestmark = pytest.mark.usefixtures("here")

COPY = "convert", "--format", "png"


def shards(folder):
    return [read_tar(path) for path in sorted(Path(folder).iterdir())]


def statuses(stdout):
    return {each["input"]: each["status"] for each in records(stdout)}


@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_one_archive_holds_what_a_folder_would(device, has_unnamed_files, monkeypatch):
    monkeypatch.setattr(writing, "_UNNAMED", writing._UNNAMED * has_unnamed_files)
    monkeypatch.setattr(spool, "_BUFFER_BYTES", 1000)
    for number in range(20):  # Kinds that the GPU takes apart.
        save(f"in/{'é' * 60 * (number % 2)}/{number:02}.{('png', 'ppm', 'bmp')[number % 3]}", noise(number))
    command = "pyrdown", "in", "-r", "--levels", "2", "--all-levels", "--device", device, "--json"
    files = records(succeed(*command, "-o", "folder"))
    packed = records(succeed(*command, "-o", "new/a.tar", "--workers", "2"))
    assert read_tar("new/a.tar") == contents("folder") and os.listdir("new") == ["a.tar"]
    names = [path.removeprefix("folder/") for each in files for path in each["outputs"]]
    assert list(read_tar("new/a.tar")) == names
    assert [path for each in packed for path in each["outputs"]] == [f"new/a.tar/{name}" for name in names]
    succeed(*command, "-o", "again.tar", "--workers", "1")
    assert Path("again.tar").read_bytes() == Path("new/a.tar").read_bytes()


def test_a_folder_may_still_have_an_archives_name():
    fill("in", 2)
    os.mkdir("there.tar")
    for folder in "there.tar", "slash.tar/", "a.zip", "a.tar.gz":
        status, _, stderr = run_cli(*COPY, "in", "-o", folder)
        assert status == 0 and len(os.listdir(folder)) == 2
        assert ("is taken as a folder" in stderr) == folder.startswith("a.")


@pytest.mark.parametrize("write", [write_tar, write_zip])
def test_shards_keep_samples_whole_and_in_order(write, device):
    members = samples(10)
    # The labels lie far from their pictures.
    write(
        archive := f"in.{write.__name__[-3:]}",
        dict(sorted(members.items(), key=lambda each: each[0][-3:] != "cls")),
    )
    results = list(gpuproc.run(archive, gpuproc.PyrDown(), "out", pack=4, device=device, workers=2))
    assert [result.input for result in results] == [f"{archive}/{name}" for name in members]
    assert results[12].outputs == ("out/shard-000001.tar/s/004.cls",)
    assert sorted(os.listdir("out")) == [f"shard-00000{number}.tar" for number in range(3)]
    assert [list(shard) for shard in shards("out")] == [list(members)[at : at + 12] for at in (0, 12, 24)]
    for name, data in (each for shard in shards("out") for each in shard.items()):
        if name.endswith(".png"):
            image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
            assert np.array_equal(image, cv2.pyrDown(noise(int(name[2:5]))))
        else:
            assert data == members[name]


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_the_webdataset_library_reads_the_shards():
    webdataset = pytest.importorskip("webdataset")
    with webdataset.TarWriter("in.tar") as writer:
        for number in range(7):
            writer.write(
                {"__key__": f"é/{number}", "png": picture(number), "cls": number, "json": {"n": number}}
            )
    succeed("pyrdown", "in.tar", "-o", "out", "--pack", "3")
    found = list(webdataset.WebDataset("out/shard-{000000..000002}.tar", shardshuffle=False).decode("rgb8"))
    assert [(each["__key__"], each["cls"], each["json"]) for each in found] == [
        (f"é/{n}", n, {"n": n}) for n in range(7)
    ]
    assert all(np.array_equal(each["png"][..., ::-1], cv2.pyrDown(noise(n))) for n, each in enumerate(found))


def test_include_keeps_the_labels_of_the_pictures_that_it_takes():
    write_tar("in.tar", samples(3) | {"README": b"hello"})
    succeed("pyrdown", "in.tar", "-o", "a.tar", "--include", "001.png", "--format", "jpg", "--quality", "80")
    assert list(read_tar("a.tar")) == ["s/001.cls", "s/001.jpg", "s/001.meta.json"]
    succeed(*COPY, "in.tar", "-o", "b.tar")
    assert read_tar("b.tar")["README"] == b"hello"


def test_a_survey_passes_the_labels_by():
    write_tar("in.tar", {"a.png": picture(shape=(8, 8)), "a.cls": b"1"})
    succeed("colordisp", "in.tar", "--range", "batch", "-o", "out.tar")
    assert list(read_tar("out.tar")) == ["a.png", "a.cls"]


def test_a_sample_with_a_bad_member_is_left_out_whole(device):
    members = samples(4) | {"s/001.png": picture()[:200]}
    write_tar("in.tar", members)
    command = *COPY, "in.tar", "-o", "out.tar", "--json", "--device", device
    status, stdout, stderr = run_cli(*command)
    assert status == 1 and list(read_tar("out.tar")) == [name for name in members if "001" not in name]
    assert [name for name, state in statuses(stdout).items() if state != "ok"] == [
        f"in.tar/{n}" for n in members if "001" in n
    ]
    assert "in.tar/s/001.cls: left out with its sample, since in.tar/s/001.png failed" in stderr
    status, stdout, stderr = run_cli(*command, "--skip-existing")
    assert status == 1 and "3 failed, 9 skipped" in stderr and "remove that archive and run again" in stderr
    write_tar("in.tar", samples(4))
    os.remove("out.tar")
    succeed(*command, "--skip-existing")
    assert list(read_tar("out.tar")) == list(members)


def test_pictures_that_merely_share_a_name_do_not_fail_together():
    for number in range(40):
        save(f"in/cat.{number}.png")
    succeed(*COPY, "in", "-o", "shards", "--pack", "5")
    assert list(map(len, shards("shards"))) == [5] * 8
    Path("in/cat.7.png").write_bytes(b"")
    assert run_cli(*COPY, "in", "-o", "a.tar")[0] == 1 and len(read_tar("a.tar")) == 39


@pytest.mark.parametrize("into", [0, 513])
def test_a_sample_that_a_cut_has_shortened_is_left_out(into):
    write_tar("in.tar", samples(5))
    os.truncate("in.tar", offsets("in.tar")["s/003.meta.json"] + into)
    assert run_cli(*COPY, "in.tar", "-o", "out", "--pack", "3")[0] == 1
    assert [list(shard) for shard in shards("out")] == [list(samples(3))]


def test_a_label_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("gpuproc.engine.workers.writer.MAX_CARRIED_BYTES", 100)
    write_tar("in.tar", samples(2) | {"big.bin": bytes(101)})
    status, _, stderr = run_cli(*COPY, "in.tar", "-o", "out.tar")
    assert status == 1 and "in.tar/big.bin: it has 101 bytes" in stderr
    assert list(read_tar("out.tar")) == list(samples(2))


def test_archives_that_exist():
    fill("in", 6)
    command = *COPY, "in", "-o", "out", "--pack", "2", "--json"
    succeed(*command)
    whole = contents("out")
    os.remove("out/shard-000001.tar")
    planned = succeed(*command, "--skip-existing", "--dry-run")
    assert len(os.listdir("out")) == 2 and succeed(*command, "--skip-existing") == planned
    assert list(statuses(planned).values()) == ["skipped"] * 2 + ["ok"] * 2 + ["skipped"] * 2
    status, _, stderr = run_cli(*command)
    assert status == 1 and stderr.count("exists; give --overwrite") == 6 and contents("out") == whole
    # Other bounds would put some samples in twice, and others not at all.
    for existing in "--skip-existing", "--overwrite":
        status, _, stderr = run_cli(*command[:-2], "3", existing)
        assert status == 2 and "shard-000002.tar from another run" in stderr and contents("out") == whole
    os.remove("out/shard-000002.tar")
    status, _, stderr = run_cli(*command[:-2], "3", "--skip-existing")
    assert status == 2 and "--pack 2, and this run has --pack 3" in stderr
    os.chmod("out/shard-000000.tar", 0o600)
    succeed(*command[:-2], "3", "--overwrite")
    assert (
        list(map(len, shards("out"))) == [3, 3] and os.stat("out/shard-000000.tar").st_mode & 0o777 == 0o600
    )
    os.truncate("out/shard-000001.tar", 1000)
    assert "is not a whole tar archive" in run_cli(*command[:-2], "3", "--skip-existing")[2]


def test_runs_that_share_the_work_write_what_one_would():
    write_tar("in.tar", samples(9))
    succeed(*COPY, "in.tar", "-o", "one", "--pack", "2")
    for part in range(7):
        succeed(*COPY, "in.tar", "-o", "many", "--pack", "2", "--shard", f"{part}/7")
        assert len(os.listdir("many")) == min(part + 1, 5)
    assert contents("many") == contents("one")
    for part in range(2):
        succeed(*COPY, "in.tar", "-o", f"parts/{part}.tar", "--shard", f"{part}/2")
    first, second = shards("parts")
    assert sorted([*first, *second]) == sorted(samples(9))
    assert {name[:5] for name in first}.isdisjoint(name[:5] for name in second)


def test_a_killed_run_leaves_whole_shards_and_resumes():
    write_tar("in.tar", samples(600))
    command = *COPY, "in.tar", "--pack", "10", "--workers", "2", "--json", "-o"
    succeed(*command, "whole")
    # Nobody reads on, so the run stalls on its full pipe with shards still to write.
    process = start_cli(*command, "out", pipesize=4096)
    told = records(process.stdout.readline())[0]
    kill(process)
    whole, left = contents("whole"), {path.name: path.read_bytes() for path in Path("out").glob("shard*")}
    assert left.items() < whole.items() and told["outputs"][0].split("/")[1] in left
    assert len(os.listdir("out")) > len(left)
    assert list(statuses(succeed(*command, "out", "--skip-existing")).values()).count("skipped") == 30 * len(
        left
    )
    assert contents("out") == whole and len(os.listdir("out")) == 60


def test_a_run_that_stops_leaves_no_part_of_an_archive():
    fill("in", 9)
    Path("in/0004.png").write_bytes(b"")
    status, stdout, _ = run_cli(*COPY, "in", "-o", "out", "--pack", "3", "--fail-fast", "--json")
    assert status == 1 and list(statuses(stdout).values()) == ["ok"] * 3 + ["failed"]
    assert os.listdir("out") == ["shard-000000.tar"]
    results = gpuproc.run("in", gpuproc.Convert(), "left", pack=3)
    assert next(results).status == "ok"
    results.close()
    assert os.listdir("left") == ["shard-000000.tar"]


@pytest.mark.parametrize("module", [spool, writing])
def test_a_full_disk(module, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    fill("in", 3)
    monkeypatch.setattr(module, "write_pieces", full)
    status, stdout, stderr = run_cli(*COPY, "in", "-o", "out/a.tar", "--json")
    assert (status, stdout, os.listdir("out")) == (3, "", []) and "No space left" in stderr


def test_an_archive_that_another_run_finishes_first_is_kept():
    fill("in", 2)
    results = gpuproc.run("in", gpuproc.Convert(), "out", pack=1)
    next(results)
    Path("out/shard-000001.tar").write_bytes(b"theirs")
    assert "exists" in next(results).error and Path("out/shard-000001.tar").read_bytes() == b"theirs"
    results.close()


def test_spools_go_as_they_are_packed():
    fill("in", 12)
    results = gpuproc.run("in", gpuproc.Convert(), "out", pack=5)
    assert [next(results).status for _ in range(12)] == ["ok"] * 12
    assert len(os.listdir("out")) == 4 and len(contents("out")) == 3
    results.close()


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        (["--name", "{stem}_half"], ["s/000_half", "s/001_half"]),
        (["--levels", "2", "--all-levels"], ["s/000_L1", "s/000_L2", "s/001_L1", "s/001_L2"]),
    ],
)
def test_labels_take_the_new_name_of_their_picture(options, keys):
    write_tar("in.tar", samples(2))
    succeed("pyrdown", "in.tar", "-o", "out.tar", *options)
    fields = [name.removeprefix("s/000") for name in samples(1)]
    assert list(read_tar("out.tar")) == [key + field for key in keys for field in fields]


def test_a_name_with_the_extension_makes_two_samples_of_one_stem():
    write_tar("in.tar", pictures("a.png", "a.jpg"))
    command = "pyrdown", "in.tar", "-o", "out.tar", "--format", "png"
    assert run_cli(*command)[0] == 2 and not os.path.exists("out.tar")
    succeed(*command, "--name", "{stem}_{ext}")
    assert list(read_tar("out.tar")) == ["a_png.png", "a_jpg.png"]


def test_pack_needs_a_folder():
    fill("in", 1)
    for line in "pyrdown in -o a.tar --pack 2", "pyrdown in -o a.png --pack 2", "minmax in --pack 2":
        assert run_cli(*line.split())[0] == 2
    for output, pack in (None, 2), ("out", 0), ("out", 1.5):
        with pytest.raises(gpuproc.UsageError, match="pack"):
            gpuproc.run("in", gpuproc.Convert(), output, pack=pack)
    assert os.listdir() == ["in"]
