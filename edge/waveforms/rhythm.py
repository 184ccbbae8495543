"""How a waveform's loudness repeats: slowly, as a beat, and quickly, as a bearing's fault does."""

import math

import numpy as np

from edge.waveforms.spectra import Spectra, hann, peaks, transform, vertex
from kernels import sound
from kernels.arrays import F32

SLOWEST_BPM, FASTEST_BPM = 40, 210
LEAST_BEAT_S = 3.0
HIGHEST_MODULATION_HZ = 1000
_HEARD_BPM = 110
_LEAST_BEAT = 0.15  # autocorrelation
_BY_CHANCE = 7  # over the root of the number of frames: what noise reaches, once smoothed
_LEAST_ONSET_DB = 0.05
_LEAST_DEPTH = 0.005
_STANDS_OUT = 4.5  # times the median; the highest of a thousand bins of noise is about 3.2
_SMOOTHING = np.hanning(9)


def beats(spectra: Spectra) -> dict[str, float]:
    """The beat histogram is the autocorrelation of the onsets: the mean rise of the mel bands, in decibels."""
    onsets = np.maximum(np.diff(spectra.mel_db, axis=0), 0).mean(axis=1)
    if len(onsets) < 4 * len(_SMOOTHING):
        return {}
    onsets = np.convolve(onsets - onsets.mean(), _SMOOTHING / _SMOOTHING.sum(), "same")
    if onsets.std() < _LEAST_ONSET_DB:
        return {"beat_strength": 0.0, "second_beat_strength": 0.0}
    curve = np.fft.irfft(np.abs(np.fft.rfft(onsets, 2 << len(onsets).bit_length())) ** 2)[: len(onsets)]
    curve /= curve[0]
    per_minute = 60 * spectra.frame_hz
    tops = peaks(curve, int(per_minute / FASTEST_BPM), math.ceil(per_minute / SLOWEST_BPM) + 1)
    tops = tops[curve[tops] > 0]
    if not len(tops):
        return {"beat_strength": 0.0, "second_beat_strength": 0.0}
    heights, tempos = curve[tops], per_minute / vertex(curve, tops)
    # The less exactly it repeats, the more it is like music, whose beat is heard near 110 bpm.
    scores = heights * np.exp(-2 * (1 - heights.max()) * np.log2(tempos / _HEARD_BPM) ** 2)
    scores[np.argmax(scores >= 0.85 * scores.max())] = (
        np.inf
    )  # the fastest of those alike, and not its multiples
    (strength, tempo), *others = ((float(heights[at]), float(tempos[at])) for at in np.argsort(-scores))
    least = max(_LEAST_BEAT, _BY_CHANCE / math.sqrt(len(onsets)))
    second_strength, second_tempo = others[0] if others else (0.0, math.nan)
    return {
        "tempo_bpm": tempo if strength >= least else math.nan,
        "beat_strength": strength,
        "second_tempo_bpm": second_tempo if second_strength >= least else math.nan,
        "second_beat_strength": second_strength,
    }


def modulation(x: F32, rate_hz: float) -> dict[str, float]:
    """The peak of the envelope's spectrum."""
    step = max(int(rate_hz / (4 * HIGHEST_MODULATION_HZ)), 1)
    level = np.empty((len(x) - 2) // step, np.float32)
    if len(level) < 32:
        return {}
    sound.envelope(x, step, level)
    mean, size = float(level.mean()), 1 << (len(level) * 3 // 2).bit_length()
    depths = np.abs(transform((level - mean) * hann(len(level)), size)) * (4 / (len(level) * mean + 1e-30))
    bin_hz = rate_hz / step / size
    first = math.ceil(max(4 * size / len(level), 1 / bin_hz))  # four cycles in the block, and 1 Hz
    tops = peaks(depths, first, int(min(HIGHEST_MODULATION_HZ, rate_hz / 4) / bin_hz))
    if not len(tops):
        return {"modulation_depth": 0.0}
    top = tops[depths[tops].argmax()]
    depth, around = float(depths[top]), np.sort(depths[top // 2 : 2 * top + 64])
    if depth < max(_STANDS_OUT * around[len(around) // 2], _LEAST_DEPTH):
        return {"modulation_depth": depth}
    # Sharp knocks make harmonics as high as their rate.
    strong = tops[depths[tops] >= 0.7 * depth]
    places = vertex(depths, strong)
    multiples = places[strong == top] / places
    whole = (np.abs(multiples - np.rint(multiples)) < 0.03) & (multiples > 0.9)
    return {"modulation_hz": float(places[whole][0]) * bin_hz, "modulation_depth": depth}
