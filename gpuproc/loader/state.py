"""A loader's state as plain data, and the checks before another loader goes on from it."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array
from gpuproc.io.sources.entries import SIZE
from gpuproc.loader.grouping import Progress
from gpuproc.loader.mixing import flattened
from gpuproc.loader.numbering import Numbered, main_paths
from gpuproc.ops.step import Compound, Step
from gpuproc.resume.describing import recipe_of
from gpuproc.samples.table import common_start

VERSION = 1
_AFRESH = "To start an epoch from its beginning instead, give epoch="


def described(found: Numbered, steps: Sequence[Step], options: Mapping[str, Any]) -> dict[str, Any]:
    """What settles a loader's batches, as short texts. An array among the options becomes a digest."""
    texts = {
        name: f"(contents {_digest(value)})" if isinstance(value, np.ndarray) else repr(value)
        for name, value in options.items()
    }
    return {"inputs": _inputs(found), "steps": _steps(steps), "options": texts}


def state_of(progress: Progress, rank: int, made: dict[str, Any]) -> dict[str, Any]:
    numbers = progress._asdict() | {"waiting": list(progress.waiting)}
    return {"version": VERSION, "rank": rank, **numbers, **made}


def progress_in(state: Any, rank: int, made: dict[str, Any], samples: int, ranks_differ: bool) -> Progress:
    """Raises UsageError unless the state is one that this loader could have had.

    `samples` is the number in a rank's epoch. `ranks_differ` says that a rank's place is its own, so that
    another rank's state tells only how many batches are over.
    """
    if not isinstance(state, Mapping) or "version" not in state:
        raise UsageError("this is not the state of a loader: give what state_dict() has returned")
    if state["version"] != VERSION:
        raise UsageError(f"the state has version {state['version']!r:.20}, and this gpuproc reads {VERSION}")
    try:
        progress = Progress._make(state[name] for name in Progress._fields)
        progress = progress._replace(waiting=tuple(progress.waiting))
        difference, is_own = _difference(state, made), state["rank"] == rank
        is_sound = _is_sound(progress, samples)
    except (KeyError, TypeError, AttributeError):
        difference, is_own, is_sound = None, False, False
    if difference:
        raise UsageError(f"the state is of another loader: {difference}. {_AFRESH}")
    if not is_sound:
        raise UsageError("the state is damaged: its numbers are missing, or do not fit together")
    if ranks_differ and not is_own:
        return Progress(progress.epoch, replayed=progress.batches or progress.replayed)
    return progress


def _is_sound(progress: Progress, samples: int) -> bool:
    epoch, batches, given, place, waiting, replayed = progress
    numbers = epoch, batches, given, place, replayed, *waiting
    if not all(type(each) is int and 0 <= each < 1 << 64 for each in numbers):
        return False
    if replayed > (0 if place else samples):
        return False
    taken = given + len(waiting)
    is_rising = [*waiting, place] == sorted({*waiting, place})
    return is_rising and batches <= given and taken <= min(samples, place) and place < 1 << 62


def _difference(state: Mapping[str, Any], made: dict[str, Any]) -> str | None:
    if (old := state["inputs"]) != (new := made["inputs"]):
        return f"its inputs were {old}, and these are {new}"
    if (old := list(state["steps"])) != (new := made["steps"]):
        at = next(
            at for at, (one, other) in enumerate(zip([*old, ""], [*new, None], strict=False)) if one != other
        )
        was, now = (steps[at] if at < len(steps) else "no more steps" for steps in (old, new))
        return f"it had {was} where this one has {now}"
    for name, value in made["options"].items():
        if (old := state["options"].get(name)) != value:
            return f"it had {name}={old}, and this one has {name}={value}"
    return None


def _inputs(found: Numbered) -> str:
    """The folder that they all lie in does not count, since a data set may be moved between two runs."""
    paths, samples = main_paths(found.samples), found.samples
    folders = common_start([path.split("/")[:-1] for path in (min(paths), max(paths))])
    start = "".join(f"{folder}/" for folder in folders)
    names = "\0".join(["", *paths]).replace(f"\0{start}", "\0")
    sizes = None if samples.entries is None else samples.entries.table[:, SIZE]
    arrays = [each for each in (sizes, found.places) if each is not None]
    digest = _digest(np.frombuffer(names.encode(errors="surrogateescape"), np.uint8), *arrays)
    return f"{len(paths):,} samples from {paths[0].removeprefix(start)!a} on (names {digest})"


def _steps(steps: Sequence[Step]) -> list[str]:
    """A compound step is followed by its own, and says how many each of its parts has."""
    texts = []
    for step in flattened(steps):
        ((_, options),) = recipe_of([step], {})["steps"]
        if isinstance(step, Compound):
            options = {"p": options.get("p"), "parts": list(map(len, step.parts))}
        listed = ", ".join(f"{name}={value!r}" for name, value in options.items() if value is not None)
        texts.append(f"{type(step).__name__}({listed})")
    return texts


def _digest(*arrays: Array) -> str:
    return hashlib.sha256(b"".join(each.tobytes() for each in arrays)).hexdigest()[:12]
