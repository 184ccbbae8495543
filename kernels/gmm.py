"""One-dimensional Gaussian mixtures on histograms, and the scores that rank features by them.

Rows arrive sorted by group: group g holds the rows starts[g] to starts[g + 1]. A mixture is fitted to
bin numbers, not to values. That is a monotone change of scale, so it leaves overlaps as they are.
"""

import math
from typing import Any

import numpy as np

from kernels.arrays import F32, F64, I64, U8, Mask
from kernels.loading import helper, kernel
from kernels.scalars import f32, i32, unsigned

BINS = 48
MISSING = BINS  # the bin of a missing value, which is evidence for no group
EDGES = 64  # a row of edges is padded to this with infinity, for a search of fixed depth
COMPONENTS = 3
_LEAST_VARIANCE = 0.06  # in squared bins: keeps a constant or quantised sensor's density finite


@kernel("void(f8[:,:], i8[:], i8[:], f8[:,:], out u1[:,:], out f4[:,:,:])")
def bin_rows(table: F64, rows: I64, starts: I64, edges: F64, bins: U8, counts: F32) -> None:
    """bins[f, i] becomes the number of edges[f] below table[rows[i], f]; counts (d, groups, BINS) tallies them."""
    counts[:] = 0
    for g in range(len(starts) - 1):
        for i in range(starts[g], starts[g + 1]):
            row = table[rows[i]]
            for f in range(len(row)):
                value, at = row[f], 0
                for step in (32, 16, 8, 4, 2, 1):
                    at += step * (edges[f, unsigned(at + step - 1)] < value)
                present = value - value == 0
                bins[f, unsigned(i)] = at if present else MISSING
                counts[f, g, unsigned(at)] += f32(present)


@helper(reorder=True)
def _exp(x: Any) -> Any:
    """exp(x) for x <= 0, as a short series raised to the 64th power. Unlike libm's, it vectorises."""
    y = max(x, f32(-60)) * f32(1 / 64)
    z = f32(1) + y * (f32(1) + y * (f32(1 / 2) + y * (f32(1 / 6) + y * f32(1 / 24))))
    for _ in range(6):
        z *= z
    return z


@helper(reorder=True)
def _evaluate(mixture: F32, parts: F32, total: F32) -> None:
    """Each component's weighted density on the bins, and their sum."""
    for b in range(len(total)):
        total[b] = 1e-30
    for c in range(COMPONENTS):
        weight, mean, variance = mixture[c, 0], mixture[c, 1], mixture[c, 2]
        height, slope = weight / np.sqrt(variance), f32(-0.5) / variance
        for b in range(len(total)):
            offset = f32(i32(b)) - mean
            parts[c, b] = height * _exp(slope * offset * offset)
            total[b] += parts[c, b]


@helper(reorder=True)
def _moments(mass: F32) -> tuple[Any, Any, Any]:
    n, first, second = f32(1e-12), f32(0), f32(0)
    for b in range(len(mass)):
        x = f32(i32(b))
        n += mass[b]
        first += mass[b] * x
        second += mass[b] * x * x
    mean = first / n
    return n, mean, max(second / n - mean * mean, f32(0))


@helper(reorder=True)
def _maximise(parts: F32, rows: float, floor: float, mixture: F32) -> None:
    for c in range(COMPONENTS):
        n, mean, variance = _moments(parts[c])
        mixture[c, 0], mixture[c, 1], mixture[c, 2] = n / rows, mean, max(variance, floor)


@kernel("void(f4[:,:,:], i8[:], b1[:,:], i8, out f4[:,:,:,:], out f4[:,:,:])", reorder=True)
def fit_mixtures(counts: F32, used: I64, stale: Mask, iterations: int, mixtures: F32, density: F32) -> None:
    """Run EM for each stale (feature, group), and write its density over the feature's `used` bins.

    mixtures is (d, groups, COMPONENTS, 3): weight, mean and variance. EM goes on from those, or, where
    they are zero, starts from equal slices of the histogram.
    """
    parts, total = np.empty((COMPONENTS, BINS), np.float32), np.empty(BINS, np.float32)
    for f in range(counts.shape[0]):
        for g in range(counts.shape[1]):
            if not stale[f, g]:
                continue
            histogram, mixture = counts[f, g], mixtures[f, g]
            rows, _, variance = _moments(histogram)
            floor = max(_LEAST_VARIANCE, variance / max(rows, 1.0) ** 0.6)  # few rows cannot show fine detail
            if mixture[0, 2] == 0:
                seen, size = f32(0), rows / f32(COMPONENTS)
                for b in range(BINS):
                    for c in range(COMPONENTS):
                        parts[c, b] = max(min(seen + histogram[b], size * (c + 1)) - max(seen, size * c), 0)
                    seen += histogram[b]
                _maximise(parts, rows, floor, mixture)
            for _ in range(iterations):
                _evaluate(mixture, parts, total)
                for b in range(len(total)):
                    total[b] = histogram[b] / total[b]
                for c in range(COMPONENTS):
                    for b in range(len(total)):
                        parts[c, b] *= total[b]
                _maximise(parts, rows, floor, mixture)
            _evaluate(mixture, parts, total)
            mass = f32(0)
            for b in range(used[f]):
                mass += total[b]
            # One imagined row, spread evenly, so that no reading is impossible.
            seen, even = rows / (rows + 1) / mass, 1 / (rows + 1) / used[f]
            for b in range(BINS):
                density[f, g, b] = total[b] * seen + even if b < used[f] else 0


@kernel("void(f4[:,:,:], b1[:,:], out f4[:,:,:])", reorder=True)
def separations(density: F32, stale: Mask, out: F32) -> None:
    """out[f, a, b] becomes 1 minus the overlap of the two groups' densities, where either is stale."""
    for f in range(density.shape[0]):
        for a in range(density.shape[1]):
            for b in range(a):
                if stale[f, a] or stale[f, b]:
                    apart = f32(0)
                    for at in range(density.shape[2]):
                        apart += abs(density[f, a, at] - density[f, b, at])
                    out[f, a, b] = out[f, b, a] = apart / 2


@kernel("void(f4[:,:,:], f4[:,:,:], out f4[:,:])")
def drifts(old: F32, new: F32, out: F32) -> None:
    """The two-sample Kolmogorov-Smirnov statistic between each pair of histograms, scaled by their sizes."""
    for f in range(old.shape[0]):
        for g in range(old.shape[1]):
            n, m = _moments(old[f, g])[0], _moments(new[f, g])[0]
            gap, widest = f32(0), f32(0)
            for b in range(old.shape[2]):
                gap += old[f, g, b] * m - new[f, g, b] * n
                widest = max(widest, abs(gap))
            out[f, g] = np.inf if (n < 1) != (m < 1) else widest / np.sqrt(n * m * (n + m) + f32(1e-9))


@helper(reorder=True)
def _wrong_share(lead: F32, bins: U8, ratio: F32, sign: float) -> float:
    wrong = 0
    for i in range(len(bins)):
        margin = sign * (lead[i] + ratio[bins[i]])
        wrong += (margin < 0) + (margin <= 0)  # a tie is half an error
    return wrong / (2 * len(bins))


@kernel("void(f4[:,:], i8[:], out f8[:,:])")
def pair_errors(evidence: F32, starts: I64, out: F64) -> None:
    """The equal-prior error between each two groups, from summed log densities (groups, n)."""
    out[:] = 0
    for a in range(len(evidence)):
        own = evidence[a, starts[a] : starts[a + 1]]
        for b in range(len(evidence)):
            other, wrong = evidence[b, starts[a] : starts[a + 1]], 0
            for i in range(len(own)):
                wrong += (own[i] < other[i]) + (own[i] <= other[i])
            if a != b:
                out[a, b] += wrong / (4 * len(own))
                out[b, a] += wrong / (4 * len(own))


@kernel("void(f4[:], u1[:,:], f4[:,:], i8[:], i8, i8, out f8[:])")
def errors_if_added(lead: F32, bins: U8, ratios: F32, starts: I64, a: int, b: int, out: F64) -> None:
    """The error between groups a and b with each feature added. Both inputs are log odds of a over b."""
    for f in range(len(bins)):
        out[f] = 0
        for g, sign in ((a, f32(1)), (b, f32(-1))):
            rows = slice(starts[g], starts[g + 1])
            out[f] += _wrong_share(lead[rows], bins[f, rows], ratios[f], sign) / 2


@kernel("f8(f4[:,:], f4[:], i8[:], f8)", reorder=True)
def neighbourliness(squares: F32, column: F32, starts: I64, softness: float) -> float:
    """How far each row's neighbours are of its own group, once `column` is added to the squared distances.

    A row weighs (squared distance + softness) ** -4, and each group weighs the same in all. The result is
    the mean log of the own group's share. The diagonal of `squares` is huge, so no row is its own neighbour.
    """
    groups, total, soft = len(starts) - 1, 0.0, f32(softness)
    near = np.empty(len(column), np.float32)
    weight = np.empty(len(column), np.float32)
    for g in range(groups):
        weight[starts[g] : starts[g + 1]] = 1 / (starts[g + 1] - starts[g])
    for g in range(groups):
        for i in range(starts[g], starts[g + 1]):
            row, x, everyone, own = squares[i], column[i], f32(1e-30), f32(0)
            for j in range(len(column)):
                closeness = f32(1) / (row[j] + (column[j] - x) * (column[j] - x) + soft)
                closeness *= closeness
                near[j] = closeness * closeness * weight[j]
                everyone += near[j]
            kin = near[starts[g] : starts[g + 1]]
            for j in range(len(kin)):
                own += kin[j]
            total += math.log(own / everyone + 0.1) * weight[i]  # the 0.1 keeps hopeless rows from deciding
    return float(total / groups)


@kernel("void(u1[:,:], i8, out f4[:])")
def likeness(bins: U8, chosen: int, out: F32) -> None:
    """Each feature's squared rank correlation with the feature `chosen`, over the rows that have both."""
    x = bins[chosen]
    for f in range(len(bins)):
        y = bins[f]
        n = sx = sy = sxx = syy = sxy = i32(0)  # 32 bits vectorise well, and hold 900,000 rows
        for i in range(len(x)):
            both = i32(max(x[i], y[i]) < MISSING)
            p, q = i32(x[i] * both), i32(y[i] * both)
            n, sx, sy = i32(n + both), i32(sx + p), i32(sy + q)
            sxx, syy, sxy = i32(sxx + p * p), i32(syy + q * q), i32(sxy + p * q)
        spread = float(n * sxx - sx * sx) * float(n * syy - sy * sy)
        out[f] = float(n * sxy - sx * sy) ** 2 / spread if spread else 0
