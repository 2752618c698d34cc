"""The right view of a stereo pair, as a member of the left view's sample."""

import os
from collections import defaultdict
from collections.abc import Sequence

from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Spec
from gpuproc.samples.kinds import PICTURE, Kind
from gpuproc.samples.needs import Need
from gpuproc.samples.pairing import RIGHT, Pairing

# Where the two views go in the output folder, and their fields in an archive.
LEFT_NAME, RIGHT_NAME = "left", "right"


def right_view(location: str | os.PathLike[str]) -> Need:
    """The need for `--right`: a file, a folder or an archive that is searched by name, or a field."""
    rights = _RightViews(location)
    pairing = rights.pairing
    return Need(Kind(PICTURE), pairing.find, unpaired=rights.unpaired, is_view=True, field=pairing.field)


def check_views(left: Spec, right: Spec) -> None:
    if left.shape[:2] != right.shape[:2]:
        raise InputError(
            f"the left view is {left.width} x {left.height}, but the right view is {right.width} x"
            f" {right.height}: give two views of one size",
            kind="mismatch",
        )


class _RightViews:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.pairing = Pairing(os.fspath(location), RIGHT, "--right")

    def unpaired(self, paths: Sequence[str], relatives: Sequence[str], _: bool) -> dict[str, str]:
        """The right views with no left one. They count only where all the files of a folder are inputs."""
        if self.pairing.is_shared and len(paths) > 1:
            raise UsageError(
                f"--right {self.pairing.location} is one file, and there are {len(paths):,} left views:"
                " give a folder, in which each is found by its name"
            )
        if not self.pairing.is_folder:
            return {}
        folders = defaultdict(list)
        for path, relative in zip(paths, relatives, strict=True):
            folders[path[: path.rfind("/") + 1]].append((path, relative))
        paired, others = set(paths), dict[str, str]()
        for folder, inputs in folders.items():
            try:
                found, beside = self.pairing.found_and_beside(inputs)
                paired |= found
                if len(inputs) >= len(self.pairing.files_in(folder)):
                    why = f"no left view: none in {folder.rstrip('/') or '.'} has its name"
                    others |= dict.fromkeys(beside, why)
            except InputError:
                continue  # A folder that cannot be listed fails its own inputs.
        return {path: others[path] for path in sorted(others.keys() - paired)}
