"""The small file that a step may have written beside each of a chain's outputs."""

from collections.abc import Iterator, Sequence

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Bytes
from gpuproc.ops.step import SideOutput, Step, varies


def side_output_of(steps: Sequence[Step]) -> SideOutput | None:
    found = [side for step in steps if (side := step.side_output)]
    if len(found) > 1:
        raise UsageError(f"give {found[1].flag} to one step only: it follows the pixels through them all")
    return found[0] if found else None


def side_extension(steps: Sequence[Step], is_written: bool) -> str:
    """That of the files, or nothing. Raises UsageError if the chain's outputs cannot have any."""
    if (side := side_output_of(steps)) is None:
        return ""
    if not is_written or steps[-1].extension == ".ply":
        name = next(step.name for step in steps if step.side_output)
        raise UsageError(
            f"{side.flag} of {name} writes a file beside each image, and this run writes no image:"
            " leave it out there"
        )
    for step in steps:
        if varies(step):
            raise UsageError(f"{side.flag} cannot follow {step.name}, which differs from file to file")
    return side.extension


def side_files(paths: Sequence[str], contents: Sequence[bytes]) -> Iterator[tuple[str, Sequence[Bytes]]]:
    """An input's `paths` end with those of its side files."""
    return zip(paths[len(paths) - len(contents) :], ([each] for each in contents), strict=True)
