"""A recipe is the steps and options that decide a run's outputs, as plain JSON values.

It is stored with the outputs, so that a later run can tell whether it would make the same ones.
"""

import json
from typing import Any

from gpuproc.core.options import flag_for

# {"steps": [[name, {option: value}], ...], "options": {option: value}}. Default values are left out, so a
# release that adds an option still recognises older records.
Recipe = dict[str, Any]
# Among the options, where the list of inputs decides the random draws. It has no flag.
INPUTS = "the list of inputs"


def as_json(record: Any) -> str:
    return json.dumps(record, sort_keys=True, separators=(",", ":"))


def difference(old: Recipe, new: Recipe) -> str:
    """Such as "resize with --shorter 256, and this run has --shorter 224"."""
    before, now = (" + ".join(name for name, _ in recipe["steps"]) for recipe in (old, new))
    if before != now:
        return f"{before}, and this run is {now}"
    pairs = [(name, was, own) for (name, was), (_, own) in zip(old["steps"], new["steps"], strict=True)]
    name, was, own = next(
        (pair for pair in pairs if pair[1] != pair[2]), (before, old["options"], new["options"])
    )
    changed = sorted(key for key in was | own if was.get(key) != own.get(key))
    return f"{name} with {_flags(was, changed)}, and this run has {_flags(own, changed)}"


def _flags(options: dict[str, Any], names: list[str]) -> str:
    return ", ".join(_flag(name if name == INPUTS else flag_for(name), options.get(name)) for name in names)


def _flag(flag: str, value: Any) -> str:
    if value is None:
        return f"no {flag}"
    if isinstance(value, list):
        value = ("x" if flag == "--size" else ",").join(map(str, value))
    return flag if value is True else f"{flag} {value}"
