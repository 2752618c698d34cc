"""Measuring anywhere in a chain, steps whose outputs the header settles, and JPEGs that no step changes."""

import io
import os
from dataclasses import dataclass, replace

import cv2
import numpy as np
import pytest
from PIL import Image

import gpuproc
from gpuproc.core.names import NUMBER
from gpuproc.cuda.rearrange import View, rearrange
from gpuproc.ops.step import Geometric, Outcome, Queued, Splitting
from gpuproc.samples.geometry import Geometry
from tests.cli.corpus import save
from tests.cli.runner import run_cli, succeed
from tests.samples.data_sets import (
    attempt,
    decoded,
    do,
    failed,
    has_gps,
    image_at,
    jpeg,
    mask,
    photo,
    read,
    refused,
    reported,
    write,
)

GREY = photo(0, (32, 48))
HALF = cv2.pyrDown(GREY)


# ---- Measuring


def test_several_steps_measure_and_the_image_is_written_in_one_pass(on_both):
    write("in", {"a.png": GREY})
    (record,) = reported("stats in + pyrdown + minmax + stats -o out")
    before, extremes, after = record["findings"]
    assert [each["step"] for each in record["findings"]] == ["stats", "minmax", "stats"]
    assert before["channels"][0]["mean"] == pytest.approx(GREY.mean())
    assert after["channels"][0]["mean"] == pytest.approx(HALF.mean())
    assert (extremes["channels"][0]["min"], extremes["channels"][0]["max"]) == (HALF.min(), HALF.max())
    assert record["outputs"] == ["out/a.png"] and np.array_equal(image_at("out/a.png"), HALF)


def test_each_table_is_that_of_its_step_alone(on_both):
    write("in", {"a.png": GREY, "b.png": GREY // 2})
    first, second = do("stats in --summary"), do("pyrdown in + minmax --summary")
    assert do("stats in --summary + pyrdown + minmax --summary") == f"{first}\n{second}"
    *_, one, two = reported("stats in --summary + pyrdown + minmax --summary")
    assert one == reported("stats in --summary")[-1] | {"step": "stats"}
    assert two == reported("pyrdown in + minmax --summary")[-1] | {"step": "minmax"}


def test_one_finding_before_the_last_step(on_both):
    write("in.tar", {"a.png": GREY, "a.seg.png": mask(), "a.txt": "text"})
    record = reported("minmax in.tar + pyrdown -o out.tar")[0]
    assert record["channels"][0]["max"] == GREY.max()
    assert list(read("out.tar")) == ["a.png", "a.seg.png", "a.txt"]


def test_measuring_does_not_part_two_views():
    write(
        "in.tar",
        {f"{key}.{view}.png": GREY for key in "01" for view in ("left", "right")}
        | {"0.txt": "a", "1.txt": "b"},
    )
    assert "second run" in refused("minmax in.tar + pyrdown --pack 1 -o out")
    assert do("minmax in.tar + pyrdown -o all.tar").count(".png") == 4
    do("convert all.tar --format png --pack 1 -o out")
    assert [sorted(read(f"out/{name}")) for name in read("out")] == [
        [f"{key}.left.png", f"{key}.right.png", f"{key}.txt"] for key in "01"
    ]


def test_each_level_is_measured_and_then_cropped(on_both):
    write("in", {"a.png": GREY})
    (record,) = reported("pyrdown in --levels 2 --all-levels + minmax + crop --size 4x4 --at 0,0 -o out")
    for finding, suffix, level in zip(
        record["findings"], ["_L1", "_L2"], [HALF, cv2.pyrDown(HALF)], strict=True
    ):
        assert (finding["suffix"], finding["channels"][0]["max"]) == (suffix, level.max())
        assert np.array_equal(image_at(f"out/a{suffix}.png"), level[:4, :4])


def test_findings_from_python(device):
    write("in", {"a.png": GREY})
    steps = [gpuproc.MinMax(), gpuproc.PyrDown(), gpuproc.Stats()]
    results = list(gpuproc.run("in", steps, "out", device=device))
    assert [each.value[0].count for each in results[0].findings] == [GREY.size, HALF.size]
    assert gpuproc.summarize(steps[2], results).channels[0].mean == pytest.approx(HALF.mean())


def test_summaries_name_frames(on_both):
    first, second = (Image.fromarray(np.full((4, 4), value, np.uint8)) for value in (1, 9))
    first.save("x.tif", save_all=True, append_images=[second])
    for command in "stats", "minmax":
        table = do(f"{command} x.tif --frame all --summary")
        assert "x.tif[0]" in table and "x.tif[1]" in table
    assert table.count("x.tif[0]") == table.count("x.tif[1]") == 2
    (channel,) = reported("minmax x.tif --frame all --summary")[-1]["summary"]["channels"]
    assert (channel["min_input"], channel["max_input"]) == ("x.tif[0]", "x.tif[1]")
    (channel,) = gpuproc.summarize(
        gpuproc.MinMax(), gpuproc.run("x.tif", gpuproc.MinMax(), frame="all")
    ).channels
    assert (channel.min_input, channel.max_input) == ("x.tif[0]", "x.tif[1]")


# ---- Outputs that the header settles


@dataclass(frozen=True)
class Strips(Geometric, Splitting):
    """Cut an image into strips of 8 rows. Each is named by its first row."""

    def suffixes(self, source):
        return (f"_{NUMBER}",) if source is None else tuple(f"_{top}" for top in self._tops(source.height))

    def geometry(self, source):
        return [Geometry(y0=top) for top in self._tops(source.height)]

    def outputs(self, source, *members):
        return [replace(source, height=8) for _ in self._tops(source.height)]

    def cpu(self, image, *members):
        return Outcome([image[top : top + 8].copy() for top in self._tops(len(image))])

    def cuda(self, lane, operands):
        sources, made = operands.images, []
        for top in self._tops(int(np.max(sources.spec.height))):
            made.append(lane.images(spec := replace(sources.spec, height=8), sources.count))
            rearrange(lane, View.of_rows(spec, sources.ptr + top * sources.pitch, sources.pitch), made[-1])
        return Queued(made)

    @staticmethod
    def _tops(height):
        return range(0, height - 7, 8)


HEIGHTS = {"a": 8, "b": 24, "c": 16, "d": 24}


def cut(output, device="cpu", **options):
    steps = [Strips(), gpuproc.Crop((4, 8), at=(0, 0))]
    return list(
        gpuproc.run(
            "in", steps, output, members={"mask": ".seg.png", "copy": ".txt"}, device=device, **options
        )
    )


@pytest.fixture
def strips():
    """What `cut` must make of the inputs that this writes."""
    expected = {}
    for seed, (key, height) in enumerate(HEIGHTS.items()):
        files = {"png": photo(seed, (height, 6, 3)), "seg.png": mask(seed, (height, 6))}
        write("in", {f"{key}.{field}": data for field, data in (files | {"txt": key}).items()})
        for top in range(0, height, 8):
            expected |= {
                f"{key}_{top}.{field}": image[top : top + 8, :4].tolist() for field, image in files.items()
            }
            expected[f"{key}_{top}.txt"] = key.encode()
    return expected


def values_in(*places):
    return {
        name: data if name.endswith(".txt") else decoded(data).tolist()
        for place in places
        for name, data in read(place).items()
    }


def test_the_header_settles_how_many_outputs_there_are(device, strips):
    results = cut("out", device)
    assert values_in("out") == strips
    assert sorted(path for result in results for path in result.outputs) == sorted(
        f"out/{name}" for name in strips
    )
    assert [matrix[1][2] for matrix in results[1].transforms] == [0, -8, -16]
    assert [len(result.images) for result in cut(None, device)] == [2, 6, 4, 6]


def test_such_outputs_are_not_replaced_unasked(device, strips):
    cut("out", device)
    assert {(result.status, result.error_kind) for result in cut("out", device)} == {("failed", "exists")}
    assert {result.status for result in cut("out", device, existing="overwrite")} == {"ok"}


def test_such_outputs_resume(device, strips):
    first = cut("out", device)
    for name in "b_16.png", "b_16.seg.png", "b_16.txt", "c_8.seg.png":
        os.remove(f"out/{name}")
    again = cut("out", device, existing="skip")
    assert [result.status for result in again] == ["skipped", "ok", "ok", "skipped"]
    assert [sorted(result.outputs) for result in again] == [sorted(result.outputs) for result in first]
    assert values_in("out") == strips


def test_such_outputs_are_packed_and_resume(device, strips):
    first = cut("out", device, pack=2)
    shards = [f"out/{name}" for name in read("out")]
    assert list(values_in(*shards).items()) == list(strips.items())
    os.remove(shards[1])
    again = cut("out", device, pack=2, existing="skip")
    assert [result.status for result in again] == ["skipped", "skipped", "ok", "ok"]
    assert again[2:] == first[2:]
    assert values_in(*shards) == strips


def test_such_outputs_never_replace_an_input():
    write("in", {"a.png": photo(), "a_8.png": photo(1)})
    with pytest.raises(gpuproc.UsageError, match="a_8"):
        gpuproc.run("in", Strips(), "in", existing="overwrite")


def test_an_image_that_gives_no_output(device):
    write("in", {"a.png": photo(0, (4, 6, 3)), "b.png": photo(0, (8, 6, 3))})
    for output, folder in ("out", "out/"), ("out.tar", "out.tar/"):
        results = gpuproc.run("in", Strips(), output, device=device)
        assert [(each.status, each.outputs) for each in results] == [
            ("ok", ()),
            ("ok", (f"{folder}b_0.png",)),
        ]
        assert list(read(output)) == ["b_0.png"]


# ---- JPEGs that no step changes

UNCHANGING = [
    "resize {} --size 48x32",
    "convert {} --format jpg",
    "resize {} --longer 99 --no-enlarge + crop --size 48x32",
    "stats {} + resize --factor 1",
    "convert {} --channels rgb",
]


def pixels(data):
    return np.array(Image.open(io.BytesIO(data)))


@pytest.mark.parametrize(("source", "output"), [("in", "out"), ("in.tar", "out.tar")])
@pytest.mark.parametrize("line", UNCHANGING)
def test_an_unchanged_jpeg_keeps_its_coded_pixels_and_loses_its_position(on_both, line, source, output):
    given = write(
        source,
        {
            "a.jpg": jpeg(photo(), quality=40),
            "b.jpg": jpeg(photo(1), progressive=True),
            "c.jpg": jpeg(photo(2)) + jpeg(photo(3)),
        },
    )
    assert attempt(f"{line.format(source)} -o {output}")[0] == 0
    made = read(output)
    for name, data in given.items():
        assert np.array_equal(pixels(made[name]), pixels(data)) and b"Exif" not in made[name]
    assert made["a.jpg"].endswith(given["a.jpg"][given["a.jpg"].rindex(b"\xff\xda") :])


@pytest.mark.parametrize(
    ("options", "keeps_gps"), [("--keep-metadata", False), ("--keep-metadata --keep-gps", True)]
)
def test_an_unchanged_jpeg_keeps_its_position_only_on_request(options, keeps_gps):
    write("in", {"a.jpg": jpeg(photo())})
    do(f"convert in --format jpg {options} -o out")
    assert has_gps(read("out")["a.jpg"]) == keeps_gps


@pytest.mark.parametrize("options", ["--quality 95", "--subsampling 444", "--channels gray"])
def test_a_jpeg_is_coded_again_on_request(on_both, options):
    given = write("in", {"a.jpg": jpeg(photo(), quality=40)})
    do(f"convert in --format jpg {options} -o out")
    assert not read("out")["a.jpg"].endswith(given["a.jpg"][-100:])


@pytest.mark.parametrize("options", ["", "--no-orient"])
def test_an_unchanged_jpeg_is_still_the_right_way_up(on_both, options):
    marked = np.zeros((32, 48), np.uint8)
    marked[:8, :16] = 255
    write("in", {"a.jpg": jpeg(marked, 6)})
    do(f"convert in --format jpg {options} -o out")
    shown = cv2.imread("out/a.jpg", cv2.IMREAD_GRAYSCALE)
    assert np.array_equal(shown > 127, (marked if options else np.rot90(marked, -1)) > 127)


@pytest.mark.parametrize("output", ["out", "out.tar"])
@pytest.mark.parametrize("line", UNCHANGING[:2])
def test_a_damaged_jpeg_still_fails(on_both, line, output):
    whole = jpeg(photo())
    write("in", {"cut.jpg": whole[:-200], "ended.jpg": whole[:-200] + b"\xff\xd9", "whole.jpg": whole})
    stderr = failed(f"{line.format('in')} -o {output}")
    assert "cut.jpg" in stderr and "ended.jpg" in stderr and list(read(output)) == ["whole.jpg"]


def test_summarize_finds_its_step_anywhere_in_the_chain():
    steps = gpuproc.MinMax(), gpuproc.PyrDown(), gpuproc.Stats()
    save("only/a.png", GREY)
    summary = gpuproc.summarize(steps[0], gpuproc.run("only", steps))
    assert (summary.channels[0].max, summary.channels[0].count) == (GREY.max(), GREY.size)


def test_a_mask_to_write_is_not_mistaken_for_a_mask_to_measure_under():
    save("only/a.png", GREY)
    save("under/a.png", (GREY > 100).astype("u1"))
    status, _, stderr = run_cli("minmax", "only", "--with", "mask=under")
    assert status == 2 and "give --mask" in stderr
    assert f"{(GREY > 100).sum()} pixels" in succeed("minmax", "only", "--mask", "under")


def test_a_mask_fill_that_does_not_fit_is_named():
    save("only/a.png", GREY)
    save("under/a.png", (GREY > 100).astype("u1"))
    line = "resize only --with mask=under --size 99x9 --fit pad --mask-fill 300 -o padded"
    status, _, stderr = run_cli(*line.split())
    assert status == 2 and "--mask-fill 300 does not fit a mask of uint8" in stderr
