"""Firefly search for the medoids with the best mean silhouette.

A firefly is k medoids, each point's label, and a k x n table of summed distances from every point to
each cluster. The table is what makes a move cheap: it changes only by the points that changed cluster.
"""

import math

import numpy as np

from kernels.arrays import F32, F64, I32, I64, U64
from kernels.loading import helper, kernel
from kernels.scalars import below, f32, i32, uniform

_GAMMA = 1.0  # how fast attraction fades with distance, measured in mean distances between points
_REFINEMENTS = 4
_LONGEST_MOVE = 48  # points; a move that shifts more is dear to score and seldom brighter


@kernel("void(f4[:,:], out f4[:,:])", reorder=True)
def distances(columns: F32, out: F32) -> None:
    """Euclidean distances (n, n) between points given as columns (d, n). d is a multiple of 4."""
    d, n = columns.shape
    near, far = np.empty(n, np.float32), np.empty(n, np.float32)
    for i in range(0, n, 2):  # two rows by four features fill the vector registers
        k = min(i + 1, n - 1)
        near[:] = 0
        far[:] = 0
        for f in range(0, d, 4):
            a, b, c, e = columns[f], columns[f + 1], columns[f + 2], columns[f + 3]
            ai, bi, ci, ei, ak, bk, ck, ek = a[i], b[i], c[i], e[i], a[k], b[k], c[k], e[k]
            for j in range(n):
                p, q, r, s = a[j] - ai, b[j] - bi, c[j] - ci, e[j] - ei
                t, u, v, w = a[j] - ak, b[j] - bk, c[j] - ck, e[j] - ek
                near[j] += p * p + q * q + r * r + s * s
                far[j] += t * t + u * u + v * v + w * w
        for j in range(n):
            out[i, j] = np.sqrt(near[j])
        for j in range(n):
            out[k, j] = np.sqrt(far[j])


@kernel("f8(f4[:,:], out f4[:])", reorder=True)
def ratios(distance: F32, out: F32) -> float:
    """Park and Jun's V: out[j] is the sum over i of d_ij / (sum over l of d_il). Returns the mean d."""
    n = len(distance)
    out[:] = 0
    everything = 0.0
    for i in range(n):
        total = f32(0)
        for j in range(n):
            total += distance[i, j]
        everything += total
        if total > 0:
            weight = f32(1) / total
            for j in range(n):
                out[j] += distance[i, j] * weight
    return float(everything / (n * n))


@helper()
def _nearest(distance: F32, medoids: I64, labels: I32, gap: F32) -> None:
    n = len(labels)
    for j in range(n):
        gap[j], labels[j] = np.inf, 0
    for c in range(len(medoids)):
        row, label = distance[medoids[c]], i32(c)
        for j in range(n):
            # Unconditional stores: masked ones are several times slower.
            labels[j] = max(labels[j], label if row[j] < gap[j] else i32(0))
            gap[j] = min(gap[j], row[j])


@helper()
def _relabel(distance: F32, old: I32, new: I32, sums: F32) -> None:
    """Bring the table from the labels `old` to `new`. An old label of -1 is a point not yet counted."""
    n = len(new)
    for i in range(n):
        if old[i] != new[i]:
            row, joined = distance[i], sums[new[i]]
            for j in range(n):
                joined[j] += row[j]
            if old[i] >= 0:
                left = sums[old[i]]
                for j in range(n):
                    left[j] -= row[j]


@helper(reorder=True)
def _brightness(labels: I32, sums: F32, least: int, work: F32) -> float:
    """The mean silhouette; or, if a cluster has under `least` points, below -1 by the points lacking."""
    k, n = sums.shape
    own, other = work[0], work[1]
    for j in range(n):
        own[j], other[j] = 0, np.inf
    lacking = 0
    for c in range(k):
        label, row, size = i32(c), sums[c], i32(0)
        for j in range(n):
            size = i32(size + (labels[j] == label))
        lacking += max(0, least - size)
        if size:
            to_others = f32(1 / size)
            to_own = f32(1 / max(size - 1, 1))
            alone = f32(-1e30 if size == 1 else 0)  # marks a lone point, which scores 0
            for j in range(n):
                inside = labels[j] == label
                own[j] += row[j] * to_own + alone if inside else f32(0)
                other[j] = min(other[j], f32(np.inf) if inside else row[j] * to_others)
    if lacking:
        return float(-1 - lacking / n)
    total = f32(0)
    for j in range(n):
        larger = own[j] if own[j] > other[j] else other[j]
        total += (other[j] - own[j]) / larger if larger > 0 and own[j] > -1e20 else f32(0)
    return float(total / n)


@helper()
def _changed(old: I32, new: I32) -> int:
    count = i32(0)
    for j in range(len(new)):
        count = i32(count + (old[j] != new[j]))
    return int(count)


@helper()
def _copy(source: F32 | I32 | I64, target: F32 | I32 | I64) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@helper()
def _draw(distance: F32, ratio: F32, medoids: I64, work: F32, random: U64) -> None:
    """Draw medoids in inverse proportion to V, and in proportion to squared distance from those drawn."""
    n = len(ratio)
    gap, weight = work[0], work[1]
    for c in range(len(medoids)):
        total = 0.0
        for j in range(n):
            weight[j] = (gap[j] * gap[j] if c else f32(1)) / ratio[j]
            total += weight[j]
        left, pick = uniform(random) * total, 0
        while pick < n - 1 and left >= weight[pick]:
            left -= weight[pick]
            pick += 1
        medoids[c] = pick
        for j in range(n):
            gap[j] = min(gap[j], distance[pick, j]) if c else distance[pick, j]


@helper()
def _recentre(labels: I32, sums: F32, medoids: I64) -> bool:
    """Move each medoid to the member with the least summed distance. True if any moved."""
    moved = False
    for j in range(len(labels)):
        c = labels[j]
        if sums[c, j] < sums[c, medoids[c]]:
            medoids[c] = j
            moved = True
    return moved


@kernel("void(f4[:,:], f4[:], i8, i8, out i8[:,:], out f8[:], out u8[:])")
def seed(distance: F32, ratio: F32, least: int, given: int, swarm: I64, light: F64, random: U64) -> None:
    """Draw the swarm's fireflies past the first `given`, refine them all, and score them into `light`."""
    n, k = len(distance), swarm.shape[1]
    old, new = np.empty(n, np.int32), np.empty(n, np.int32)
    sums, work = np.empty((k, n), np.float32), np.empty((2, n), np.float32)
    medoids = np.empty(k, np.int64)
    for f in range(len(swarm)):
        if f >= given:
            _draw(distance, ratio, swarm[f], work, random)
        _copy(swarm[f], medoids)
        old[:] = -1
        sums[:] = 0
        light[f] = -np.inf
        for _ in range(1 + _REFINEMENTS):
            _nearest(distance, medoids, new, work[0])
            _relabel(distance, old, new, sums)
            old, new = new, old
            score = _brightness(old, sums, least, work)
            if score > light[f]:
                light[f] = score
                _copy(medoids, swarm[f])
            if not _recentre(old, sums, medoids):
                break


@helper()
def _attract(
    distance: F32, medoids: I64, labels: I32, leader: I64, pull: float, unit: float, random: U64
) -> None:
    """Take each of the leader's medoids, in place of the nearest own one, with probability beta."""
    r = 0.0
    for m in leader:
        r += distance[m, medoids[labels[m]]] / (unit * len(leader))
    beta = pull * math.exp(-_GAMMA * r * r)
    for m in leader:
        if uniform(random) < beta:
            medoids[labels[m]] = m


@helper()
def _wander(distance: F32, medoids: I64, random: U64) -> None:
    """Move one medoid to the nearest of 2 to 128 random points: mostly a small step, at times a long one."""
    c = below(random, len(medoids))
    row, shortest = distance[medoids[c]], np.inf
    for _ in range(2 << below(random, 7)):
        j = below(random, len(row))
        if 0 < row[j] < shortest:
            shortest, medoids[c] = row[j], j


@kernel("i8(f4[:,:], f8, i8, f8, i8, i8, out i8[:,:], out f8[:], out u8[:])")
def fly(
    distance: F32,
    unit: float,
    least: int,
    target: float,
    patience: int,
    budget: int,
    swarm: I64,
    light: F64,
    random: U64,
) -> int:
    """Score the swarm (fireflies, k) into `light` and improve it in place. Returns the moves tried.

    Stops at the `target` silhouette, after `patience` moves without a new best, or after `budget` moves.
    """
    n = len(distance)
    size, k = swarm.shape
    labels, sums = np.empty((size + 1, n), np.int32), np.zeros((size + 1, k, n), np.float32)
    trial, work = np.empty(k, np.int64), np.empty((2, n), np.float32)
    home = np.arange(size)  # where each firefly's labels and table lie; the spare place holds the trial
    spare = size
    labels[spare] = -1
    best = -np.inf
    for f in range(size):
        _nearest(distance, swarm[f], labels[f], work[0])
        _relabel(distance, labels[spare], labels[f], sums[f])
        light[f] = _brightness(labels[f], sums[f], least, work)
        best = max(best, light[f])
    moves = stale = 0
    while moves < budget and stale < patience and best < target:
        f, leader = moves % size, below(random, size)
        here = home[f]
        _copy(swarm[f], trial)
        if light[leader] > light[f]:
            dimmest = best
            for other in range(size):
                dimmest = min(dimmest, light[other])
            gain = (light[leader] - light[f]) / (best - dimmest)
            _attract(distance, trial, labels[here], swarm[leader], gain, unit, random)
        _wander(distance, trial, random)
        _nearest(distance, trial, labels[spare], work[0])
        moves += 1
        stale += 1
        changed = _changed(labels[here], labels[spare])
        if changed == 0:  # the same clusters: drifting costs nothing and opens new moves
            _copy(trial, swarm[f])
        if changed == 0 or changed > _LONGEST_MOVE:
            continue
        for c in range(k):
            _copy(sums[here, c], sums[spare, c])
        _relabel(distance, labels[here], labels[spare], sums[spare])
        score = _brightness(labels[spare], sums[spare], least, work)
        if score > best:
            stale = 0
        if score > light[f]:
            light[f], best = score, max(best, score)
            _copy(trial, swarm[f])
            home[f], spare = spare, here
    return moves


@kernel("void(f8[:,:], f8[:,:], out i8[:])", reorder=True)
def assign(points: F64, centres: F64, labels: I64) -> None:
    """The nearest of the centres (k, d) to each of the points (n, d). The earlier centre wins a tie."""
    for i in range(len(points)):
        shortest, labels[i] = np.inf, 0
        for c in range(len(centres)):
            square = 0.0
            for f in range(points.shape[1]):
                square += (points[i, f] - centres[c, f]) ** 2
            if square < shortest:
                shortest, labels[i] = square, c
