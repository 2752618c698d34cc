"""The images that a step needs: their decoders, and those that all inputs share."""

import numpy as np
import pytest

import gpuproc
from gpuproc.codecs.image_file import ImageFile
from gpuproc.engine.engine import Engine
from gpuproc.engine.plan.planning import Destination
from gpuproc.engine.settings import Settings
from tests.ops.score_reference import as_kitti, assert_figures, random_pair, reference
from tests.stereo.frames import read_cloud, save
from tests.support import plan

FILES = 12
SHAPE = 9, 40


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def maps():
    made = [random_pair(SHAPE, seed)[0] for seed in range(FILES)]
    for number, disparities in enumerate(made):
        save(f"maps/{number}.png", as_kitti(disparities))
    return made


def run(steps, device, output=None, **settings):
    """The results, and the count of files by codec."""
    inputs = [f"maps/{number}.png" for number in range(FILES)]
    samples = plan(inputs, steps, output and Destination(output))
    with Engine(steps, Settings(device=device, workers=1, **settings), samples) as engine:
        return [result for results in engine.run(samples) for result in results], engine.stats.files


def decoded(counts):
    return {name: count for name, count in counts.items() if name.startswith("decode")}


def test_paired_files_take_the_gpus_decoders(maps, gpu):
    truths = [random_pair(SHAPE, seed)[1] for seed in range(FILES)]
    for number, truth in enumerate(truths):
        save(f"truths/{number}.png", as_kitti(truth))
        save(f"masks/{number}.png", (truth > number).astype(np.uint8))
    results, counts = run([gpuproc.Score("truths", "kitti", mask="masks")], "cuda")
    assert decoded(counts) == {"decode png gpu": 3 * FILES}
    for number, result in enumerate(results):
        assert_figures(result.channels, reference(maps[number], truths[number], truths[number] > number))


def test_a_shared_truth_and_mask_are_read_and_decoded_once(maps, device, monkeypatch):
    _, truth = random_pair(SHAPE)
    save("truth.tif", as_kitti(truth))
    save("mask.bmp", (truth > 30).astype(np.uint8))
    opened, open_source = [], ImageFile.open
    monkeypatch.setattr(
        ImageFile, "open", lambda path, *more: (opened.append(path), open_source(path, *more))[1]
    )
    results, counts = run([gpuproc.Score("truth.tif", "kitti", mask="mask.bmp")], device)
    assert sorted(decoded(counts).values()) == [1, 1, FILES]
    assert opened.count("truth.tif") == (1 if device == "cpu" else 2)
    for result, prediction in zip(results, maps, strict=True):
        assert_figures(result.channels, reference(prediction, truth, truth > 30))


@pytest.mark.parametrize("name", ["MinMax", "Stats"])
def test_a_shared_mask_of_a_measurement(maps, device, name):
    save("mask.tif", mask := np.eye(*SHAPE, dtype=np.uint8))
    results, counts = run([getattr(gpuproc, name)("mask.tif", encoding="kitti")], device)
    assert sorted(decoded(counts).values()) == [1, FILES]
    assert [result.channels[0].max for result in results] == [np.nanmax(each[mask > 0]) for each in maps]


def test_a_shared_colour_image(maps, device):
    save("left.tif", picture := np.random.default_rng(0).integers(0, 256, (*SHAPE, 3), np.uint8))
    step = gpuproc.Reproject(gpuproc.Rig(100, 1), encoding="kitti", color="left.tif")
    _, counts = run([step], device, "out")
    assert sorted(decoded(counts).values()) == [1, FILES]
    for number, disparities in enumerate(maps):
        _, colors = read_cloud(f"out/{number}.ply")
        np.testing.assert_array_equal(colors, picture[~np.isnan(disparities)])


def test_a_shared_image_that_would_take_most_of_the_budget_goes_with_each_input(gpu):
    for number in range(FILES):
        save(f"maps/{number}.png", np.full((64, 128), number, np.uint8))
    save("mask.tif", np.ones((64, 128), np.float64))
    results, counts = run([gpuproc.MinMax("mask.tif")], "cuda", memory=120 << 10)
    assert [result.channels[0].max for result in results] == list(range(FILES))
    assert sum(decoded(counts).values()) == 2 * FILES
