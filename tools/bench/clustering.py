"""FireflyClustering beside sweeps of k-means and FasterPAM, and DynMSC."""

import math
from collections.abc import Callable
from functools import partial

import kmedoids
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.preprocessing import scale

from edge.cores.firefly import FireflyClustering
from kernels.arrays import F64, I64
from tools import panels
from tools.bench.measure import table, target, timed

COUNTS = range(2, 9)
Solutions = list[tuple[float, I64]]


def _scored(distance: F64, labellings: list[I64]) -> Solutions:
    return [(silhouette_score(distance, labels, metric="precomputed"), labels) for labels in labellings]


def kmeans_sweep(X: F64) -> Solutions:
    return _scored(pairwise_distances(X), [KMeans(k, random_state=0).fit_predict(X) for k in COUNTS])


def fasterpam_sweep(X: F64) -> Solutions:
    distance = pairwise_distances(X)
    return _scored(
        distance, [kmedoids.fasterpam(distance, k, random_state=0, n_cpu=1).labels for k in COUNTS]
    )


def dynmsc(X: F64) -> Solutions:
    distance = pairwise_distances(X)
    return _scored(distance, [kmedoids.dynmsc(distance, 8, minimum_k=2, random_state=0).labels])


PEERS: dict[str, Callable[[F64], Solutions]] = {
    "k-means sweep": kmeans_sweep,
    "FasterPAM sweep": fasterpam_sweep,
    "DynMSC": dynmsc,
}


def run() -> None:
    names, seconds, scores = [], [], []
    for name, (X, _) in panels.clustering().items():
        if len(X) < 1024:
            continue
        X = scale(X)
        took, model = timed(partial(FireflyClustering().fit, X), repeats=20)
        least = math.ceil(model.min_share * len(X))
        names.append(name)
        seconds.append([took])
        scores.append([silhouette_score(X, model.labels_)])
        for peer in PEERS.values():
            took, solutions = timed(partial(peer, X), repeats=3)
            allowed = [score for score, labels in solutions if np.bincount(labels.astype(int)).min() >= least]
            seconds[-1].append(took)
            scores[-1].append(max(allowed, default=np.nan))
    times, silhouettes = np.array(seconds), np.array(scores)
    table(
        "Clustering 1,024 rows, k = 2 to 8: silhouette (milliseconds)",
        ["Table", "Lampyr", *PEERS],
        (
            [name, *(f"{s:.3f} ({t * 1e3:.1f})" for s, t in zip(*row))]
            for name, *row in zip(names, scores, seconds)
        ),
    )
    target(
        "speed over the fastest peer on each table", times[:, 1:].min(axis=1).sum() / times[:, 0].sum(), 15
    )
    for at, name in enumerate(PEERS, 1):
        lead = np.nanmean(silhouettes[:, 0] - silhouettes[:, at])
        target(f"mean silhouette above {name}, where it obeys the least cluster size", lead, 0)
