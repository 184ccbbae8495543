"""Turns readings into items, and counts how common and how changeable each item is."""

import numpy as np

from kernels.arrays import F64, I64, U8, Mask
from kernels.loading import kernel

ABSENT, MIDDLE, LOW, HIGH, FIRST_WORD = range(5)  # a reading's code


@kernel("void(f8[:,:], f8[:,:], b1[:], out u1[:,:])")
def classify(rows: F64, cuts: F64, is_word: Mask, codes: U8) -> None:
    """LOW is at or below cuts[0] and HIGH at or above cuts[1]. A column whose cuts are NaN is ABSENT."""
    for i in range(len(rows)):
        for c in range(rows.shape[1]):
            x, low, high = rows[i, c], cuts[0, c], cuts[1, c]
            present = (x == x) & (low == low)
            level = MIDDLE + (x <= low) + 2 * (x >= high)
            codes[i, c] = present * (FIRST_WORD + int(x if present else 0) if is_word[c] else level)


@kernel("void(u1[:,:], b1[:], out u1[:], out i8[:,:], out i8[:,:])")
def tally(codes: U8, skipped: Mask, last: U8, counts: I64, starts: I64) -> None:
    """Add the rows that are not skipped to `counts` (codes, columns), and each run's first row to `starts`."""
    width = codes.shape[1]
    # Counted by whether a run starts, so that each reading is one increment.
    seen = np.zeros((len(counts), 2, width), np.int32)
    places, before = np.empty(width, np.uint32), last.astype(np.uint32)
    flat = seen.reshape(-1)
    for i in range(len(codes)):
        if not skipped[i]:
            for c in range(width):
                code, was = codes[i, c], before[c]
                places[c] = (2 * code + (code != was)) * width + c
                before[c] = code if code != ABSENT else was
            for c in range(width):
                flat[places[c]] += 1
    for c in range(width):
        last[c] = before[c]
    for code in range(len(counts)):
        for c in range(width):
            counts[code, c] += seen[code, 0, c] + seen[code, 1, c]
            starts[code, c] += seen[code, 1, c]
