"""A run with an empty cache: NumPy does small images in the place of a loop, and gives the same bytes."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gpuproc
from gpuproc.codecs.png import unfilter
from gpuproc.core import cache, native
from gpuproc.core.spec import Spec
from tests.cli.runner import ROOT, environment


@pytest.fixture
def both_ways(monkeypatch):
    """Call a function with NumPy in the place of every loop, and again with the loops."""

    def call(function, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(native.Loop, "__call__", lambda loop, *given: loop._by_numpy(*given))
            first = function(*arguments, **options)
        return first, function(*arguments, **options)

    return call


def noise(shape, dtype):
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return (random.random(shape) * 3 - 1).astype(dtype)
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.where(random.random(shape) < 0.3, random.choice([0, limits.max], shape), values).astype(dtype)


def assert_same_bytes(one, other):
    assert (one.shape, one.dtype, one.tobytes()) == (other.shape, other.dtype, other.tobytes())


KINDS = [("u1", 3), ("u1", 4), ("i2", 1), ("u2", 4), ("i4", 1), ("f4", 4), ("f8", 1)]


@pytest.mark.parametrize(("dtype", "channels"), KINDS)
def test_resize(both_ways, dtype, channels):
    image = noise((37, 23, channels), dtype)
    for filter in "lanczos", "box", "nearest":
        for size in (9, 50), (61, 1), (300, 300):
            options = {"filter": filter, "alpha": channels == 4, "device": "cpu"}
            assert_same_bytes(*both_ways(gpuproc.resize, image, size, "pad", **options))


@pytest.mark.parametrize(("dtype", "channels"), KINDS)
def test_pyrdown(both_ways, dtype, channels):
    for shape in (37, 24), (1, 2), (2, 1):
        for border in {}, {"border": "wrap"}, {"border": "constant", "border_value": 7}:
            image = noise((*shape, channels), dtype)
            assert_same_bytes(*both_ways(gpuproc.pyrdown, image, **border, device="cpu"))


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 3), ("i2", 1), ("f4", 2)])
def test_stats(both_ways, dtype, channels):
    image, mask = noise((57, 43, channels), dtype), noise((57, 43), "u1") > 99
    for options in {}, {"mask": mask, "ignore": 0}, {"mask": mask & False, "ignore": 0}:
        first, second = both_ways(gpuproc.stats, image, **options, device="cpu")
        assert repr(first) == repr(second)


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 3), ("u2", 1), ("u2", 3)])
def test_png_filters(both_ways, dtype, channels):
    spec = Spec(11, 20, channels, np.dtype(dtype))
    filtered = noise((20, spec.row_bytes + 1), "u1")
    filtered[:, 0] %= 5
    assert_same_bytes(*both_ways(unfilter.with_numba, filtered, spec))


def test_the_first_commands_of_the_readme_compile_nothing(tmp_path):
    lines = [
        "resize sample_data/images --shorter 256 + crop --size 224x224",
        "resize sample_data/stereo/left.png --with mask=sample_data/stereo/mask.png --shorter 256",
        "pyrdown sample_data/images --levels 2",
    ]
    variables = environment() | {"GPUPROC_CACHE_DIR": str(tmp_path / "cache"), "GPUPROC_DEVICE": "cpu"}
    for number, line in enumerate(lines):
        command = [
            sys.executable,
            "-m",
            "gpuproc",
            *line.split(),
            "--workers=1",
            "-o",
            tmp_path / str(number),
        ]
        subprocess.run(command, env=variables, cwd=ROOT, check=True)
    assert not (tmp_path / "cache").exists()


@pytest.fixture
def spare(tmp_path, monkeypatch):
    """The folder that stands in for a cache that cannot be made, even by root."""
    (tmp_path / "home").touch()
    monkeypatch.delenv("GPUPROC_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home/.cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path / f"gpuproc-cache-{os.geteuid()}"


def test_code_is_kept_in_a_private_folder_if_home_is_read_only(spare):
    assert cache.cached_code("a", lambda: ("name", b"code")) == ("name", b"code")
    assert cache.cached_code("a", pytest.fail) == ("name", b"code")
    assert spare.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("fault", ["open to all", "a link", "another's"])
def test_a_temporary_folder_that_is_not_private_is_not_used(spare, monkeypatch, fault):
    cache.cached_code("a", lambda: ("name", b"code"))
    if fault == "open to all":
        spare.chmod(0o777)
    elif fault == "a link":
        spare.symlink_to(spare.rename(spare.with_name("elsewhere")))
    else:
        other = os.geteuid() + 1
        spare = spare.rename(spare.with_name(f"gpuproc-cache-{other}"))
        monkeypatch.setattr(os, "geteuid", lambda: other)
    assert cache.cached_code("a", lambda: ("name", b"new")) == ("name", b"new")
    cache.cached_code("b", lambda: ("name", b"new"))
    assert len(list(spare.iterdir())) == 1


def test_a_writable_home_leaves_the_temporary_folder_alone(spare):
    (spare.parent / "home").unlink()
    cache.cached_code("a", lambda: ("name", b"code"))
    assert not spare.exists() and len(list(spare.parent.glob("home/.cache/gpuproc/*"))) == 1
