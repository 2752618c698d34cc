"""--skip-empty: leaving out the tiles that turn out to be empty, once their pixels have been seen."""

import os
from collections.abc import Iterator
from typing import Any

from gpuproc.core.errors import InputError
from gpuproc.engine.gpu.parcel import StageFindings
from gpuproc.engine.plan.route import Note
from gpuproc.engine.settings import Settings
from gpuproc.ops.chains.stages import HAS_OBJECTS, HAS_VALUES
from gpuproc.samples.table import Sample, all_outputs_of


def without_empty(
    note: Note, found: StageFindings, images: tuple[Any, ...] = ()
) -> tuple[Note, StageFindings, tuple[Any, ...]]:
    """A sample's note, its findings and its images for the caller, less those of its empty branches."""
    has_values: dict[str, bool] = {}
    has_objects: dict[str, bool] = {}
    for key, findings in found:
        if key and key[0] in (HAS_VALUES, HAS_OBJECTS):
            answers = has_values if key[0] == HAS_VALUES else has_objects
            answers[key[2]] = answers.get(key[2], False) or findings.value
    kept = []
    for branch, suffix in enumerate(note.suffixes):
        origins = list(_origins(suffix))
        objects = [has_objects[each] for each in origins if each in has_objects]
        if note.occupied is not None:
            objects.append(note.occupied[branch])
        if all(has_values.get(each, True) for each in origins) and (any(objects) or not objects):
            kept.append(branch)
    left = {origin for branch in kept for origin in _origins(note.suffixes[branch])} | {""}
    found = [(key, each) for key, each in found if key is None or (key[0] >= 0 and key[2] in left)]
    each = len(images) // len(note.suffixes)
    images = tuple(image for branch in kept for image in images[branch * each : (branch + 1) * each])
    return note.of_branches(kept), found, images


def check_none_stays(sample: Sample, planned: Note, made: Note, settings: Settings) -> None:
    """Raise InputError if --overwrite would leave an old file under the name of an empty branch."""
    if settings.existing == "overwrite" and settings.spool_folder is None:
        left_out = tuple(sorted(set(planned.suffixes).difference(made.suffixes)))
        for path in filter(os.path.lexists, all_outputs_of(sample, left_out)):
            raise InputError(
                f"{path} is from another run, and would stay though it is empty: remove the old outputs, or"
                " give another -o",
                kind="exists",
            )


def _origins(suffix: str) -> Iterator[str]:
    """The suffixes that a branch may have had earlier in the chain, and its own."""
    while suffix:
        yield suffix
        suffix = suffix.rpartition("_")[0]
