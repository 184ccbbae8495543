"""waveform_features beside librosa, on signals whose truth is known, and on bearings and everyday sounds."""

import math
from collections.abc import Callable
from functools import partial

import librosa
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import mutual_info_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from edge.waveforms.features import NAMES, waveform_features
from edge.waveforms.spectra import MEL_BANDS, frame_length
from firmware_sim import Device
from kernels.arrays import F32, F64, I64
from lampyr import GmmSelector
from lampyr.testing.gateway import VirtualGateway
from tools import sounds
from tools.bench.measure import table, target, timed

CLASSIFIERS = {
    "5 nearest neighbours": partial(KNeighborsClassifier, 5),
    "logistic regression": partial(LogisticRegression, max_iter=1000),
    "random forest": partial(RandomForestClassifier, random_state=0),
}


def peer(x: F32, rate: int, with_yin: bool = True) -> dict[str, np.ndarray]:
    """librosa's counterparts, frame by frame, from one spectrogram."""
    size, of = frame_length(rate, len(x)), librosa.feature
    framing = {"hop_length": size // 4, "center": False}
    S = np.abs(librosa.stft(x, n_fft=size, **framing))
    mel_db = librosa.power_to_db(of.melspectrogram(S=(power := S**2), sr=rate, n_mels=MEL_BANDS), amin=1e-30)
    centroid = of.spectral_centroid(S=S, sr=rate)
    onsets = librosa.onset.onset_strength(S=mel_db, sr=rate)
    found = {
        "power": power.sum(axis=0),
        "rms": of.rms(S=S, frame_length=size),
        "crossings": of.zero_crossing_rate(x, frame_length=size, **framing),
        "centroid_hz": centroid,
        "spread_hz": of.spectral_bandwidth(S=S, sr=rate, centroid=centroid),
        "rolloff_hz": of.spectral_rolloff(S=S, sr=rate),
        "flatness": of.spectral_flatness(S=S, amin=1e-10 * float(np.abs(x).max()) ** 2),
        "mfcc": of.mfcc(S=mel_db, n_mfcc=13),
        "chroma": of.chroma_stft(S=power, sr=rate, tuning=0),
        "onsets": onsets,
        "tempo": of.tempo(onset_envelope=onsets, sr=rate, hop_length=size // 4),
    }
    if with_yin:
        found["pitch"] = librosa.yin(x, fmin=50, fmax=2000, sr=rate, frame_length=size, **framing)
    return found


def differences(x: F32, rate: int) -> dict[str, float]:
    """Relative, or for MFCCs as a share of the largest."""
    x = x - x.mean()
    ours, theirs = waveform_features(x, rate), peer(x, rate, with_yin=False)
    audible = theirs["power"] >= 1e-6 * theirs["power"].max()
    expected = {
        name: theirs[name][0, audible].mean()
        for name in ("centroid_hz", "spread_hz", "rolloff_hz", "flatness")
    }
    expected["rms"] = librosa.feature.rms(y=x, frame_length=len(x), center=False)[0, 0]
    expected["crossings_hz"] = librosa.zero_crossings(x, threshold=0, pad=False).mean() * rate
    mfccs = theirs["mfcc"][:, audible].mean(axis=1)
    worst = np.abs(mfccs - [ours[f"mfcc{at}"] for at in range(13)]).max() / np.abs(mfccs).max()
    return {name: abs(ours[name] - value) / (value or 1) for name, value in expected.items()} | {
        "mfcc": worst
    }


def _speed(clips: list[tuple[F32, int, str, int]]) -> None:
    sound, bearing = clips[15][0], sounds.bearings()["ball"].astype(np.float32)
    cases = {
        "2,048 samples at 12 kHz": (bearing[:2048], 12000),
        "10 s at 12 kHz": (bearing, 12000),
        "5 s at 44.1 kHz": (sound, 44100),
        "60 s at 44.1 kHz": (np.tile(sound, 12), 44100),
    }
    rows = []
    for name, case in cases.items():
        jobs = waveform_features, peer, partial(peer, with_yin=False)
        ours, whole, short = (1e3 * timed(partial(job, *case), 10)[0] for job in jobs)
        rows.append([name, ours, whole, whole / ours, short / ours])
    table(
        "All features: milliseconds",
        ["Block", "Lampyr", "librosa", "Ratio", "Ratio if librosa skips pitch"],
        rows,
    )
    target("speed over librosa, at its least", min(row[3] for row in rows), 3)


def _truths() -> None:
    random, rates = np.random.default_rng(1), (8000, 12000, 16000, 22050, 44100, 48000)
    for name, make, values, seconds, most in (
        ("pitch_hz", sounds.tone, np.geomspace(50, 2000, 60), 0.5, 0.01),
        ("tempo_bpm", sounds.clicks, np.linspace(60, 180, 41), 10, 0.02),
    ):
        errors = [
            abs(waveform_features(make(value, rate, seconds, random), rate)[name] / value - 1)
            for rate in rates
            for value in values
        ]
        target(f"the worst error of {name} in {len(errors)} signals", float(np.max(errors)), most=most)


def _table(blocks: list[F64], rate: int) -> F64:
    return np.array([list(waveform_features(block, rate).values()) for block in blocks])


def _bearings() -> None:
    recordings, rate = sounds.bearings(), sounds.BEARING_RATE_HZ
    for name, hz in sounds.FAULTS_HZ.items():
        found = waveform_features(recordings[name], rate)["modulation_hz"]
        target(f"error of modulation_hz, {name} ({found:.1f} Hz)", abs(found / hz - 1), most=0.02)
    with VirtualGateway(device := Device(sounds.bearing_rig()), window="5m") as gateway:
        known = gateway.run(300).stop().summaries
    found_modes = {mode["id"] for each in known for mode in each["modes"]}
    target(f"modes in the stream of {device.report.rows} blocks, with no labels", len(found_modes), 4, 4)
    halves = []
    for half in (0, 1):
        parts = {name: np.array_split(x, 2)[half] for name, x in recordings.items()}
        blocks = [
            (x[at : at + 2048], name) for name, x in parts.items() for at in range(0, len(x) - 2047, 2048)
        ]
        halves.append((_table([block for block, _ in blocks], rate), [name for _, name in blocks]))
    selector = GmmSelector(3).fit(*halves[0])
    chosen = ", ".join(NAMES[at] for at in selector.selected_)
    target(
        f"accuracy on the bearings' second halves by {chosen}",
        np.mean(selector.predict(halves[1][0]) == halves[1][1]),
        0.99,
    )


def _accuracy(X: F64, y: I64, folds: I64, select: Callable[[F64, I64], I64]) -> list[float]:
    right = np.zeros(len(CLASSIFIERS))
    for fold in set(folds.tolist()):
        fit, test = folds != fold, folds == fold
        chosen = X[:, select(X[fit], y[fit])]
        for at, make in enumerate(CLASSIFIERS.values()):
            model = make_pipeline(SimpleImputer(), StandardScaler(), make()).fit(chosen[fit], y[fit])
            right[at] += np.sum(model.predict(chosen[test]) == y[test])
    return (right / len(y)).tolist()


def _everyday(clips: list[tuple[F32, int, str, int]]) -> None:
    y, folds = (
        np.unique([name for *_, name, _ in clips], return_inverse=True)[1],
        np.array([each[3] for each in clips]),
    )
    ours = np.array([list(waveform_features(x, rate).values()) for x, rate, *_ in clips])
    framed = [
        [np.atleast_2d(each) for name, each in peer(x, rate).items() if name != "power"]
        for x, rate, *_ in clips
    ]
    theirs = np.array(
        [np.concatenate([f(each, axis=1) for each in clip for f in (np.mean, np.std)]) for clip in framed]
    )
    scores = [
        _accuracy(ours, y, folds, lambda X, y: GmmSelector(10).fit(X, y).selected_),
        _accuracy(theirs, y, folds, lambda X, y: np.argsort(-mutual_info_classif(X, y, random_state=0))[:10]),
    ]
    table(
        "ESC-10 by its folds, with 10 features",
        ["Classifier", "Lampyr", "librosa, mutual information"],
        zip(CLASSIFIERS, *scores),
    )
    target("accuracy above librosa's, under 5 nearest neighbours", scores[0][0] - scores[1][0], 0)


def run() -> None:
    clips = sounds.esc10()
    found = [differences(x, rate) for x, rate, *_ in clips]
    worst = {name: max(each[name] for each in found) for name in found[0]}
    table(
        "The worst difference from librosa on 100 clips", worst, [[f"{each:.1e}" for each in worst.values()]]
    )
    target(
        "the worst of those",
        max(worst.values()) if all(map(math.isfinite, worst.values())) else math.nan,
        most=1e-3,
    )
    _speed(clips)
    _truths()
    _bearings()
    _everyday(clips)
