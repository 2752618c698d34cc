"""Every instantiation of every kernel compiles. `architectures.py` says for which cards that is tested."""

import re
import subprocess
import sys
from concurrent.futures import wait

import numpy as np
import pytest

import gpuproc
from gpuproc.core.errors import FatalError
from gpuproc.cuda import compiler, kernel
from gpuproc.cuda.diagnosis import SQUARES
from gpuproc.cuda.gpu import Gpu
from gpuproc.cuda.kernel import PACKAGE, Instance, likely
from gpuproc.cuda.lane import Lane
from tests.cli.runner import environment
from tests.cuda import architectures
from tests.cuda.architectures import all_instances
from tests.emulator import limits

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")


INSTANCES = all_instances()
SMALL = Instance("cuda/rearrange.cu", "rearrange<u8>")


def test_every_kernel_in_the_sources_is_declared():
    written = {
        name
        for path in PACKAGE.rglob("*.cu")
        for name in re.findall(
            r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", path.read_text()
        )
    }
    assert written == {instance.expression.partition("<")[0] for instance in INSTANCES}


@pytest.mark.parametrize("file", sorted({instance.file for instance in INSTANCES}))
def test_no_array_of_arrays_counts_on_default_member_values(file):
    """NVRTC 13.0 gives them to the first row alone, and the emulator's compiler to all."""
    text = "".join(compiler.sources(file).values())
    structs = re.findall(
        r"^struct (?:alignas\(\w+\) )?(\w+)[^{;]*\{\n(.*?)^\};", text, re.MULTILINE | re.DOTALL
    )
    member_with_default = re.compile(r"^    (?!static|using)[\w<>*]+ [\w, ]+ = ", re.MULTILINE)
    with_defaults = {name for name, body in structs if member_with_default.search(body)}
    assert not with_defaults & set(re.findall(r"(\w+)(?:<[^;]*>)? +\w+\[[^]]+\]\[", text))


@pytest.mark.parametrize(
    ("instance", "architecture"),
    architectures.to_compile(INSTANCES),
    ids=lambda value: getattr(value, "expression", value),
)
def test_compiles(instance, architecture):
    name, cubin = limits.machine_code(instance, architecture)
    assert cubin.startswith(b"\x7fELF") and name.encode() in cubin


def test_newer_cards_are_tested_after_a_change_or_on_request(tmp_path, monkeypatch):
    def for_newer_cards(instances):
        cases = architectures.to_compile(instances)
        assert {instance for instance, card in cases if card == 75} == set(instances)
        return {instance for instance, card in cases if card == 120}

    monkeypatch.delenv("GPUPROC_TEST_ALL_ARCHITECTURES", raising=False)
    monkeypatch.setattr(architectures, "RECORD", tmp_path / "compiled.txt")
    monkeypatch.setattr(kernel, "PACKAGE", tmp_path)
    monkeypatch.setattr(kernel, "sources", kernel.sources.__wrapped__)
    for name, text in {
        "a.cu": '#include "b.cuh"',
        "b.cuh": '#include "c.cuh"',
        "c.cuh": "",
        "d.cu": "",
    }.items():
        (tmp_path / name).write_text(text)
    first, second, variant = Instance("a.cu", "a"), Instance("d.cu", "d<u8>"), Instance("d.cu", "d<f32>")
    architectures.RECORD.write_text("".join(architectures.digests([first, second]).values()))
    assert for_newer_cards([first, second]) == set()
    assert variant in for_newer_cards([first, second, variant])
    (tmp_path / "c.cuh").write_text("// changed")
    assert for_newer_cards([first, second]) == {first}
    monkeypatch.setenv("GPUPROC_TEST_ALL_ARCHITECTURES", "1")
    assert for_newer_cards([first, second]) == {first, second}


def test_the_emulator_refuses_a_block_that_the_smallest_card_would(emulated_gpu):
    lane, inflate = (
        Lane(emulated_gpu, emulated_gpu.new_stream()),
        Instance("codecs/png/inflate.cu", "inflate"),
    )
    for threads, shared in (513, 0), (512, 40 << 10):
        with pytest.raises(AssertionError, match="smallest card"):
            lane.launch(inflate, 1, threads, shared=shared)
    lane.launch(SQUARES[()], 1, 256, lane.filled(1024), shared=48 << 10)


def test_a_damaged_cache_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUPROC_CACHE_DIR", str(tmp_path))
    first = compiler.compile_cached(SMALL, 90, 0)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert compiler.compile_cached(SMALL, 90, 0) == first


@pytest.mark.real_gpu
def test_a_cache_entry_that_the_driver_refuses_is_rebuilt(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUPROC_CACHE_DIR", str(tmp_path))
    for_another_card = compiler.compile_cubin(SQUARES[()], 80 if gpu.architecture == 75 else 75)
    with monkeypatch.context() as patch:
        patch.setattr(compiler, "compile_cubin", lambda *_: for_another_card)
        compiler.compile_cached(SQUARES[()], gpu.architecture, gpu.driver_version)
    lane = Lane(Gpu(gpu.index), gpu.new_stream())
    target = lane.filled(4 * 5)
    lane.launch(SQUARES[()], 1, 5, target)
    assert lane.download(target, np.uint32).tolist() == [0, 1, 4, 9, 16]
    assert compiler.compile_cached(SQUARES[()], gpu.architecture, gpu.driver_version) != for_another_card


def test_an_nvrtc_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(nvrtc, "nvrtcVersion", lambda: (0, 12, 2))
    with pytest.raises(FatalError, match=r"NVRTC 12\.2 is too old"):
        compiler.compile_cubin(SMALL, 90)


def test_an_unusable_cache_folder_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GPUPROC_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert compiler.compile_cached(SMALL, 90, 0)[1].startswith(b"\x7fELF")


def test_a_card_that_nvrtc_does_not_know_is_named():
    with pytest.raises(FatalError, match="sm_19"):
        compiler.compile_cubin(SMALL, 19)


def test_a_kernel_that_is_not_cached_is_announced_and_brings_its_neighbours(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUPROC_CACHE_DIR", str(tmp_path))
    compiled, announced = [], []
    monkeypatch.setattr(compiler, "on_compiling", [lambda: announced.append(len(compiled))])
    monkeypatch.setattr(compiler, "_ahead", {})
    monkeypatch.setattr(compiler, "uses", set())
    monkeypatch.setattr(
        compiler, "compile_cubin", lambda each, _: compiled.append(each) or (each[1], b"code")
    )
    inflate = Instance("codecs/png/inflate.cu", "inflate")
    assert compiler.compile_with_neighbours(inflate, 90, 0) == ("inflate", b"code")
    wait(compiler._ahead.values())
    of_png = [each for each in INSTANCES if each.file.startswith("codecs/png/")]
    assert sorted(compiled) == sorted(of_png)
    assert [compiler.compile_with_neighbours(each, 90, 0)[0] for each in of_png] == [
        name for _, name in of_png
    ]
    assert (len(compiled), announced) == (len(of_png), [0])


def test_a_run_foresees_the_kernels_of_all_its_stages(emulated_gpu, tmp_path, monkeypatch):
    launched, launch = [], emulated_gpu.launch
    monkeypatch.setattr(emulated_gpu, "launch", lambda *given: (launched.append(given[0]), launch(*given)))
    monkeypatch.setattr(compiler, "uses", set())
    gpuproc.imwrite(tmp_path / "a.tif", np.ones((9, 9, 3), np.uint16))
    (result,) = gpuproc.run(tmp_path / "a.tif", gpuproc.Resize(factor=2), tmp_path / "b.png", device="cuda")
    foreseen = {launched[0], *likely(launched[0], compiler.uses)}
    assert result.error is None and {each.expression for each in set(launched) - foreseen} == {"copy_rows"}
    assert not [each for each in foreseen if "jpeg" in each.file or "f32" in each.expression]


def test_a_kernel_is_compiled_without_the_others_of_its_file():
    name, code = compiler.compile_cubin(Instance("codecs/png/encode.cu", "png_lay_out"), 90)
    assert name.encode() in code and b"png_write" not in code


@pytest.mark.real_gpu
def test_only_the_first_run_says_that_it_compiles(tmp_path):
    gpuproc.imwrite(tmp_path / "a.npy", np.zeros((4, 4), np.uint8))
    command = [sys.executable, "-m", "gpuproc", "minmax", tmp_path / "a.npy", "--device", "cuda"]
    variables = environment() | {"GPUPROC_CACHE_DIR": str(tmp_path / "cache")}
    said = [subprocess.run(command, env=variables, capture_output=True, check=True).stderr for _ in "12"]
    assert [each.count(b"compiling kernels") for each in said] == [1, 0]
