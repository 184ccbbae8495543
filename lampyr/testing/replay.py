"""Recordings as scenarios, read as `lampyr analyze` reads them."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random

from edge.batch import MAX_WORDS
from edge.channels.roster import Roster
from edge.pace import Pace
from firmware_sim import Channel, Scenario
from firmware_sim.scenario import Value
from gateway.sources.recording import read_recording


def replay(path: Path | str) -> Scenario:
    """A table or a serial log, for a device of any format. Its rate is that of its dates, or else 1 Hz."""
    first, *others = replay_all(Path(path))
    if others:
        raise ValueError(f"{path} holds {1 + len(others)} nodes; replay_all gives a scenario for each")
    return first


def replay_all(path: Path) -> list[Scenario]:
    nodes: dict[str, tuple[Roster, Pace]] = {}
    for batch in filter(len, read_recording(path)):  # a channel or a word may first come on the last line
        roster, pace = nodes.setdefault(batch.node, (Roster(), Pace()))
        roster.arrange(batch)
        pace.follow(batch.times)
    return [
        Scenario(
            node,
            [Channel(each.name, each.unit, "d", words=each.words[:MAX_WORDS]) for each in roster.channels],
            partial(_rows, path, node, roster),
            1 if math.isnan(pace.period) else 1 / pace.period,
        )
        for node, (roster, pace) in nodes.items()
    ]


def _rows(path: Path, node: str, roster: Roster, _: Random) -> Iterator[list[Value]]:
    for batch in read_recording(path):
        for row in roster.arrange(batch).tolist() if batch.node == node else ():
            yield [
                None if math.isnan(value) else channel.words[int(value)] if channel.words else value
                for channel, value in zip(roster.channels, row)
            ]
