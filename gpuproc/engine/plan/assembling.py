"""Planning samples one by one: their frames, their other members, and the names of their outputs."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuproc.engine.plan.calibrating import writes_each_calibration
from gpuproc.io.find.columns import InputGroup
from gpuproc.io.find.passed_over import PassedOver
from gpuproc.io.find.places import Places
from gpuproc.io.output.naming import Naming
from gpuproc.ops.chains.chain import Chain
from gpuproc.ops.step import Tiling
from gpuproc.samples.attaching import Attacher, by_frame
from gpuproc.samples.classes import Classes
from gpuproc.samples.frames import count_frames
from gpuproc.samples.gathering import Found
from gpuproc.samples.naming import Extras, SampleNaming
from gpuproc.samples.table import Samples

if TYPE_CHECKING:
    from gpuproc.engine.plan.planning import Selection


def assembled(
    found: Iterable[Found],
    groups: list[InputGroup],
    arguments: list[str],
    chain: Chain,
    destination: Naming | None,
    selection: "Selection",
    places: Places,
    passed_over: PassedOver,
) -> tuple[Samples, tuple[str, bytes] | None]:
    """The samples, and the path and the content of the file that names their classes."""
    classes, listing, needs = None, None, [need for _, need in chain.needs]
    if selection.classes and destination is not None:
        is_one_folder = len(arguments) == 1 and not selection.listed and os.path.isdir(arguments[0])
        others = [destination.location, *(each.pairing.location for each in selection.members)]
        # The relative path of a listed file is its whole path, and so does not show where a set starts.
        taken = (group for group in groups if not group.is_refused)
        folders = {group.folder: "" if selection.listed else group.relative_folder for group in taken}
        classes = Classes(folders, arguments[0] if is_one_folder else None, others)
        listing = classes.file_for(destination)
    if selection.all_frames:
        found = list(found)
        counts = count_frames(
            [member for each in found for member in each.members if member.role.kind is None]
        )
        found = [frame for each in found for frame in by_frame(each, counts.get)]
    if sets := {each.coco.path for each in selection.members if each.coco}:
        # In an archive, the COCO file is among the inputs too.
        found = (each for each in found if each.members[0].path not in sets)
    wholes = Attacher(selection.members, needs, classes, groups, places, passed_over).completed(found)
    if destination is None:
        return _by_windows(Samples.of(whole.members for whole in wholes), chain, selection), None
    extras = Extras(chain.makes_pairs, writes_each_calibration(chain, destination))
    naming = SampleNaming(destination, chain.made, selection.members, needs, chain.takes_pictures, extras)
    samples = Samples.of(map(naming.named, wholes))
    destination.check_count(len(samples) - int(samples.refused().sum()) if samples.entries else len(samples))
    samples = _by_windows(samples, chain, selection)
    return samples if samples.outputs else replace(samples, outputs=[None] * len(samples.paths)), listing


def _by_windows(samples: Samples, chain: Chain, selection: "Selection") -> Samples:
    if not (chain.steps and isinstance(first := chain.steps[0], Tiling) and selection.settings):
        return samples
    from gpuproc.engine.plan.windows import by_windows

    return by_windows(samples, first, selection.settings)
