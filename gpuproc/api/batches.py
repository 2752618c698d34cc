"""A data loader for training: normalised batches on the device, shuffled and shared among ranks."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal, Self

from numpy.typing import ArrayLike

from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.spec import ceil_div
from gpuproc.core.tensor_form import TensorForm
from gpuproc.engine.plan.planning import Paths, Selection, plan
from gpuproc.engine.settings import Settings
from gpuproc.loader.epochs import Epochs, Minibatch
from gpuproc.loader.numbering import numbered
from gpuproc.loader.passes import Pass
from gpuproc.loader.sampler import Sampler
from gpuproc.ops.chains.chain import Chain, as_steps
from gpuproc.ops.step import Step
from gpuproc.samples.blocks import Blocks
from gpuproc.samples.kinds import CLOUD

_MOST = 2**64 - 1


class Batches:
    """What `gpuproc.batches` gives. Each loop over it is one epoch, and `epoch` is the number of the next.

    `paths` has the file for each index, and `skipped` has the cause for each one left out so far.
    """

    def __init__(self, epochs: Epochs, epoch: int) -> None:
        self.paths, self.skipped, self.epoch = epochs.paths, epochs.skipped, epoch
        self._epochs = epochs
        self._begun: Pass[Minibatch] | None = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch, self._begun = _whole("epoch", epoch, 0), None

    def __len__(self) -> int:
        """The batches of an epoch. A lone rank that skips files may have fewer."""
        sampler, size = self._epochs.sampler, self._epochs.batch_size
        return sampler.share // size if sampler.drop_last else ceil_div(sampler.share, size)

    def __iter__(self) -> Pass[Minibatch]:
        """The next epoch, or the rest of one that `next` has begun."""
        with self._epochs.turns.take():
            batches, self._begun = self._begun, None
            if batches is None:
                batches = self._epochs.batches(_whole("epoch", self.epoch, 0))
                self.epoch += 1
            return batches

    def __next__(self) -> Minibatch:
        with self._epochs.turns.take():
            batches = iter(self)
            batch, self._begun = next(batches), batches
            return batch

    def close(self) -> None:
        """End the workers and give the memory back. Another loop would start them again."""
        self._epochs.close()
        self._begun = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def batches(
    paths: Paths,
    steps: Step | Sequence[Step] = (),
    batch_size: int = 256,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    dtype: Any = "float32",
    layout: str = "nchw",
    shuffle: bool = False,
    seed: int = 0,
    *,
    epoch: int = 0,
    rank: int = 0,
    world_size: int = 1,
    drop_last: bool = False,
    on_error: str = "raise",
    recursive: bool = False,
    include: str | Sequence[str] = (),
    device: str | None = None,
    workers: int | None = None,
    memory: int | None = None,
    codec: str = "auto",
    max_pixels: int = MAX_PIXELS,
    frame: int | Literal["all"] | None = None,
    bands: Sequence[int] | None = None,
    orient: bool = True,
    strict: bool = False,
    kind: str | None = None,
) -> Batches:
    """A loader of files, folders, archives or globs, whose `steps` must make all the images alike.

    Each loop over it is an epoch, from `epoch` on. A batch has `images`, one contiguous array that is the
    caller's to keep, and their `indices` in the loader's `paths`. A file in a list keeps its place there.
    Floats are (pixel / white - mean) / std, where white is 255 for 8 bits and 4095 for 12; uint8 keeps the
    pixels. `layout` is "nchw" or "nhwc".

    The order depends on `seed` and the epoch, and a random step also on the file's index. Each `rank` of
    `world_size` gets as many batches. A bad file raises InputError, or with on_error="skip" draws a warning
    and is listed in the loader's `skipped`.

        with gpuproc.batches(paths, steps, mean=0.45, std=0.225, shuffle=True) as loader:
            for batch in loader:
                images, targets = torch.from_dlpack(batch.images), labels[batch.indices]
    """
    settings = Settings(
        device,
        workers,
        memory,
        codec,
        max_pixels,
        frame=frame,
        bands=bands,
        orient=orient,
        strict=strict,
        kind=kind,
    )
    chain, form = Chain(steps := as_steps(steps), kind), TensorForm(mean, std, dtype, layout)
    if not chain.makes_one_image or chain.made.name == CLOUD:
        raise UsageError("batches needs steps that make one image of each input; for others use gpuproc.run")
    if on_error not in ("raise", "skip"):
        raise UsageError(f"on_error is raise or skip; got {on_error!r}")
    batch_size, world_size = _whole("batch_size", batch_size, 1), _whole("world_size", world_size, 1)
    seed, epoch, rank = (
        _whole("seed", seed, 0),
        _whole("epoch", epoch, 0),
        _whole("rank", rank, 0, world_size - 1),
    )
    chain.check_limit(max_pixels)
    selection = Selection(recursive, include, keep_repeats=True, all_frames=frame == "all")
    samples, names, places = numbered(paths, lambda inputs: plan(inputs, chain, None, selection).samples)
    sampler = Sampler(len(samples), bool(shuffle), seed, rank, world_size, bool(drop_last), places)
    if shuffle and samples.entries and samples.entries.needs_order:
        sampler.blocks = Blocks.of(samples)
    if drop_last and sampler.share < batch_size:
        raise UsageError(f"drop_last leaves no batch of {batch_size:,}: a rank has {sampler.share:,} file(s)")
    epochs = Epochs(samples, names, steps, settings.anchored(), sampler, form, batch_size, on_error == "skip")
    return Batches(epochs, epoch)


def _whole(name: str, value: Any, least: int, most: int = _MOST) -> int:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        bounds = f"from {least} " + ("up, within 64 bits" if most == _MOST else f"to {most}")
        raise UsageError(f"{name} is a whole number {bounds}; got {value!r}")
    return int(value)
