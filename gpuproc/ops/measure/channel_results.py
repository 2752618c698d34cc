"""What a measuring function returns: a finding for each channel, fetched when it is first read."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from gpuproc.ops.step import Findings

Channel = TypeVar("Channel")


class ChannelResults(Generic[Channel]):
    _SHOWN: ClassVar[tuple[str, ...]]

    def __init__(self, findings: Callable[[], Findings]) -> None:
        self._findings = findings

    @cached_property
    def _channels(self) -> Sequence[Channel]:
        findings = self._findings()
        for warning in findings.warnings:
            warnings.warn(warning, RuntimeWarning, stacklevel=4)
        return findings.value

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the findings, so that a result can go to another process."""
        return {"_channels": self._channels}

    def __len__(self) -> int:
        return len(self._channels)

    def __getitem__(self, channel: int) -> Channel:
        return self._channels[channel]

    def __iter__(self) -> Iterator[Channel]:
        return iter(self._channels)

    def __repr__(self) -> str:
        fields = (f"{name}={getattr(self, name)}" for name in self._SHOWN)
        return f"{type(self).__name__}({', '.join(fields)})"


def by_channel(name: str) -> Any:
    """A property with one field of the only channel, or a tuple of every channel's."""

    def read(results: ChannelResults[Any]) -> Any:
        values = tuple(getattr(channel, name) for channel in results._channels)
        return values[0] if len(values) == 1 else values

    return property(read)
