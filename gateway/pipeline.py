"""From batches to summaries, for every node. The same for live ports and for files; it does no I/O."""

import difflib
import logging
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from edge.analyzer import Analyzer
from edge.batch import Batch, Channel
from edge.channels.roles import find_channel
from edge.machine import Machine
from edge.settings import Analysis
from edge.summary import Alarm, Summary
from edge.windows import Windows

log = logging.getLogger("lampyr.pipeline")

MAX_NODES = 256


@dataclass(eq=False)
class Pipeline:
    analysis: Analysis
    make_analyzer: Callable[[str], Analyzer]
    machines: Mapping[str, Machine] = field(default_factory=dict)  # by the names of their members
    nodes: dict[str, Windows] = field(default_factory=dict)
    _crowded: bool = False

    def add(self, batches: Iterable[Batch], now: float = math.nan) -> list[Summary]:
        summaries = []
        for batch in self._joined(batches) if self.machines else batches:
            if windows := self.windows(batch.node):
                summaries += windows.add(batch, now)
        return summaries

    def _joined(self, batches: Iterable[Batch]) -> list[Batch]:
        groups: dict[Machine | None, list[Batch]] = {}
        for batch in batches:
            groups.setdefault(self.machines.get(batch.node), []).append(batch)
        return [each for machine, own in groups.items() for each in ([machine.join(own)] if machine else own)]

    def windows(self, node: str) -> Windows | None:
        """None for a node past the limit."""
        if node not in self.nodes and len(self.nodes) < MAX_NODES:
            self.nodes[node] = Windows(self.make_analyzer(node), self.analysis.window)
        elif node not in self.nodes and not self._crowded:
            self._crowded = True
            log.warning(
                "There are more than the limit of %d nodes; %s and any later ones are not read",
                MAX_NODES,
                node,
            )
        return self.nodes.get(node)

    def tick(self, now: float) -> list[Summary]:
        return [summary for windows in self.nodes.values() for summary in windows.tick(now)]

    def close(self, now: float | None = None) -> list[Summary]:
        return [summary for windows in self.nodes.values() for summary in windows.close(now)]

    def alarms(self, wanted: Callable[[Alarm], bool]) -> list[Alarm]:
        return [alarm for windows in self.nodes.values() for alarm in windows.analyzer.alarms(wanted)]

    def complaints(self) -> list[str]:
        """What is wrong with the settings, in view of the channels seen so far."""
        rosters = [windows.analyzer.model.roster for windows in self.nodes.values()]
        channels = tuple(channel for roster in rosters for channel in roster.channels)
        found = [
            _no_such(name, channels)
            for name in self.analysis.named_channels
            if find_channel(channels, name) is None
        ]
        found += [
            _no_such(each.name, channels)
            for each in self.analysis.waveforms
            if not any(f"{each.name}.rms".casefold() in channel.name.casefold() for channel in channels)
        ]
        for rule in self.analysis.events:
            if (at := find_channel(channels, rule.channel)) is not None and (
                misfit := rule.misfit(channels[at])
            ):
                found.append(f"the event {rule.name} can never happen: {misfit}")
        if any(windows.analyzer.model.picker.too_many_labels for windows in self.nodes.values()):
            found.append(
                f"the label {self.analysis.label} has more than 64 values; name a channel that holds classes"
            )
        if any(roster.crowded for roster in rosters):
            found.append("a node has shown more than the limit of 512 channels; the later ones are not read")
        return found


def _no_such(name: str, channels: tuple[Channel, ...]) -> str:
    names = {channel.name.casefold(): channel.name for channel in channels}
    close = difflib.get_close_matches(name.casefold(), names, 1) or [
        each for each in names if name.casefold() in each
    ]
    if close:
        return f"no channel is named {name!r}; did you mean {names[close[0]]!r}?"
    listed = ", ".join(list(names.values())[:20]) + ", ..." * (len(names) > 20)
    return f"no channel is named {name!r}; there are {listed}"
