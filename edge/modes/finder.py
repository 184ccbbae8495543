"""Operating modes in a table, for use from Python."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from edge.channels.habits import Habits
from edge.cores.checks import as_table, require_count, require_fitted
from edge.modes.profiles import Recogniser, find_modes, profile_of
from edge.sample import Sample
from kernels.arrays import F64, I64
from kernels.modes import CENTRE

SAMPLE_ROWS = 1024
_STRETCHES, _STRETCH_ROWS = 128, 256  # that a long table is sampled from
_BLOCK_VALUES = 1 << 16  # stay in the cache


@dataclass(eq=False)
class ModeFinder:
    """Finds a machine's operating modes in raw readings, with nothing to tune.

    >>> readings = np.random.default_rng(0).normal([20, 900], [1, 5], (400, 2))
    >>> readings[300:, 1] += 500
    >>> finder = ModeFinder().fit(readings)
    >>> finder.n_modes_, finder.predict([[20, 1400], [20, 5000]])
    (2, array([ 1, -1]))

    Columns may have any scale, and NaN is a missing reading. Give the rows in time order if you can:
    that is how counters, stuck sensors and glitches are told from modes. A mode holds at least 2% of
    the rows, and at least 10.

    After `fit`: `labels_` (0 is the commonest mode, -1 is no known mode), `n_modes_`, `centers_` (each
    mode's medians, in X's units) and `ignored_` (the columns that count, not measure).
    """

    random_state: int = 0

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        require_count("random_state", self.random_state, 0, 2**32 - 1)
        table = as_table(X, missing_ok=True, least_rows=2)
        habits = Habits()
        for block in _blocks(table):
            habits.watch(block)
        froze = habits.froze
        gauge = habits.gauge(~habits.counting)
        habits.rewind()  # a sensor may be stuck from the first row, which only its later rows show
        live = _watched(habits, _stretches(table, np.random.default_rng(self.random_state)))
        sample = Sample(SAMPLE_ROWS, self.random_state % 2**20)
        sample.add(live, habits.clean(live))
        groups = find_modes(sample.rows, gauge, self.random_state)
        profiles = [profile_of(sample.rows[group]) for group in groups]
        self._recogniser = Recogniser(profiles, profiles, gauge)
        self.n_modes_ = len(profiles)
        self.centers_: F64 = np.array(profiles)[:, CENTRE]
        self.ignored_ = np.flatnonzero(habits.counting)
        blocks = _blocks(table)
        if froze or habits.froze:
            habits.rewind()
            blocks = map(habits.watch, blocks)
        self.labels_ = self._labels(blocks)
        return self

    def predict(self, X: ArrayLike) -> I64:
        """Each row's mode, or -1 for a row unlike all of them."""
        require_fitted(self, "centers_")
        return self._labels(_blocks(as_table(X, missing_ok=True, columns=self.centers_.shape[1])))

    def fit_predict(self, X: ArrayLike, y: object = None) -> I64:
        return self.fit(X).labels_

    def _labels(self, blocks: Iterable[F64]) -> I64:
        return np.concatenate([np.maximum(self._recogniser.assign(each), -1) for each in blocks])


def _stretches(table: F64, random: np.random.Generator) -> list[F64]:
    """All of a short table, or a run of rows from each part of a long one."""
    part = len(table) // _STRETCHES
    if part <= _STRETCH_ROWS:
        return [_finite(table)]
    starts = np.arange(_STRETCHES) * len(table) // _STRETCHES
    starts[1:] += random.integers(part - _STRETCH_ROWS, size=_STRETCHES - 1)
    return [_finite(table[at : at + _STRETCH_ROWS]) for at in starts]


def _watched(habits: Habits, stretches: list[F64]) -> F64:
    live = []
    for each in stretches:
        live.append(habits.watch(each))
        habits.skip()
    return np.concatenate(live) if len(live) > 1 else live[0]


def _blocks(table: F64) -> Iterator[F64]:
    rows = max(_BLOCK_VALUES // table.shape[1], 256)
    return (_finite(table[at : at + rows]) for at in range(0, len(table) or 1, rows))


def _finite(rows: F64) -> F64:
    return np.where(infinite, np.nan, rows) if (infinite := np.isinf(rows)).any() else rows
