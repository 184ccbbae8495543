"""Keeps a window's account of the modes: rows and time in each, changes, and entries into new ones."""

from dataclasses import dataclass, field, replace

import numpy as np

from edge.batch import Channel
from edge.channels.habits import Gauge
from edge.latch import Latch
from edge.modes.profiles import Recogniser, distinctive
from edge.modes.tracker import ModeTracker
from edge.summary import ModeUse, Trait
from kernels import modes
from kernels.arrays import F64, I64
from kernels.modes import CENTRE, HIGH, LOW, UNKNOWN

_TRAITS = 3


@dataclass(eq=False)
class Ledger:
    uses: dict[int, ModeUse] = field(default_factory=dict)
    changes: int = 0
    current: int | None = None
    inside: dict[int, Latch] = field(default_factory=dict)  # for each mode that is not accepted

    def add(self, labels: I64, seconds: F64, tracker: ModeTracker, need: float) -> list[int]:
        """`seconds` is the time that each row stands for. An entry takes `need` rows, so a glitch is none.

        Returns the modes that were entered and are not accepted.
        """
        entered = []
        ids, uses = np.array([mode.id for mode in tracker.modes], np.int64), np.zeros((len(tracker.modes), 2))
        current = np.array([UNKNOWN if self.current is None else self.current])
        self.changes += modes.account(labels, seconds, ids, current, uses)
        self.current = None if current[0] == UNKNOWN else int(current[0])
        self.inside = {
            mode.id: self.inside.get(mode.id) or Latch() for mode in tracker.modes if not mode.accepted
        }
        for mode, (rows, own_s) in zip(tracker.modes, uses.tolist()):
            entries = 0
            if not mode.accepted:
                signal = np.where(labels < 0, np.nan, labels == mode.id)
                entries = int(self.inside[mode.id].follow(signal, need, 1)[1].sum())
                entered += [mode.id] * bool(entries)
            if rows:
                use = ModeUse(mode.id, int(rows), own_s, entries)
                self.uses[mode.id] = self.uses[mode.id] + use if mode.id in self.uses else use
        return entered

    def close_window(
        self, tracker: ModeTracker, channels: tuple[Channel, ...], gauge: Gauge
    ) -> tuple[ModeUse, ...]:
        """Let each mode follow its rows, and return the window's uses with the drift of each."""
        recogniser = tracker.recogniser(gauge)
        for mode in tracker.modes:
            if mode.id in self.uses and recogniser and not tracker.learning:
                drift, shifts = mode.drift(
                    mode.follow(self.uses[mode.id].rows, tracker.frozen), recogniser.floor
                )
                named = {channels[column].name: shift for column, shift in shifts.items()}
                self.uses[mode.id] = replace(self.uses[mode.id], drift=drift, shifts=named)
        uses, self.uses, self.changes = self.uses, {}, 0
        return tuple(uses[id] for id in sorted(uses))


def describe(tracker: ModeTracker, channels: tuple[Channel, ...], gauge: Gauge) -> None:
    """Give each mode the traits that set it apart, as it was at its origin."""
    if not tracker.recogniser(gauge):
        return
    origins = [mode.origin for mode in tracker.modes]
    floored = Recogniser(origins, origins, gauge).profiles
    for place, mode in enumerate(tracker.modes):
        columns = [at for at in distinctive(floored, place, _TRAITS) if not np.isnan(mode.origin[CENTRE, at])]
        mode.traits = tuple(
            Trait(channels[at].name, *mode.origin[[CENTRE, LOW, HIGH], at].tolist()) for at in columns
        )
