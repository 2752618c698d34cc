"""What the declarations promise: checks, and functions that agree with their steps."""

import inspect
import math
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import pytest

import gpuproc
from gpuproc.core.exports import operations
from gpuproc.core.options import REQUIRED, Options, declared, option


@dataclass(frozen=True)
class Sample(Options):
    count: int = option(1, minimum=1, maximum=9)
    gain: "float | None" = option(None, positive=True)  # noqa: RUF009
    level: float = option(0, maximum=5, noun="the level")
    fill: float = option(0, nan=True, needs=("mode", "pad"))
    mode: str = option("cut", choices=("cut", "pad"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"count": 0}, "count must be a whole number from 1 to 9; got 0"),
        ({"count": 2.0}, "count must be a whole number from 1 to 9; got 2.0"),
        ({"count": None}, "count must be a whole number from 1 to 9; got None"),
        ({"gain": 0}, "gain must be positive and finite; got 0"),
        ({"gain": math.inf}, "gain must be positive and finite; got inf"),
        ({"gain": "2"}, "gain must be a number; got '2'"),
        ({"gain": 10**400}, "gain is too large"),
        ({"level": 6}, "the level must be a number up to 5; got 6"),
        ({"level": math.nan}, "the level must be a number up to 5; got nan"),
        ({"fill": 1}, "fill needs mode='pad'"),
        ({"mode": "wrap"}, "unknown mode 'wrap': choose from cut, pad"),
        ({"mode": np.arange(2)}, "unknown mode array([0, 1]): choose from cut, pad"),
    ],
)
def test_a_bad_value_is_named_with_what_is_expected(given, message):
    with pytest.raises(gpuproc.UsageError) as caught:
        Sample(**given)
    assert str(caught.value) == message


def test_bounds_are_inclusive_and_numpys_numbers_count():
    sample = Sample(np.uint8(9), np.float32(0.5), -math.inf, math.nan, "pad")
    assert (sample.count, sample.gain, sample.level) == (9, 0.5, -math.inf)


@pytest.mark.parametrize("name", operations())
def test_a_function_has_the_declared_defaults(name):
    options = declared(import_module(f"{operations()[name]}.options").COMMAND.options)
    parameters = inspect.signature(getattr(gpuproc, name)).parameters
    defaults = {key: each.default for key, each in options.items() if each.default is not REQUIRED}
    # These functions require what a chain can hand on to their steps.
    if handed_on := {"reproject": "calibration", "match": "right"}.get(name):
        defaults[handed_on] = inspect.Parameter.empty
    found = {key: each.default for key, each in parameters.items() if key in defaults}
    assert found
    assert found.items() <= defaults.items()
