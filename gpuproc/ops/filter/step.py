"""Correlation with a kernel or a bank of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from gpuproc.choices import REDUCTIONS
from gpuproc.core.errors import InputError, UsageError
from gpuproc.core.spec import Array, Spec
from gpuproc.cuda.image import DeviceImage
from gpuproc.cuda.lane import Lane
from gpuproc.ops.base import Call, Operation, Outcome, group_indices
from gpuproc.ops.border import border_code
from gpuproc.ops.elements import check_element_type
from gpuproc.ops.filter import cuda as filter_cuda
from gpuproc.ops.filter.cuda import FLOAT32, FLOAT64, PASS
from gpuproc.ops.filter.taps import FLOAT32_MAX, as_bank, as_kernel, factors

# filter.cu counts along a row or a column in 32 bits, reflections included.
_MAX_LINE = 1 << 29


class Pass(NamedTuple):
    """One sweep over an image. A kernel takes one, or two when it is separated."""

    taps: Array
    border_value: float


@dataclass(frozen=True, eq=False)
class Filter(Operation):
    """Correlate each channel with a kernel anchored at `side // 2`, or with each kernel of a bank."""

    kernel: Array | Mapping[str, Array]
    separable: bool = False
    border: str = "reflect101"
    border_value: float = 0
    reduce: str | None = None
    keep_type: bool = False
    _passes: list[tuple[Pass, ...]] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        border_code(self.border)
        if not isinstance(self.border_value, Real) or not abs(self.border_value) <= FLOAT32_MAX:
            raise UsageError(f"the border value must be finite and fit float32; got {self.border_value!r}")
        if self.border_value and self.border != "constant":
            raise UsageError(f"a border value needs the constant border, not {self.border}")
        if self.reduce is not None and self.reduce not in REDUCTIONS:
            raise UsageError(f"unknown reduction {self.reduce!r}; choose from {', '.join(REDUCTIONS)}")
        if self.reduce and not isinstance(self.kernel, Mapping):
            raise UsageError(f"{self.reduce} reduces a bank's responses, and this is a single kernel")
        if self.reduce == "argmax" and self.keep_type:
            raise UsageError("argmax gives the kernels' indices, so it cannot keep the input's type")
        kernel = as_bank(self.kernel) if isinstance(self.kernel, Mapping) else as_kernel(self.kernel)
        named = kernel if isinstance(kernel, dict) else {"the kernel": kernel}
        object.__setattr__(self, "kernel", kernel)
        object.__setattr__(self, "_passes", [self._split(name, taps) for name, taps in named.items()])

    def _split(self, name: str, taps: Array) -> tuple[Pass, ...]:
        value = float(self.border_value)
        if not self.separable:
            return (Pass(taps, value),)
        if (pair := factors(taps)) is None:
            raise UsageError(f"{name} is not separable: it is not a column times a row, to 7 digits")
        row, column = pair
        # Above and below the image, the first pass would have filtered the constant too.
        return Pass(row, value), Pass(column, value * float(row.sum()))

    @cached_property
    def suffixes(self) -> tuple[str, ...]:
        if isinstance(self.kernel, Mapping) and not self.reduce:
            return tuple(f"_{name}" for name in self.kernel)
        return ("",)

    @property
    def extension(self) -> str | None:
        return ".png" if self.reduce == "argmax" else None if self.keep_type else ".tif"

    @property
    def blends(self) -> bool:
        return True

    def outputs(self, source: Spec, companion: Spec | None = None) -> list[Spec]:
        check_element_type("filter", source)
        if max(source.width * source.channels, source.height) > _MAX_LINE:
            raise InputError(f"filter takes rows and columns of up to {_MAX_LINE:,} values; this is {source}")
        return [_retyped(source, self._output_type(source.dtype))] * len(self.suffixes)

    def _output_type(self, source: np.dtype[Any]) -> np.dtype[Any]:
        if self.reduce == "argmax":
            return np.dtype(np.uint8 if len(self._passes) <= 256 else np.uint16)
        return source if self.keep_type else FLOAT32

    def scratch_bytes(self, source: Spec) -> int:
        real = _real_type(source.dtype)
        working_images = bool(self.separable) + bool(self.reduce)
        return self._table_bytes[real] + working_images * _retyped(source, real).device_bytes

    @cached_property
    def _table_bytes(self) -> dict[np.dtype[Any], int]:
        return {
            real: sum(filter_cuda.packed_bytes(taps, real) for passes in self._passes for taps, _ in passes)
            for real in (FLOAT32, FLOAT64)
        }

    def cpu(self, image: Array, companion: Array | None = None) -> Outcome[Array]:
        from gpuproc.ops.filter import cpu as filter_cpu

        source = np.ascontiguousarray(image, _real_type(image.dtype))

        def responses() -> Iterator[Array]:
            for passes in self._passes:
                response = source
                for taps, border_value in passes:
                    response = filter_cpu.correlate(response, taps, self.border, border_value)
                yield response

        results = [filter_cpu.reduce(responses(), self.reduce)] if self.reduce else responses()
        return Outcome([filter_cpu.narrow(result, self._output_type(image.dtype)) for result in results])

    def cuda(self, lane: Lane, calls: Sequence[Call[Self]]) -> list[Outcome[DeviceImage]]:
        outcomes = [Outcome([lane.image(spec) for spec in self.outputs(call.image.spec)]) for call in calls]
        for real, indices in group_indices(_real_type(call.image.dtype) for call in calls).items():
            self._queue(lane, real, [calls[i].image for i in indices], [outcomes[i].images for i in indices])
        return outcomes

    def _queue(
        self, lane: Lane, real: np.dtype[Any], sources: list[DeviceImage], outputs: list[list[DeviceImage]]
    ) -> None:
        def working_images() -> list[DeviceImage]:
            return [lane.image(_retyped(source.spec, real)) for source in sources]

        packed = [filter_cuda.pack(taps, real) for passes in self._passes for taps, _ in passes]
        table = lane.upload(np.concatenate(packed))
        between = working_images() if self.separable else []
        bests = working_images() if self.reduce else None
        border, address = border_code(self.border), table.ptr
        for index, passes in enumerate(self._passes):
            targets = [images[0 if self.reduce else index] for images in outputs]
            route = [sources, between, targets] if self.separable else [sources, targets]
            for step, (taps, border_value) in enumerate(passes):
                reduction = filter_cuda.reduction_code(self.reduce if route[step + 1] is targets else None)
                height, width = taps.shape
                settings = np.array([(address, border_value, width, height, border, reduction, index)], PASS)
                filter_cuda.queue_pass(lane, real, route[step], route[step + 1], bests, settings)
                address += filter_cuda.packed_bytes(taps, real)


def _real_type(source: np.dtype[Any]) -> np.dtype[Any]:
    """The narrowest float that holds every value of the source exactly."""
    return FLOAT32 if source.itemsize < 4 or source == FLOAT32 else FLOAT64


def _retyped(spec: Spec, dtype: np.dtype[Any]) -> Spec:
    return Spec(spec.width, spec.height, spec.channels, dtype)
