"""The fundamental, by Boersma's corrected autocorrelation, and the histogram of pitch classes."""

import functools
import math

import numpy as np

from edge.waveforms.spectra import Spectra, hann, peaks, transform, vertex
from kernels import sound
from kernels.arrays import F32

LOWEST_HZ, HIGHEST_HZ = 25, 4200
_FRAMES = 7
_PERIODS = 3  # of the lowest pitch, in a frame
_TOP_HZ = 5000  # higher harmonics would only make the peaks too sharp to measure
_VOICED = 0.5
_NEARLY = 0.93  # a shorter period wins if it repeats so nearly as well as the best
_C_HZ = 440 * 2 ** (-9 / 12)


def fundamental(x: F32, rate_hz: float) -> dict[str, float]:
    """From the loudest frame in each of several stretches of the block."""
    size = min(max(round(_PERIODS * rate_hz / LOWEST_HZ), 64), len(x))
    frames = x[: len(x) // size * size].reshape(-1, size)
    if len(frames) > _FRAMES:
        loudness = np.einsum("fs,fs->f", frames, frames)
        loudness = loudness[: len(frames) // _FRAMES * _FRAMES].reshape(_FRAMES, -1)
        frames = frames[loudness.argmax(axis=1) + np.arange(_FRAMES) * loudness.shape[1]]
    curves, lags_hz = _autocorrelations((frames - frames.mean(axis=1, keepdims=True)) * hann(size), rate_hz)
    loud = curves[:, 0] > 1e-3 * curves[:, 0].max() + 1e-20
    found = np.empty((int(loud.sum()), 2))
    corrected = curves[loud] / (curves[loud, :1] * _taper(size, rate_hz))
    sound.first_peaks(corrected, int(lags_hz / HIGHEST_HZ), _NEARLY, found)
    periods = sorted(period for period, strength in found.tolist() if strength >= _VOICED)
    return {
        "pitch_hz": lags_hz / periods[len(periods) // 2] if 2 * len(periods) > len(found) else math.nan,
        "pitch_strength": float(found[:, 1].mean()) if len(found) else 0.0,
    }


def classes(spectra: Spectra) -> dict[str, float]:
    """The peaks of the mean spectrum, folded into the twelve semitones from C."""
    tops = peaks(spectra.power, 2, int(_TOP_HZ / spectra.bin_hz))
    if not len(tops):
        return {}
    semitones = 12 * np.log2(vertex(np.log(spectra.power), tops) * spectra.bin_hz / _C_HZ)
    heights = np.sqrt(spectra.power[tops])
    shares = np.bincount(np.rint(semitones).astype(int) % 12, heights / heights.sum(), 12)
    second, first = np.argsort(shares)[-2:].tolist()
    return {
        "pitch_class": float(first),
        "pitch_class_interval": float(min((first - second) % 12, (second - first) % 12)),
        "pitch_class_share": float(shares[first]),
        "pitch_class_entropy": -float(shares @ np.log(shares + 1e-300)) / math.log(12),
    }


def _autocorrelations(frames: F32, rate_hz: float) -> tuple[F32, float]:
    """Up to a third of a frame, and the lags in a second. They are finer than the samples if those are coarse."""
    size = frames.shape[1]
    padded = 1 << math.ceil(math.log2(size * (1 + 1 / _PERIODS)))
    spectra = transform(frames, padded)[:, : min(int(_TOP_HZ / rate_hz * padded) + 2, padded // 2)]
    lags = 1 << math.ceil(math.log2(6 * spectra.shape[1]))
    curves = np.fft.irfft(spectra.real**2 + spectra.imag**2, lags)
    return curves[:, : size * lags // (padded * _PERIODS) + 2].astype(np.float32), rate_hz * lags / padded


@functools.lru_cache(16)
def _taper(size: int, rate_hz: float) -> F32:
    """The window's own autocorrelation, which would favour short periods."""
    (curve,), _ = _autocorrelations(hann(size)[None], rate_hz)
    return np.asarray(curve / curve[0])
