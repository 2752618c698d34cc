import pytest

from gpuproc import load_calibration


@pytest.fixture
def load(tmp_path):
    """Load text or bytes from a file whose name says nothing of its kind."""

    def load(content, cameras=None):
        path = tmp_path / "rig"
        path.unlink(missing_ok=True)  # Some file systems flush a file that is rewritten.
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_calibration(path, cameras)

    return load
