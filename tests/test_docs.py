"""The manual's examples run, and its links lead somewhere."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

from gpuproc.core.exports import operations
from gpuproc.cuda import probe
from tests.cli.runner import environment
from tests.support import ROOT, SAMPLE_DATA

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The data sets' recipes need trees in their layouts, and have a test of their own.
RUN_ELSEWHERE = {"datasets.md", "prepare.md", "training.md"}
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
INSTALLS = re.compile(r"\b(pip3? install|-m venv|git clone|pytest|benchmarks[./ ])")
NEEDS_GPU = re.compile(r"\b(cupy|torch|DeviceImage|cuda)\b|gpuproc\.load\(")


def examples(page, language):
    return [code for kind, code in BLOCK.findall(page.read_text(encoding="utf-8")) if kind == language]


def commands(page):
    lines = "".join(examples(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if not INSTALLS.search(line)]


def pages_with(find):
    chosen = [page for page in PAGES if page.name not in RUN_ELSEWHERE and find(page)]
    return pytest.mark.parametrize("page", chosen, ids=[page.name for page in chosen])


@pytest.fixture
def run(tmp_path):
    """Runs a program in a folder that holds sample_data, with this checkout as `gpuproc`."""
    shutil.copytree(SAMPLE_DATA, tmp_path / "work/sample_data")
    python = shlex.quote(sys.executable)
    for name, command in ("gpuproc", f"{python} -m gpuproc"), ("python", python):
        (tmp_path / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (tmp_path / name).chmod(0o755)

    def run(*command, **variables):
        variables["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            command,
            cwd=tmp_path / "work",
            env=environment() | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr

    return run


@pages_with(commands)
def test_the_commands_run(page, run):
    run("bash", "-exo", "pipefail", "-c", "\n".join(commands(page)), GPUPROC_DEVICE="cpu")


@pages_with(lambda page: examples(page, "python"))
def test_the_python_runs(page, run):
    """A page's examples are one program, less those that need a GPU or a library that is not here."""

    def can_run(code):
        modules = re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE)
        return all(map(find_spec, modules)) and (probe.visible_gpus() or not NEEDS_GPU.search(code))

    program = "\n".join(filter(can_run, examples(page, "python")))
    if not program:
        pytest.skip("every example needs a GPU or another library")
    run("python", "-c", program)


def test_the_segmentation_recipe_is_one_command(run, tmp_path):
    page = (ROOT / "docs/prepare.md").read_text(encoding="utf-8")
    section = page.partition("## Segmentation\n")[2].partition("\n## ")[0]
    ((command,),) = [code.splitlines() for kind, code in BLOCK.findall(section) if kind == "sh"]
    work, ids = tmp_path / "work", np.uint8([[0, 20, 7, 20], [7, 0, 20, 0]])
    for name in "images/street.jpg", "masks/street.png":
        (work / name).parent.mkdir()
        Image.fromarray(ids).save(work / name)
    run(*shlex.split(command), GPUPROC_DEVICE="cpu")
    expected = np.pad(ids.repeat(128, 0).repeat(128, 1), ((128, 128), (0, 0)), constant_values=255)
    np.testing.assert_array_equal(Image.open(work / "train/masks/street.png"), expected)
    assert Image.open(work / "train/images/street.jpg").size == (512, 512)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    def prose(path):
        return BLOCK.sub("", path.read_text(encoding="utf-8"))

    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" in target:
            continue
        file, _, anchor = target.partition("#")
        path = page.parent / file if file else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                target
            )


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}" not in readme] == []


def test_every_operation_has_a_current_option_table():
    script = runpy.run_path(str(ROOT / "docs/make_tables.py"))
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert sorted(match[2] for match in script["TABLE"].finditer(manual)) == sorted(operations())
    assert script["with_tables"](manual) == manual, "run python docs/make_tables.py"
