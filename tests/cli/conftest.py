import shutil

import pytest

from tests.support import SAMPLE_DATA


@pytest.fixture
def here(tmp_path, monkeypatch, no_chosen_device):
    """An empty working folder, with the CPU as the device unless a test names another."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUPROC_DEVICE", "cpu")
    return tmp_path


@pytest.fixture
def stereo(here):
    """The sample scene, as `stereo/` in the working folder."""
    return shutil.copytree(SAMPLE_DATA / "stereo", here / "stereo")
