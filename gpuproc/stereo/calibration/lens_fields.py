"""A lens from the fields of a raw calibration: its camera matrix, its model and its distortion."""

from gpuproc.core.errors import InputError
from gpuproc.stereo.calibration.fields import Fields
from gpuproc.stereo.calibration.lenses import MOST_COEFFICIENTS, Lens
from gpuproc.stereo.calibration.numbers import quote

PINHOLE, FISHEYE = "pinhole", "fisheye"

_MODELS = {
    **dict.fromkeys(
        (PINHOLE, "plumb_bob", "rational_polynomial", "radtan", "radial-tangential", "none"), PINHOLE
    ),
    **dict.fromkeys((FISHEYE, "equidistant", "equi", "kannala_brandt"), FISHEYE),
}
_PINHOLE_COUNTS = 0, 4, 5, 8, 12, 14


def stated_model(fields: Fields) -> str | None:
    if fields.has("xi") or fields.has("xi1"):  # OpenCV's omnidir has a pinhole's other names.
        return "omni"
    if (model := fields.word("distortion_model")) not in (None, "", "empty"):  # Simulators leave it blank.
        return model
    if fields.has("fisheye_model"):  # As OpenCV's tutorial writes it.
        return FISHEYE if fields.number("fisheye_model") else PINHOLE
    # These may also name the camera's make, or a projection that goes with either distortion.
    words = fields.word("camera_model"), fields.word("model")
    return next((word for word in words if word and _MODELS.get(word) == FISHEYE), None)


def lens_of(fields: Fields, intrinsics: list[float], name: str, model: str | None, given: str | None) -> Lens:
    """`name` is the field of the distortion. The file states `model`, and the user `given`."""
    if model is not None and model not in _MODELS:
        raise _unknown(model)
    if model and given and _MODELS[model] != given:
        raise InputError(f"says that the lens is {model}, and --lens says {given}")
    distortion = fields.vector(name) if model != "none" else []
    model = _MODELS[model] if model else given or _model_of(fields, name, distortion)
    if model == FISHEYE and (len(distortion) < 4 or any(distortion[4:])):
        raise InputError(f"{name} holds {len(distortion)} coefficients, and a fisheye lens has 4")
    if model == PINHOLE and len(distortion) not in _PINHOLE_COUNTS:
        raise InputError(f"{name} holds {len(distortion)} coefficients, and a pinhole lens has 4, 5, 8 or 12")
    if any(distortion[MOST_COEFFICIENTS:]):
        raise _unknown("tilted sensor")
    return checked_lens(
        intrinsics, distortion[: 4 if model == FISHEYE else MOST_COEFFICIENTS], model == FISHEYE
    )


def checked_lens(intrinsics: list[float], distortion: list[float], is_fisheye: bool = False) -> Lens:
    fx, fy, cx, cy = intrinsics
    if min(fx, fy) <= 0:
        raise InputError(f"a focal length is {min(fx, fy):g}, and must be positive")
    return Lens(fx, fy, cx, cy, tuple(distortion), is_fisheye)


def _unknown(model: str) -> InputError:
    return InputError(
        f"the lens model {quote(model)} is unknown: calibrate as a pinhole with radial-tangential distortion"
        " (radtan, plumb_bob), or as an equidistant fisheye",
        kind="unsupported",
    )


def _model_of(fields: Fields, name: str, distortion: list[float]) -> str:
    """Four coefficients may be either model's. OpenCV gives a pinhole's as a row, and p1 and p2 are small."""
    if len(distortion) != 4:
        return PINHOLE
    is_row = fields.has(f"{name}.rows") and fields.number(f"{name}.rows") == 1
    if max(map(abs, distortion[2:])) < 0.01 and (is_row or distortion[0] < -0.1):
        return PINHOLE
    raise InputError(
        f"the 4 coefficients of {name} may be those of a pinhole or of a fisheye lens: add the line"
        ' distortion_model: "pinhole" or "fisheye" to it, or give rectify --lens'
    )


def intrinsics_of(fields: Fields, name: str) -> list[float]:
    """fx, fy, cx and cy. A skew is left out, as it is in OpenCV's maps."""
    fx, _, cx, below, fy, cy, *last_row = fields.matrix(name, 3, 3)
    if below or last_row != [0, 0, 1]:
        hint = ": it is transposed" if cx == cy == 0 else ""
        raise InputError(f"{name} is not of the form [fx 0 cx; 0 fy cy; 0 0 1]{hint}")
    return [fx, fy, cx, cy]


def listed_lens(fields: Fields, prefix: str, name: str, given: str | None) -> Lens:
    """As Kalibr and EuRoC write it."""
    if (camera := fields.word(f"{prefix}camera_model")) not in (None, PINHOLE):
        raise _unknown(str(camera))
    model = fields.word(f"{prefix}distortion_model")
    return lens_of(fields, fields.numbers(f"{prefix}intrinsics", 4), prefix + name, model, given)
