from gpuproc.ops.base import Outcome


def run(step, image, companion):
    return Outcome([image[step.rows :] if step.edge == "top" else image[: -step.rows]])
