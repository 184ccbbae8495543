"""The public tables that benchmarks and tests measure on, read from $LAMPYR_DATA or ../shared/data."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

from kernels.arrays import F64, I64

DATA = Path(os.environ.get("LAMPYR_DATA") or Path(__file__).parents[2] / "shared" / "data")

Labelled = tuple[F64, I64]


def _split(frame: pd.DataFrame, label: str | int, *dropped: str | int) -> Labelled:
    return frame.drop(columns=[label, *dropped]).to_numpy(float), pd.factorize(frame[label])[0]


def tennessee_file(number: int) -> F64:
    return np.loadtxt(DATA / "tennessee-eastman" / f"d{number:02}_te.dat")


def tennessee(*numbers: int) -> Labelled:
    runs = [tennessee_file(number)[300:] for number in numbers]
    return np.vstack(runs), np.repeat(np.arange(len(runs)), len(runs[0]))


def cmapss() -> Labelled:
    table = pd.read_csv(DATA / "cmapss" / "train_FD002.txt", sep=r"\s+", header=None).dropna().to_numpy()
    return table[:, 5:], pd.factorize(table[:, 2].round())[0]


def room() -> Labelled:
    frame = pd.read_csv(DATA / "room-occupancy" / "Occupancy_Estimation.csv")
    return _split(frame, "Room_Occupancy_Count", "Date", "Time")


def office(name: str) -> Labelled:
    return _split(pd.read_csv(DATA / "occupancy-detection" / f"{name}.txt"), "Occupancy", "date")


def skab(name: str) -> Labelled:
    return _split(pd.read_csv(DATA / "skab" / f"{name}.csv", sep=";"), "anomaly", "datetime", "changepoint")


def gas(batch: int) -> Labelled:
    sparse, labels = datasets.load_svmlight_file(str(DATA / "gas-drift" / f"batch{batch}.dat"))
    return sparse.toarray(), labels.astype(np.int64)


def steel() -> Labelled:
    table = pd.read_csv(DATA / "steel-plates" / "SteelPlatesFaults_Clean.csv").to_numpy(float)
    return table[:, :27], table[:, 27:].argmax(axis=1)


def clustering(seed: int = 0) -> dict[str, Labelled]:
    """A random 1,024 rows of each table, or all of a smaller one."""
    tables = {
        "C-MAPSS": cmapss(),
        "Tennessee Eastman": tennessee(0, 1, 6),
        "occupancy-detection": office("datatraining"),
        "room-occupancy": room(),
        "SKAB valve1/1": skab("valve1/1"),
        "SKAB other/6": skab("other/6"),
        "SKAB other/9": skab("other/9"),
        "gas batch 1": gas(1),
        "wine": datasets.load_wine(return_X_y=True),
    }
    random = np.random.default_rng(seed)
    rows = {name: random.permutation(len(y))[:1024] for name, (_, y) in tables.items()}
    return {name: (X[rows[name]], y[rows[name]]) for name, (X, y) in tables.items()}


def selection() -> dict[str, Labelled]:
    music = pd.read_csv(DATA / "gtzan-features" / "features_30_sec.csv")
    return {
        "Tennessee Eastman": tennessee(0, 1, 4, 6),
        "room-occupancy": room(),
        "gas batch 1": gas(1),
        "steel-plates": steel(),
        "gtzan-features": _split(music, "label", "filename", "length"),
        "digits": datasets.load_digits(return_X_y=True),
    }


def selection_held_out() -> dict[str, Labelled]:
    """Tables that are kept apart from those that the settings are chosen on."""
    glass = pd.read_csv(DATA / "uci-classic" / "glass.data", header=None, skiprows=1)
    vowel = pd.read_csv(DATA / "uci-classic" / "vowel-context.data", header=None)
    return {"gas batch 2": gas(2), "glass": _split(glass, 10, 0), "vowel": _split(vowel, 13, 0, 1, 2)}
