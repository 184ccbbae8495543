"""Finding the gaps between modes, and deciding which mode a row belongs to."""

import math

import numpy as np

from kernels.arrays import F64, I64, Mask
from kernels.loading import helper, kernel
from kernels.scalars import unsigned

CERTAINTY, DISTANCE, CUT = range(3)  # columns of what `find_gaps` gives
# Rows of a profile: the 10%, 90% and 50% quantiles, then spreads about the last.
LOW, HIGH, CENTRE, BELOW, ABOVE, FAR_BELOW, FAR_ABOVE = range(7)
UNKNOWN, EMPTY = -1, -2  # the labels of a row that fits no mode, and of one with too few readings to tell

USUAL = 3  # spreads from the centre within which a reading is no surprise at all

_BINS = 64
_DEPTH = 2  # the lower peak beside a valley is at least so many times as high
_SURPRISE = 9.0  # one channel 6 spreads out, four at 4.5, or nine at 4


@helper()
def _present(ordered: F64) -> int:
    """How many values come before the NaN at the end."""
    count = len(ordered)
    while count and ordered[count - 1] != ordered[count - 1]:
        count -= 1
    return count


@helper()
def _quantile(ordered: F64, share: float) -> float:
    return float(ordered[int(share * (len(ordered) - 1) + 0.5)])


def surest_dip(count: int) -> float:
    """The highest z-score that so many values can show: half on each side of an empty valley."""
    return math.sqrt(count + 0.75) - math.sqrt(0.75)


@helper()
def _deepest_valley(running: I64, peaks: I64) -> tuple[float, int, int]:
    """Over windows of several widths: the surest valley's z-score, first bin and end."""
    surest, first, end = 0.0, 0, 0
    for width in (2, 3, 4, 6, 8, 12, 16, 21):
        windows, highest = _BINS + 1 - width, 0
        for at in range(windows - 1, -1, -1):
            peaks[at] = highest = max(highest, running[at + width] - running[at])
        left = 0
        for at in range(width, windows - width):
            left = max(left, running[at] - running[at - width])
            peak, count = min(left, peaks[at + width]), running[at + width] - running[at]
            if (_DEPTH * count <= peak) & (2 * peak + 0.75 >= surest * surest):
                z = math.sqrt(2 * peak + 0.75) - math.sqrt(2 * count + 0.75)  # Anscombe: Poisson to normal
                if z >= surest:
                    surest, first, end = z, at, at + width
    return surest, first, end


@kernel("void(f8[:,:], f8[:], i8, out f8[:,:])")
def find_gaps(ordered: F64, travel: F64, least: int, out: F64) -> None:
    """For each sorted row, the surest dip in its density that has `least` values on both sides.

    CERTAINTY is the dip's z-score, or 0. DISTANCE is between the heaps beside it, in their own spreads.
    A heap ends at the next gap that is wide beside `travel`, the usual change from one reading to the next:
    a sensor flickers across its steps, where a machine dwells on its settings.
    """
    running, peaks = np.empty(_BINS + 1, np.int64), np.empty(_BINS, np.int64)
    out[:] = 0
    for f in range(len(ordered)):
        x = ordered[f, : _present(ordered[f])]
        if len(x) < 2 * least:
            continue
        low, high = x[min(least // 2, len(x) // 100)], x[-1 - min(least // 2, len(x) // 100)]
        start, width = low - 0.15 * (high - low), 1.3 * (high - low) / _BINS
        seen = 0
        for edge in range(_BINS + 1):
            while seen < len(x) and x[seen] < start + edge * width:
                seen += 1
            running[edge] = seen
        z, left, right = _deepest_valley(running, peaks)
        split = int(running[left])  # then the widest empty stretch in the valley, so that no heap is clipped
        for at in range(split + 1, min(int(running[right]), len(x) - least) + 1):
            split = at if split < least or x[at] - x[at - 1] > x[split] - x[split - 1] else split
        if z == 0 or min(split, len(x) - split) < least:
            continue
        cut = x[split - 1] / 2 + x[split] / 2
        first, end = split - least, split + least
        wide = min(max((x[split] - x[split - 1]) / 2, 3 * travel[f], (high - low) / 25), (high - low) / 6)
        while first > 0 and x[first] - x[first - 1] < wide:
            first -= 1
        while end < len(x) and x[end] - x[end - 1] < wide:
            end += 1
        below, above = x[first:split], x[split:end]
        spreads = (
            _quantile(below, 0.9) - _quantile(below, 0.1) + _quantile(above, 0.9) - _quantile(above, 0.1)
        )
        out[f, CERTAINTY], out[f, CUT] = z, cut
        out[f, DISTANCE] = (_quantile(above, 0.5) - _quantile(below, 0.5)) / (spreads / 5.12 + 1e-300)


@kernel("void(f8[:,:], out f8[:])")
def find_steps(ordered: F64, steps: F64) -> None:
    """Each sorted row's resolution; 0 if it has one value.

    Where common values hold most of the rows, the gap between those counts: a few averaged or
    interpolated readings between them, or a little jitter, do not make the sensor finer.
    """
    for f in range(len(ordered)):
        x = ordered[f, : _present(ordered[f])]
        steps[f] = 0
        if len(x) < 2:
            continue
        jitter = (_quantile(x, 0.99) - _quantile(x, 0.01)) / 200
        finest, coarse, common, covered, most = np.inf, np.inf, np.nan, 0, 0
        start = run = longest = 0
        for i in range(1, len(x) + 1):
            if i < len(x) and x[i] == x[i - 1]:
                continue
            longest, run = max(longest, i - run), i
            if i < len(x):
                finest = min(finest, x[i] - x[i - 1])
                if x[i] - x[start] <= jitter:
                    continue
            if longest >= max(3, (i - start) / 4) and i - start >= 0.02 * len(x):
                coarse = min(coarse, x[start] - common) if covered else coarse
                common, covered, most = x[start], covered + i - start, max(most, i - start)
            start, longest = i, 0
        share = (covered - most) / max(len(x) - most, 1)  # apart from the value that the sensor rests at
        step = coarse if share > 0.5 else finest
        steps[f] = step if step < np.inf else 0


@kernel("void(out f8[:,:], f8[:,:])")
def fill_gaps(rows: F64, donors: F64) -> None:
    """Replace each NaN by the value in the nearest of the donors (columns, m) that has one, or else by 0."""
    distance = np.empty(donors.shape[1])
    for row in rows:
        measured = False
        for c in range(len(row)):
            if row[c] == row[c]:
                continue
            if not measured:
                measured, distance[:] = True, 0
                for f in range(len(row)):
                    for j in range(len(distance) if row[f] == row[f] else 0):
                        square = (donors[f, j] - row[f]) ** 2
                        distance[j] += square if square == square else 1.0
            shortest, row[c] = np.inf, 0
            for j in range(len(distance)):
                if distance[j] < shortest and donors[c, j] == donors[c, j]:
                    shortest, row[c] = distance[j], donors[c, j]


@kernel("void(f8[:,:], out f8[:,:])")
def describe(ordered: F64, profile: F64) -> None:
    """The profile of sorted rows, with NaN last. For a normal distribution each spread is its deviation."""
    for f in range(len(ordered)):
        count = _present(ordered[f])
        if count < min(8, ordered.shape[1]) or count == 0:
            profile[:, f] = np.nan
            continue
        x = ordered[f, :count]
        centre = _quantile(x, 0.5)
        profile[LOW, f], profile[HIGH, f] = _quantile(x, 0.1), _quantile(x, 0.9)
        below, above = (centre - profile[LOW, f]) / 1.28, (profile[HIGH, f] - centre) / 1.28
        even = (below + above) / 4  # a small sample can leave one side far too tight
        profile[CENTRE, f], profile[BELOW, f], profile[ABOVE, f] = centre, max(below, even), max(above, even)
        # The tails widen the reach, but only so far: a few glitches must not make everything familiar.
        for far, near, tail in (
            (FAR_BELOW, BELOW, centre - _quantile(x, 0.01)),
            (FAR_ABOVE, ABOVE, _quantile(x, 0.99) - centre),
        ):
            profile[far, f] = max(profile[near, f], min(tail / 2.33, 4 * profile[near, f]))


@kernel("void(f8[:,:,:], f8[:,:,:], out f8[:])")
def spans(now: F64, then: F64, span: F64) -> None:
    """What all these profiles cover together, in each column."""
    for c in range(len(span)):
        low = high = np.nan
        for m in range(len(now)):
            low = np.fmin(low, np.fmin(now[m, LOW, c], then[m, LOW, c]))
            high = np.fmax(high, np.fmax(now[m, HIGH, c], then[m, HIGH, c]))
        span[c] = high - low


@kernel("void(out f8[:,:,:], out f8[:,:,:], f8[:], b1[:], out f8[:,:,:], out b1[:])")
def reach(now: F64, then: F64, floor: F64, used: Mask, bounds: F64, known: Mask) -> None:
    """The `bounds` that `assign` takes, from the modes' profiles now and at their origins.

    The profiles' spreads are raised to `floor`, and unused columns blanked. `known` marks those that a mode has.
    """
    for c in range(len(floor)):
        least, most, known[c] = 0.0, 0.0, False
        for m in range(len(now)):
            for row in range(FAR_ABOVE + 1):
                lowest = np.nan if not used[c] else floor[c] if row >= BELOW else -np.inf
                now[m, row, c], then[m, row, c] = (
                    np.maximum(now[m, row, c], lowest),
                    np.maximum(then[m, row, c], lowest),
                )
            drift = now[m, CENTRE, c] - then[m, CENTRE, c]
            least, most = np.fmin(least, drift), np.fmax(most, drift)
            known[c] |= now[m, CENTRE, c] == now[m, CENTRE, c]
        for m in range(len(now)):
            origin = then[m, CENTRE, c]
            undrifted = origin if origin == origin else now[m, CENTRE, c]
            for end, far, sign, drift in ((0, FAR_BELOW, -1.0, least), (1, FAR_ABOVE, 1.0, most)):
                farthest = np.fmax(
                    sign * (undrifted + drift) + USUAL * now[m, far, c],
                    sign * origin + USUAL * then[m, far, c],
                )
                bounds[m, end, c], bounds[m, 2 + end, c] = (
                    sign * farthest,
                    1 / np.fmax(now[m, far, c], then[m, far, c]),
                )


@helper()
def _excess(row: F64, bounds: F64, c: int) -> float:
    """In spreads past the usual; NaN if the row or the mode lacks the column."""
    under, over = (bounds[0, c] - row[c]) * bounds[2, c], (row[c] - bounds[1, c]) * bounds[3, c]
    excess: float = under if under > over else over
    return excess


@helper(reorder=True)
def _surprise(row: F64, bounds: F64) -> float:
    """NaN if the row and the mode have no column in common."""
    total = 0.0
    for c in range(len(row)):
        excess = _excess(row, bounds, c)
        total += excess * excess if excess > 0 else 0.0
    for c in range(len(row)):
        if _excess(row, bounds, c) == _excess(row, bounds, c):
            return total
    return np.nan


@helper()
def _likelihood(x: float, profile: F64, c: int) -> float:
    """Student's t with 5 degrees of freedom, with its own spread on each side."""
    offset = x - profile[CENTRE, c]
    z = offset / (profile[ABOVE, c] if offset > 0 else profile[BELOW, c])
    return float((1 + min(z * z, 1e12) / 5) ** -3 / (profile[ABOVE, c] + profile[BELOW, c]))


@helper()
def _contrast(a: F64, b: F64, c: int) -> float:
    return float(abs(a[CENTRE, c] - b[CENTRE, c]) / (a[BELOW, c] + a[ABOVE, c] + b[BELOW, c] + b[ABOVE, c]))


@helper()
def _odds(row: F64, a: F64, b: F64) -> float:
    """The odds on mode a against b, by the columns that best tell the two apart; NaN if those are missing.

    With every column counted, four thermometers that move together would outvote the one clear switch.
    """
    clearest, missed, odds = 0.0, 0.0, 1.0
    for c in range(len(row)):
        if row[c] == row[c] and _contrast(a, b, c) > clearest:
            clearest = _contrast(a, b, c)
        elif row[c] != row[c] and _contrast(a, b, c) > missed:
            missed = _contrast(a, b, c)
    if clearest < min(missed / 2, 0.75):  # 0.75 is three spreads
        return np.nan
    for c in range(len(row)):
        if row[c] == row[c] and _contrast(a, b, c) >= clearest / 2:
            odds = min(max(odds * _likelihood(row[c], a, c) / _likelihood(row[c], b, c), 1e-200), 1e200)
    return odds


@helper()
def _assign(rows: F64, profiles: F64, bounds: F64, witnesses: I64, labels: I64) -> None:
    """A mode's witness is a column that lately ruled it out alone. It is asked first, and replaced if it fails."""
    for i in range(len(rows)):
        row, best, sure = rows[i], EMPTY, True
        for mode in range(len(profiles)):
            excess = _excess(row, bounds[mode], unsigned(witnesses[mode]))
            if excess * abs(excess) > _SURPRISE:
                best = max(best, UNKNOWN)
                continue
            surprise = _surprise(row, bounds[mode])
            if surprise > _SURPRISE:
                best, following = max(best, UNKNOWN), witnesses[mode] + 1
                witnesses[mode] = following * (following < len(row))
            elif surprise == surprise:
                odds = _odds(row, profiles[mode], profiles[best]) if best >= 0 else np.inf
                sure = odds > 1 or (sure and odds == odds)
                best = mode if odds > 1 else best
        labels[i] = best if sure else EMPTY


@kernel("void(f8[:,:], f8[:,:,:], f8[:,:,:], out i8[:])")
def assign(rows: F64, profiles: F64, bounds: F64, labels: I64) -> None:
    """The likeliest of the modes that can reach each row. NaN, in a row or a mode, leaves a column out.

    bounds (modes, 4, columns) holds the low and high ends of the usual, and the inverse spreads past them.
    """
    _assign(rows, profiles, bounds, np.zeros(len(profiles), np.int64), labels)


@kernel("i8(i8[:], f8[:], i8[:], out i8[:], out f8[:,:])")
def account(labels: I64, seconds: F64, ids: I64, current: I64, uses: F64) -> int:
    """Add to `uses` the rows and seconds of each of the `ids`. Returns how often current[0], the mode, changed."""
    changes = start = 0
    while start < len(labels):
        label, end, run_s = labels[start], start, 0.0
        while end < len(labels) and labels[unsigned(end)] == label:
            run_s, end = run_s + seconds[unsigned(end)], end + 1
        if label >= 0:
            changes, current[0] = changes + (0 <= current[0] != label), label
        for place in range(len(ids)):
            if ids[place] == label:
                uses[place, 0] += end - start
                uses[place, 1] += run_s
        start = end
    return changes
