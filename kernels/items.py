"""Turns readings into items, and counts how common and how changeable each item is."""

from kernels.arrays import F64, I64, U8, Mask
from kernels.loading import kernel
from kernels.scalars import unsigned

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
    for i in range(len(codes)):
        if not skipped[i]:
            for c in range(codes.shape[1]):
                code = codes[i, c]
                counts[unsigned(code), c] += 1
                starts[unsigned(code), c] += code != last[c]
                last[c] = code if code != ABSENT else last[c]
