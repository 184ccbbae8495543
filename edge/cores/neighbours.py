"""Judges features jointly, by whether they put rows beside others of their own group."""

from functools import cached_property

import numpy as np

from kernels import gmm
from kernels.arrays import F32, F64, I64

_ROWS = 512
_TIE = 0.005
_WIDTH = 0.5
_SOFTNESS = 0.1  # for each feature, in variances: rows nearer than this are all equally near


class Neighbours:
    """The squared distances among a sample of each group, by the features taken so far."""

    def __init__(self, table: F64, rows: I64, starts: I64, edges: F64) -> None:
        self._table, self._rows, self._edges = table, rows, edges
        self._sample, self._starts = thinned(starts, max(_ROWS // (len(starts) - 1), 4))
        self._scores = np.empty((len(edges), len(self._sample)), np.float32)  # each made when first asked for
        self._scored = np.zeros(len(edges), bool)
        self._taken: list[int] = []
        self._counted = 0  # of those, in `_squares`

    def take_best(self, nominees: I64, merits: F32) -> int:
        """`merits`, from 0 to 1, settle near ties. Once the groups are apart, noise would score as well as any."""
        best = 0
        if len(nominees) > 1:
            for column in self._scaled(np.array(self._taken[self._counted :], int)):
                self._squares += (column[:, None] - column) ** 2
            self._counted, softness = len(self._taken), _SOFTNESS * (len(self._taken) + 1)
            columns = self._scaled(nominees)
            scores = [gmm.neighbourliness(self._squares, each, self._starts, softness) for each in columns]
            # Mixtures on ranks cannot see how wide a gap is. The share of variance between the groups can.
            between = (np.add.reduceat(columns, self._starts[:-1], axis=1) / np.diff(self._starts)) ** 2
            merits = merits[nominees] * (1 + _WIDTH * between.mean(axis=1).clip(max=1))
            tie = _TIE * (max(scores) > 0)  # above 0, over nine tenths of a row's neighbours are its kin
            best = int(np.argmax(np.where(np.array(scores) >= max(scores) - tie, merits, -1)))
        self._taken.append(int(nominees[best]))
        return self._taken[-1]

    @cached_property
    def _squares(self) -> F32:
        return np.diag(np.full(len(self._sample), 1e6, np.float32))

    def _scaled(self, features: I64) -> F32:
        if len(new := features[~self._scored[features]]):
            self._scores[new], self._scored[new] = self._z_scores(new), True
        return self._scores[features]

    def _z_scores(self, features: I64) -> F32:
        """The features' z-scores on the sample. Glitches are pulled in, and a missing value is the mean."""
        edges = self._edges[features]
        low = np.where(np.isfinite(edges[:, :1]), edges[:, :1], 0)
        high = np.max(np.where(np.isfinite(edges), edges, low), axis=1, keepdims=True)
        span = np.where(high > low, high - low, np.abs(low) + 1e-300)
        columns = self._table[np.ix_(self._rows, features)].T
        present = np.isfinite(columns)
        columns = np.where(present, np.clip(columns, low - span, high + span) - low, 0) / span
        counts = np.maximum(present.sum(axis=1, keepdims=True), 1)
        columns = (columns - columns.sum(axis=1, keepdims=True) / counts) * present
        deviations = np.sqrt((columns**2).sum(axis=1, keepdims=True) / counts) + 1e-9
        return np.ascontiguousarray(columns[:, self._sample] / deviations, np.float32)


def thinned(starts: I64, most: int) -> tuple[I64, I64]:
    """The places of at most so many rows of each group, evenly spaced, and where each group then starts."""
    sizes = np.diff(starts)
    kept = np.minimum(sizes, most)
    places = np.concatenate([at + np.arange(n) * size // n for at, size, n in zip(starts, sizes, kept)])
    return places, np.concatenate([[0], np.cumsum(kept)])
