"""The estimate of a run's size, by which CUDA is started early."""

import math
import signal
from pathlib import Path

import pytest
from PIL import Image

from gpuproc.io.find import first_look
from gpuproc.io.find.first_look import CUDA_SECONDS, input_files, seconds_to_gain


def looks_large(inputs, recursive, writes=True):
    return seconds_to_gain(inputs, recursive, writes) > CUDA_SECONDS


def test_the_files_of_a_brace_pattern_are_counted(tmp_path):
    paths = [tmp_path / f"part-{number}.tar" for number in ("08", "09", "10")]
    for path in paths:
        with path.open("wb") as file:
            file.truncate(1 << 32)
    pattern = f"{tmp_path}/part-{{08..10}}.tar"
    assert list(input_files([pattern], False)) == list(map(str, paths))
    assert looks_large([pattern], False)


@pytest.mark.parametrize(
    ("files", "size", "is_large"),
    [
        (300, 110_000, False),
        (1500, 110_000, True),
        (200, 400_000, False),
        (30, 3_700_000, False),
        (80, 3_700_000, True),
    ],
)
def test_sizes_on_either_side_of_where_an_h100_overtakes_16_cores(
    tmp_path, monkeypatch, files, size, is_large
):
    monkeypatch.setattr(first_look, "usable_cores", lambda: 16)
    with (tmp_path / "a.png").open("wb") as file:
        file.truncate(size)
    assert looks_large([str(tmp_path / "a.png")] * files, False) == is_large


def test_large_files_at_the_start_do_not_settle_the_estimate(tmp_path, monkeypatch):
    monkeypatch.setattr(first_look, "usable_cores", lambda: 16)
    monkeypatch.setattr(first_look, "_SIZING_SECONDS", 60)
    (tmp_path / "large.jpg").write_bytes(bytes(250_000))
    (tmp_path / "small.jpg").write_bytes(bytes(90_000))
    assert not looks_large([str(tmp_path / "large.jpg")] * 32 + [str(tmp_path / "small.jpg")] * 568, False)


def test_a_pattern_past_the_limit_is_left_for_the_plan_to_refuse(tmp_path):
    assert list(input_files([f"{tmp_path}/{{0..99999999999}}.tar"], False)) == []


@pytest.fixture
def mask(tmp_path, monkeypatch):
    """Of 2 megapixels and a few kilobytes, for the command line on 16 cores."""
    monkeypatch.setattr(first_look, "usable_cores", lambda: 16)
    monkeypatch.setattr(first_look, "may_fork", lambda: True)
    monkeypatch.setattr(first_look, "_OPENING_SECONDS", 60)
    Image.new("P", (2048, 1024)).save(tmp_path / "mask.png")
    return str(tmp_path / "mask.png")


@pytest.mark.parametrize(
    ("files", "writes", "is_large"), [(100, True, False), (200, True, True), (200, False, False)]
)
def test_masks_count_by_their_pixels_if_they_are_written(mask, files, writes, is_large):
    assert looks_large([mask] * files, False, writes) == is_large


def test_many_masks_are_a_long_run(mask):
    assert seconds_to_gain([mask] * 200, False) < seconds_to_gain([mask] * 2000, False) == math.inf


@pytest.mark.parametrize("content", [b"", b"\xff" * 100])
def test_a_file_that_is_no_png_counts_by_its_size(mask, content):
    Path(mask).write_bytes(content)
    assert not looks_large([mask] * 200, False)


def test_a_header_that_stalls_is_given_up(mask, monkeypatch):
    monkeypatch.setattr(first_look, "_stated_pixels", lambda _: signal.pause())
    monkeypatch.setattr(first_look, "_OPENING_SECONDS", 0.05)
    assert not looks_large([mask] * 200, False)


@pytest.mark.parametrize("writes", [True, False])
def test_raw_files_gain_little_if_they_are_only_measured(tmp_path, monkeypatch, writes):
    monkeypatch.setattr(first_look, "usable_cores", lambda: 16)
    with (tmp_path / "a.pfm").open("wb") as file:
        file.truncate(8 << 20)
    assert looks_large([str(tmp_path / "a.pfm")] * 500, False, writes) == writes
