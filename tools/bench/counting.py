"""CooccurrenceMatrix beside scipy's sparse product."""

import numpy as np
from scipy import sparse

from edge.cores.cooccurrence import CooccurrenceMatrix
from tools.bench.measure import table, target, timed

ITEMS = 512


def _compare(events: int) -> tuple[int, float, float, float]:
    A = sparse.csr_array((np.random.default_rng(0).random((events, ITEMS)) < 16 / ITEMS).astype(np.uint32))

    def count() -> CooccurrenceMatrix:
        matrix = CooccurrenceMatrix(ITEMS)
        matrix.add_many(A.indptr, A.indices)
        return matrix

    ours, matrix = timed(count, 10)
    theirs, product = timed(lambda: A.T @ A, 10)
    assert all(matrix.count(7, item) == product[7, item] for item in range(ITEMS))
    return events, ours * 1e3, theirs * 1e3, theirs / ours


def run() -> None:
    rows = [_compare(events) for events in (1_000, 10_000, 100_000)]
    table(
        "Counting events of about 16 among 512 items", ["Events", "Lampyr, ms", "A.T @ A, ms", "Ratio"], rows
    )
    target("speed over scipy, at its least", min(row[3] for row in rows), 20)
