"""The kinds of array that a batch can be made of, and the ranks of `torch.distributed`."""

import os
from importlib import import_module
from typing import Any

import numpy as np

from gpuproc.core.errors import UsageError
from gpuproc.core.spec import Array


class Framework:
    """With none, pixels are DeviceTensors on a GPU, and everything else is a NumPy array."""

    memory_errors: tuple[type[Exception], ...] = (MemoryError,)

    def shared(self, array: Any) -> Any:
        """The array, or a DeviceTensor, where it lies and with no copy."""
        return array

    def moved(self, array: Array) -> Any:
        """A small array, beside the images if the framework can have it there."""
        return array

    def split(self, arrays: list[Array]) -> list[Any]:
        """As `moved`, for many arrays that differ only in their length."""
        return arrays

    def soft_labels(self, labels: Array, classes: int, share: float) -> Any:
        """A row of probabilities for each label. It keeps `share`, and the label before gets the rest."""
        soft, rows = np.zeros((len(labels), classes), np.float32), np.arange(len(labels))
        soft[rows, labels] = share
        soft[rows, np.roll(labels, 1)] += np.float32(1 - share)
        return soft


class Torch(Framework):
    """`gpu` is the index of the loader's GPU, or None on the CPU."""

    def __init__(self, gpu: int | None) -> None:
        torch = import_torch()
        if gpu is not None and not torch.cuda.is_available():
            raise UsageError(
                'the loader runs on a GPU, and this PyTorch cannot use it: give device="cpu", or install a'
                " build of PyTorch for CUDA"
            )
        self._device = "cpu" if gpu is None else f"cuda:{gpu}"
        self.memory_errors = MemoryError, torch.cuda.OutOfMemoryError

    def shared(self, array: Any) -> Any:
        torch = import_torch()
        return torch.from_numpy(array) if isinstance(array, np.ndarray) else torch.from_dlpack(array)

    def moved(self, array: Array) -> Any:
        # A blocking copy would wait for the training step that is still running.
        return self.shared(array).to(self._device, non_blocking=True)

    def split(self, arrays: list[Array]) -> list[Any]:
        return list(self.moved(np.concatenate(arrays)).split(list(map(len, arrays))))

    def soft_labels(self, labels: Array, classes: int, share: float) -> Any:
        """Only the labels cross the bus. A copy of all the rows would be large enough to block."""
        torch, columns = import_torch(), self.moved(labels)[:, None]
        soft = torch.zeros((len(labels), classes), dtype=torch.float32, device=self._device)
        soft.scatter_(1, columns, share)
        return soft.scatter_add_(1, columns.roll(1, 0), soft.new_full((len(labels), 1), 1 - share))


def import_torch(option: str = 'framework="torch"') -> Any:
    try:
        return import_module("torch")
    except ImportError:
        raise UsageError(f"{option} needs PyTorch: see https://pytorch.org/get-started") from None


def distributed_ranks() -> tuple[int, int]:
    """This process's rank and the world size. A program that was started alone is rank 0 of 1."""
    distributed = import_torch('rank="auto"').distributed
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise UsageError(
            'this is one of several processes, and rank="auto" finds no process group: call'
            " torch.distributed.init_process_group before you make the loader"
        )
    return 0, 1


def local_ranks() -> int:
    """How many processes `torchrun` has started on this machine."""
    count = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(int(count), 1) if count.isdecimal() else 1
