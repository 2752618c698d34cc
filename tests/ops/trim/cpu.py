from gpuproc.ops.step import Outcome


def run(step, image):
    return Outcome([image[step.rows :] if step.edge == "top" else image[: -step.rows]])
