"""Finds the numbers that sensors and loggers write for "no reading"."""

import numpy as np

from kernels.arrays import F64, I64
from kernels.loading import helper, kernel

CODES = np.array([85.0, -127, -200, -999, -999.9, -9999, -9999.9, -32768, -99999])
# Rows of what is remembered of each column's other values, which start as infinity, minus infinity and 0.
LEAST, MOST, SIXTEENTHS = range(3)


@helper()
def _stands_apart(code: float, least: float, most: float, sixteenths: float) -> bool:
    if code > 0:  # a DS18B20 says 85 after a brown-out. Only a channel that reads in sixteenths is one
        return sixteenths > 0 and code - most > max(most - least, 15)
    return least >= 0 or least - code > max(most - least, -code) / 2


@kernel("i8(out f8[:,:], out f8[:,:], out i8[:,:])")
def blank_codes(rows: F64, seen: F64, counts: I64) -> int:
    """Make each code NaN where it stands apart from its column's earlier values, and count it by (code, column)."""
    found = 0
    for i in range(len(rows)):
        outside = False  # as a code that stands apart must be
        for c in range(rows.shape[1]):
            outside |= (rows[i, c] < seen[LEAST, c]) | (rows[i, c] > seen[MOST, c])
        for c in range(rows.shape[1] if outside else 0):
            x = rows[i, c]
            if x == 85 or x <= -127:
                code = len(CODES) - 1
                while code >= 0 and np.float32(CODES[code]) != np.float32(x):
                    code -= 1
                if code >= 0 and _stands_apart(x, seen[LEAST, c], seen[MOST, c], seen[SIXTEENTHS, c]):
                    rows[i, c], counts[code, c], found = np.nan, counts[code, c] + 1, found + 1
                    continue
            if (
                x < seen[LEAST, c] or x > seen[MOST, c]
            ):  # new extremes are few, and show the sensor's steps well
                seen[LEAST, c], seen[MOST, c] = min(seen[LEAST, c], x), max(seen[MOST, c], x)
                if abs(x * 16 - np.rint(x * 16)) > 0.081:  # as printed with two decimals
                    seen[SIXTEENTHS, c] = -np.inf
                seen[SIXTEENTHS, c] += abs(x * 4 - np.rint(x * 4)) > 0.1
    return found
