"""ModeFinder beside five ways to cluster, and the analyzer's answers on recordings with known causes."""

import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

from edge.analyzer import Analyzer
from edge.batch import Batch, Channel
from edge.modes.finder import ModeFinder
from edge.settings import Analysis, Span
from edge.windows import Windows
from kernels.arrays import F64, I64
from tools import panels
from tools.bench import clustering
from tools.bench.measure import table, target, timed

SEEDS = range(100, 105)  # no setting was chosen on these draws


def _best(sweep: Callable[[F64], clustering.Solutions], X: F64) -> I64:
    return max(sweep(X), key=lambda solution: solution[0])[1]


def _mixtures(X: F64) -> I64:
    fitted = [GaussianMixture(k, random_state=0).fit(X) for k in range(1, 9)]
    return min(fitted, key=lambda model: model.bic(X)).predict(X)


PEERS = {name: partial(_best, sweep) for name, sweep in clustering.PEERS.items()} | {
    "HDBSCAN": lambda X: HDBSCAN(min_cluster_size=20, copy=True).fit_predict(X),
    "mixtures by BIC": _mixtures,
}


def _agreement() -> None:
    def scores(X: F64, y: I64) -> list[float]:
        with warnings.catch_warnings(action="ignore"):  # the peers' convergence
            found = [ModeFinder().fit_predict(X), *(peer(scale(X)) for peer in PEERS.values())]
        return [adjusted_rand_score(y, labels) for labels in found]

    draws = [panels.clustering(seed) for seed in SEEDS]
    means = {name: np.mean([scores(*draw[name]) for draw in draws], axis=0) for name in draws[0]}
    means["mean"] = np.mean(list(means.values()), axis=0)
    rows = [[name, *row] for name, row in means.items()]
    table(f"Modes: adjusted Rand index, mean of {len(draws)} draws", ["Table", "Lampyr", *PEERS], rows)
    target("mean above the best peer", means["mean"][0] - means["mean"][1:].max(), 0.05)
    for name, least in (("C-MAPSS", 0.95), ("Tennessee Eastman", 0.95), ("room-occupancy", 0.7)):
        target(name, means[name][0], least)
    ours = sum(timed(partial(ModeFinder().fit, X), 10)[0] for X, _ in draws[0].values())
    theirs = sum(timed(partial(clustering.kmeans_sweep, scale(X)), 3)[0] for X, _ in draws[0].values())
    target(f"speed over the k-means sweep ({ours / len(draws[0]) * 1e3:.1f} ms a table)", theirs / ours, 8)


def _one_mode() -> None:
    random = np.random.default_rng(SEEDS[0])
    kinds = [random.normal, random.uniform, random.lognormal, lambda size: random.normal(size=size).round()]
    tables = [draw(size=(n, d)) for draw in kinds for d in range(1, 33) for n in (200, 1024, 5000)]
    tables.append(panels.tennessee_file(0))
    split = sum(ModeFinder().fit(X).n_modes_ > 1 for X in tables)
    target(f"tables of noise, and d00, with more than one mode, out of {len(tables)}", split, most=0)


def _unknown_behaviour() -> None:
    for fault in (1, 6):
        rows = np.vstack([panels.tennessee_file(0), panels.tennessee_file(fault)])
        channels = tuple(Channel(f"c{at}") for at in range(rows.shape[1]))
        windows = Windows(Analyzer("plant", Analysis()), Span(20, in_rows=True))
        summaries = windows.add(Batch("plant", channels, np.arange(len(rows)) * 180.0, rows))
        unknown, start = np.array([summary.events[-1].rows > 0 for summary in summaries]), (960 + 160) // 20
        delay = np.append(unknown[start:], True).argmax() + 1
        target(f"d{fault:02}: the window of the fault that first reports it", delay, most=2)
        target(
            f"d{fault:02}: share of normal windows that report it",
            unknown[400 // 20 : start].mean(),
            most=0.05,
        )


def _analyze(*arguments: object) -> dict:
    command = [sys.executable, "-m", "lampyr", "analyze", "--json", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def _command_line() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _analyze(panels.DATA / "cmapss" / "train_FD002.txt", "--assign", Path(folder, "modes.csv"))
        found = pd.read_csv(Path(folder, "modes.csv"))["mode"]
    target("analyze --assign on the C-MAPSS file", adjusted_rand_score(panels.cmapss()[1], found), 0.95)
    events = [f"--event={name}" for name in ("HDF", "OSF", "TWF", "RNF")]
    result = _analyze(panels.DATA / "ai4i2020" / "ai4i2020.csv", "--ignore=Machine failure", *events)
    rows = [[name, ", ".join(event["features"]) or "nothing"] for name, event in result["events"].items()]
    table("What explains AI4I's failures", ["Event", "Named"], rows[:-1])


def run() -> None:
    _agreement()
    _one_mode()
    _unknown_behaviour()
    _command_line()
