import shutil

import pytest

from tests.support import SAMPLE_DATA


@pytest.fixture
def stereo(here):
    """The sample scene, as `stereo/` in the working folder."""
    return shutil.copytree(SAMPLE_DATA / "stereo", here / "stereo")
