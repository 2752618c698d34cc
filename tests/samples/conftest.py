import pytest


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, no_chosen_device):
    """An empty working folder, with the CPU as the device unless a test names another."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUPROC_DEVICE", "cpu")


@pytest.fixture
def on_both(device, here, monkeypatch):
    """The test runs once with each device as the default."""
    monkeypatch.setenv("GPUPROC_DEVICE", device)
