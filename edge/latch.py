"""Turns a condition that holds row by row into episodes, so that a long alarm counts once."""

from dataclasses import dataclass, field

import numpy as np

from kernels import signals
from kernels.arrays import F64, Mask


@dataclass(eq=False)
class Latch:
    state: F64 = field(default_factory=lambda: np.zeros(2))

    @property
    def on(self) -> bool:
        return bool(self.state[signals.ON])

    def follow(self, signal: F64, need: float, leak: float) -> tuple[Mask, Mask]:
        """The rows that are in an episode, and those that start one. kernels.signals.latch has the rule."""
        active, onset = np.empty(len(signal), bool), np.empty(len(signal), bool)
        signals.latch(signal, need, leak, self.state, active, onset)
        return active, onset
