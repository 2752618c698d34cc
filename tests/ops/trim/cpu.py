from gpuproc.ops.trim.step import Trim

from gpuproc.core.spec import Array
from gpuproc.ops.step import Outcome


def run(step: Trim, image: Array) -> Outcome:
    height = len(image) - step.rows
    return Outcome([image[step.first_row : step.first_row + height].copy()])
