import math
import re
from pathlib import Path

import numpy as np
import pytest

from edge.waveforms.features import NAMES
from lampyr import GmmSelector, waveform_features
from tools import sounds
from tools.bench.waveforms import differences

RATES = [1000, 8000, 12000, 44100, 96000]


@pytest.mark.parametrize("rate", RATES[1:])
def test_it_agrees_with_librosa(random, rate):
    x = sounds.tone(220, rate, 1, random) * np.linspace(0.1, 1, rate) + 0.2 * sounds.clicks(
        170, rate, 1, random
    )
    assert max(differences(x.astype(np.float32), rate).values()) < 1e-3


def test_the_features_that_librosa_lacks_match_the_obvious_way(random):
    x = random.laplace(3, 2, 9000) * np.linspace(0.2, 1, 9000)
    found, x = waveform_features(x, 8000), x - x.mean()
    frames = np.lib.stride_tricks.sliding_window_view(x, 512)[::128] * np.hanning(513)[:-1]
    spectra = np.abs(np.fft.rfft(frames))
    lengths = np.linalg.norm(spectra, axis=1)
    expected = {
        "crest": np.abs(x).max() / x.std(),
        "kurtosis": np.mean(x**4) / x.var() ** 2,
        "flux": np.linalg.norm(np.diff(spectra / lengths[:, None], axis=0), axis=1).mean(),
        "low_energy": np.mean(lengths < lengths.mean()),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, 1e-4)


def test_a_tone_s_power_is_in_its_band_and_its_pitch_class():
    found = waveform_features(2 * np.sin(2 * np.pi * 440 * np.arange(16000) / 8000), 8000)
    assert found["band5_db"] == pytest.approx(10 * math.log10(2), abs=0.01)  # 250 to 500 Hz
    assert (found["pitch_class"], found["pitch_class_share"] > 0.9, math.isnan(found["modulation_hz"])) == (
        9,
        True,
        True,
    )


@pytest.mark.parametrize("rate", RATES)
def test_pitch_tempo_and_modulation_are_what_was_made(random, rate):
    for hz in np.geomspace(50, min(2000, rate / 4), 9):
        assert waveform_features(sounds.tone(hz, rate, 0.4, random), rate)["pitch_hz"] == pytest.approx(
            hz, 0.01
        )
    for bpm in (60, 77, 120, 163, 180):
        assert waveform_features(sounds.clicks(bpm, rate, 8, random), rate)["tempo_bpm"] == pytest.approx(
            bpm, 0.02
        )
    turns = np.arange(rate) / rate
    for hz in (7, 33, rate / 30 if rate < 20000 else 700):
        rung = np.exp(-(turns * hz % 1) * 8) * np.sin(2 * np.pi * rate * 0.31 * turns)
        assert waveform_features(rung + random.normal(0, 0.03, rate), rate)["modulation_hz"] == pytest.approx(
            hz, 0.02
        )


def test_a_hiss_has_no_pitch_beat_or_modulation(random):
    for rate in RATES:
        found = waveform_features(random.normal(size=10 * rate), rate)
        assert np.isnan([found[name] for name in ("pitch_hz", "tempo_bpm", "modulation_hz")]).all()


@pytest.mark.parametrize("rate", [1, 50, 8000, 1e6])
@pytest.mark.parametrize("length", [0, 1, 2, 3, 31, 32, 33, 40, 63, 64, 65, 200, 2047, 2049, 30000])
def test_odd_blocks_give_finite_values_or_nan(random, rate, length):
    noise, spike = random.normal(size=length), np.arange(length) == length - 1
    blocks = [
        noise * 0,
        noise * 0 + 5,
        np.sign(noise),
        spike,
        spike[::-1],
        np.arange(length) % 2,
        np.arange(length),
    ]
    for x in [
        *blocks,
        noise * 1e-300,
        noise * 1e300,
        (noise * 1e37).astype(np.float32),
        (noise * 9999).astype(np.int16),
    ]:
        found = waveform_features(x, rate)
        assert tuple(found) == NAMES
        assert all(type(value) is float and not math.isinf(value) for value in found.values())
        assert length == 0 or math.isfinite(found["rms"])


def test_an_offset_changes_nothing_and_a_gain_only_the_levels(random):
    x = sounds.tone(100, 8000, 4, random)
    plain, lifted, louder = (waveform_features(each, 8000) for each in (x, x + 1e6, x * 1e-9))
    assert lifted == pytest.approx(plain, 1e-3, 1e-3, nan_ok=True)
    moved = [name for name in NAMES if louder[name] != pytest.approx(plain[name], 1e-3, 1e-3, nan_ok=True)]
    assert moved == ["rms", *(f"band{at}_db" for at in range(1, 9)), "mfcc0"]


@pytest.mark.parametrize(
    ("samples", "rate", "said"),
    [
        ([1, np.nan], 8, "NaN"),
        (np.zeros((9, 2)), 8, "one channel"),
        (["a"], 8, "real numbers"),
        ([1], 0, "sample rate"),
    ],
)
def test_bad_input_is_named(samples, rate, said):
    with pytest.raises(ValueError, match=said):
        waveform_features(samples, rate)


def test_every_feature_is_defined_in_the_manual():
    page = (Path(__file__).parents[2] / "docs/waveforms.md").read_text()
    assert [name for name in NAMES if f"`{re.sub(r'[0-9]+', 'N', name)}`" not in page] == []


def test_the_bearings_faults_are_heard_and_told_apart(data):
    recordings = sounds.bearings()
    for name, hz in sounds.FAULTS_HZ.items():
        assert waveform_features(recordings[name], 12000)["modulation_hz"] == pytest.approx(hz, 0.02)
    halves = [[], []]
    for name, x in recordings.items():
        for half, part in zip(halves, np.array_split(x, 2)):
            half += [
                (list(waveform_features(part[at:][:4096], 12000).values()), name)
                for at in range(0, len(part) - 4095, 4096)
            ]
    (X, y), (later, truth) = (zip(*half) for half in halves)
    assert np.mean(GmmSelector(3).fit(X, y).predict(later) == truth) >= 0.99
