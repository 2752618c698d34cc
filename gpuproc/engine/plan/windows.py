"""A large image that the chain starts by cutting up is planned as several samples, one for each window."""

from collections.abc import Iterator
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
        others = replace(options, frame=None, bands=None)
        sizes = {each: _spec_of(each, others) for each in sample if each is not main and _follows(each)}
    except (InputError, MemoryError):
        return []
    try:
        alike = {main, *_of_that_size(sizes, whole)}
        windows = step.windows(whole, (pieces.width, pieces.height), most // 8, most)
    except InputError as error:
        refused = main._replace(role=main.role._replace(refusal=Cause.of(error)))
        # An image within the limit is read whole, and its members may then turn out to fit.
        is_lost = whole.pixels > settings.max_pixels
        return [tuple(refused if each is main else each for each in sample)] if is_lost else []
    return [
        tuple(_within(each, window, whole) if each in alike else each for each in sample)
        for window in windows
    ]


def _follows(member: Member) -> bool:
    return member.role.need is None and (member.role.kind is None or member.role.kind.is_image)


def _of_that_size(sizes: dict[Member, Spec], whole: Spec) -> Iterator[Member]:
    for member, spec in sizes.items():
        if spec.shape[:2] == whole.shape[:2]:
            yield member
        elif not member.role.may_be_copied:
            raise other_size(member, spec, whole)


def _spec_of(member: Member, options: ReadOptions) -> Spec:
    unlimited = replace(_for(member, options), max_pixels=MAX_SIDE**2, mark_holes=False)
    return ImageFile.open(member.path, unlimited, member.entry).header.spec


def _for(member: Member, options: ReadOptions) -> ReadOptions:
    return options if member.frame is None else replace(options, frame=member.frame)


def _within(member: Member, window: Rectangle, whole: Spec) -> Member:
    return member._replace(
        role=member.role._replace(window=(window, (whole.width, whole.height)), is_shared=False)
    )
