"""Where the calibration goes that a chain makes: into one file for the run, or beside each output."""

import contextlib
import os

from gpuproc.core.errors import InputError
from gpuproc.engine.plan.router import Router
from gpuproc.engine.settings import Settings
from gpuproc.io.output.naming import Naming
from gpuproc.ops.chains.chain import Chain
from gpuproc.samples.kinds import CALIBRATION, CLOUD
from gpuproc.samples.table import Samples

FILE_NAME = "calibration.yml"


def shared_calibration_path(chain: Chain, destination: Naming | None) -> str | None:
    """The run's one file, if a folder is written and all its outputs have the same calibration."""
    if destination is None or destination.is_packed or destination.is_file or not _makes_one(chain):
        return None
    has_own = any(need.kind.name == CALIBRATION and not need.is_shared for _, need in chain.needs)
    if has_own or chain.is_random or chain.suffixes != ("",):
        return None
    return os.path.join(destination.location, FILE_NAME)


def writes_each_calibration(chain: Chain, destination: Naming | None) -> bool:
    """True if every output gets its own, and no --calib of another step asks for that already."""
    if destination is None or any(need.is_written for _, need in chain.needs):
        return False
    return _makes_one(chain) and not shared_calibration_path(chain, destination)


def first_calibration(samples: Samples, chain: Chain, settings: Settings) -> bytes | None:
    """That of the first sample whose headers suit the chain. A raw calibration may not state its size."""
    from gpuproc.samples.followed_cameras import handed_on

    router = Router(chain, settings)
    for position, sample in enumerate(samples):
        with contextlib.suppress(InputError, MemoryError):
            if outputs := router.open(sample, position)[1].outputs:
                return handed_on(outputs[0].track.image)
    return None


def _makes_one(chain: Chain) -> bool:
    return chain.remaps and chain.made.name != CLOUD
