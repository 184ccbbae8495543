"""A block of samples as named numbers. docs/waveforms.md defines each."""

import math

import numpy as np
from numpy.typing import ArrayLike

from edge.waveforms import pitch, rhythm, timbre
from edge.waveforms.spectra import Spectra
from kernels.arrays import F32, F64

LEAST_SAMPLES = 32  # for a spectrum

BEAT = ("tempo_bpm", "beat_strength", "second_tempo_bpm", "second_beat_strength")
NAMES = (
    *("rms", "crest", "kurtosis", "crossings_hz"),
    *("centroid_hz", "centroid_std_hz", "spread_hz", "rolloff_hz", "flatness", "flux", "low_energy"),
    *(f"band{at}_db" for at in range(1, timbre.BANDS + 1)),
    *(f"mfcc{at}" for at in range(timbre.MFCCS)),
    *(f"mfcc{at}_std" for at in range(timbre.MFCC_SPREADS)),
    *("pitch_hz", "pitch_strength"),
    *("pitch_class", "pitch_class_interval", "pitch_class_share", "pitch_class_entropy"),
    *("modulation_hz", "modulation_depth"),
    *BEAT,
)
# The places of peaks. When two peaks are about as high, these jump though the machine does not change.
PEAKS = frozenset(
    {"pitch_hz", "pitch_class", "pitch_class_interval", "modulation_hz", "tempo_bpm", "second_tempo_bpm"}
)


def waveform_features(samples: ArrayLike, sample_rate: float) -> dict[str, float]:
    """Timbre, pitch and rhythm of one channel of sound or vibration, in the samples' own unit.

    >>> tone = np.sin(2 * np.pi * 440 * np.arange(8000) / 8000)
    >>> round(waveform_features(tone, 8000)["pitch_hz"])
    440

    The keys are always the same. A feature that the block does not have, such as the pitch of a hiss, or the tempo
    of less than three seconds, is NaN. A constant offset changes nothing.
    """
    values, rate_hz = _checked(samples, sample_rate), float(sample_rate)
    found = dict.fromkeys(NAMES, math.nan)
    if not len(values):
        return found
    least, most = float(values.min()), float(values.max())
    if not math.isfinite(most - least):
        raise ValueError("the samples hold NaN or infinity; cut the waveform at its gaps")
    if least == most:
        return found | {"rms": 0.0, "crossings_hz": 0.0}
    mean = float(values.mean(dtype=float))
    peak = max(most - mean, mean - least)
    x = np.divide(values - mean, peak, out=np.empty(len(values), np.float32), casting="same_kind")
    found |= timbre.of_samples(x, peak, rate_hz)
    if len(x) >= LEAST_SAMPLES:
        spectra = Spectra(x, rate_hz)
        found |= timbre.of_spectra(spectra, peak) | pitch.fundamental(x, rate_hz) | pitch.classes(spectra)
        found |= rhythm.modulation(x, rate_hz)
        found |= rhythm.beats(spectra) if len(x) >= rhythm.LEAST_BEAT_S * rate_hz else {}
    return found


def _checked(samples: ArrayLike, sample_rate: float) -> F32 | F64:
    values = np.asarray(samples)
    if values.dtype.kind not in "fiub":
        raise ValueError(f"the samples must be real numbers, not {values.dtype}")
    if values.ndim > 1 and sum(length > 1 for length in values.shape) > 1:
        raise ValueError(f"the samples have the shape {values.shape}; give one channel, or their mean")
    if not 1 <= sample_rate <= 1e8:
        raise ValueError(f"the sample rate must be from 1 to 100,000,000 a second, not {sample_rate!r}")
    return values.ravel() if values.dtype == np.float32 else values.ravel().astype(float, copy=False)
