"""A large image that the chain starts by cutting up is planned as several samples, one for each window."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from gpuproc.codecs.base import ReadOptions
from gpuproc.codecs.image_file import ImageFile, pieces_of
from gpuproc.codecs.windows import may_have_pieces
from gpuproc.core.errors import Cause, InputError
from gpuproc.core.limits import MAX_SIDE
from gpuproc.core.spec import Rectangle, Spec
from gpuproc.engine.settings import Settings
from gpuproc.ops.step import Tiling
from gpuproc.samples.fitting import other_size
from gpuproc.samples.table import Member, Sample, Samples, main_of

# An image of up to this many bytes is read whole. A window may take as much, but usually takes an eighth.
_MOST_BYTES = 128 << 20
# With its parts and their encoded bytes, an image takes several times its own size.
_SHARE_OF_MEMORY = 10
# Enough to hide the waits of a network's storage.
_THREADS = 8


def by_windows(samples: Samples, step: Tiling, settings: Settings) -> Samples:
    """The windows depend on --memory and --max-pixels, and on nothing about the machine."""
    candidates = {at: each for at, each in enumerate(samples) if may_have_pieces(main_of(each).path)}
    with ThreadPoolExecutor(_THREADS) as pool:
        parts = dict(
            zip(candidates, pool.map(partial(_split, step, settings), candidates.values()), strict=True)
        )
    if not any(parts.values()):
        return samples
    return Samples.of(part for at, sample in enumerate(samples) for part in parts.get(at) or [sample])


def _split(step: Tiling, settings: Settings, sample: Sample) -> list[Sample]:
    """Empty for a sample that is read whole. A bad file then fails in its turn, with its cause."""
    main, options = main_of(sample), settings.read_options
    most_bytes = min(_MOST_BYTES, (settings.memory or 1 << 60) // _SHARE_OF_MEMORY)
    try:
        whole = _spec_of(main, options)
        most = min(most_bytes // whole.pixel_bytes, settings.max_pixels)
        if whole.pixels <= most or not (pieces := pieces_of(main.path, _for(main, options), main.entry)):
            return []
    except InputError as error:
        # In its turn a large file would fail for its size, and that would hide this cause.
        return [_refused(sample, error)] if _is_over_the_limit(main, options) else []
    except MemoryError:
        return []
    try:
        others = replace(options, frame=None, bands=None)
        alike = {main, *(each for each in sample if each is not main and _has_size(each, whole, others))}
        windows = step.windows(whole, (pieces.width, pieces.height), most // 8, most)
    except (InputError, MemoryError) as error:
        # An image within the limit is read whole, and its members may then turn out to fit.
        return [_refused(sample, error)] if whole.pixels > settings.max_pixels else []
    return [
        tuple(_within(each, window, whole) if each in alike else each for each in sample)
        for window in windows
    ]


def _refused(sample: Sample, error: InputError | MemoryError) -> Sample:
    main = main_of(sample)
    refused = main._replace(role=main.role._replace(refusal=Cause.of(error)))
    return tuple(refused if each is main else each for each in sample)


def _is_over_the_limit(member: Member, options: ReadOptions) -> bool:
    try:
        ImageFile.open(member.path, _for(member, options), member.entry)
    except InputError as error:
        return error.kind == "limit"
    return False


def _has_size(member: Member, whole: Spec, options: ReadOptions) -> bool:
    """Whether the member is an image of that size. Raises InputError if it has to be one, and is not."""
    role = member.role
    if role.need is not None or not (role.kind is None or role.kind.is_image):
        return False
    try:
        spec = _spec_of(member, options)
    except InputError as error:
        if role.may_be_copied:
            return False
        raise error.about(member.path) from None
    if spec.shape[:2] != whole.shape[:2] and not role.may_be_copied:
        raise other_size(member, spec, whole)
    return spec.shape[:2] == whole.shape[:2]


def _spec_of(member: Member, options: ReadOptions) -> Spec:
    unlimited = replace(_for(member, options), max_pixels=MAX_SIDE**2, mark_holes=False)
    return ImageFile.open(member.path, unlimited, member.entry).header.spec


def _for(member: Member, options: ReadOptions) -> ReadOptions:
    return options if member.frame is None else replace(options, frame=member.frame)


def _within(member: Member, window: Rectangle, whole: Spec) -> Member:
    return member._replace(
        role=member.role._replace(window=(window, (whole.width, whole.height)), is_shared=False)
    )
