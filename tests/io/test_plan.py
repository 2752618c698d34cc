import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from gpuproc.core.errors import UsageError
from gpuproc.engine.plan.planning import Destination
from gpuproc.io.find.lists import parse_list
from gpuproc.ops.colordisp.step import ColorDisp
from gpuproc.ops.filter.step import Filter
from gpuproc.ops.pyrdown.step import PyrDown
from gpuproc.ops.reproject.step import Reproject
from gpuproc.samples.packs import take_shard
from gpuproc.samples.table import Member
from tests.io.disks import touch
from tests.support import lone_samples, plan


def relatives(inputs, **options):
    return [member.relative for (member,) in plan(inputs, **options)]


def outputs(inputs, *destination, step=None, **options):
    return [
        member.output for (member,) in plan(inputs, [step or PyrDown()], Destination(*destination), **options)
    ]


def test_a_folder_gives_its_images_sorted_and_nothing_else():
    touch("in/b.PNG", "in/a.jpg", "in/._a.jpg", "in/notes.txt", "in/png", "in/.git/c.png", "in/sub.png/d.tif")
    os.mkfifo("in/pipe.png")
    os.symlink("pipe.png", "in/link-to-pipe.png")
    assert list(plan(Path("in")).members()) == [Member("in/a.jpg", "a.jpg"), Member("in/b.PNG", "b.PNG")]
    assert relatives("in/", recursive=True) == ["a.jpg", "b.PNG", "sub.png/d.tif"]


def test_named_files_keep_their_order_count_once_and_may_be_missing():
    touch("in/a.png", "z.dat")
    assert relatives(["z.dat", "gone.png", "./in/a.png", "in"]) == ["z.dat", "gone.png", "a.png"]


def test_links_are_followed_but_not_round_a_loop():
    touch("in/sub/a.png", "elsewhere/b.png")
    os.symlink("..", "in/sub/up")
    os.symlink(".", "in/here")
    os.symlink("../elsewhere", "in/more")
    os.symlink("self.png", "in/self.png")
    os.symlink("nowhere", "in/broken.png")
    expected = ["broken.png", "more/b.png", "self.png", "sub/a.png"]
    assert relatives("in", recursive=True) == expected
    assert sorted(relatives("in/**/*.png")) == expected


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("data/*/disp.pfm", ["s1/disp.pfm", "s2/disp.pfm"]),
        ("data/s1/*", ["disp.pfm", "im.png"]),
        ("data/s[2]", ["s2/disp.pfm"]),
        ("data/**/*.png", ["s1/im.png", "s2/deep/x.png"]),
        ("data/s2/**", ["deep/x.png", "disp.pfm"]),
        ("data/*/*.dat", ["s1/raw.dat"]),
        ("d*/s1/im.png", ["data/s1/im.png"]),
    ],
)
def test_globs_are_relative_to_their_fixed_part(glob, expected):
    touch(*(f"data/s1/{name}" for name in ("disp.pfm", "im.png", "._im.png", "calib.txt", "raw.dat")))
    touch("data/s2/disp.pfm", "data/s2/deep/x.png")
    assert relatives(glob) == expected
    assert all(os.path.isfile(member.path) for (member,) in plan(os.path.abspath(glob)))


def test_a_real_name_is_not_a_glob():
    touch("scan[1]/a[1].png", "scan[1]/a1.png", "scan1/b.png")
    assert relatives("scan[1]/a[1].png") == ["a[1].png"]
    assert relatives("scan[1]/*.png") == ["a1.png", "a[1].png"]


@pytest.mark.parametrize(
    ("include", "expected"),
    [
        ("disp*", ["disp0.pfm", "s/disp1.pfm"]),
        (["*0.pfm", "a.*"], ["disp/a.png", "disp0.pfm"]),
        ("disp/*.png", ["disp/a.png"]),
        ("**/s/*", ["s/disp1.pfm"]),
    ],
)
def test_include_matches_a_name_or_the_end_of_a_path(include, expected):
    touch("in/disp0.pfm", "in/s/disp1.pfm", "in/disp/a.png", "in/nodisp/b.png")
    assert relatives("in", recursive=True, include=include) == expected


@pytest.mark.parametrize(
    ("inputs", "cause"), [("in", "-r"), ("gone", "does not exist"), ("*.png", "matches no"), ([], "empty")]
)
def test_no_input_is_a_usage_error(inputs, cause):
    touch("in/sub/a.png")
    with pytest.raises(UsageError, match=f"no input found.*{cause}"):
        plan(inputs)


def test_lists_as_people_save_them():
    assert parse_list(b"\xef\xbb\xbfa b.png\r\n\r\n\xff.png\n", False) == [
        "a b.png",
        os.fsdecode(b"\xff.png"),
    ]
    assert parse_list("é.png\r\nb.png\r\n".encode("utf-16"), False) == ["é.png", "b.png"]
    assert parse_list(b"a\nb.png\0c.png\0", True) == ["a\nb.png", "c.png"]
    with pytest.raises(UsageError, match="-0"):
        parse_list(b"a.png\0", False)


def test_stray_spaces_in_a_list_are_dropped_unless_they_are_in_a_files_name():
    touch("b.png ")
    assert parse_list(b"a.png \t\n   \nb.png \n", False) == ["a.png", "b.png "]
    assert parse_list(b"a.png \0", True) == ["a.png "]


def test_no_list_leads_out_of_the_output_folder():
    listed = ["../../a.png", "/data/b.png", "x/../../c.png", "./d/e.png", "//f.png", ".."]
    names = ["a.png", "data/b.png", "c.png", "d/e.png", "f.png", "_.png"]
    assert outputs([], "out", listed=listed) == [f"out/{name}" for name in names]


@pytest.mark.parametrize(
    "name",
    [
        "../{stem}",
        "/x",
        "a\\b",
        "",
        "{stem.__class__}",
        "{0}",
        "{}",
        "{stem:/>9}",
        "{stem!r}",
        "{",
        "{stem}.png",
        "{stem}.{ext}",
    ],
)
def test_bad_name_templates_are_refused(name):
    with pytest.raises(UsageError, match="--name"):
        Destination("out", name=name)


def test_output_names():
    touch("in/s/a.b.JPG", "bare")
    found = {"recursive": True}
    assert outputs("in", "out", **found) == ["out/s/a.b.JPG"]
    assert outputs("in", "out/", ".TIF", "{stem}_{ext}_half", **found) == ["out/s/a.b_JPG_half.tif"]
    assert outputs("in", "out", None, "..", **found) == ["out/s/...JPG"]
    assert outputs("in", "out", step=ColorDisp(), **found) == ["out/s/a.b.png"]
    assert outputs("in", "one.npy", **found) == ["one.npy"]
    assert outputs("bare", "out.png/") == ["out.png/bare.png"]
    assert outputs("bare", "run.v2") == ["run.v2/bare.png"]


@pytest.mark.parametrize(
    ("inputs", "destination", "cause"),
    [
        ("in", ["one.png"], "2 inputs"),
        ("in", ["out", "tif"], "both be written to out/a.tif"),
        (["in/a.png", "other/a.png"], ["out"], "both be written"),
        ("in/a.png", ["one.png", "jpg"], "contradicts"),
        ("in/a.png", ["one.png", None, "{stem}"], "--name"),
        ("in/a.png", ["one.xyz"], "one.xyz/"),
        ("in/a.png", ["out", "xyz"], "no known"),
        ("in/a.png", ["out", "/../../a.png"], "--format"),
        ("in/a.png", ["plain"], "neither a folder"),
    ],
)
def test_impossible_destinations(inputs, destination, cause):
    touch("in/a.png", "in/a.jpg", "other/a.png", "plain")
    with pytest.raises(UsageError, match=cause):
        outputs(inputs, *destination)


def test_a_banks_suffixes_can_collide_too():
    touch("in/x.png", "in/x_b.png")
    with pytest.raises(UsageError, match="x_b_a"):
        outputs("in", "out", step=Filter({"a": np.ones((1, 1)), "b_a": np.ones((1, 1))}))


def test_an_output_folder_among_the_inputs_is_not_read_back():
    touch("in/a.png", "in/half/a.png")
    assert outputs("in", "in/half", recursive=True) == outputs("in/**/*.png", "in/half") == ["in/half/a.png"]


@pytest.mark.parametrize(
    ("inputs", "destination"),
    [("in", "in"), ("in/a.png", "./in/../in/a.png"), ("in", "alias"), ("far", "in"), ("far", "near")],
)
def test_an_input_is_never_an_output(inputs, destination):
    touch("in/a.png")
    os.symlink("in", "alias")
    for folder, target in ("near", "in"), ("far", "near"):
        os.mkdir(folder)
        os.symlink(f"../{target}/a.png", f"{folder}/a.png")
    with pytest.raises(UsageError, match="would overwrite the input"):
        outputs(inputs, destination)


def test_a_second_run_among_its_inputs_is_told_how_to_resume():
    touch("in/a.png", "in/a.tif")
    with pytest.raises(UsageError, match="narrow the inputs with --include"):
        outputs("in", "in", "tif")
    assert outputs("in", "in", "tif", include="*.png") == ["in/a.tif"]


def test_nor_is_it_through_a_folder_yet_to_be_made():
    touch("in/a.png")
    with pytest.raises(UsageError, match="would overwrite the input"):
        outputs("in", "new/../in")


def test_nor_is_a_level_of_another_input():
    touch("in/a.png", "in/a_L2.png")
    assert len(outputs("in", "in", step=PyrDown(1, all_levels=True))) == 2
    with pytest.raises(UsageError, match=r"input in/a_L2\.png"):
        outputs("in", "in", step=PyrDown(2, all_levels=True))


def test_side_inputs_are_inputs():
    touch("disp/a.pfm", "left/a.png", "kernel.tif")
    os.mkdir("calib")
    np.save("calib/a.npy", np.eye(4))
    with pytest.raises(UsageError, match=r"input calib/a\.npy"):
        outputs("disp", "calib", "npy", step=Reproject("calib", form="dense"))
    with pytest.raises(UsageError, match=r"input calib/a\.npy"):
        outputs("disp", "calib", "npy", step=Reproject("calib/a.npy", form="dense"))
    with pytest.raises(UsageError, match=r"input left/a\.png"):
        outputs("disp", "out", step=Reproject(np.eye(4), color="left"), also_written=["left/a.png"])
    with pytest.raises(UsageError, match=r"input kernel\.tif"):
        outputs("disp", "kernel.tif", also_read=["kernel.tif"])


def test_shards_are_disjoint_complete_even_and_blind_to_the_rest():
    samples = lone_samples(Member(f"/mnt/{n:06}.png", f"{n:06}.png") for n in range(4000))
    shards = [take_shard(samples, index, 8) for index in range(8)]
    assert sorted(path for shard in shards for path in shard.paths) == samples.paths
    assert all(400 < len(shard) < 600 for shard in shards)
    moved = lone_samples(Member(f"/elsewhere/{relative}", relative) for relative in samples.relatives[1::2])
    assert set(take_shard(moved, 3, 8).relatives) == set(shards[3].relatives) & set(moved.relatives)


def test_the_shard_hash_is_the_documented_one():
    # SHA-256 of "abc" begins ba7816bf8f01cfea (FIPS 180).
    members = lone_samples([Member("abc", "abc", "out/abc")])
    assert take_shard(members, 0xBA7816BF8F01CFEA % 1009, 1009) == members
    with pytest.raises(UsageError):
        take_shard(members, 2, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("separator", ["\n", "\r\n", "\0"])
def test_lists_in_each_encoding(encoding, separator):
    # A first name of one letter puts a NUL where UTF-16 has one.
    names = ["a", "\u65e5\u2028\x0c.png"]
    assert parse_list(separator.join(names).encode(encoding), separator == "\0") == names


def test_a_big_endian_list():
    assert parse_list(b"\xfe\xff\0a\0\n\0b", False) == ["a", "b"]


def test_every_part_of_a_plan_has_the_right_members():
    names = ["a.png", "b.png", "c/a.png", "c/b.png", "c/c.png", "d.png", "e/f/a.jpg", "g.png"]
    touch(*(f"in/{name}" for name in names))
    expected = [(Member(f"in/{name}", name, f"out/{name[:-3]}tif"),) for name in names]
    samples = plan("in", [PyrDown()], Destination("out", "tif"), recursive=True)
    assert list(samples) == [samples[index] for index in range(8)] == expected
    assert samples[-1] == expected[-1]
    assert samples.relatives[::-3] == names[::-3]
    for start in range(10):
        for end in range(10):
            assert list(pickle.loads(pickle.dumps(samples.part(start, end)))) == expected[start:end]


def test_a_part_is_pickled_without_the_rest():
    touch("in/first.png", "in/second.png")
    assert b"second" not in pickle.dumps(plan("in", [PyrDown()], Destination("out")).part(0, 1))


def test_a_legend_may_not_be_an_output():
    touch("in/a.png")
    with pytest.raises(UsageError, match=r"also the output of in/a\.png"):
        outputs("in", "out", step=PyrDown(2, all_levels=True), also_written=["./out/a_L2.png"])
