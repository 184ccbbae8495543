"""What a waveform sounds like: its level, its spikiness, and the shape of its spectrum."""

import math

import numpy as np

from edge.waveforms.spectra import MEL_BANDS, RANGE_DB, Spectra
from kernels import sound
from kernels.arrays import F32

BANDS, MFCCS, MFCC_SPREADS = 8, 13, 4

_DCT = np.cos(np.outer(np.arange(MEL_BANDS) + 0.5, np.arange(MFCCS)) * math.pi / MEL_BANDS)
_DCT /= np.linalg.norm(_DCT, axis=0)


def of_samples(x: F32, peak: float, rate_hz: float) -> dict[str, float]:
    """`x` has no offset, and has been divided by its `peak`."""
    sums = np.empty(3)
    sound.measure_samples(x, sums)
    second, fourth, crossings = (sums / len(x)).tolist()
    return {
        "rms": peak * math.sqrt(second),
        "crest": 1 / math.sqrt(second),
        "kurtosis": fourth / second**2,
        "crossings_hz": crossings * rate_hz,
    }


def of_spectra(spectra: Spectra, peak: float) -> dict[str, float]:
    shapes, gain_db = spectra.shapes[spectra.audible].astype(float), 20 * math.log10(peak)
    means, spreads = shapes.mean(axis=0).tolist(), shapes.std(axis=0).tolist()
    flux = spectra.shapes[1:, sound.FLUX][spectra.audible[1:]]
    levels = np.sqrt(spectra.shapes[:, sound.POWER])
    cepstra = np.einsum("fb,bc->fc", spectra.mel_db[spectra.audible] + np.float64(gain_db), _DCT)
    return {
        "centroid_hz": means[sound.CENTROID] * spectra.bin_hz,
        "centroid_std_hz": spreads[sound.CENTROID] * spectra.bin_hz,
        "spread_hz": means[sound.SPREAD] * spectra.bin_hz,
        "rolloff_hz": means[sound.ROLLOFF] * spectra.bin_hz,
        "flatness": means[sound.FLATNESS],
        "flux": float(flux.mean()) if len(flux) else math.nan,
        "low_energy": float(np.mean(levels < levels.mean())),
        **{f"band{at}_db": level + gain_db for at, level in enumerate(_octaves_db(spectra), 1)},
        **{f"mfcc{at}": each for at, each in enumerate(cepstra.mean(axis=0).tolist())},
        **{f"mfcc{at}_std": each for at, each in enumerate(cepstra[:, :MFCC_SPREADS].std(axis=0).tolist())},
    }


def _octaves_db(spectra: Spectra) -> list[float]:
    """Octaves down from half the sample rate. The lowest takes in all below it."""
    running = np.cumsum(spectra.power)
    ends = (len(running) - 1) >> np.arange(BANDS - 1, -1, -1)
    power = np.maximum(np.diff(running[ends], prepend=0), running[-1] * 10 ** (-RANGE_DB / 10))
    return list(np.where(ends > 0, 10 * np.log10(power), np.nan).tolist())
