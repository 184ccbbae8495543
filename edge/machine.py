"""Joins several nodes into one machine, so that an alarm on one board can be explained by another."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from edge.batch import Batch, Channel
from edge.columns import widened
from edge.pace import Pace
from edge.roster import Roster
from kernels.arrays import F64


@dataclass(eq=False)
class _Member:
    roster: Roster = field(default_factory=Roster)
    pace: Pace = field(default_factory=Pace)
    last: F64 = field(default_factory=lambda: np.empty(0))
    source: tuple[Channel, ...] = ()
    channels: tuple[Channel, ...] = ()  # the source's, named node.channel


class Machine:
    """Each row of any member becomes a row of the machine, with the other members' last values beside it.

    A member's values are held for `stale_s`, or by default for five of its own periods; then they are missing.
    """

    def __init__(self, name: str, stale_s: float | None = None) -> None:
        self._name, self._stale_s = name, stale_s
        self._members: dict[str, _Member] = {}

    def join(self, batch: Batch) -> Batch:
        speaker = self._members.setdefault(batch.node, _Member())
        rows = speaker.roster.arrange(batch)
        if speaker.source != speaker.roster.channels:
            speaker.source = speaker.roster.channels
            speaker.channels = tuple(
                replace(each, name=f"{batch.node}.{each.name}") for each in speaker.source
            )
        speaker.last = widened(speaker.last, rows.shape[1])
        if len(rows):
            speaker.pace.follow(batch.times)
            speaker.last = rows[-1].copy()
        columns = [
            rows if member is speaker else self._held(member, batch.times)
            for member in self._members.values()
        ]
        channels = tuple(channel for member in self._members.values() for channel in member.channels)
        codes = tuple((f"{batch.node}.{name}", code, count) for name, code, count in batch.quality.codes)
        return Batch(
            self._name, channels, batch.times, np.hstack(columns), replace(batch.quality, codes=codes)
        )

    def _held(self, member: _Member, times: F64) -> F64:
        limit = self._stale_s or member.pace.patience
        stale = times - member.pace.last > (600.0 if math.isnan(limit) else limit)  # one row shows no period
        return np.where(stale[:, None], np.nan, member.last)
