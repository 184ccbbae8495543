"""Turns the waveforms in a source's batches into ordinary channels, named waveform.feature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from edge.batch import MAX_WAVEFORMS, After, Batch, Channel, Samples
from edge.channels.roles import find_channel
from edge.machine import Machine
from edge.settings import Span, Waveform
from edge.waveforms.track import Track
from kernels.arrays import F64

_HOST = ""  # the node's own rows, among its waveforms


@dataclass(eq=False)
class _Node:
    machine: Machine
    tracks: dict[str, Track] = field(default_factory=dict)
    lines: int = 0
    broken: set[str] = field(default_factory=set)  # text columns whose last sample was missing


@dataclass(eq=False)
class WaveformStage:
    """A node's features are held beside its other readings, as a machine's members are. Other nodes pass through."""

    declared: Sequence[Waveform] = ()  # the columns that hold a sample in each row
    block: Span | None = None
    _nodes: dict[str, _Node] = field(default_factory=dict)

    def __call__(self, batches: Sequence[Batch], last: bool = False) -> list[Batch]:
        passed, parts = [], {name: list[Batch]() for name in self._nodes if last}
        for batch in batches:
            columns = {
                at: each
                for each in self.declared
                if (at := find_channel(batch.channels, each.name)) is not None
            }
            if not (columns or batch.samples or batch.node in self._nodes):
                passed.append(batch)
                continue
            node = self._nodes.get(batch.node) or self._nodes.setdefault(
                batch.node, _Node(Machine(batch.node, host=_HOST))
            )
            parts.setdefault(batch.node, []).extend(
                self._parts(node, _taken_out(batch, columns, node) if columns else batch)
            )
        for name, own in parts.items():
            own += [track.close() for track in self._nodes[name].tracks.values() if last]
            passed += [self._nodes[name].machine.join(own)] if own else []
        return passed

    def _parts(self, node: _Node, batch: Batch) -> Iterator[Batch]:
        rows = len(batch) if batch.channels else 0
        yield Batch(_HOST, batch.channels, batch.times[:rows], batch.values[:rows], batch.quality)
        for channel, rate_hz in dict.fromkeys((each.channel, each.rate_hz) for each in batch.samples):
            track = node.tracks.get(channel.name)
            if track is None and len(node.tracks) >= MAX_WAVEFORMS:
                continue
            if track is None or track.rate_hz != rate_hz:
                track = node.tracks[channel.name] = Track(channel.name, channel.unit, rate_hz, self.block)
            yield track.add(each for each in batch.samples if each.channel == channel)


def _taken_out(batch: Batch, columns: dict[int, Waveform], node: _Node) -> Batch:
    """The batch with these columns as samples. A missing value or a rejected line is a gap."""
    times, rate_hz = batch.times, next(iter(columns.values())).rate_hz
    if np.isnan(times).any():
        times = (node.lines + np.arange(len(batch))) / rate_hz
    samples = [
        piece
        for at, waveform in columns.items()
        for piece in _runs(batch.channels[at], waveform.rate_hz, batch, at, times, node)
    ]
    node.lines += len(batch)
    others = [at for at in range(len(batch.channels)) if at not in columns]
    channels = tuple(batch.channels[at] for at in others)
    return replace(
        batch, channels=channels, times=times, values=batch.values[:, others], samples=tuple(samples)
    )


def _runs(
    channel: Channel, rate_hz: float, batch: Batch, column: int, times: F64, node: _Node
) -> Iterator[Samples]:
    values = batch.values[:, column]
    missing = np.flatnonzero(np.isnan(values))
    gaps = {*batch.gaps, *missing.tolist(), *(missing + 1).tolist(), *[0] * (channel.name in node.broken)}
    for start, end in pairwise(sorted({0, *gaps, len(values)})):
        if not np.isnan(values[start]):
            after: After = "loss" if start in gaps else "samples"
            yield Samples(channel, rate_hz, values[start:end], float(times[end - 1]), after, times[start:end])
    (node.broken.add if len(values) in gaps else node.broken.discard)(channel.name)
