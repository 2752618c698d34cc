"""Record which recipe made the files of an output folder.

The record is an extended attribute, because a hidden file would break scripts that list the folder. It
holds each recipe with the time of its first use, so a file's modification time says which one made it.
That stays true when a run is killed, covers only some of the files, or is one of several shards.
"""

import contextlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpuproc.core.errors import UsageError
from gpuproc.io.output.writing import split_existing
from gpuproc.resume.recipes import Recipe, as_json, difference

ATTRIBUTE = "user.gpuproc.recipes"
_VERSION = 1
# ext4 keeps all of a file's attributes in one block of 4 KiB.
_MOST_BYTES = 3500
# Longer than a step of the clock that dates files.
_TICK_SECONDS = 0.011
_FORGOTTEN: Recipe = {"steps": [["an earlier command", {}]], "options": {}}


class _Period(NamedTuple):
    """`recipe` made the files that are newer than `since`, in nanoseconds, until the next period starts."""

    since: int
    recipe: Recipe


def check_folder(location: str, recipe: Recipe, outputs: Iterable[str], existing: str) -> bool:
    """Raise UsageError if the run would leave outputs of two recipes side by side.

    Returns False if the run can write nothing, because all its outputs exist. `location` is the folder, or
    the one output file. Files that are older than any record, as from earlier releases, suit every recipe.
    """
    periods = _read(location)
    if existing == "overwrite" or all(period.recipe == recipe for period in periods):
        return True
    is_complete, foreign = True, None
    for path in outputs:
        if (maker := _maker(path, periods)) not in (None, recipe):
            foreign = foreign or (path, maker)
        is_complete = is_complete and os.path.lexists(path)
    if is_complete and existing == "fail":
        return False
    if foreign is None and existing == "skip" and all(period.recipe != recipe for period in periods):
        # Another --name asks for a second set of outputs. Any other change is probably a mistake.
        name = recipe["options"].get("name")
        for period in periods:
            if period.recipe["options"].get("name") == name:
                raise UsageError(
                    f"{location} cannot be resumed, as it was made by {difference(period.recipe, recipe)}:"
                    " repeat that command, or give another -o"
                )
    if foreign is not None:
        raise UsageError(
            f"{foreign[0]} was made by {difference(foreign[1], recipe)}: repeat that command,"
            " give --overwrite to make all the outputs again, or give another -o"
        )
    return True


@contextlib.contextmanager
def recording_folder(folder: str, recipe: Recipe) -> Iterator[None]:
    """Record the recipe before any output is written. A folder made for this is removed if it stays empty."""
    _, made = split_existing(os.path.abspath(folder))
    periods = _read(folder)
    # Where there are no extended attributes, the folder resumes unchecked.
    with contextlib.suppress(OSError):
        if not periods or periods[-1].recipe != recipe:
            os.makedirs(folder, exist_ok=True)
            since = 0
            if _holds_files(folder):
                os.setxattr(folder, ATTRIBUTE, _encoded(periods))
                # This is the clock that dates the outputs, which may be a server's.
                since = os.stat(folder).st_ctime_ns
                time.sleep(_TICK_SECONDS)
            os.setxattr(folder, ATTRIBUTE, _encoded([*periods, _Period(since, recipe)]))
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            for path in made:
                os.rmdir(path)


@contextlib.contextmanager
def recording_file(path: str, recipe: Recipe) -> Iterator[None]:
    """A single output holds its own record, since its folder is shared with any other files."""
    before = _identity(path)
    try:
        yield
    finally:
        if _identity(path) != before:
            with contextlib.suppress(OSError):
                os.setxattr(path, ATTRIBUTE, _encoded([_Period(0, recipe)]))


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _maker(path: str, periods: list[_Period]) -> Recipe | None:
    if (identity := _identity(path)) is None:
        return None
    return next((period.recipe for period in reversed(periods) if period.since < identity[1]), None)


def _read(location: str) -> list[_Period]:
    """Empty if there is no record, or if the files that it described have been removed."""
    try:
        record = json.loads(os.getxattr(location, ATTRIBUTE))
        periods = [_Period(*period) for period in record["recipes"]]
    except (OSError, ValueError, LookupError, TypeError):
        return []
    return periods if os.path.isfile(location) or _holds_files(location) else []


def _holds_files(folder: str) -> bool:
    waiting = [folder]
    while waiting:
        with contextlib.suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                elif entry.name[0] != ".":
                    return True
    return False


def _encoded(periods: list[_Period]) -> bytes:
    """A long history loses its oldest recipes. Their files still count as made by another."""
    while len(data := as_json({"version": _VERSION, "recipes": periods})) > _MOST_BYTES and len(periods) > 2:
        periods = [_Period(periods[0].since, _FORGOTTEN), *periods[2:]]
    return data.encode()
