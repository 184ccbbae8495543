"""A random sample of a stream's rows, of fixed size."""

from dataclasses import dataclass, field

import numpy as np

from edge.columns import widened
from kernels.arrays import F64, Mask


@dataclass(eq=False)
class Sample:
    """Each row draws a random key, and the rows with the lowest keys stay, in the order that they came.

    The keys depend only on the rows' numbers, so how the stream was split into batches changes nothing.
    """

    capacity: int
    seed: int = 0
    seen: int = 0
    rows: F64 = field(default_factory=lambda: np.empty((0, 0)))
    keys: F64 = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.keys)

    def add(self, rows: F64, where: Mask | None = None) -> None:
        """Offer the rows, or those that `where` marks."""
        offered = np.arange(len(rows)) if where is None else np.flatnonzero(where)
        first, self.seen = self.seen + (self.seed << 40), self.seen + len(offered)
        keys = _uniform(np.arange(first, first + len(offered), dtype=np.uint64))
        if len(self) == self.capacity:  # most rows stand no chance, and need no further look
            hopeful = keys < self.keys.max()
            offered, keys = offered[hopeful], keys[hopeful]
        all_keys = np.concatenate([self.keys, keys])
        limit = (
            np.partition(all_keys, self.capacity)[self.capacity] if len(all_keys) > self.capacity else np.inf
        )
        self.rows = np.concatenate(
            [widened(self.rows, rows.shape[1])[self.keys < limit], rows[offered[keys < limit]]]
        )
        self.keys = all_keys[all_keys < limit]

    def age(self, turnover: float) -> None:
        """Make the rows so far less likely to stay than those to come, by a factor of e ** turnover."""
        self.keys = np.minimum(self.keys, 1e200) * np.exp(turnover)


def _uniform(numbers: np.ndarray[tuple[int], np.dtype[np.uint64]]) -> F64:
    """SplitMix64's mixing function, scaled to (0, 1)."""
    mixed = (numbers + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return mixed / 2.0**64  # type: ignore[no-any-return]
