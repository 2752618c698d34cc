"""What to use in place of a function, or of another library's transform, that was given as a step."""

from typing import Any, NoReturn

from gpuproc.core.errors import UsageError
from gpuproc.core.exports import public_names

_FLOATS = "nothing, since gpuproc.batches gives floats from 0 to 1"
# By the names of torchvision's and Albumentations' classes. Those that have one of our names are not listed.
_INSTEAD = {
    "Compose": "a list of gpuproc's steps",
    "Resize": "gpuproc.Resize(shorter=N, filter='bilinear'), or gpuproc.Resize((width, height), 'stretch')",
    "CenterCrop": "gpuproc.Crop((width, height))",
    "Pad": "gpuproc.Crop((width, height)) with the larger size",
    "Grayscale": "gpuproc.Convert(channels='gray')",
    "RGB": "gpuproc.Convert(channels='rgb')",
    "Normalize": "the options mean and std of gpuproc.batches",
    "OneOf": "gpuproc.RandomChoice",
    "SanitizeBoundingBoxes": "the option min_visible of gpuproc.batches",
    **dict.fromkeys(("RandomHorizontalFlip", "HorizontalFlip"), "gpuproc.RandomFlip"),
    **dict.fromkeys(("AutoAugment", "AugMix"), "gpuproc.RandAugment or gpuproc.TrivialAugmentWide"),
    **dict.fromkeys(("ToTensor", "ToTensorV2", "PILToTensor", "ToImage", "ToPureTensor"), _FLOATS),
    **dict.fromkeys(("ToDtype", "ConvertImageDtype"), "the option dtype of gpuproc.batches"),
}


def refuse_foreign(given: Any) -> NoReturn:
    """Raise the UsageError for something that is not a step."""
    ours = {name.lower(): name for name in public_names() if name[0].isupper()}
    name = getattr(given, "__name__", type(given).__name__)
    library = str(getattr(given, "__module__", "")).partition(".")[0]
    if library == "gpuproc" and name.lower() in ours:
        raise UsageError(f"{name} is not a step by itself: make one, as in gpuproc.{ours[name.lower()]}(...)")
    if not callable(given):
        raise UsageError(
            f"steps are operations, made from the step classes in gpuproc.__all__; got {given!r:.60}"
        )
    if instead := _INSTEAD.get(name) or (name in ours.values() and f"gpuproc.{name}"):
        raise UsageError(f"{name} of {library} cannot be a step, since steps are kernels: use {instead}")
    raise UsageError(
        f"{name} cannot be a step, since steps are kernels and run no Python: use the step classes in"
        " gpuproc.__all__, such as gpuproc.RandomResizedCrop, or call it on the images that you get"
    )
