"""Joins several nodes into one machine, so that an alarm on one board can be explained by another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edge.batch import Batch, Channel, Quality
from edge.channels.columns import widened
from edge.channels.roster import Roster
from edge.pace import Pace
from kernels.arrays import F64, I64


@dataclass(eq=False)
class _Member:
    prefix: str
    roster: Roster = field(default_factory=Roster)
    pace: Pace = field(default_factory=Pace)
    last: F64 = field(default_factory=lambda: np.empty((1, 0)))
    source: tuple[Channel, ...] = ()
    channels: tuple[Channel, ...] = ()  # the source's, under the prefix

    def gather(self, batches: list[Batch]) -> tuple[F64, F64]:
        """The batches' times, which never run backwards, and the last row followed by theirs."""
        tables = [self.last, *map(self.roster.arrange, batches)]
        if self.source != self.roster.channels:
            self.source = self.roster.channels
            self.channels = tuple(replace(each, name=self.prefix + each.name) for each in self.source)
        rows = np.concatenate([widened(table, len(self.source)) for table in tables])
        self.last = rows[-1:].copy()
        return np.maximum.accumulate(np.concatenate([[], *(batch.times for batch in batches)])), rows


class Machine:
    """Each row of any member is a row of the machine, with the other members' last values beside it.

    Rows that members have at the very same time make one. A member's values are held for `stale_s`, or by default
    for five of its own periods; then they are missing. Channels are named node.channel, except the `host`'s.
    """

    def __init__(self, name: str, stale_s: float | None = None, host: str | None = None) -> None:
        self._name, self._stale_s, self._host = name, stale_s, host
        self._members: dict[str, _Member] = {}

    def join(self, batches: Sequence[Batch]) -> Batch:
        """Give it all the members' batches of a stretch of time at once."""
        quality = Quality()
        for batch in batches:
            member = self._members.setdefault(
                batch.node, _Member("" if batch.node == self._host else f"{batch.node}.")
            )
            codes = tuple((member.prefix + name, code, count) for name, code, count in batch.quality.codes)
            quality += replace(batch.quality, codes=codes)
        gathered = [
            member.gather([each for each in batches if each.node == node])
            for node, member in self._members.items()
        ]
        # A moment is a time, and a row's place among its member's rows of that time. Complex numbers sort so.
        own = [times + 1j * (np.arange(len(times)) - np.searchsorted(times, times)) for times, _ in gathered]
        moments = np.sort(np.concatenate(own))
        moments = moments[np.append(True, moments[1:] != moments[:-1])[: len(moments)]]
        times = moments.real.copy()
        columns = [
            self._held(member, *rows, np.searchsorted(its, moments, "right"), times)
            for member, rows, its in zip(self._members.values(), gathered, own)
        ]
        channels = tuple(channel for member in self._members.values() for channel in member.channels)
        return Batch(self._name, channels, times, np.hstack(columns), quality)

    def _held(self, member: _Member, own_times: F64, rows: F64, latest: I64, times: F64) -> F64:
        ages = times - np.append(member.pace.last, own_times)[latest]
        if len(own_times):
            member.pace.follow(own_times)
        limit = self._stale_s or member.pace.patience
        stale = ages > (600.0 if math.isnan(limit) else limit)  # one row shows no period
        return np.where(stale[:, None], np.nan, rows[latest])
