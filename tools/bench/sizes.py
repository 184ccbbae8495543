"""Each Python class beside its fastest peer, from 100 rows to 10 million and from 2 columns to 512."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import scale

from kernels.arrays import F64, I64
from lampyr import CooccurrenceMatrix, FireflyClustering, GmmSelector, ModeFinder
from tools.bench import clustering, modes, selection
from tools.bench.measure import table, target, timed

SIZES = (
    *((100, 2), (100, 16), (100, 512)),
    *((1000, 2), (1000, 16), (1000, 512)),
    *((10_000, 16), (100_000, 128), (1_000_000, 16), (10_000_000, 2)),
)
# Past this a clustering peer gets a sample, as Lampyr takes one, and then assigns all rows.
_MOST_PAIRED_ROWS = 3000


def _table(rows: int, columns: int) -> tuple[F64, I64]:
    """Four states, held for a while each, that differ in a third of the columns."""
    random = np.random.default_rng(rows + columns)
    states = np.arange(rows) // max(rows // 20, 1) % 4
    centres = random.uniform(-30, 30, (4, columns)) * (np.arange(columns) % 3 < 1 + (columns < 3))
    return random.normal(size=(rows, columns)) + centres[states], states


def _seconds(work: Callable[[], object]) -> float:
    with warnings.catch_warnings(action="ignore"):
        seconds, _ = timed(work, 1)
        return min(seconds, timed(work, 10)[0]) if seconds < 0.05 else seconds


def _clustering_peer(peer: Callable[[F64], I64], X: F64, scaled: bool) -> I64:
    X = scale(X) if scaled else X
    if len(X) <= _MOST_PAIRED_ROWS:
        return peer(X)
    sample = X[np.random.default_rng(0).choice(len(X), 1024, replace=False)]
    labels = peer(sample)
    return pairwise_distances_argmin(
        X, np.array([sample[labels == each].mean(axis=0) for each in set(labels)])
    )


def _fastest(peers: dict[str, Callable[[], object]]) -> tuple[str, float]:
    seconds = {name: _seconds(work) for name, work in peers.items()}
    return min(seconds.items(), key=lambda each: each[1])


def _row(rows: int, columns: int) -> list[tuple[float, str, float]]:
    X, y = _table(rows, columns)
    sweeps = {name: partial(_clustering_peer, modes.PEERS[name], X, False) for name in clustering.PEERS}
    finders = {name: partial(_clustering_peer, peer, X, True) for name, peer in modes.PEERS.items()}
    # The other selectors are tens of times slower, and would take hours on the large tables.
    names = selection.PEERS if X.size <= 16_000 and 5 < columns < 512 else ["mRMR"]
    selectors = {name: partial(selection.PEERS[name], X, y) for name in names}
    events = sparse.csr_array((np.quantile(X[:1000], 1 - min(16 / columns, 0.5)) < X).astype(np.uint32))
    count = lambda: CooccurrenceMatrix(columns).add_many(events.indptr, events.indices)  # noqa: E731
    return [
        (_seconds(partial(FireflyClustering().fit, X)), *_fastest(sweeps)),
        (_seconds(partial(ModeFinder().fit, X)), *_fastest(finders)),
        (_seconds(partial(GmmSelector(selection.FEATURES).fit, X, y)), *_fastest(selectors)),
        (_seconds(count), *_fastest({"A.T @ A": lambda: events.T @ events})),
    ]


def run() -> None:
    found = [_row(*size) for size in SIZES]
    for name, results in zip(
        ("FireflyClustering", "ModeFinder", "GmmSelector", "CooccurrenceMatrix"), zip(*found)
    ):
        rows = [
            [f"{size[0]:,} x {size[1]}", ours * 1e3, peer, theirs * 1e3, theirs / ours]
            for size, (ours, peer, theirs) in zip(SIZES, results)
        ]
        table(f"{name}: milliseconds", ["Table", "Lampyr", "The fastest peer", "Its time", "Ratio"], rows)
        target("speed over the fastest peer, at its least", min(row[-1] for row in rows), 3)
