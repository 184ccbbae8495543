"""Counting which items occur together, in a fixed number of slots.

The counts are a packed triangle: slots a >= b share counts[a (a + 1) / 2 + b].
"""

from typing import Any

import numpy as np

from kernels.arrays import I64, U32
from kernels.loading import helper, kernel
from kernels.scalars import i64, unsigned

KEY, ESTIMATE, ARRIVAL = range(
    3
)  # rows of `slots`: the item, its count plus all it may have missed, its turn
ADMITTED, MISSED, EVENTS = range(3)  # entries of `totals`; MISSED is the most that any count is short by
FREE = -(2**63)  # the key of an empty slot


@helper()
def _row(slot: Any) -> Any:
    return unsigned(slot) * unsigned(slot + 1) >> unsigned(1)


@helper()
def _find(key: int, slots: I64) -> int:
    found = -1
    for slot in range(slots.shape[1]):
        found = max(found, slot if slots[KEY, slot] == key else -1)
    return found


@helper()
def _admit(key: int, slots: I64, counts: U32, totals: I64) -> int:
    """Give the item a free slot, or else that of the rarest item, whose estimate it inherits (Space-Saving)."""
    capacity = slots.shape[1]
    slot = key % capacity  # so that small keys in rising order need no sorting
    if totals[ADMITTED] >= capacity:
        rarest = slots[ESTIMATE, 0]
        for other in range(capacity):
            rarest = min(rarest, slots[ESTIMATE, other])
        while slots[ESTIMATE, unsigned(slot)] > rarest:
            slot = slot + 1 if slot + 1 < capacity else 0
        totals[MISSED] = rarest
        for other in range(slot):
            counts[_row(slot) + unsigned(other)] = 0
        for other in range(slot, capacity):
            counts[_row(other) + unsigned(slot)] = 0
    elif slots[KEY, slot] != FREE:
        slot = _find(FREE, slots)
    slots[KEY, slot], slots[ESTIMATE, slot], slots[ARRIVAL, slot] = key, totals[MISSED], totals[ADMITTED]
    totals[ADMITTED] += 1
    return int(slot)


@helper()
def _insert(slot: Any, present: U32, size: int) -> bool:
    """Put the slot among the first `size` of `present`, which stay sorted. False if it is there already."""
    at = 0
    for i in range(size):
        if present[i] == slot:
            return False
        at += present[i] < slot
    for i in range(size, at, -1):
        present[unsigned(i)] = present[unsigned(i - 1)]
    present[unsigned(at)] = slot
    return True


@helper()
def _count_pairs(present: U32, size: int, counts: U32) -> None:
    while size >= 4:  # four rows at a time keeps several cache misses in flight
        size -= 4
        b, c, d = present[unsigned(size + 1)], present[unsigned(size + 2)], present[unsigned(size + 3)]
        p, q, r, s = _row(present[unsigned(size)]), _row(b), _row(c), _row(d)
        for j in range(size + 1):
            column = present[j]
            counts[p + column] += 1
            counts[q + column] += 1
            counts[r + column] += 1
            counts[s + column] += 1
        for cell in (q + b, r + b, r + c, s + b, s + c, s + d):
            counts[cell] += 1
    for i in range(size):
        for j in range(i + 1):
            counts[_row(present[i]) + present[j]] += 1


@kernel("void(i8[:], i8[:], out i8[:,:], out u4[:], out u4[:], out i8[:])")
def count_events(indptr: I64, keys: I64, slots: I64, hints: U32, counts: U32, totals: I64) -> None:
    """Count the events keys[indptr[e]:indptr[e + 1]].

    hints remembers a slot for each key's low bits, so most keys are found without a search.
    """
    present, mask = np.empty(slots.shape[1], np.uint32), len(hints) - 1
    for event in range(len(indptr) - 1):
        size, highest = 0, -1
        for at in range(indptr[event], indptr[event + 1]):
            key = keys[unsigned(at)]
            slot, admitted = i64(hints[unsigned(key & mask)]), False
            if slots[KEY, unsigned(slot)] != key:
                slot = _find(key, slots)
                if slot < 0:
                    slot, admitted = _admit(key, slots, counts, totals), True
                hints[unsigned(key & mask)] = slot
            if slot > highest:
                present[unsigned(size)] = highest = slot
            elif not _insert(slot, present, size):
                slots[ESTIMATE, slot] += admitted  # it took the slot of another item of this event
                continue
            slots[ESTIMATE, unsigned(slot)] += 1
            size += 1
        _count_pairs(present, size, counts)
    totals[EVENTS] += len(indptr) - 1
