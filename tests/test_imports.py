"""The shape of the package: which way imports run, what starting costs, and what a new operation needs."""

import ast
import re
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

import gpuproc
from gpuproc.codecs.registry import MODULES
from gpuproc.core.exports import operations
from gpuproc.ops.step import Outcome, Queued, Splitting
from tests.cli.corpus import fill, read, save
from tests.cli.runner import environment
from tests.support import ROOT

# A room may import itself and those of a lower rank.
ROOMS = "core", "cuda", "io", "codecs", "stereo", "samples", "ops", "resume", "engine", "loader", "api", "cli"
RANKS = {name: rank for rank, name in enumerate(ROOMS)}
HEAVY = {"numpy", "cupy", "cuda", "numba", "imagecodecs", "imageio", "PIL", "tifffile", "yaml"}
HEAVY |= {"tqdm", "matplotlib", "dask", "distributed"}


def imports_of(room):
    """(file, module) for every import of the package's own, those inside functions too."""
    files = (ROOT / "gpuproc").glob(f"{room}/**/*.py" if room else "[!_]*.py")
    for file in files:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{file} has a relative import"
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = (prefix + alias.name for alias in node.names)
                yield from ((file.name, name) for name in names if name.startswith("gpuproc."))


def modules_loaded_by(code, folder=None):
    """The modules that `code` loads in a new Python. A .pth file may have loaded some already."""
    report = "def report(): print(*sys.modules.keys() - before, file=sys.stderr, flush=True)"
    script = f"import sys\nbefore = set(sys.modules)\n{report}\n{code}\nreport()"
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=environment(),
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    return set(done.stderr.splitlines()[-1].split())


def loaded_by(code, folder=None):
    return {name.partition(".")[0] for name in modules_loaded_by(code, folder)}


def test_every_room_has_a_rank():
    assert {path.parent.name for path in ROOT.glob("gpuproc/*/__init__.py")} == set(RANKS)


@pytest.mark.parametrize("room", RANKS)
def test_imports_run_one_way(room):
    allowed = {room} | {other for other, rank in RANKS.items() if rank < RANKS.get(room, 0)}
    forbidden = set(RANKS) - allowed | set(gpuproc.__all__)
    assert [found for found in imports_of(room) if found[1].split(".")[1] in forbidden] == []


def test_the_engine_knows_no_operation_by_name():
    shared = "gpuproc.ops.step.", "gpuproc.ops.chains."
    imports = [found for found in imports_of("engine") if found[1].startswith("gpuproc.ops.")]
    assert [found for found in imports if not found[1].startswith(shared)] == []


def test_the_engine_names_no_operation_and_no_format_in_its_text():
    plain_words = {"compare", "filter", "convert", "stats", "score"}  # Such as Python's `filter`.
    names = (operations().keys() - plain_words) | {
        "jpe?g",
        "png",
        "tiff?",
        "npy",
        "ply",
        "pfm",
        "webp",
        "exr",
    }
    pattern = re.compile(rf"\b({'|'.join(names)})\b", re.IGNORECASE)
    files = (ROOT / "gpuproc/engine").glob("**/*.py")
    assert [(file.name, found) for file in files for found in pattern.findall(file.read_text("utf-8"))] == []


def test_the_command_line_knows_no_operation_by_name():
    folders = tuple(f"{folder}." for folder in operations().values())
    assert [found for found in imports_of("cli") if found[1].startswith(folders)] == []


@pytest.mark.parametrize(
    "line",
    [
        "pyrdown",
        "resize --factor 2",
        "crop --size 1x1",
        "colordisp",
        "convert --format png",
        "reproject --focal 1 --baseline 1",
        "filter --kernel a.npy",
    ],
)
def test_a_command_loads_no_other_operation(tmp_path, line):
    np.save(tmp_path / "a.npy", np.ones((2, 2), np.float32))
    code = f"from gpuproc.cli import main\nassert not main('{line} a.npy -o out --dry-run'.split())"
    loaded = modules_loaded_by(code, tmp_path)
    assert [name for name, folder in operations().items() if folder in loaded] == line.split()[:1]


def test_importing_and_help_load_nothing_heavy():
    code = (
        "import gpuproc\nfrom gpuproc.cli import group, main\n"
        "assert main(['--help']) == main(['--version']) == 0\n"
        "assert not any(main([name, '--help']) for name in group.gpuproc.commands)"
    )
    assert loaded_by(code) & HEAVY == set()


def test_cuda_is_started_before_anything_heavy_is_imported():
    code = (
        "from gpuproc.cli import main\nfrom gpuproc.cuda import probe\nimport os\n"
        "def warm_up(*_): report(); os._exit(0)\n"
        "probe.warm_up, probe.has_driver = warm_up, lambda: True\n"
        "main('colordisp in + pyrdown -o out --device cuda'.split())\nsys.exit(1)"
    )
    assert loaded_by(code) & HEAVY == set()


@pytest.mark.parametrize(("size", "given", "queues"), [(1, None, "2"), (1, "4", "4"), (1 << 36, None, None)])
def test_only_a_short_run_asks_for_fewer_work_queues(tmp_path, size, given, queues):
    with (tmp_path / "a.tif").open("wb") as file:
        file.truncate(size)
    code = (
        "import os\nfrom gpuproc.cli import main\nfrom gpuproc.cuda import probe\n"
        f"name, given, start = 'CUDA_DEVICE_MAX_CONNECTIONS', {given!r}, probe.warm_up\n"
        "os.environ.update({name: given}) if given else os.environ.pop(name, None)\n"
        f"def warm_up(*on): start(*on); report(); os._exit(os.getenv(name) != {queues!r})\n"
        "probe.warm_up = warm_up\nmain('pyrdown a.tif -o out --device cuda'.split())\nsys.exit(1)"
    )
    assert "gpuproc.cuda.probe" in modules_loaded_by(code, tmp_path)


def test_no_import_changes_the_environment_while_cuda_starts():
    code = (
        "from gpuproc.cuda import probe\nprobe.warm_up(0)\nchanges = []\n"
        "sys.addaudithook(lambda event, details: event.endswith('tenv') and changes.append(details))\n"
        "import gpuproc.cli.batch, gpuproc.engine.gpu.lanes\nassert not changes, changes"
    )
    assert "numpy" in loaded_by(code)


def test_a_run_loads_only_what_it_uses(tmp_path):
    save(tmp_path / "in/a.ppm")
    save(tmp_path / "in/b.ppm")
    code = (
        "from gpuproc.cli import main\nassert not main('convert in --format npy -o o --device cpu'.split())"
    )
    loaded = modules_loaded_by(code, tmp_path)
    assert loaded & HEAVY == {"numpy"} and "gpuproc.codecs.gpu_registry" not in loaded


def test_a_run_on_jpegs_loads_no_other_format(tmp_path):
    save(tmp_path / "a.jpg")
    code = "from gpuproc.cli import main\nassert not main('crop a.jpg --size 1x1 -o o --device cpu'.split())"
    loaded = modules_loaded_by(code, tmp_path)
    assert [name for name in MODULES if f"gpuproc.codecs.{name}" in loaded] == ["jpeg"]
    assert not loaded & {"logging", "subprocess"}


@dataclass(frozen=True)
class Halves(Splitting):
    """The top and the bottom of an image: an operation that the package has never heard of."""

    def suffixes(self, source):
        return "_top", "_bottom"

    def outputs(self, source):
        if source.height % 2:
            raise gpuproc.InputError("an odd height")
        return [replace(source, height=source.height // 2)] * 2

    def cpu(self, image):
        return Outcome(np.split(image, 2))

    def scratch_bytes(self, source):
        return 0

    def cuda(self, lane, operands):
        images = operands.images
        top = replace(images, spec=replace(images.spec, height=images.spec.height // 2))
        return Queued([top, replace(top, ptr=top.ptr + top.spec.height * top.pitch)])


def test_a_new_operation_runs_through_the_engine_unchanged(tmp_path, device):
    images = fill(tmp_path / "in", 2, (6, 9, 3))
    save(tmp_path / "in/odd.png")
    steps = gpuproc.Convert(), Halves()
    results = gpuproc.run(tmp_path / "in", steps, tmp_path / "out", device=device)
    assert [result.error for result in results] == [None, None, "an odd height"]
    for name, image in images.items():
        assert np.array_equal(read(tmp_path / f"out/{name[:4]}_top.png"), image[:3])
        assert np.array_equal(read(tmp_path / f"out/{name[:4]}_bottom.png"), image[3:])
