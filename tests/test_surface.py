"""What scripts are written against. A change here is a change to a promise: add, but do not rename."""

import inspect
import json

import click
import numpy as np
import pytest

import gpuproc
from gpuproc import choices
from gpuproc.cli.group import gpuproc as command_line
from tests.cli.runner import records, run_cli, succeed

READING = "frame=None, bands=None, orient=True, strict=False"
RESOURCES = "device=None, workers=None, memory=None, codec='auto', max_pixels=268435456"
CAMERA = ", calib=None, cameras=None, doffs=None"
SIGNATURES = {
    "pyrdown": "image, levels=1, border='reflect101', *, border_value=0, encoding=None, device=None,"
    " labels=False, nodata=None, premultiply=False",
    "resize": "image, size=None, fit='inside', *, shorter=None, longer=None, factor=None, filter=None,"
    " no_enlarge=False, fill=None, no_alpha=False, labels=False, nodata=None, encoding=None,"
    " max_pixels=268435456, device=None, alpha=False, multiple_of=None",
    "rotate": "image, degrees=None, flip=None, expand=False, *, filter=None, fill=None, no_alpha=False,"
    " alpha=False, labels=False, nodata=None, max_pixels=268435456, device=None",
    "crop": "image, size, at='center', *, fill=None, encoding=None, max_pixels=268435456, device=None",
    "tile": "image, size, overlap=0, edge='shift', *, fill=None, encoding=None, max_pixels=268435456,"
    " device=None",
    "rectify": "left, calib, right=None, *, alpha=None, size=None, cameras=None, lens=None, fill=None,"
    " labels=False, kind='picture', max_pixels=268435456, device=None",
    "Rectify": "calib, right=None, alpha=None, size=None, cameras=None, lens=None, fill=None, labels=False,"
    " encoding=None",
    "match": "left, right, ndisp=None, *, min_disp=0, paths=8, fill=False, unchecked=False, device=None",
    "Match": "right=None, ndisp=None, min_disp=0, paths=8, fill=False, calib=None, cameras=None,"
    " to_encoding=None, unchecked=False",
    "minmax": "image, mask=None, *, ignore=None, finite=False, encoding=None, device=None, mask_value=None",
    "stats": "image, mask=None, *, mask_value=None, ignore=None, histogram=None, range=None, encoding=None,"
    " device=None",
    "reproject": "disparity, calibration, *, encoding=None, homogeneous=False, min_depth=None,"
    " max_depth=None, stride=1, axes='opencv', depth=False, depth_scale=1.0, depth_dtype='float32',"
    " device=None, doffs=None, kind='disparity'",
    "colordisp": "disparity, *, ndisp=None, range=None, colormap='hue', layout='rgb', encoding=None,"
    " device=None, kind='disparity'",
    "makefilter": "kind, *, normalize=None, device=None, **parameters",
    "filter": "image, kernel, *, separable=False, border='reflect101', border_value=0, reduce=None,"
    " keep_type=False, device=None",
    "convert": "image, *, encoding=None, to_encoding=None, device=None, channels=None, background=None,"
    " type=None, from_range=None, alpha=False",
    "legend": "*, ndisp=None, range=None, colormap='hue'",
    "preview": "kernels",
    "summarize": "step, results",
    "Rig": "focal, baseline=None, cx=None, cy=None, doffs=0.0, focal_y=None",
    "imread": "path, *, max_pixels=268435456, frame=None, bands=None, orient=True, strict=False",
    "imwrite": "path, image, *, quality=None, subsampling='420'",
    "load_calibration": "path, cameras=None",
    "run": "inputs, steps, output=None, *, recursive=False, include=(), format=None, name=None, quality=None,"
    f" existing='fail', fail_fast=False, {RESOURCES}, shard=None, cluster=None, subsampling=None, pack=None,"
    f" {READING}, keep_metadata=False, keep_gps=False, kind=None, members=None, mask_fill=None,"
    " min_visible=0.1, classes=None,"
    " shuffle=False, seed=None",
    "load": f"inputs, steps=(), *, recursive=False, include=(), skip_bad=False, {RESOURCES}, {READING},"
    " kind=None",
    "batches": "paths, steps=(), batch_size=256, mean=None, std=None, dtype='float32', layout='nchw',"
    " shuffle=False, seed=0, *, epoch=0, rank=0, world_size=1, drop_last=False, on_error='raise',"
    f" recursive=False, include=(), {RESOURCES}, {READING}, kind=None, labels=None, members=None,"
    " framework=None, buckets=None, bucket_fit='cover', repeats=1, weights=None, classes=None,"
    " mask_fill=None, min_visible=0.1",
    "MixUp": "alpha=1.0, num_classes=None",
    "CutMix": "alpha=1.0, num_classes=None",
    "RandomResizedCrop": "size, scale=(0.08, 1.0), ratio=(0.75, 1.3333333333333333), filter='bilinear',"
    " labels=False, encoding=None, interpolation=None, antialias=True",
    "RandomFlip": "p=0.5",
    "RandomApply": "transforms, p=0.5",
    "RandomChoice": "transforms, p=None",
    "Views": "views",
    "RandomVerticalFlip": "p=0.5",
    "RandomCrop": "size, padding=None, pad_if_needed=False, fill=0, padding_mode='constant'",
    "RandomResize": "min_size, max_size, interpolation='bilinear', antialias=True",
    "RandomShortestSize": "min_size, max_size=None, interpolation='bilinear', antialias=True",
    "ScaleJitter": "target_size, scale_range=(0.1, 2.0), interpolation='bilinear', antialias=True",
    "RandomAffine": "degrees, translate=None, scale=None, shear=None, interpolation='nearest', fill=0,"
    " center=None",
    "RandomRotation": "degrees, interpolation='nearest', expand=False, center=None, fill=0",
    "ColorJitter": "brightness=None, contrast=None, saturation=None, hue=None",
    "RandomGrayscale": "p=0.1",
    "RandomSolarize": "threshold, p=0.5",
    "GaussianBlur": "kernel_size, sigma=(0.1, 2.0)",
    "RandomErasing": "p=0.5, scale=(0.02, 0.33), ratio=(0.3, 3.3), value=0.0, inplace=False",
    "RandAugment": "num_ops=2, magnitude=9, num_magnitude_bins=31, interpolation='nearest', fill=None,"
    " timm=None",
    "TrivialAugmentWide": "num_magnitude_bins=31, interpolation='nearest', fill=None",
    "PyrDown": "levels=1, all_levels=False, border='reflect101', border_value=0, encoding=None, labels=False,"
    " nodata=None, premultiply=False" + CAMERA,
    "Resize": "size=None, fit='inside', shorter=None, longer=None, factor=None, filter=None,"
    " no_enlarge=False, fill=None, no_alpha=False, labels=False, nodata=None, encoding=None"
    + CAMERA
    + ", alpha=False, multiple_of=None",
    "Rotate": "degrees=None, flip=None, expand=False, filter=None, fill=None, no_alpha=False, alpha=False,"
    " labels=False, nodata=None, encoding=None" + CAMERA,
    "Crop": "size, at='center', fill=None, labels=False" + CAMERA + ", encoding=None",
    "Tile": "size, overlap=0, edge='shift', skip_empty=False, fill=None, labels=False"
    + CAMERA
    + ", encoding=None",
    "MinMax": "mask=None, ignore=None, finite=False, encoding=None, mask_value=None",
    "Stats": "mask=None, mask_value=None, ignore=None, histogram=None, range=None, encoding=None,"
    " labels=False",
    "Reproject": "calibration=None, cameras=None, encoding=None, form='cloud', homogeneous=False, color=None,"
    " min_depth=None, max_depth=None, stride=1, depth_scale=1.0, depth_dtype='float32', axes='opencv',"
    " doffs=None",
    "ColorDisp": "ndisp=None, range=None, colormap='hue', layout='rgb', encoding=None",
    "Filter": "kernel, separable=False, border='reflect101', border_value=0, reduce=None, keep_type=False",
    "Convert": "encoding=None, to_encoding=None, channels=None, background=None, type=None, from_range=None,"
    " srgb=False",
    "score": "prediction, truth, mask=None, *, encoding=None, truth_encoding=None, mask_value=None,"
    " thresholds=None, benchmark=None, ndisp=None, truth_noc=None, objects=None, pictures=False, device=None,"
    " kind='disparity', max_truth=None, fill=False, crop=None, align='none', clip=None",
    "Score": "truth, encoding=None, truth_encoding=None, mask=None, mask_value=None, benchmark=None,"
    " thresholds=None, ndisp=None, subset=False, pictures=False, max_truth=None, fill=False, crop=None,"
    " align='none', clip=None",
    "compare": "image, reference, *, window='uniform', data_range=None, pictures=False, device=None",
    "Compare": "to, min_psnr=None, min_ssim=None, max_diff=None, window='uniform', data_range=None,"
    " subset=False, pictures=False",
    "audit": "image, *, min_side=64, device=None",
    "Audit": "min_side=64",
    "audit_files": "inputs, *, against=(), min_side=64, report=None, keep_list=None, index=None,"
    " overwrite=False, recursive=False, include=(), device=None, workers=None, memory=None, cluster=None,"
    " orient=True, strict=False, kind=None",
    "Result": "input, status, outputs=(), error=None, warnings=(), notices=(), channels=None, images=(),"
    " error_kind=None, frame=None, findings=(), transforms=(), window=None",
    "Encoding": "scale=1.0, invalid=None",
    "Calibration": "q, size=None, description='Q as given', ndisp=None, *, rotations=()",
    "DeviceImage": "width=0, height=0, channels=1, dtype=<class 'numpy.uint8'>, *, device=None",
}
ERRORS = {"Error": Exception, "InputError": ValueError, "UsageError": ValueError, "FatalError": RuntimeError}

BATCH = (
    " -r --recursive --include --files-from -0 --null --device --workers --memory --codec --max-pixels"
    " --shard --cluster --dry-run --fail-fast --json -q --quiet --stats --frame --bands --no-orient --strict"
    " --kind --with --mask-fill --min-visible"
)
WRITING = BATCH + (
    " -o --output --format --quality --subsampling --name --pack --overwrite --skip-existing"
    " --keep-metadata --keep-gps --shuffle --seed --classes"
)
DISPARITY = " --encoding --scale --invalid"
CALIB = " --calib --cameras --doffs"
FLAGS = {
    "pyrdown": "--levels --all-levels --border --border-value --labels --nodata --premultiply"
    + CALIB
    + DISPARITY
    + WRITING,
    "resize": "--size --fit --shorter --longer --factor --filter --no-enlarge --fill --no-alpha --labels"
    " --nodata --alpha --multiple-of" + CALIB + DISPARITY + WRITING,
    "rotate": "--degrees --flip --expand --filter --fill --no-alpha --alpha --labels --nodata"
    + CALIB
    + DISPARITY
    + WRITING,
    "crop": "--size --at --fill --labels" + CALIB + DISPARITY + WRITING,
    "tile": "--size --overlap --edge --skip-empty --fill --labels" + CALIB + DISPARITY + WRITING,
    "rectify": "--calib --right --alpha --size --cameras --lens --fill --labels" + DISPARITY + WRITING,
    "match": "--right --ndisp --min-disp --paths --fill --calib --cameras --to-encoding --unchecked"
    + WRITING,
    "minmax": "--mask --mask-value --ignore --finite --summary --csv" + DISPARITY + BATCH,
    "stats": "--mask --mask-value --ignore --histogram --range --labels --summary --csv" + DISPARITY + BATCH,
    "reproject": "--calib --cameras --q --focal --baseline --cx --cy --doffs --color --min-depth --max-depth"
    " --stride --axes --homogeneous --depth --depth-scale --focal-y" + DISPARITY + WRITING,
    "colordisp": "--ndisp --range --colormap --layout --legend" + DISPARITY + WRITING,
    "makefilter": "--sigma --sigma2 --coeff --max-half --threshold --half --major --minor --period --phase"
    " --theta --size --div --gamma --normalize -o --output --preview --overwrite --skip-existing --device"
    " -q --quiet",
    "filter": "--kernel --separable --border --border-value --reduce --keep-type" + WRITING,
    "convert": "--to-encoding --channels --background --type --from-range --srgb" + DISPARITY + WRITING,
    "score": "--truth --truth-encoding --truth-scale --truth-invalid --mask --mask-value --benchmark"
    " --thresholds --ndisp --subset --csv --legend --max-truth --fill --crop --align --clip"
    + DISPARITY
    + WRITING,
    "compare": "--to --min-psnr --min-ssim --max-diff --window --data-range --subset --summary --csv"
    + WRITING,
    "audit": "--min-side --against --report --keep-list --index --fail-on --csv" + BATCH,
    "info": "--json",
}
CHOICES = {
    "BORDERS": "reflect101 replicate reflect wrap constant",
    "ENCODINGS": "raw kitti cityscapes sintel sgbm",
    "AXES": "opencv opengl ros",
    "LAYOUTS": "rgb rgba bgra",
    "COLORMAPS": "hue turbo jet viridis magma inferno gray kitti",
    "REDUCTIONS": "max max-abs argmax",
    "FILTER_KINDS": "gaussian dog gabor hmax diff-of-gaussians hmax-s1",
    "NORMALIZATIONS": "sum l2 zero-mean-l2",
    "CODECS": "auto cpu",
    "KINDS": "picture mask depth disparity data",
    "SUBSAMPLINGS": "420 444",
    "EXISTING": "fail overwrite skip",
}


def test_the_public_names():
    assert sorted(gpuproc.__all__) == sorted([*SIGNATURES, *ERRORS, "InputWarning"])
    assert [name for name in gpuproc.__all__ if not getattr(gpuproc, name).__doc__] == []


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures(name):
    parameters = inspect.signature(getattr(gpuproc, name)).parameters.values()
    bare = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
    assert str(bare) == f"({SIGNATURES[name]})"


def test_members():
    image = "from_host to_host upload copy resize width height channels dtype shape pitch ptr __dlpack__"
    assert set(image.split()) <= set(dir(gpuproc.DeviceImage))
    assert {"from_matrix", "from_rig", "matrix"} <= set(dir(gpuproc.Calibration))
    found = gpuproc.minmax(np.array([[3, 1, 7]], np.uint8), device="cpu")
    assert (found.min, found.min_loc, found.max, found.max_loc, found.count) == (1, (1, 0), 7, (2, 0), 3)


@pytest.mark.parametrize("name", ERRORS)
def test_errors(name):
    assert {gpuproc.Error, ERRORS[name]} <= set(getattr(gpuproc, name).__mro__)


def test_commands_and_flags():
    def flags(command):
        options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
        return sorted(name for option in options for name in option.opts)

    found = {name: flags(command) for name, command in command_line.commands.items()}
    assert found == {name: sorted(text.split()) for name, text in FLAGS.items()}


def test_choices():
    assert {name: " ".join(value) for name, value in vars(choices).items() if name.isupper()} == CHOICES


@pytest.mark.parametrize("command", [[], *([name] for name in FLAGS)], ids=" ".join)
def test_every_help_ends_with_examples_that_use_real_flags(command):
    heading, *examples = succeed(*command, "--help").split("\n\n")[-1].splitlines()
    assert heading.strip() in ("Example:", "Examples:")
    assert examples
    for example in examples:
        program, *words = example.split()
        assert [program, *words[: len(command)]] == ["gpuproc", *command]
        known = {flag for word in words for flag in FLAGS.get(word, "").split()}
        assert {word for word in words if word.startswith("-")} <= known


def test_the_version():
    assert succeed("--version") == f"gpuproc {gpuproc.__version__}\n"


@pytest.fixture
def picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.ones((2, 2), np.uint8))
    return "a.npy", "--device", "cpu"


def test_json_and_csv_fields(picture):
    record = {"input": "a.npy", "status": "ok", "outputs": ["b.png"], "error": None, "warnings": []}
    assert records(succeed("convert", *picture, "-o", "b.png", "--json")) == [record]
    ok, failed, summary = records(run_cli("minmax", *picture, "gone", "--json", "--summary")[1])
    channel = {"min": 1, "min_loc": [0, 0], "max": 1, "max_loc": [0, 0], "count": 4}
    assert ok == record | {"outputs": [], "channels": [channel]}
    cause, kind = "No such file or directory", {"error_kind": "io"}
    assert failed == ok | {"input": "gone", "status": "failed", "error": cause, "channels": None} | kind
    channel |= {"min_input": "a.npy", "max_input": "a.npy"}
    assert summary == {"summary": {"files": 1, "channels": [channel]}}
    header = succeed("minmax", *picture, "--csv", "--summary").splitlines()[0]
    assert header == "input,channel,min,min_x,min_y,max,max_x,max_y,count,min_input,max_input"


def test_info_fields():
    fields = "gpuproc driver gpus cupy nvrtc kernel device problems pytorch_cuda"
    assert list(json.loads(succeed("info", "--json"))) == fields.split()


def test_exit_statuses(picture):
    """130 and 141 take a process of their own: tests/cli/test_faults.py has them."""
    endings = [], ["gone"], ["--nonsense"], ["--device", "cuda:99"]
    assert [run_cli("minmax", *picture, *ending)[0] for ending in endings] == [0, 1, 2, 3]
