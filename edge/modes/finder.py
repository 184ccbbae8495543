"""Operating modes in a table, for use from Python."""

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
        table = _readings(X, least_rows=2)
        habits = Habits()
        habits.watch(table)
        gauge = habits.gauge(~habits.counting)
        habits.rewind()  # a sensor may be stuck from the first row, which only its later rows show
        live = habits.watch(table)
        sample = Sample(SAMPLE_ROWS, self.random_state % 2**20)
        sample.add(live, habits.clean(live))
        groups = find_modes(sample.rows, gauge, self.random_state)
        profiles = [profile_of(sample.rows[group]) for group in groups]
        self._recogniser = Recogniser(profiles, profiles, gauge)
        self.n_modes_ = len(profiles)
        self.centers_: F64 = np.array(profiles)[:, CENTRE]
        self.ignored_ = np.flatnonzero(habits.counting)
        self.labels_: I64 = np.maximum(self._recogniser.assign(live), -1)
        return self

    def predict(self, X: ArrayLike) -> I64:
        """Each row's mode, or -1 for a row unlike all of them."""
        require_fitted(self, "centers_")
        return np.maximum(self._recogniser.assign(_readings(X, columns=self.centers_.shape[1])), -1)

    def fit_predict(self, X: ArrayLike, y: object = None) -> I64:
        return self.fit(X).labels_


def _readings(X: ArrayLike, least_rows: int = 0, columns: int | None = None) -> F64:
    table = as_table(X, missing_ok=True, least_rows=least_rows, columns=columns)
    return np.where(np.isinf(table), np.nan, table)
