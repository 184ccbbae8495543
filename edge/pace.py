"""How often a node speaks, and so how long each row stands for and when the node has fallen silent."""

import math
from dataclasses import dataclass

import numpy as np

from kernels.arrays import F64

_SILENT_PERIODS = 5
_LEAST_SILENCE_S = 5.0
_RECENT_GAPS = 255  # whose median is the period


@dataclass(eq=False)
class Pace:
    last: float = math.nan  # the latest row's time
    period: float = math.nan  # the usual gap between arrivals
    reported: float = 0.0  # of the silence since the latest row

    @property
    def patience(self) -> float:
        """The longest gap that is not silence; NaN until the period is known."""
        return max(_SILENT_PERIODS * self.period, _LEAST_SILENCE_S)

    def follow(self, times: F64) -> tuple[F64, float]:
        """The seconds that each row stands for, and the seconds of silence among the rows."""
        gaps = np.fmax(
            np.abs(times - np.concatenate([[self.last], times[:-1]])), 0
        )  # a file may run backwards
        self.last = float(times[-1])
        real = np.sort(gaps[gaps > 0][-_RECENT_GAPS:])
        if len(real):
            typical = float(real[len(real) // 2])
            # One long gap moves the period only a little; a lasting change of pace wins within a few.
            few = len(real) < 3 and self.period == self.period
            self.period = min(max(typical, self.period * 0.9), self.period * 2) if few else typical
        silent = gaps > self.patience
        unreported, self.reported = max(float(gaps[silent].sum()) - self.reported, 0.0), 0.0
        return np.where(silent, self.period, gaps), unreported

    def silence(self, now: float) -> float:
        """The seconds of a silence that is still going on, less those already reported."""
        if not now - self.last - self.reported > 0 or not now - self.last > self.patience:
            return 0.0
        earlier, self.reported = self.reported, now - self.last
        return self.reported - earlier
