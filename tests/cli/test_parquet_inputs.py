"""Parquet files as inputs: every way of storing images, the names of rows, and the other columns."""

import datetime
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpuproc
from gpuproc.cuda.arrays import to_host
from gpuproc.engine.plan import planning
from gpuproc.engine.plan.planning import Destination, Selection, plan
from gpuproc.io.sources import cells as cell_reading
from gpuproc.io.sources.source import Source
from gpuproc.ops.chains.chain import Chain
from gpuproc.samples.requests import member_requests
from gpuproc.samples.rows import column_of
from tests.cli.archives import picture, read_tar
from tests.cli.runner import environment, records, run_cli, succeed
from tests.cli.tables import CLASSES, cells, ids_png, pixels, write_table

pytestmark = pytest.mark.usefixtures("here")

IMAGES = [picture(seed) for seed in range(8)]
CROP = "crop", "--size", "10x7"
MIDDLE = np.s_[7:14, 10:20]


def planned(inputs, destination=None, **selection):
    return plan(inputs, Chain([gpuproc.PyrDown()], None), destination, Selection(**selection))


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("[!.]*.*")}


STORAGE = {
    "dictionary": {},
    "plain": {"use_dictionary": False},
    "small pages": {"use_dictionary": False, "data_page_size": 1, "write_batch_size": 2},
    "dictionary, then plain": {"dictionary_pagesize_limit": 3000, "write_batch_size": 2},
    "version 2": {"data_page_version": "2.0"},
    "version 2, plain": {"data_page_version": "2.0", "use_dictionary": False},
    "snappy": {"compression": "snappy"},
    "zstd": {"compression": "zstd", "use_dictionary": False},
    "checksums": {"write_page_checksum": True},
    "delta": {"use_dictionary": False, "column_encoding": "DELTA_LENGTH_BYTE_ARRAY"},
}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("form", ["struct", "binary", "required"])
def test_every_cell_gives_its_own_bytes(storage, form, monkeypatch):
    choices = [*IMAGES, *([] if form == "required" else [None])]
    images = [IMAGES[0], *(choices[at] for at in np.random.default_rng(1).integers(len(choices), size=70))]
    images += [images[-1]] * 20
    column = cells(images) if form == "struct" else pa.array(images)
    schema = pa.schema([pa.field("image", column.type, nullable=form != "required")])
    options = {"compression": "none", "row_group_size": 50} | STORAGE[storage]
    pq.write_table(pa.table([column], schema=schema), "a.parquet", **options)
    if storage not in ("snappy", "zstd", "checksums", "delta"):
        monkeypatch.setattr(cell_reading, "row_group", None)  # These are read in place.
    for (member,), data in reversed(list(zip(planned("a.parquet").samples, images, strict=True))):
        if data is None:
            with pytest.raises(gpuproc.InputError, match="holds no bytes"):
                Source(member.path, member.entry).read(1 << 20)
        else:
            assert Source(member.path, member.entry).read(1 << 20) == data


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_a_row_is_a_sample_and_its_columns_are_fields(device, compression):
    columns = {
        "image": cells(IMAGES, [f"p.{at}.png" for at in range(8)]),
        "mask": cells([None if at == 5 else ids_png(at) for at in range(8)]),
        "label": [at % 3 for at in range(8)],
        "caption": [None if at == 2 else f"café {at}" for at in range(8)],
        "width": [30] * 8,
        "height": [21] * 8,
        "day": [datetime.date(2020, 1, 1 + at) for at in range(8)],
        "sound": [bytes([at]) for at in range(8)],
    }
    write_table("a.parquet", columns, compression=compression)
    succeed(*CROP, "a.parquet", "-o", "out", "--device", device)
    succeed(*CROP, "a.parquet", "-o", "out.tar", "--device", device)
    files = files_in("out")
    assert files.pop("classes.txt") == Path("classes.txt").read_bytes() == b"cat\ndog\nemu\n"
    assert files == read_tar("out.tar")
    for at in range(8):
        assert np.array_equal(pixels(files.pop(f"p_{at}.png")), pixels(IMAGES[at])[MIDDLE])
        if at != 5:
            assert np.array_equal(pixels(files.pop(f"p_{at}.mask.png")), pixels(ids_png(at))[MIDDLE])
        if at != 2:
            assert files.pop(f"p_{at}.txt").decode() == f"café {at}"
        assert (files.pop(f"p_{at}.cls"), files.pop(f"p_{at}.sound.bin")) == (b"%d" % (at % 3), bytes([at]))
        assert json.loads(files.pop(f"p_{at}.json")) == {
            "width": 10,
            "height": 7,
            "day": f"2020-01-0{at + 1}",
        }
    assert files == {}


@pytest.mark.parametrize(
    "second",
    [
        None,
        "a.png",
        "A.png",
        "a.jpg",
        "../b.png",
        "/tmp/b.png",
        ".b.png",
        "",
        "b\n.png",
        "b" * 300,
        "zip://b.png",
    ],
)
def test_rows_are_numbered_unless_every_path_is_safe_and_its_own(second):
    write_table("set.v1.parquet", {"image": cells(IMAGES[:2], ["a.png", second])})
    succeed("convert", "set.v1.parquet", "--format", "png", "-o", "deep/out")
    assert sorted(files_in("deep")) == ["out/set_v1-000000.png", "out/set_v1-000001.png"]


def test_paths_may_have_folders_and_clash_between_files():
    for name in "ab":
        write_table(f"{name}.parquet", {"image": cells(IMAGES[:2], ["cats/0.png", "dogs/0.png"])})
    succeed("convert", "--format", "png", "a.parquet", "-o", "one")
    assert sorted(files_in("one")) == ["cats/0.png", "dogs/0.png"]
    succeed("convert", "--format", "png", "{a,b}.parquet", "-o", "both")
    assert sorted(files_in("both")) == [f"{name}-00000{row}.png" for name in "ab" for row in (0, 1)]


@pytest.mark.parametrize("output", [None, "out", "out.tar"])
@pytest.mark.parametrize("members", [None, {"copy": ".txt"}])
def test_planning_as_columns_gives_what_planning_each_row_does(output, members, monkeypatch):
    count = 40
    columns = {
        "label": [None if at % 7 == 3 else at % 3 for at in range(count)],
        "image": cells(IMAGES * 5, [f"k{at}.{'png' if at % 4 else 'JPEG'}" for at in range(count)]),
        "seg": cells([ids_png(0) if at % 5 else None for at in range(count)]),
        "text": [None if at % 6 == 0 else "words" for at in range(count)],
    }
    write_table("a.parquet", columns)
    write_table("b.parquet", {"image": cells(IMAGES, [f"b{at}.png" for at in range(8)])})
    Path("lone.png").write_bytes(IMAGES[0])

    def outcome():
        inputs = ["a.parquet", "lone.png", "b.parquet"]
        found = planned(inputs, output and Destination(output), members=member_requests(members))
        return list(found.samples), found.passed_over.counts()

    quick = outcome()
    monkeypatch.setattr(planning, "_are_rows_alike", lambda *_: False)
    assert quick == outcome() and len(quick[0]) == count + 9


def test_planning_makes_no_object_for_each_row(monkeypatch):
    from gpuproc.io.sources.entries import Entries

    write_table("a.parquet", {"image": cells(IMAGES * 250), "label": [0] * 2000}, row_group_size=500)
    made, real = [], Entries._entry
    monkeypatch.setattr(Entries, "_entry", lambda *arguments: made.append(1) or real(*arguments))
    assert len(planned("a.parquet", Destination("out")).samples) == 2000
    assert len(made) < 50


def test_a_null_image_fails_its_row_only():
    column = pa.array(
        [{"bytes": IMAGES[0], "path": "a.png"}, None, {"bytes": None, "path": "c.png"}], cells([]).type
    )
    write_table("a.parquet", {"image": column, "label": [0, 1, 2]})
    status, _, stderr = run_cli(*CROP, "a.parquet", "-o", "out")
    assert status == 1 and stderr.count("holds no bytes") == 2
    assert sorted(files_in("out")) == ["a-000000.cls", "a-000000.png", "classes.txt"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("objects", {"bbox": [[1.0, 2, 3, 4]], "category": [1]}),
        ("faces", [{"x": 1, "y": 2}]),
        ("imageWidth", 30),
    ],
)
def test_positions_are_never_left_stale_in_silence(name, value):
    write_table("a.parquet", {"image": cells(IMAGES[:4]), name: [value] * 4, "original_width": [99] * 4})
    for output in "out", "out.parquet":
        status, _, stderr = run_cli(*CROP, "a.parquet", "-o", output)
        assert status == 2 and f"the column {name} seems" in stderr and not os.path.exists(output)
    advice = stderr.partition("give ")[2].partition(";")[0].split()
    lines = records(succeed(*CROP, "a.parquet", "-o", "out", *advice, "--json"))
    assert [[1, 0, -10], [0, 1, -7], [0, 0, 1]] in [line.get("transform") for line in lines]
    assert json.loads(Path(f"out/a-000003.{name.lower()}.json").read_bytes()) == value
    succeed("convert", "--format", "png", "a.parquet", "-o", "unmoved")


def test_an_image_column_of_unknown_kind_is_named_by_the_user():
    write_table("a.parquet", {"image": cells(IMAGES), "annotation": cells([ids_png(at) for at in range(8)])})
    status, _, stderr = run_cli("resize", "a.parquet", "--size", "60x42", "-o", "out")
    assert status == 2 and "--with mask=.annotation.png" in stderr
    succeed("resize", "a.parquet", "--size", "60x42", "-o", "out", "--with", "mask=.annotation.png")
    mask = pixels(files_in("out")["a-000007.annotation.png"])
    assert mask.shape == (42, 60) and set(mask.flat) == {0, 7, 20}


def test_a_parquet_file_is_a_source_of_members():
    write_table("a.parquet", {"image": cells(IMAGES, [f"{at}.png" for at in range(8)])})
    order = range(7, -1, -1)
    write_table("ids.parquet", {"m": cells([ids_png(at) for at in order], [f"{at}.png" for at in order])})
    succeed(*CROP, "a.parquet", "--with", "mask=ids.parquet", "-o", "out")
    for at in range(8):
        assert np.array_equal(pixels(files_in("out/ids")[f"{at}.png"]), pixels(ids_png(at))[MIDDLE])


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_python_gets_the_images_and_the_labels(device, compression):
    write_table(
        "a.parquet", {"image": cells(IMAGES), "label": [2, 1, 0, 0, 1, 2, 2, 2]}, compression=compression
    )
    write_table("b.parquet", {"image": cells(IMAGES[:1]), "label": [1]}, compression=compression)
    results = gpuproc.run(["a.parquet", "b.parquet"], [gpuproc.Convert()], device=device)
    for result, data in zip(results, [*IMAGES, IMAGES[0]], strict=True):
        assert np.array_equal(
            to_host(result.images[0]),
            pixels(data),
        )
    samples = planned(["a.parquet", "b.parquet"]).samples
    values, names = column_of(samples.take(np.array([8, 0, 2])), "label")
    assert (values.tolist(), names) == ([1, 2, 0], CLASSES)
    with pytest.raises(gpuproc.UsageError, match="no column age: it has image, label"):
        column_of(samples, "age")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "damaged or cut short"),
        (lambda data: b"", "damaged or cut short"),
        (lambda data: data[:4] + bytes(40) + data[44:], "damaged or cut short"),
    ],
)
def test_a_damaged_file_fails_and_the_others_go_on(damage, cause):
    for name in "ab":
        write_table(f"{name}.parquet", {"image": cells(IMAGES, [f"{name}{at}.png" for at in range(8)])})
    Path("a.parquet").write_bytes(damage(Path("a.parquet").read_bytes()))
    status, _, stderr = run_cli(*CROP, "a.parquet", "b.parquet", "-o", "out")
    assert status == 1 and cause in stderr
    assert {f"b{at}.png" for at in range(8)} <= files_in("out").keys() and "a0.png" not in files_in("out")


def test_a_page_s_checksum_is_checked():
    bitmap = picture(0, ".bmp")
    write_table("a.parquet", {"image": cells([bitmap])}, write_page_checksum=True, write_statistics=False)
    data = bytearray(Path("a.parquet").read_bytes())
    data[data.index(bitmap) + 500] ^= 1
    Path("a.parquet").write_bytes(data)
    status, _, stderr = run_cli(*CROP, "a.parquet", "-o", "out")
    assert status == 1 and "CRC" in stderr


def test_a_file_without_images_names_its_columns():
    write_table("a.parquet", {"url": ["x"], "blob": [b"abc"]})
    status, _, stderr = run_cli(*CROP, "a.parquet", "-o", "out")
    assert status == 1 and "none of its columns (url, blob)" in stderr


def test_without_pyarrow_the_message_says_what_to_install():
    write_table("a.parquet", {"image": cells(IMAGES)})
    Path("a.png").write_bytes(IMAGES[0])
    code = (
        "import sys; sys.modules['pyarrow'] = None; from gpuproc.cli import main;"
        "print(main('pyrdown a.parquet -o out'.split()), main('pyrdown a.png -o b.parquet'.split()))"
    )
    done = subprocess.run([sys.executable, "-c", code], env=environment(), capture_output=True, text=True)
    assert done.stdout == "2 2\n" and done.stderr.count("pip install pyarrow") == 2


def test_damage_in_the_footer_never_ends_the_process():
    write_table("a.parquet", {"image": cells(IMAGES[:2]), "label": [0, None]}, store_schema=False)
    data = Path("a.parquet").read_bytes()
    start, failed = len(data) - 8 - int.from_bytes(data[-8:-4], "little"), 0
    for at in range(start, len(data)):
        Path(path := f"{at}.parquet").write_bytes(data[:at] + bytes([data[at] ^ 32]) + data[at + 1 :])
        try:
            failed += planned(path).samples.refused().any()
        except gpuproc.UsageError:
            failed += 1
    assert failed > 20


def test_listing_many_files_leaves_few_of_them_open():
    os.mkdir("set")
    for number in range(100):
        write_table(f"set/{number}.parquet", {"image": [IMAGES[0]]})
    before = len(os.listdir("/proc/self/fd"))
    assert len(planned([f"set/{number}.parquet" for number in range(100)]).samples) == 100
    assert len(os.listdir("/proc/self/fd")) < before + 50


def test_a_png_among_unnamed_jpegs_loses_nothing(device):
    write_table("a.parquet", {"image": pa.array([picture(0, ".jpg"), IMAGES[1]])})
    succeed(*CROP, "a.parquet", "-o", "out", "--device", device)
    assert np.array_equal(pixels(files_in("out")["a-000001.jpg"]), pixels(IMAGES[1])[MIDDLE])


def test_load_gives_the_rows_in_order(gpu):
    write_table("a.parquet", {"image": cells(IMAGES), "label": [0] * 8})
    for (_, image), data in zip(gpuproc.load("a.parquet"), IMAGES, strict=True):
        assert np.array_equal(to_host(image), pixels(data))
