"""Whether a chain only changes a picture's size. Coordinates that are shares of it then stay right."""

import numpy as np

from gpuproc.core.errors import InputError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import Spec
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.chains.stages import Program, Track
from gpuproc.samples.images import ImageInfo

# A wide and a tall picture, to try a chain on.
_TRIALS = Spec(1600, 1000, 3, np.dtype(np.uint8)), Spec(1000, 1600, 3, np.dtype(np.uint8))


def only_scales(chain: Chain) -> bool:
    """Whether the chain makes one output that shows the whole picture and nothing else."""
    if chain.is_random or chain.remaps:
        return False
    for spec in _TRIALS:
        try:
            (branch,) = Program(chain, 1, 0, MAX_PIXELS).follow(
                [Track(0, 0, ImageInfo.of(spec, chain.kind))], [None] * len(chain.needs)
            )
        except (InputError, ValueError):
            return False
        image = branch.tracks[0].image
        scale = np.diag([image.spec.width / spec.width, image.spec.height / spec.height, 1])
        if not np.allclose(image.geometry.transform(), scale, 0.01, [0, 0, 0.5]):
            return False
    return True
