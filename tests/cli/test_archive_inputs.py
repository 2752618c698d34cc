"""Tar and zip archives as inputs."""

import os
import shlex
import tarfile
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest

import gpuproc
from tests.cli.archives import offsets, picture, pictures, samples, write_tar, write_zip
from tests.cli.corpus import contents, noise, read, save
from tests.cli.runner import records, run_cli, succeed

pytestmark = pytest.mark.usefixtures("here")

COPY = "convert", "--format", "png"

WRITERS = {
    "gnu.tar": write_tar,
    "pax.TAR": lambda path, members: write_tar(path, members, tarfile.PAX_FORMAT, mtime=1.5),
    "stored.zip": lambda path, members: write_zip(path, members, zipfile.ZIP_STORED),
    "deflated.zip": write_zip,
}


def decoded(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


def errors(stdout):
    return {each["input"]: each["error"] for each in records(stdout) if each["status"] == "failed"}


@pytest.mark.parametrize("archive", WRITERS)
def test_members_are_read_as_a_folders_files_are(archive, device):
    members = pictures("z.png", "b/é.png", "a.bmp", "long/" * 30 + "x.png", "b/c.tif")
    # Too large to be read with their headers. A TIFF's header is at its end.
    members |= {name: picture(9, name[-4:], (400, 330, 3)) for name in ("large.tif", "large.ppm")}
    WRITERS[archive](archive, members | {"notes.txt": b"", "b/._c.tif": b"", "__MACOSX/.x/a.png": b""})
    status, stdout, stderr = run_cli(
        "pyrdown",
        archive,
        "-o",
        "out",
        "--format",
        "png",
        "--json",
        "--name",
        "{stem}_{ext}",
        "--device",
        device,
    )
    assert status == 0 and stderr.endswith("; passed over 2 hidden, 1 .txt\n")
    assert [each["input"] for each in records(stdout)] == [f"{archive}/{name}" for name in members]
    assert len(contents("out")) == len(members)
    for name, data in members.items():
        assert np.array_equal(read(f"out/{name[:-4]}_{name[-3:]}.png"), cv2.pyrDown(decoded(data)))


def test_run_and_load_with_worker_processes(device):
    members = pictures(*(f"{number % 3}/{number}.png" for number in range(20)))
    write_tar("a.tar", members)
    write_zip("b.zip", members)
    plain = save("plain.png")
    loaded = list(gpuproc.load(["a.tar", "plain.png", Path("b.zip")], device=device, workers=2))
    assert [path for path, _ in loaded] == [
        *(f"a.tar/{n}" for n in members),
        "plain.png",
        *(f"b.zip/{n}" for n in members),
    ]
    wanted = list(map(decoded, members.values()))
    for (_, image), expected in zip(loaded, [*wanted, plain, *wanted], strict=True):
        assert np.array_equal((image if device == "cpu" else image.to_host())[..., ::-1], expected)
    results = list(gpuproc.run("b.zip", gpuproc.PyrDown(), "out", device=device, workers=2))
    assert [result.outputs for result in results] == [(f"out/{name}",) for name in members]


def test_zip64_and_names_as_other_programs_store_them(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    windows = zipfile.ZipInfo("sub\\a.png")
    windows.create_system = 0
    write_zip("a.zip", {windows: picture(), "XX.png": picture(1), "folder/": b""})
    data = Path("a.zip").read_bytes()
    assert b"PK\6\6" in data
    Path("a.zip").write_bytes(data.replace(b"XX.png", "é.png".encode()))
    succeed(*COPY, "a.zip", "-o", "out")
    assert set(contents("out")) == {"sub/a.png", "é.png"}
    assert np.array_equal(read("out/é.png"), noise(1))


def test_archives_by_glob_and_list_are_each_read_once():
    os.mkdir("in")
    write_tar("in/a.tar", pictures("./a.png"))
    write_zip("in/b.zip", pictures("b.png"))
    status, stdout, _ = run_cli(
        "minmax", "in/*.tar", "./in/a.tar", "--files-from", "-", "--json", stdin=b"in/b.zip\n"
    )
    assert status == 0 and [each["input"] for each in records(stdout)] == ["in/a.tar/a.png", "in/b.zip/b.png"]
    status, _, stderr = run_cli("minmax", "in")
    assert status == 2
    assert (
        records(succeed("minmax", *shlex.split(stderr.partition("as by ")[2]), "--json"))[0]["input"]
        == "in/a.tar/a.png"
    )


def test_include_dry_run_shard_and_resume():
    members = pictures(*(f"{'ab'[number % 2]}/{number}.png" for number in range(12)), "a/x.jpg")
    write_tar("a.tar", members)
    command = "pyrdown", "a.tar", "-o", "out"
    assert succeed(*command, "--include", "*.jpg", "--dry-run") == "a.tar/a/x.jpg -> out/a/x.jpg\n"
    assert len(succeed(*command, "--include", "b/*", "--dry-run").splitlines()) == 6
    assert run_cli(*command, "--include", "*.tar")[0] == 2 and not os.path.exists("out")
    succeed(*command, "--shard", "0/2")
    first = set(contents("out"))
    with tarfile.open("a.tar") as archive:
        archive.extractall("folder", filter="data")
    succeed("pyrdown", "folder", "-r", "-o", "same", "--shard", "0/2")
    assert contents("same") == contents("out") and 0 < len(first) < 13
    found = records(succeed(*command, "--skip-existing", "--json"))
    assert {each["input"][6:] for each in found if each["status"] == "skipped"} == first
    assert set(contents("out")) == set(members)


def test_unsafe_members_are_refused_alone(here):
    unsafe = {
        f"{here}/absolute.png": (picture(), "absolute"),
        "../up.png": (picture(), "holds .."),
        "a/../../up.png": (picture(), "holds .."),
        "../good.png": (picture(), "holds .."),
        "way": ({"type": tarfile.SYMTYPE, "linkname": str(here)}, "link"),
        "hard.png": ({"type": tarfile.LNKTYPE, "linkname": "/etc/passwd"}, "link"),
        "pipe.png": ({"type": tarfile.FIFOTYPE}, "not a regular file"),
        "huge.pgm": (b"P5 100000 100000 255\n", "over the limit"),
    }
    write_tar(
        "a.tar", {name: content for name, (content, _) in unsafe.items()} | pictures("good.png", "way/in.png")
    )
    for options in (), ("--skip-existing",), ("--dry-run", "--overwrite"):
        status, stdout, _ = run_cli(*COPY, "a.tar", "-o", "deep/out", "--json", *options)
        failed = errors(stdout)
        if "--dry-run" in options:
            failed["a.tar/huge.pgm"] = "over the limit"
        else:
            assert status == 1
        assert len(failed) == len(unsafe)
        assert all(cause in failed[f"a.tar/{name}"] for name, (_, cause) in unsafe.items())
        assert set(contents(".")) == {"a.tar", "deep/out/good.png", "deep/out/way/in.png"}
    assert run_cli(*COPY, "a.tar", "-o", "b.tar")[0] == 1
    assert list(offsets("b.tar")) == ["good.png", "way/in.png"]


def test_a_zips_unreadable_members_are_refused_alone():
    link, windows = zipfile.ZipInfo("link.png"), zipfile.ZipInfo("..\\up.png")
    link.external_attr, windows.create_system = 0o120777 << 16, 0
    write_zip("a.zip", {link: b"good.png", windows: picture(), "C:/a.png": picture(), "good.png": picture()})
    with zipfile.ZipFile("a.zip", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("bomb.png", picture() + bytes(70 << 20))
        archive.writestr("bzip.png", picture(), zipfile.ZIP_BZIP2)
        archive.writestr("secret.png", picture())
        archive.getinfo("secret.png").flag_bits |= 1
        archive.writestr("claims.png", picture())
        archive.getinfo("claims.png").file_size = 1 << 63
    status, stdout, _ = run_cli(*COPY, "a.zip", "-o", "out", "--json")
    causes = "link", "holds ..", "absolute", "inflates to", "bzip2", "encrypted", "cannot hold"
    assert status == 1 and set(contents(".")) == {"a.zip", "out/good.png"}
    assert all(cause in error for cause, error in zip(causes, errors(stdout).values(), strict=True))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("shape", [(21, 30, 3), (400, 330, 3)])
def test_a_zips_checksums_are_checked(method, shape, device):
    write_zip("a.zip", {"bad.ppm": picture(0, ".ppm", shape), "good.png": picture()}, method)
    data = bytearray(Path("a.zip").read_bytes())
    data[1000] ^= 1
    Path("a.zip").write_bytes(data)
    status, stdout, _ = run_cli(*COPY, "a.zip", "-o", "out", "--json", "--device", device)
    assert status == 1 and list(contents("out")) == ["good.png"]
    assert "damaged" in errors(stdout)["a.zip/bad.ppm"]


def test_a_cut_archive_names_what_was_lost():
    members = pictures("a.png", "b.png", "c.png", "d.png")
    write_tar("a.tar", members)
    os.truncate("a.tar", cut := offsets("a.tar")["c.png"] + 612)
    for options in (), ("--skip-existing",):
        status, stdout, _ = run_cli(*COPY, "a.tar", "-o", "out", "--json", *options)
        assert status == 1 and set(contents("out")) == {"a.png", "b.png"}
        assert errors(stdout) == {
            "a.tar/c.png": f"the archive ends after 100 of its {len(members['c.png']):,} bytes",
            "a.tar": f"the archive is cut short at byte {cut:,}, inside c.png: any later members are lost",
        }
    write_zip("a.zip", members)
    os.truncate("a.zip", 3000)
    status, _, stderr = run_cli("minmax", "a.zip")
    assert status == 1 and "gpuproc: a.zip: " in stderr and "all members are lost" in stderr


def test_of_two_members_with_one_name_the_later_is_taken():
    write_tar("a.tar", [("a.png", picture(0)), ("./a.png", picture(1))])
    status, _, stderr = run_cli(*COPY, "a.tar", "-o", "out")
    assert status == 1 and "a later member has the same name" in stderr
    assert np.array_equal(read("out/a.png"), noise(1))


def test_an_archive_that_changes_fails_its_members():
    write_tar("a.tar", pictures("a.png"))
    results = gpuproc.run("a.tar", gpuproc.PyrDown(), "out")
    write_tar("a.tar", pictures("b.png", "a.png"))
    os.utime("a.tar", (5, 5))
    assert [result.error for result in results] == ["the archive changed while it was being read"]


def test_an_image_or_folder_with_an_archives_name_is_what_it_is():
    Path("picture.tar").write_bytes(picture())
    save("folder.zip/a.png")
    found = records(succeed("minmax", "picture.tar", "folder.zip", "--json"))
    assert [each["input"] for each in found] == ["picture.tar", "folder.zip/a.png"]


def test_no_output_replaces_its_archive():
    os.mkdir("out")
    for name in "a.tar", "out/shard-000000.tar", "out/a.png":
        write_tar(name, pictures("a.png"))
    os.symlink("out/a.png", "link.tar")
    before = contents(".")
    for line in "a.tar -o ./a.tar", "out/*.tar -o out --pack 5", "link.tar -o out":
        status, _, stderr = run_cli(*COPY, *line.split(), "--overwrite")
        assert status == 2 and "would overwrite the input" in stderr
    assert contents(".") == before


@pytest.mark.parametrize("output", ["out", "out.tar"])
def test_two_archives_with_one_member_name(output):
    write_tar("a.tar", pictures("x.png"))
    write_tar("b.tar", pictures("x.png"))
    status, _, stderr = run_cli(*COPY, "a.tar", "b.tar", "-o", output)
    assert status == 2 and "a.tar/x.png and b.tar/x.png" in stderr and "an -o of its own" in stderr


def test_the_closing_line_counts_what_was_passed_over():
    save("in/a.png")
    save("in/sub/b.png")
    for name in "a.txt", "b.TXT", "c.xyz", "README", ".DS_Store", "sub/d.txt", "sub/e.txt":
        Path("in", name).touch()
    top = "2 .txt, 1 .xyz, 1 hidden, 1 with no extension\n"
    assert run_cli("minmax", "in", "./in")[2].endswith(f"; passed over {top}")
    assert run_cli("minmax", "in", "-r")[2].endswith(f"; passed over 4{top[1:]}")
    assert run_cli("minmax", "in/sub/*")[2].endswith("; passed over 2 .txt\n")
    assert "passed over" not in run_cli("minmax", "in/*.png")[2]
    write_tar("a.tar", samples(3) | {f"x.{number}": b"" for number in range(9)})
    assert run_cli("minmax", "a.tar")[2].endswith(
        "; passed over 3 .cls, 3 .json, 1 .0, 1 .1, 1 .2, 1 .3, 5 others\n"
    )


@pytest.mark.parametrize("archive", ["gnu.tar", "deflated.zip"])
def test_a_folder_inside_an_archive_is_taken_as_a_folder(archive):
    members = pictures("set/cam0/a.png", "set/cam0/deep/b.png", "set/cam00/c.png", "set/cam1/a.png")
    WRITERS[archive](archive, members)
    succeed(*COPY, f"{archive}/set/cam0", "-o", "flat")
    succeed(*COPY, f"{archive}/set/cam0/", "-r", "-o", "deep")
    succeed(*COPY, f"{archive}/set", "-r", "--include", "cam1/*", "-o", "some")
    made = sorted(path.as_posix() for path in Path().glob("*/**/*.png"))
    assert made == ["deep/a.png", "deep/deep/b.png", "flat/a.png", "some/cam1/a.png"]
    np.testing.assert_array_equal(cv2.imread("flat/a.png"), decoded(members["set/cam0/a.png"]))
    status, _, stderr = run_cli(*COPY, f"{archive}/set", "-o", "none")
    assert status == 2 and "-r looks in subfolders" in stderr
