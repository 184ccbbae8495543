"""Passes over a waveform's samples and over its short-time spectra."""

import math

import numpy as np

from kernels.arrays import F32, F64, I32, I64
from kernels.loading import helper, kernel
from kernels.scalars import f32, i32, unsigned

# Columns of what `describe_frames` gives. Frequencies are in bins.
POWER, CENTROID, SPREAD, ROLLOFF, FLATNESS, FLUX = range(6)
ROLLOFF_SHARE = 0.85
LEAST_POWER = 1e-10  # of a bin, when the peak sample is 1: the floor under a logarithm


@kernel("void(f4[:], out f8[:])", reorder=True)
def measure_samples(x: F32, sums: F64) -> None:
    """The sums of squares and of fourth powers, and the changes of sign."""
    sums[:] = 0
    for start in range(0, len(x), 4096):  # short sums keep their digits in a float32
        part, second, fourth, crossings = x[start : start + 4097], f32(0), f32(0), i32(0)
        for i in range(min(len(part), 4096)):
            square = part[i] * part[i]
            second += square
            fourth += square * square
        for i in range(len(part) - 1):
            crossings = i32(crossings + i32((part[i] < 0) != (part[i + 1] < 0)))
        sums[0] += second
        sums[1] += fourth
        sums[2] += crossings


@kernel("void(f4[:], i8, out f4[:])", reorder=True)
def envelope(x: F32, step: int, out: F32) -> None:
    """The root of Teager's energy, averaged over each `step` samples. For a tone it is flat."""
    for at in range(len(out)):
        part, energy = x[at * step : (at + 1) * step + 2], f32(0)
        for i in range(len(part) - 2):
            energy += part[i + 1] * part[i + 1] - part[i] * part[i + 2]
        out[at] = np.sqrt(max(energy, f32(0)))


@kernel("void(f4[:], i8, f4[:], out f4[:,:])")
def cut_frames(x: F32, hop: int, window: F32, frames: F32) -> None:
    for at in range(len(frames)):
        part, frame = x[at * hop : at * hop + len(window)], frames[at]
        for i in range(len(window)):
            frame[i] = part[i] * window[i]


@helper(reorder=True)
def _mean_log(bits: I32) -> float:
    """Of float32s given as their bits: exponents are summed, and mantissas multiplied. Unlike log, it vectorises."""
    total = 0.0
    for start in range(0, len(bits), 96):
        part, exponents, product = bits[start : start + 96], i32(0), f32(1)
        for i in range(len(part)):
            exponents = i32(exponents + i32(part[i] >> 23))
            product *= f32(1) + f32(i32(part[i] & 0x7FFFFF)) * f32(2.0**-23)
        total += (exponents - 127 * len(part)) * math.log(2) + math.log(product)
    return total / len(bits)


@helper(reorder=True)
def _sum(values: F32) -> float:
    total = f32(0)
    for i in range(len(values)):
        total += values[i]
    return float(total)


@helper(reorder=True)
def _rolloff(magnitude: F32, wanted: float) -> int:
    at = 0
    while at + 32 < len(magnitude) and _sum(magnitude[at : at + 32]) < wanted:
        wanted -= _sum(magnitude[at : at + 32])
        at += 32
    while at + 1 < len(magnitude) and magnitude[at] < wanted:
        wanted -= magnitude[at]
        at += 1
    return at


@kernel("void(f4[:,:], i8[:], f4[:,:], out f4[:], out f4[:], out f4[:,:], out f4[:,:])", reorder=True)
def describe_frames(
    spectra: F32, spans: I64, filters: F32, last: F32, summed: F32, shapes: F32, mel: F32
) -> None:
    """Each spectrum's shape, and its power in each mel band. A spectrum is its real and imaginary parts in turn.

    Filter b is not zero from spans[2b] to spans[2b + 1]. `last` carries the previous frame's magnitudes, scaled to
    length 1, from call to call. `summed` gains each frame's power spectrum.
    """
    bins = len(last)
    power, magnitude = np.empty(bins, np.float32), np.empty(bins, np.float32)
    bits = power.view(np.int32)
    for at in range(len(spectra)):
        z, energy, mass, moment = spectra[at], f32(0), f32(1e-30), f32(0)
        for k in range(bins):
            real, imaginary = z[unsigned(2 * k)], z[unsigned(2 * k + 1)]
            square = real * real + imaginary * imaginary
            power[k], magnitude[k] = max(square, f32(LEAST_POWER)), np.sqrt(square)
        for k in range(bins):
            energy += power[k]
            mass += magnitude[k]
            moment += magnitude[k] * f32(i32(k))
            summed[k] += power[k]
        centroid, scale, spread, change = moment / mass, f32(1) / np.sqrt(energy), f32(0), f32(0)
        for k in range(bins):
            offset, step = f32(i32(k)) - centroid, magnitude[k] * scale - last[k]
            spread += magnitude[k] * offset * offset
            change += step * step
            last[k] = magnitude[k] * scale
        shapes[at, POWER], shapes[at, CENTROID], shapes[at, SPREAD] = energy, centroid, np.sqrt(spread / mass)
        shapes[at, ROLLOFF], shapes[at, FLUX] = _rolloff(magnitude, ROLLOFF_SHARE * mass), np.sqrt(change)
        shapes[at, FLATNESS] = math.exp(_mean_log(bits)) * bins / energy
        for band in range(len(filters)):
            low, high = spans[2 * band], spans[2 * band + 1]
            weights, part, total = filters[band, low:high], power[low:high], f32(0)
            for k in range(len(part)):
                total += weights[k] * part[k]
            mel[at, band] = total


@kernel("void(f4[:,:], i8, f8, out f8[:,:])")
def first_peaks(curves: F32, first: int, share: float, found: F64) -> None:
    """In each autocorrelation, the first peak that is within `share` of the highest: its place and height.

    Only those from `first` on, and after the curve has been below zero, count. With none, both are 0.
    """
    for at in range(len(curves)):
        r, start = curves[at], 1
        while start < len(r) and r[start] > 0:
            start += 1
        found[at], highest = 0, 0.0
        for choosing in (False, True):
            for i in range(max(start, first), len(r) - 1):
                if r[i - 1] < r[i] >= r[i + 1] and r[i] > 0:
                    shift = (r[i - 1] - r[i + 1]) / (2 * ((r[i - 1] - r[i]) + (r[i + 1] - r[i])))
                    height = r[i] - (r[i - 1] - r[i + 1]) * shift / 4
                    if choosing and height >= share * min(highest, 1.0):
                        found[at, 0], found[at, 1] = i + shift, min(height, 1.0)
                        break
                    highest = max(highest, height)
