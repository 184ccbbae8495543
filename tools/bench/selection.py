"""GmmSelector beside mutual information, mRMR, extra trees and forward selection."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SequentialFeatureSelector, f_classif, mutual_info_classif
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from edge.cores.gmm import GmmSelector
from kernels.arrays import F64, I64
from tools import panels
from tools.bench.measure import table, target, timed

FEATURES = 5
Selector = Callable[[F64, I64], I64]


def mutual_information(X: F64, y: I64) -> I64:
    return np.argsort(-mutual_info_classif(X, y, random_state=0))[:FEATURES]


def extra_trees(X: F64, y: I64) -> I64:
    return np.argsort(-ExtraTreesClassifier(random_state=0).fit(X, y).feature_importances_)[:FEATURES]


def mrmr(X: F64, y: I64) -> I64:
    """The F statistic over the mean absolute correlation with the features already chosen."""
    with warnings.catch_warnings(action="ignore"):  # constant columns
        relevance = np.nan_to_num(f_classif(X, y)[0])
        correlation = np.nan_to_num(np.abs(np.corrcoef(X.T)), nan=1).clip(0.001)
    chosen = [relevance.argmax()]
    while len(chosen) < FEATURES:
        score = relevance / correlation[chosen].mean(axis=0)
        score[chosen] = -1
        chosen.append(score.argmax())
    return np.array(chosen)


def forward(X: F64, y: I64) -> I64:

    search = SequentialFeatureSelector(
        GaussianNB(), n_features_to_select=FEATURES, scoring="balanced_accuracy", cv=3
    )
    with warnings.catch_warnings(action="ignore"):  # constant columns
        return search.fit(X, y).get_support(indices=True)


OURS: dict[str, Selector] = {
    "Lampyr": lambda X, y: GmmSelector(FEATURES).fit(X, y).selected_,
    "bare core": lambda X, y: GmmSelector(FEATURES, shortlist=1).fit(X, y).selected_,
}
PEERS: dict[str, Selector] = {
    "mutual information": mutual_information,
    "mRMR": mrmr,
    "extra trees": extra_trees,
    "forward selection": forward,
}


def splits(X: F64, y: I64, count: int = 3) -> list[list[F64]]:
    size = min(2048, int(0.6 * len(X)))
    return [train_test_split(X, y, train_size=size, stratify=y, random_state=seed) for seed in range(count)]


def accuracy(select: Selector, X: F64, y: I64, count: int = 3) -> float:
    """Balanced accuracy of a z-scored 5-nearest-neighbour classifier on the selected features."""
    scores = []
    for X_fit, X_test, y_fit, y_test in splits(X, y, count):
        chosen = select(X_fit, y_fit)
        classifier = make_pipeline(StandardScaler(), KNeighborsClassifier(5)).fit(X_fit[:, chosen], y_fit)
        scores.append(balanced_accuracy_score(y_test, classifier.predict(X_test[:, chosen])))
    return float(np.mean(scores))


def _accuracies(title: str, panel: dict[str, panels.Labelled]) -> float:
    """Print the table, and return Lampyr's lead over the best peer."""
    selectors = OURS | PEERS
    scores = np.array([[accuracy(select, X, y) for select in selectors.values()] for X, y in panel.values()])
    mean = scores.mean(axis=0)
    table(
        title, ["Table", *selectors], [[name, *row] for name, row in zip([*panel, "mean"], [*scores, mean])]
    )
    return float(mean[0] - mean[len(OURS) :].max())


def _speeds(panel: dict[str, panels.Labelled]) -> None:
    rows = []
    for X, y in panel.values():
        X, _, y, _ = splits(X, y, 1)[0]
        unchanged = GmmSelector(FEATURES, warm_start=True).fit
        jobs = [*OURS.values(), unchanged, mutual_information]
        rows.append(
            [1e3 * timed(partial(job, X, y), 2 if job is mutual_information else 20)[0] for job in jobs]
        )
    ours, core, warm, peer = np.sum(rows, axis=0)
    header = ["Table", *OURS, "unchanged window", "mutual information"]
    table("Selecting 5 features: milliseconds", header, [[name, *row] for name, row in zip(panel, rows)])
    target("speed over mutual information", peer / ours, 30)
    target("the bare core's speed over mutual information", peer / core, 50)
    target("cost of an unchanged window against a cold one", warm / ours, most=0.2)


def run() -> None:
    panel = panels.selection()
    _speeds(panel)
    target("mean accuracy above the best peer", _accuracies("Selecting 5 features: accuracy", panel), 0)
    lead = _accuracies("Selecting 5 features on three further tables: accuracy", panels.selection_held_out())
    target("mean accuracy above the best peer", lead, -0.01)
