"""A sample of a stream: each row draws a key, and those with the lowest stay."""

import numpy as np

from kernels.arrays import F64, I64
from kernels.loading import helper, kernel
from kernels.scalars import unsigned


@helper()
def _uniform(number: int) -> float:
    """SplitMix64's mixing function, scaled to (0, 1)."""
    mixed = unsigned(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return float(mixed) / 2.0**64


@helper()
def _ranked(values: F64, rank: int) -> float:
    """The value that sorting would put at `rank`, by Hoare's selection. It reorders the values."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < rank else low, right if rank < left else high
    return float(values[rank])


@kernel("void(f8[:,:], f8[:], f8[:,:], i8[:], i8, out f8[:,:], out f8[:])")
def offer(held: F64, held_keys: F64, rows: F64, offered: I64, first: int, kept: F64, keys: F64) -> None:
    """Fill `kept` and `keys`, in order, from the rows `held` and those `offered`, which are numbered from `first`."""
    if not len(keys):
        return
    drawn, hopeful, highest = np.empty(len(held) + len(offered)), np.empty(len(held) + len(offered)), 0.0
    for i in range(len(held)):
        drawn[i] = hopeful[i] = held_keys[i]
        highest = max(highest, held_keys[i])
    count = len(held)
    for i in range(len(offered)):  # once the sample is full, most rows stand no chance
        drawn[len(held) + i] = hopeful[count] = key = _uniform(first + i)
        count += len(held) < len(keys) or key < highest
    limit = _ranked(hopeful[:count], len(keys) - 1)
    ties, place = len(keys), 0
    for i in range(count):
        ties -= hopeful[i] < limit
    for i in range(len(drawn)):
        if drawn[i] < limit or (drawn[i] == limit and ties > 0):
            ties -= drawn[i] == limit
            source = held[i] if i < len(held) else rows[offered[i - len(held)]]
            for c in range(len(source)):
                kept[place, c] = source[c]
            keys[place], place = drawn[i], place + 1
