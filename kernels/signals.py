"""Passes over rows in time order: statistics, each column's habits, spikes, latches and recent means."""

import math

import numpy as np

from kernels.arrays import F64, Mask
from kernels.loading import helper, kernel
from kernels.scalars import unsigned

# Rows of `moments`. SQUARES is the sum of squared distances from the mean.
COUNT, LEAST, MOST, MEAN, SQUARES = range(5)
# Rows of `habits`, which start at zero. LAST, SECOND and THIRD are the latest readings, and RUN is how often
# LAST has come in a row. STEP is the smallest change, and LEAP the largest that lasted. ECHOES counts changes
# that were followed by a repeat, and OTHERS what is not 0 or 1. SIZE sums magnitudes, and TRAVEL changes.
# RISEN is a counter's increase: a fall to under half is a reset, after which it has counted up from zero.
LAST, SECOND, THIRD, RUN, STEP, LEAP, READINGS, RISES, FALLS = range(9)
ECHOES, OTHERS, SIZE, TRAVEL, RISEN, FROZE, STUCK = range(9, 16)
LEVEL, ON = range(2)  # a latch's state
RECENT, WORD, CHANGED, UPDATED = range(4)  # rows of what `look_back` remembers, which start as NaN

STUCK_ROWS = 20
SATURATING = 3  # a sensor that has frozen this often, and come back, is at the end of its range and not stuck
_HUGE = 1e100  # beyond any sensor, and small enough to square. Models see nothing larger
_SPIKE = 8  # times the movement of the rows around it


@kernel("void(f8[:,:], out f8[:,:])")
def measure(rows: F64, moments: F64) -> None:
    """Each column's moments, skipping NaN. The second pass keeps them exact under a large offset."""
    count, least, most, mean, squares = (
        moments[COUNT],
        moments[LEAST],
        moments[MOST],
        moments[MEAN],
        moments[SQUARES],
    )
    moments[:] = 0
    least[:], most[:] = np.inf, -np.inf
    excess = np.zeros(len(count))
    for row in rows:
        for c in range(len(row)):
            x = row[c]
            count[c] += x == x
            mean[c] += x if x == x else 0.0
        for c in range(len(row)):
            least[c] = min(least[c], row[c] if row[c] == row[c] else np.inf)
            most[c] = max(most[c], row[c] if row[c] == row[c] else -np.inf)
    for c in range(len(count)):
        mean[c] /= max(count[c], 1)
    for row in rows:
        for c in range(len(row)):
            offset = row[c] - mean[c] if row[c] == row[c] else 0.0
            excess[c] += offset
            squares[c] += offset * offset
    for c in range(len(count)):
        mean[c] += excess[c] / max(count[c], 1)
        squares[c] = max(squares[c] - excess[c] * excess[c] / max(count[c], 1), 0.0)


@helper()
def _watch_column(rows: F64, c: int, start: int, end: int, habits: F64) -> None:
    h = habits[:, c]
    last, second, third, run = h[LAST], h[SECOND], h[THIRD], int(h[RUN])
    step, leap, risen = h[STEP] or np.inf, h[LEAP], h[RISEN]
    # Counted as integers: adding a comparison to a float compiles to a branch, which noise makes unpredictable.
    readings, rises, falls = int(h[READINGS]), int(h[RISES]), int(h[FALLS])
    echoes, others = int(h[ECHOES]), int(h[OTHERS])
    size, travel, froze, stuck = h[SIZE], h[TRAVEL], h[FROZE], h[STUCK]
    for at in range(start, end):
        i = unsigned(at)
        x = rows[i, c]
        if not abs(x) <= _HUGE:
            if x != x:
                continue
            x = rows[i, c] = math.copysign(_HUGE, x)
        if run == 0:
            last = second = third = x
        readings, others = readings + 1, others + ((x != 0) & (x != 1))
        leap = max(leap, min(abs(last - second), abs(x - third)))
        if x != last:
            risen += x if 0 <= x < last / 2 else x - last
            rises, falls, size = rises + (x > last), falls + (x < last), size + abs(x)
            step, travel, run, stuck = min(step, abs(x - last)), travel + abs(x - last), 0, 0
        last, second, third, run = x, last, second, run + 1
        echoes += run == 2
        moves = rises + falls
        if run == STUCK_ROWS and moves >= 30 and echoes < 0.1 * moves and abs(x) > 0.05 * size / moves:
            froze, stuck = froze + 1, froze + 1 < SATURATING
            for earlier in range(max(0, at - STUCK_ROWS + 1), at if stuck else 0):
                rows[earlier, c] = np.nan
        if stuck:
            rows[i, c] = np.nan
    h[LAST], h[SECOND], h[THIRD], h[RUN] = last, second, third, run
    h[STEP], h[LEAP], h[RISEN] = step if step < np.inf else 0, leap, risen
    h[READINGS], h[RISES], h[FALLS], h[ECHOES], h[OTHERS] = readings, rises, falls, echoes, others
    h[SIZE], h[TRAVEL], h[FROZE], h[STUCK] = size, travel, froze, stuck


@kernel("void(out f8[:,:], out f8[:,:])")
def watch(rows: F64, habits: F64) -> None:
    """Note how each column moves, and blank the readings of a stuck one.

    Stuck is a long run of one value in a column that otherwise hardly ever repeats. A value near zero is
    exempt: that is how an idle machine reads.
    """
    for start in range(0, len(rows), 128):  # so many stay in the cache while each column is walked
        for c in range(rows.shape[1]):
            _watch_column(rows, c, start, min(start + 128, len(rows)), habits)


@kernel("void(f8[:,:], f8[:], out b1[:])")
def find_spikes(rows: F64, usual: F64, spiked: Mask) -> None:
    """Mark the rows in which a few columns leap away and come straight back.

    Many at once is a real state. A leap is measured against each column's `usual` change too, so what
    happens in more than about 6% of the rows is no spike.
    """
    spiked[:] = False
    few = max(1, rows.shape[1] // 4)
    for i in range(2, len(rows) - 2):
        leaps, wide = 0, 0
        for c in range(rows.shape[1]):
            before, after = rows[i - 1, c], rows[i + 1, c]
            calm = max(
                abs(before - after), abs(before - rows[i - 2, c]), abs(after - rows[i + 2, c]), usual[c]
            )
            leaps += abs(rows[i, c] - before) > _SPIKE * calm
            wide += abs(rows[i, c] - before) > _SPIKE / 2 * calm
        spiked[i] = leaps > 0 and wide <= few


@kernel("void(f8[:], f8, f8, out f8[:], out b1[:], out b1[:])")
def latch(signal: F64, need: float, leak: float, state: F64, active: Mask, onset: Mask) -> None:
    """Turn a signal of 1, 0 and NaN into episodes.

    A level rises by 1 for each 1 and sinks by `leak` for each 0. An episode starts when it reaches `need`
    and ends when it is back at zero. Its `active` rows are those with a 1.
    """
    level, on = state[LEVEL], state[ON] > 0
    for i in range(len(signal)):
        if signal[i] == 1:
            level = min(level + 1, need)
        elif signal[i] == 0:
            level = max(level - leak, 0.0)
        onset[i] = level >= need and not on
        on = level >= need or (on and level > 1e-9)
        active[i] = on and signal[i] == 1
    state[LEVEL], state[ON] = level, on


@kernel("void(f8[:,:], f8[:], b1[:], f8, out f8[:,:], out f8[:,:])")
def look_back(rows: F64, times: F64, is_word: Mask, span: float, memory: F64, out: F64) -> None:
    """What each column did in the `span` before each row: a fading mean, or the word that it changed from."""
    for i in range(len(rows)):
        for c in range(rows.shape[1]):
            x, recent = rows[i, c], memory[RECENT, c]
            if is_word[c]:
                if x == x and x != memory[WORD, c]:
                    memory[RECENT, c], memory[WORD, c], memory[CHANGED, c] = memory[WORD, c], x, times[i]
                out[i, c] = memory[RECENT, c] if times[i] - memory[CHANGED, c] <= span else memory[WORD, c]
                continue
            out[i, c] = recent
            if x == x:
                gap = abs(times[i] - memory[UPDATED, c])
                weight = 1 - math.exp(-2 * gap / span) if gap >= 0 else 1.0
                memory[RECENT, c] = x if recent != recent else recent + weight * (x - recent)
                memory[UPDATED, c] = times[i]
