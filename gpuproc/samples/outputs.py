"""Checks on the outputs of whole samples."""

import contextlib
import os
from collections import defaultdict
from itertools import filterfalse

from gpuproc.core.errors import UsageError
from gpuproc.core.names import finder, shown
from gpuproc.io.find.columns import InputGroup, OutputGroup, split
from gpuproc.samples.table import Member, Samples, all_outputs_of, main_of, outputs_of, repeats_names

# How the calibrations that we write are named, and how they begin.
_CALIBRATION, _CALIBRATION_START = ".yml", b"%YAML:1.0\n---\nimage_width: "


def outputs_by_folder(samples: Samples, suffixes: tuple[str, ...]) -> list[OutputGroup]:
    """Every file that the run may write. A reserved name stands for the existing files that match it."""
    folders: dict[tuple[str, bool], tuple[list[str], list[str], list[str]]] = defaultdict(
        lambda: ([], [], [])
    )
    existing = finder()
    for sample in filterfalse(repeats_names, samples if samples.outputs else ()):
        main = main_of(sample)
        for member, paths in zip(sample, outputs_of(sample, suffixes), strict=True):
            source = member if member.role.is_input else main
            for folder, name in map(split, existing(paths)):
                sources, relatives, names = folders[folder, main.entry is not None]
                sources.append(source.path)
                relatives.append(source.relative)
                names.append(name)
    return [
        OutputGroup(InputGroup("", sources, "", relatives), folder, names, in_archive=in_archive)
        for (folder, in_archive), (sources, relatives, names) in folders.items()
    ]


def refuse_packed_twice(samples: Samples, suffixes: tuple[str, ...]) -> None:
    names = samples.outputs or ()
    if suffixes == ("",) and len(set(names)) == len(names):
        return
    writers: dict[str, Member] = {}
    for sample in filterfalse(repeats_names, samples):
        for member, paths in zip(sample, outputs_of(sample, suffixes), strict=True):
            for name in paths:
                if (first := writers.setdefault(name, member)) is not member:
                    raise UsageError(
                        f"{first.path} and {member.path} would both be packed as"
                        f" {shown(name)}: {_cure(first, member)}"
                    )


def _cure(first: Member, second: Member) -> str:
    if not (first.role.is_input and second.role.is_input):
        return "rename one"
    if first.relative == second.relative:
        if first.entry or second.entry:
            return "give each archive a run and an -o of its own"
        return "name a folder above both (with -r)"
    if os.path.splitext(first.relative)[0] == os.path.splitext(second.relative)[0]:
        return "tell them apart with --name '{stem}_{ext}'"
    return "put {stem} in --name, or rename one"


def refuse_stale_calibrations(samples: Samples, suffixes: tuple[str, ...]) -> None:
    """An image must not be replaced while the calibration that was written with it stays."""
    stems = set()
    for folder in samples.output_folders():
        with contextlib.suppress(OSError):
            names = os.listdir(folder or ".")
            stems |= {folder + name[: -len(_CALIBRATION)] for name in names if name.endswith(_CALIBRATION)}
    for sample in samples if stems else ():
        paths = all_outputs_of(sample, suffixes)
        for path in paths:
            stem = os.path.splitext(path)[0]
            if stem in stems and stem + _CALIBRATION not in paths and _is_ours(stem + _CALIBRATION, path):
                raise UsageError(
                    f"{stem}{_CALIBRATION} is the calibration of an image that would be replaced:"
                    " give --calib to replace it too, or remove it"
                )


def _is_ours(calibration: str, image: str) -> bool:
    if not (os.path.exists(image) and os.path.isfile(calibration) and os.access(calibration, os.R_OK)):
        return False
    with open(calibration, "rb") as file:
        return file.read(len(_CALIBRATION_START)) == _CALIBRATION_START
