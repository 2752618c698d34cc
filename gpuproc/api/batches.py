"""A data loader for training: normalised batches on the device, shuffled and shared among ranks."""

import copy
from collections.abc import Callable, Sequence
from functools import cache, partial
from numbers import Integral
from typing import Any, Literal, Self

from numpy.typing import ArrayLike

from gpuproc.core.errors import UsageError
from gpuproc.core.limits import MAX_PIXELS
from gpuproc.core.tensor_form import TensorForm
from gpuproc.engine.engine import default_workers
from gpuproc.engine.plan.planning import Paths, Selection
from gpuproc.engine.settings import Settings
from gpuproc.loader import state
from gpuproc.loader.batch import Collator, Minibatch
from gpuproc.loader.buckets import ToBucket
from gpuproc.loader.data_set import DataSet
from gpuproc.loader.epochs import Epochs
from gpuproc.loader.frameworks import distributed_ranks, import_torch, local_ranks
from gpuproc.loader.grouping import Grouping, Progress
from gpuproc.loader.labels import probabilities
from gpuproc.loader.locality import storage_of
from gpuproc.loader.mixing import without_mixing
from gpuproc.loader.passes import Pass
from gpuproc.loader.sampler import Sampler
from gpuproc.loader.steps import check_outputs, for_form, has_views
from gpuproc.ops.chains.chain import Chain, as_steps
from gpuproc.ops.step import Step
from gpuproc.samples.annotations import MIN_VISIBLE
from gpuproc.samples.requests import Members

_MOST = 2**64 - 1


class Batches:
    """What `gpuproc.batches` gives. Each loop over it is one epoch, and `epoch` is the number of the next.

    `paths` has the file for each index, and `skipped` has the cause for each one left out so far. `classes`
    has the name of each label, or is None if they have no names.
    """

    def __init__(
        self, epochs: Epochs, epoch: int, classes: list[str] | None, describe: Callable[[], dict[str, Any]]
    ) -> None:
        self.paths, self.skipped, self.epoch, self.classes = epochs.paths, epochs.skipped, epoch, classes
        self._epochs, self._describe = epochs, cache(describe)
        self._begun: Pass[Minibatch] | None = None
        self._loaded: Progress | None = None

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the next. If a loaded state lies within that epoch, the loop still goes on from it."""
        self.epoch, self._begun, self._epochs.progress = _whole("epoch", epoch, 0), None, None

    def __len__(self) -> int:
        """The batches of a whole epoch. A lone rank that skips files may have fewer."""
        return self._epochs.grouping.count(self._epochs.sampler.count)

    def __iter__(self) -> Pass[Minibatch]:
        """The next epoch, or the rest of one that `next` has begun or that a loaded state lies in."""
        with self._epochs.access.take():
            batches, self._begun = self._begun, None
            if batches is None:
                batches, self._loaded = self._epochs.batches(self._next_start()), None
                self.epoch += 1
            return batches

    def __next__(self) -> Minibatch:
        with self._epochs.access.take():
            batches = iter(self)
            batch, self._begun = next(batches), batches
            return batch

    def state_dict(self) -> dict[str, Any]:
        """Where the loader is, just after the last batch that it gave, as a little plain data."""
        progress = self._epochs.progress
        if progress is None or progress.epoch != self.epoch - 1:
            progress = self._next_start()
        return state.state_of(progress, self._epochs.sampler.rank, copy.deepcopy(self._describe()))

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Make the next loop give the batches that were still to come when `state_dict` was taken.

        `epoch` is then the number of that loop. Raises UsageError for the state of a loader that had other
        inputs, steps or options.
        """
        epochs = self._epochs
        ranks_differ = epochs.skips or epochs.grouping.buckets > 1
        rank, count = epochs.sampler.rank, epochs.sampler.count
        self._loaded = state.progress_in(state_dict, rank, self._describe(), count, ranks_differ)
        self.set_epoch(self._loaded.epoch)

    def _next_start(self) -> Progress:
        epoch = _whole("epoch", self.epoch, 0)
        return self._loaded if self._loaded and self._loaded.epoch == epoch else Progress(epoch)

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
    rank: int | Literal["auto"] = 0,
    world_size: int | Literal["auto"] = 1,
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
    labels: str | ArrayLike | None = None,
    members: Members | None = None,
    framework: str | None = None,
    buckets: Sequence[tuple[int, int]] | None = None,
    bucket_fit: str = "cover",
    repeats: int = 1,
    weights: str | ArrayLike | None = None,
    classes: Sequence[str] | None = None,
    mask_fill: int | None = None,
    min_visible: float = MIN_VISIBLE,
) -> Batches:
    """A loader of files, folders, archives or globs, whose `steps` must make all the images alike.

    Each loop over it is an epoch, from `epoch` on. A batch has `images`, one contiguous array that is the
    caller's to keep, and their `indices` in the loader's `paths`. A file in a list keeps its place there.
    Floats are (pixel / white - mean) / std, where white is 255 for 8 bits and 4095 for 12; uint8 keeps the
    pixels. `layout` is "nchw" or "nhwc". With framework="torch" a batch's arrays are PyTorch's tensors.

    `labels` is "folders", a field such as ".cls", a Parquet column, or a sequence. `members` adds other files
    to each sample, as in `gpuproc.run`, and a batch then has `masks`, `depths`, `disparities`, `pictures`,
    `data`, `boxes` and `box_labels`, or `members`. With `buckets`, a list of sizes, each image is fitted to
    the one nearest its shape, and a batch has one of those sizes.

    The order depends on `seed` and the epoch, and a random step also on the file's index. With `repeats`, a
    sample comes that many times with different draws. With `weights`, samples are drawn with replacement.
    Each `rank` of `world_size` gets as many batches; rank="auto" asks `torch.distributed`. A bad sample
    raises InputError, or with on_error="skip" draws a warning and is listed in the loader's `skipped`.

        with gpuproc.batches("train", steps, shuffle=True, labels="folders", framework="torch") as loader:
            for batch in loader:
                loss = cross_entropy(model(batch.images), batch.labels)
    """
    if "auto" in (rank, world_size):
        if rank not in ("auto", 0) or world_size not in ("auto", 1):
            raise UsageError('rank="auto" finds the world size too: leave the other of the two out')
        rank, world_size = distributed_ranks()
        workers = max(default_workers() // local_ranks(), 1) if workers is None else workers
    reading: dict[str, Any] = {
        "frame": frame,
        "bands": bands,
        "orient": orient,
        "strict": strict,
        "kind": kind,
    }
    reading |= {"mask_fill": mask_fill, "min_visible": min_visible}
    settings = Settings(device, workers, memory, codec, max_pixels, **reading)
    form, given = TensorForm(mean, std, dtype, layout), as_steps(steps)
    if on_error not in ("raise", "skip"):
        raise UsageError(f"on_error is raise or skip; got {on_error!r}")
    if framework not in (None, "torch"):
        raise UsageError(f'framework is None or "torch"; got {framework!r}. Other libraries take DLPack')
    if framework:
        import_torch()
    batch_size, world_size = _whole("batch_size", batch_size, 1), _whole("world_size", world_size, 1)
    seed, epoch = _whole("seed", seed, 0), _whole("epoch", epoch, 0)
    rank, repeats = _whole("rank", rank, 0, world_size - 1), _whole("repeats", repeats, 1, 1 << 20)
    shuffle, drop_last = bool(shuffle) or weights is not None, bool(drop_last)
    if repeats > 1 and not shuffle:
        raise UsageError("with repeats an epoch has only a part of the samples, so give shuffle=True")

    own_steps, mixing = without_mixing(given)
    own_steps, sizes = [for_form(step, form) for step in own_steps], None
    if buckets is not None:
        if has_views(own_steps):
            raise UsageError("buckets cannot go with Views: end each view with a step that fixes its size")
        own_steps.append(last := ToBucket.of(buckets, bucket_fit))
        sizes = list(last.sizes)
    chain = Chain(own_steps, kind)
    check_outputs(chain)
    chain.check_limit(max_pixels)

    selection = Selection(recursive, include, keep_repeats=True, all_frames=frame == "all")
    data = DataSet(paths, chain, selection, members, labels, classes, weights)
    found, samples = data.found, data.samples
    chances = None if weights is None else probabilities(weights, data.labels, found)
    storage = storage_of(samples, chances is not None) if shuffle else None
    sampler = Sampler(
        len(samples), shuffle, seed, rank, world_size, drop_last, found.places, repeats, chances, storage
    )
    if drop_last and sampler.count < batch_size:
        raise UsageError(f"drop_last leaves no batch of {batch_size:,}: a rank has {sampler.count:,} file(s)")
    columns = data.classes_to_mix(mixing, form) if mixing else 0
    epochs = Epochs(
        samples,
        own_steps,
        settings.anchored(),
        data.describer(storage, settings.min_visible),
        Grouping(batch_size, drop_last, len(sizes or [None])),
        Collator(data.contents, form, found.paths, sampler, kind, mixing, columns),
        framework,
        on_error == "skip",
    )
    options = {name: getattr(settings, name) for name in reading} | data.options
    options |= {"mean": form.mean.tolist(), "std": form.std.tolist(), "batch_size": batch_size}
    options |= {"shuffle": shuffle, "seed": seed, "world_size": world_size, "drop_last": drop_last}
    options |= {"repeats": repeats, "weights": chances, "buckets": sizes, "bucket_fit": sizes and bucket_fit}
    return Batches(epochs, epoch, data.labels.classes, partial(state.described, found, given, options))


def _whole(name: str, value: Any, least: int, most: int = _MOST) -> int:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        bounds = f"from {least} " + ("up, within 64 bits" if most == _MOST else f"to {most}")
        raise UsageError(f"{name} is a whole number {bounds}; got {value!r}")
    return int(value)
