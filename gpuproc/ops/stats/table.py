"""stats' findings as text, CSV and JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuproc.ops.measure.printing import csv_line, path_cell, quantity, shortest
from gpuproc.ops.pixels.elements import whole_range
from gpuproc.ops.stats.findings import COLORS, BatchStats, Bins, ChannelStats, ImageStats, PooledStats

_FIELDS = ("count", "min", "max", "mean", "std")
_COMMONEST = 5


@dataclass(frozen=True, slots=True)
class StatsTable:
    as_csv: bool
    summarizes: bool
    bins: int

    def heading(self) -> list[str]:
        columns = ["input", "width", "height", "type", "channel", *_FIELDS]
        return [",".join(columns + [f"bin_{bin}" for bin in range(self.bins)])] if self.as_csv else []

    def lines(self, path: str, finding: ImageStats) -> Iterator[str]:
        if self.as_csv:
            yield from _csv_lines([path_cell(path), finding.width, finding.height, finding.type], finding)
            return
        kind = f"{finding.width} x {finding.height} {finding.type} {COLORS[len(finding)]}"
        figures = [f"{name} {' '.join(_text(each, name) for each in finding.channels)}" for name in _FIELDS]
        yield f"{path}: {kind}, {', '.join(figures)}"
        if finding.bins and not self.summarizes:
            yield from _histogram_lines(finding.channels, finding.bins)

    def fields(self, finding: ImageStats | None) -> dict[str, Any]:
        if finding is None:
            return dict.fromkeys(("width", "height", "type", "channels"))
        size = {"width": finding.width, "height": finding.height}
        return size | {"type": finding.type, "channels": _json_channels(finding.channels)}

    def summary_lines(self, summary: BatchStats) -> Iterator[str]:
        pools = sorted(summary.types.items())
        if self.as_csv:
            for name, pool in pools:
                yield from _csv_lines([None, None, None, name], pool.channels)
            return
        yield f"summary: {_files(summary.files)}"
        if summary.files:
            yield f"sizes: {_sizes(summary.sizes)}"
            yield f"formats: {_counts(_commonest_first(summary.formats))}"
        for name, pool in pools:
            yield f"{name}: {_files(pool.files)}: {_counts(pool.colors.items())}"
            yield from _pool_lines(name, pool)

    def summary_fields(self, summary: BatchStats) -> dict[str, Any]:
        return {
            "files": summary.files,
            "channels": None if summary.channels is None else _json_channels(summary.channels),
            "types": {
                name: {"files": pool.files, "colors": pool.colors, "channels": _json_channels(pool.channels)}
                for name, pool in sorted(summary.types.items())
            },
            "sizes": {
                f"{width}x{height}": files for (width, height), files in _commonest_first(summary.sizes)
            },
            "formats": dict(_commonest_first(summary.formats)),
        }


def _json_channels(channels: Iterable[ChannelStats]) -> list[dict[str, Any]]:
    return [
        {name: shortest(getattr(channel, name)) for name in _FIELDS}
        | {"histogram": None if channel.histogram is None else channel.histogram.tolist()}
        for channel in channels
    ]


def _csv_lines(start: list[Any], channels: Sequence[ChannelStats]) -> Iterator[str]:
    for index, fields in enumerate(_json_channels(channels)):
        yield csv_line([*start, index, *map(fields.get, _FIELDS), *(fields["histogram"] or ())])


def _pool_lines(name: str, pool: PooledStats) -> Iterator[str]:
    channels = pool.channels
    rows = [[str(index), *(_text(each, field) for field in _FIELDS)] for index, each in enumerate(channels)]
    yield from _aligned([["channel", *_FIELDS], *rows])
    figures = [(each.mean, each.std) for each in channels]
    known = [(mean, std) for mean, std in figures if mean is not None and std is not None]
    if "int" in name and known == figures:
        low, high = (0, pool.white) if pool.white else whole_range(np.dtype(name))
        means = ", ".join(f"{(mean - low) / (high - low):.6g}" for mean, _ in known)
        stds = ", ".join(f"{std / (high - low):.6g}" for _, std in known)
        yield f"  from 0 to 1: mean=[{means}], std=[{stds}]"
    if pool.bins:
        yield from _histogram_lines(channels, pool.bins)


def _histogram_lines(channels: Sequence[ChannelStats], bins: Bins) -> Iterator[str]:
    """Empty bins are left out. Shares are of the channel's count."""
    counts, totals = np.array([each.histogram for each in channels]).T, [each.count for each in channels]
    labelled = [(_label(int(bin), bins), counts[bin]) for bin in np.flatnonzero(counts.any(axis=1))]
    if (outside := totals - counts.sum(axis=0)).any():
        labelled.append(("outside", outside))
    rows = [["value", *["count", "share"] * len(channels)]]
    for label, row in labelled:
        cells = [
            (str(count), f"{count / (total or 1):.3%}") for count, total in zip(row, totals, strict=True)
        ]
        rows.append([label, *(cell for pair in cells for cell in pair)])
    return _aligned(rows)


def _label(bin: int, bins: Bins) -> str:
    if not bins.whole:
        low, high = (bins.low + (bins.high - bins.low) * edge / bins.number for edge in (bin, bin + 1))
        return f"{low:.6g} to {high:.6g}"
    span = int(bins.high - bins.low)
    first, end = (int(bins.low) - (-span * edge // bins.number) for edge in (bin, bin + 1))
    return str(first) if end == first + 1 else f"{first} to {end - 1}"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    return ("".join(map(str.rjust, row, widths)) for row in rows)


def _text(channel: ChannelStats, name: str) -> str:
    value = getattr(channel, name)
    return "-" if value is None else f"{value:.9g}" if name in ("mean", "std") else str(shortest(value))


def _sizes(sizes: Counter[tuple[int, int]]) -> str:
    commonest = _commonest_first(sizes)[:_COMMONEST]
    text = _counts((f"{width} x {height}", files) for (width, height), files in commonest)
    if len(sizes) <= _COMMONEST:
        return text
    widths, heights = zip(*sizes, strict=True)
    ranges = f"widths {min(widths)} to {max(widths)}, heights {min(heights)} to {max(heights)}"
    return f"{text} and {len(sizes) - _COMMONEST:,} more; {ranges}"


def _commonest_first(counts: Counter[Any]) -> list[tuple[Any, int]]:
    """Ties are sorted by name, because the order of merging varies."""
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def _counts(items: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{name} ({files:,})" for name, files in items)


def _files(count: int) -> str:
    return quantity(count, "file", ",")
