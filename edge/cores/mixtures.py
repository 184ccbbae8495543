"""The cache behind GMM selection: a mixture for each feature and group, refitted only where data moved."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kernels import gmm
from kernels.arrays import F32, F64, I64, U8, Mask

_EDGE_ROWS = 1024
_ITERATIONS = 8
_DRIFTED = 1.95  # the Kolmogorov-Smirnov statistic that chance passes once in a thousand


@dataclass(eq=False)
class Mixtures:
    groups: list[str]  # the repr of each group's label
    edges: F64  # (features, EDGES): quantiles, padded with infinity
    counts: F32  # (features, groups, BINS): the histogram that each mixture was fitted to
    parameters: F32  # (features, groups, COMPONENTS, 3): weight, mean and variance
    density: F32  # (features, groups, BINS)
    separation: F32  # (features, groups, groups)

    @classmethod
    def empty(cls, features: int, groups: list[str]) -> Self:
        shape = (features, len(groups))
        return cls(
            groups,
            np.full((features, gmm.EDGES), np.inf),
            np.zeros((*shape, gmm.BINS), np.float32),
            np.zeros((*shape, gmm.COMPONENTS, 3), np.float32),
            np.zeros((*shape, gmm.BINS), np.float32),
            np.zeros((*shape, len(groups)), np.float32),
        )

    def regrouped(self, groups: list[str]) -> Self:
        """The cache for another list of groups, keeping what it knows of those that remain."""
        if groups == self.groups:
            return self
        other = self.empty(len(self.edges), groups)
        new = np.flatnonzero(np.isin(groups, self.groups))
        old = np.array([self.groups.index(groups[at]) for at in new], int)
        other.edges = self.edges
        other.counts[:, new] = self.counts[:, old]
        other.parameters[:, new] = self.parameters[:, old]
        other.density[:, new] = self.density[:, old]
        other.separation[:, new[:, None], new] = self.separation[:, old[:, None], old]
        return other

    def update(self, table: F64, rows: I64, starts: I64) -> tuple[U8, Mask]:
        """Refit what has drifted. Returns the rows' bins, and which (feature, group) were refitted."""
        stale = self.parameters[:, :, 0, 2] == 0
        outgrown = np.ones(len(self.edges), bool)
        if not stale.all():
            bins, counts = self.binned(table, rows, starts)
            drift = np.empty(stale.shape, np.float32)
            gmm.drifts(self.counts, counts, drift)
            stale |= (drift > _DRIFTED) | (
                counts.sum(axis=2) > 2 * self.counts.sum(axis=2)
            )  # or far more is known
            outgrown = stale.sum(axis=1) > len(self.groups) / 2  # the bins no longer suit the feature
        if outgrown.any():
            self.edges[outgrown] = _quantile_edges(table[rows[:: -(-len(rows) // _EDGE_ROWS)]].T[outgrown])
            self.parameters[outgrown] = 0
            stale[outgrown] = True
            bins, counts = self.binned(table, rows, starts)
        if stale.any():
            self.counts[stale] = counts[stale]
            used = np.isfinite(self.edges).sum(axis=1) + 1
            gmm.fit_mixtures(self.counts, used, stale, _ITERATIONS, self.parameters, self.density)
            gmm.separations(self.density, stale, self.separation)
        return bins, stale

    def binned(self, table: F64, rows: I64, starts: I64) -> tuple[U8, F32]:
        bins = np.empty((len(self.edges), len(rows)), np.uint8)
        counts = np.empty((len(self.edges), len(starts) - 1, gmm.BINS), np.float32)
        gmm.bin_rows(table, rows, starts, self.edges, bins, counts)
        return bins, counts

    def log_density(self) -> F32:
        """(features, groups, BINS + 1). The last bin is a missing value, which favours no group."""
        logs = np.zeros((*self.density.shape[:2], gmm.BINS + 1), np.float32)
        logs[:, :, : gmm.BINS] = np.log(np.maximum(self.density, 1e-12))
        return logs


def _quantile_edges(columns: F64) -> F64:
    """Distinct quantiles of each row of `columns`, each moved halfway to the next one."""
    ordered = np.sort(np.where(np.isfinite(columns), columns, np.inf), axis=1)
    present = np.isfinite(ordered).sum(axis=1, keepdims=True)
    ranks = (np.linspace(0.5 / gmm.BINS, 1 - 0.5 / gmm.BINS, gmm.BINS) * present).astype(int)
    ranks[:, :1], ranks[:, -1:] = 0, present - 1  # so that a rare value, such as a flag's, has a bin
    centres = np.take_along_axis(ordered, ranks, axis=1)
    edges = np.full((len(columns), gmm.EDGES), np.inf)
    edges[:, : gmm.BINS - 1] = np.where(
        centres[:, :-1] < centres[:, 1:], centres[:, :-1] / 2 + centres[:, 1:] / 2, np.inf
    )
    return np.sort(edges, axis=1)
