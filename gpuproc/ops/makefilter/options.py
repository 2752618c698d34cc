"""The options of makefilter. Which parameters a kind takes, and their defaults, are in formulas.py."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpuproc.choices import FILTER_KINDS, NORMALIZATIONS
from gpuproc.core.options import REQUIRED, Command, Options, Syntax, option

# Between these, no tap overflows float32.
_LEAST, _GREATEST = 1e-6, 1e9


def _parse_numbers(text: str) -> float | list[float]:
    numbers = [float(word) for word in text.split(",")]
    return numbers if len(numbers) > 1 else numbers[0]


_NUMBERS = Syntax(_parse_numbers, "a number or a comma list of numbers")
_SIZES = _NUMBERS._replace(parse=lambda text: text if text == "auto" else _parse_numbers(text))


def _parameter(help: str, minimum: float = -_GREATEST, syntax: Syntax = _NUMBERS) -> Any:
    return option(None, help, metavar="N[,N...]", minimum=minimum, maximum=_GREATEST, syntax=syntax)


@dataclass
class Parameters:
    """The type and bounds are those of one value. Each parameter may also be a list of them."""

    sigma: float | None = _parameter("Standard deviation, in pixels.", _LEAST)
    sigma2: float | None = _parameter("The wide Gaussian's sigma. Default: 1.6 sigma.", _LEAST)
    coeff: float | None = _parameter("The centre tap. Default: that of unit area.")
    max_half: int | None = _parameter("The most taps on each side of the centre.", 0)
    threshold: float | None = _parameter(
        "Cut where taps fall to this per cent of the centre. Default: 1.", _LEAST
    )
    half: int | None = _parameter("Taps on each side of the centre. Default: from sigma.", 0)
    major: float | None = _parameter("The envelope's sigma along the wave.", _LEAST)
    minor: float | None = _parameter("The envelope's sigma across the wave.", _LEAST)
    period: float | None = _parameter("Wavelength, in pixels.", _LEAST)
    phase: float | None = _parameter("The wave's phase, in degrees. Default: 0.")
    theta: float | None = _parameter("Orientation, in degrees. Default: 0.")
    size: int | None = _parameter("Taps on a side. Default for gabor: auto.", 0, _SIZES)
    div: float | None = _parameter("The wavelength is 2 size / div.", _LEAST)
    gamma: float | None = _parameter("The envelope's aspect ratio. Default: 0.3.")

    def value(self) -> dict[str, Any]:
        return vars(self)


@dataclass(frozen=True, eq=False)
class MakeFilterOptions(Options):
    kind: str = option(
        REQUIRED,
        "The kind of filter.",
        metavar="KIND",
        choices=FILTER_KINDS,
        noun="kind of filter",
        positional=True,
    )
    parameters: Mapping[str, Any] = option(REQUIRED, flags=Parameters)
    normalize: str | None = option(
        None, "Scale each kernel to a sum or a norm of 1.", choices=NORMALIZATIONS, noun="normalization"
    )


@dataclass
class _Extras:
    output: str | None = option(
        None, "A .npy, .csv, .tif or .pfm file; .npz for a bank.", metavar="FILE", short="-o"
    )
    preview: str | None = option(None, "Draw a labelled contact sheet, such as sheet.png.", metavar="FILE")
    overwrite: bool = option(False, "Replace files that exist.")
    skip_existing: bool = option(False, "Leave files that exist as they are.")
    device: str | None = option(None, "auto (the default), cuda, cuda:N or cpu.", metavar="DEVICE")
    quiet: bool = option(False, "Say nothing on stderr but errors.", short="-q")


COMMAND = Command(
    MakeFilterOptions,
    """Make a filter kernel or a bank of them.

    Kernels are float32, and are printed unless -o is given.

    \b
    KIND               needs                    also takes
    gaussian (1-D)     --sigma                  --coeff --max-half --threshold
    dog                --sigma                  --theta --half
    gabor              --major --minor --period --phase --theta --size
    hmax               --size --div             --gamma --theta
    diff-of-gaussians  --sigma                  --sigma2
    hmax-s1            nothing: the 64 kernels of HMAX's first layer

    dog is not a difference of Gaussians: it is the second derivative of one, along --theta. For a
    difference, use diff-of-gaussians.

    A comma list makes a bank, with a kernel for every combination of the values.
    """,
    examples=(
        "gaussian --sigma 2 --normalize sum -o gaussian.npy",
        "gabor --major 3 --minor 2 --period 6 --theta 0,45,90,135 -o bank.npz",
    ),
    extras=_Extras,
    chains=False,
)
