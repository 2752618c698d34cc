"""Describing a run's steps and options as a recipe."""

import hashlib
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np

from gpuproc.io.archives.contents import is_archive_name
from gpuproc.ops.step import Step
from gpuproc.resume.recipes import Recipe, as_json

# Declared types of the options that may name a file.
_PATH_TYPES = "PathLike", "Camera"
_MOST_VALUE_CHARACTERS = 80


def recipe_of(steps: Sequence[Step], options: dict[str, Any]) -> Recipe:
    """`options` are the run's, by the names of their flags. None stands for a default."""
    return {
        "steps": [[step.name, _options_of(step)] for step in steps],
        "options": {name: _plain(value) for name, value in options.items() if value is not None},
    }


def _options_of(step: Any) -> dict[str, Any]:
    options = {}
    for field in fields(step) if is_dataclass(step) else ():
        if not (field.init and field.compare):
            continue
        value = getattr(step, field.name)
        if isinstance(value, str | os.PathLike) and any(kind in str(field.type) for kind in _PATH_TYPES):
            options[field.name] = described_file(os.fspath(value))
        elif (plain := _plain(value)) != (MISSING if field.default is MISSING else _plain(field.default)):
            text = as_json(plain)
            options[field.name] = (
                plain if len(text) <= _MOST_VALUE_CHARACTERS else described_bytes(text.encode())
            )
    return options


def _plain(value: Any) -> Any:
    """Equal values give equal JSON, whether they came from the command line or from Python."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Real):
        number = float(value)
        return str(number) if not math.isfinite(number) else int(number) if number.is_integer() else number
    if isinstance(value, np.ndarray):
        return described_bytes(repr(value.shape).encode() + np.asarray(value, np.float64).tobytes())
    if isinstance(value, Mapping):
        return [[name, _plain(each)] for name, each in value.items()]
    if isinstance(value, Step):
        return [value.name, _options_of(value)]
    if is_dataclass(value):
        return getattr(value, "name", None) or _options_of(value)
    return list(map(_plain, value)) if isinstance(value, Iterable) else type(value).__name__


def described_file(path: str) -> str:
    """No whole path is stored: data sets are moved between runs, and shards are published."""
    if not os.path.isfile(path) or is_archive_name(path):
        return os.path.basename(os.path.abspath(path)) + "/"
    with open(path, "rb") as file:
        return f"(contents {hashlib.file_digest(file, 'sha256').hexdigest()[:12]})"


def described_bytes(data: bytes) -> str:
    return f"(contents {hashlib.sha256(data).hexdigest()[:12]})"
